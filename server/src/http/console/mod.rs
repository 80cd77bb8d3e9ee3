//! The console: a page, and the one call through which it reads the system tables and acts.
//!
//! Each call logs in over the wire protocol, as any client does, with what the user typed into the page. There is no
//! cookie or other credential that a browser adds by itself, so another site has nothing to borrow.

mod statements;

use std::net::IpAddr;
use std::sync::Arc;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap};
use hyper::http::uri::Authority;
use hyper::{Request, StatusCode};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio_postgres::types::Type;
use tokio_postgres::{Config, NoTls, SimpleQueryMessage};
use tokio_util::task::AbortOnDropHandle;

use super::{JSON, PATIENCE, Response, respond};
use crate::wire::{Approach, Door, connect_within, message_of};

const MAX_CALL_BYTES: usize = 16 << 10;

#[derive(Deserialize)]
struct Call {
    user: String,
    password: String,
    /// Empty for the one that was made with the cluster.
    database: String,
    /// The names of statements.
    run: Vec<String>,
    /// For those that have a parameter.
    argument: Option<String>,
}

/// Its type, and its text.
pub(super) fn file(path: &str) -> Option<(&'static str, &'static str)> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("page/index.html")),
        "/console.css" => ("text/css; charset=utf-8", include_str!("page/console.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("page/icon.svg")),
        "/console.js" => (SCRIPT, include_str!("page/console.js")),
        "/charts.js" => (SCRIPT, include_str!("page/charts.js")),
        "/elements.js" => (SCRIPT, include_str!("page/elements.js")),
        "/panels.js" => (SCRIPT, include_str!("page/panels.js")),
        "/plan.js" => (SCRIPT, include_str!("page/plan.js")),
        _ => return None,
    })
}

pub(super) fn refusal(status: StatusCode, message: &str) -> Response {
    respond(status, JSON, json!({ "error": message }).to_string())
}

fn text_of(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// A browser sends JSON to another site only if that site allows it, which this one never does. The origin is checked
/// besides.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let is_own = |origin: &str| {
        origin.split_once("://").map(|(_, host)| host) == text_of(headers, header::HOST)
    };
    text_of(headers, header::CONTENT_TYPE) == Some(JSON)
        && text_of(headers, header::ORIGIN).is_none_or(is_own)
}

/// Another site can point its own name at a loopback address, and its page then counts as this one's.
fn names_loopback(headers: &HeaderMap) -> bool {
    text_of(headers, header::HOST)
        .and_then(|host| host.parse::<Authority>().ok())
        .is_some_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host == "localhost"
                || host
                    .parse()
                    .is_ok_and(|address: IpAddr| address.is_loopback())
        })
}

pub(super) async fn answer(
    request: Request<Incoming>,
    door: Arc<Door>,
    approach: Approach,
) -> Response {
    if !is_from_own_page(request.headers()) {
        return refusal(
            StatusCode::FORBIDDEN,
            "only the console's own page may call this",
        );
    }
    let approach = Approach {
        is_loopback: approach.is_loopback && names_loopback(request.headers()),
        ..approach
    };
    let body = tokio::time::timeout(
        PATIENCE,
        Limited::new(request.into_body(), MAX_CALL_BYTES).collect(),
    )
    .await;
    let call = body
        .ok()
        .and_then(Result::ok)
        .and_then(|body| serde_json::from_slice::<Call>(&body.to_bytes()).ok());
    let Some((statements, call)) =
        call.and_then(|call| Some((statements::named(&call.run)?, call)))
    else {
        return refusal(StatusCode::BAD_REQUEST, "the call is malformed");
    };
    // Hashing a password would hold up the heartbeats.
    let running = AbortOnDropHandle::new(
        door.queries
            .clone()
            .spawn(run(call, statements, door, approach)),
    );
    running
        .await
        .unwrap_or_else(|_| refusal(StatusCode::SERVICE_UNAVAILABLE, "the node is shutting down"))
}

async fn run(
    call: Call,
    statements: Vec<(&'static str, &'static str)>,
    door: Arc<Door>,
    approach: Approach,
) -> Response {
    let database = if call.database.is_empty() {
        door.log.cached().database().name.clone()
    } else {
        call.database
    };
    let mut config = Config::new();
    config
        .user(call.user)
        .password(call.password)
        .dbname(database)
        .application_name("console");
    config.options("-c DateStyle=ISO -c IntervalStyle=postgres -c TimeZone=UTC");
    let (client, connection) = match config
        .connect_raw(connect_within(door, approach), NoTls)
        .await
    {
        Ok(connected) => connected,
        Err(error) => return refusal(StatusCode::UNAUTHORIZED, &message_of(&error)),
    };
    let (_connection, mut results) = (AbortOnDropHandle::new(tokio::spawn(connection)), Map::new());
    for (name, sql) in statements {
        let outcome = async {
            // The argument is bound as a value, and the statement reads it back from this setting.
            if sql.contains(statements::ARGUMENT) {
                let set = format!(
                    "SELECT set_config('{}', $1, false) FROM v_monitor.system",
                    statements::ARGUMENT
                );
                client
                    .query_typed(&set, &[(&call.argument, Type::TEXT)])
                    .await?;
            }
            client.simple_query(sql).await
        };
        let result = outcome.await.map_or_else(
            |error| json!({ "error": message_of(&error) }),
            |messages| rows(&messages),
        );
        results.insert(name.into(), result);
    }
    respond(StatusCode::OK, JSON, Value::Object(results).to_string())
}

/// Each is an object, whose values are text or null.
fn rows(messages: &[SimpleQueryMessage]) -> Value {
    let object = |message: &SimpleQueryMessage| {
        let SimpleQueryMessage::Row(row) = message else {
            return None;
        };
        let values = row
            .columns()
            .iter()
            .enumerate()
            .map(|(place, column)| (column.name().to_owned(), row.get(place).into()));
        Some(Value::Object(values.collect()))
    };
    json!({ "rows": messages.iter().filter_map(object).collect::<Vec<_>>() })
}
