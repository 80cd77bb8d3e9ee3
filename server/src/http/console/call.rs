//! `POST /console`: logs in as the user, and runs the statements that the page names.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::time::timeout;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage, SimpleQueryRow};
use tokio_util::task::AbortOnDropHandle;

use super::Refusal;
use super::guard::Caller;
use super::statements::{self, ARGUMENT_SETTING, Statement};
use crate::http::{READ_TIMEOUT, reply};
use crate::wire::{ConnectionInfo, Server, connect_in_process, message_of};

/// The body of a call.
#[derive(Deserialize)]
pub(super) struct Call {
    user: String,
    password: String,
    /// An empty name stands for the database that was made with the cluster.
    database: String,
    /// The names of the statements to run.
    run: Vec<String>,
    /// The value for those statements that have a parameter.
    argument: Option<String>,
}

/// A row as a JSON object, whose values are text or null.
type Row = Map<String, Value>;

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum StatementResult {
    Rows(Vec<Row>),
    Error(String),
}

/// The reply to a call has each statement's result under the statement's name.
type Results = BTreeMap<&'static str, StatementResult>;

fn malformed() -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, "the call is malformed")
}

impl<S: Send + Sync> FromRequest<S> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let Ok(Ok(body)) = timeout(READ_TIMEOUT, Bytes::from_request(request, state)).await else {
            return Err(malformed());
        };
        serde_json::from_slice(&body).map_err(|_| malformed())
    }
}

pub(super) async fn answer(
    State(server): State<Arc<Server>>,
    caller: Caller,
    call: Call,
) -> Result<Response, Refusal> {
    let statements = statements::named(&call.run).ok_or_else(malformed)?;
    // On this runtime, hashing a password would hold up the heartbeats.
    let work = log_in_and_run(server.clone(), caller.info, call, statements);
    let task = AbortOnDropHandle::new(server.queries.spawn(work));
    let Ok(results) = task.await else {
        let message = "the node is shutting down";
        return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
    };
    Ok(reply::json(StatusCode::OK, &results?))
}

async fn log_in_and_run(
    server: Arc<Server>,
    info: ConnectionInfo,
    call: Call,
    statements: Vec<Statement>,
) -> Result<Results, Refusal> {
    let (client, connection) = login_config(&server, &call)
        .connect_raw(connect_in_process(server, info), NoTls)
        .await
        .map_err(|error| Refusal::new(StatusCode::UNAUTHORIZED, message_of(&error)))?;
    let _connection_task = AbortOnDropHandle::new(tokio::spawn(connection));
    let mut results = Results::new();
    for statement in statements {
        let result = match run(&client, statement, call.argument.as_deref()).await {
            Ok(rows) => StatementResult::Rows(rows),
            Err(error) => StatementResult::Error(message_of(&error)),
        };
        results.insert(statement.name, result);
    }
    Ok(results)
}

fn login_config(server: &Server, call: &Call) -> Config {
    let database = if call.database.is_empty() {
        server.log.cached().database().name.clone()
    } else {
        call.database.clone()
    };
    let mut config = Config::new();
    config
        .user(&call.user)
        .password(&call.password)
        .dbname(database)
        .application_name("console")
        .options("-c DateStyle=ISO -c IntervalStyle=postgres -c TimeZone=UTC");
    config
}

async fn run(
    client: &Client,
    statement: Statement,
    argument: Option<&str>,
) -> Result<Vec<Row>, tokio_postgres::Error> {
    // The argument is bound as a value, and the statement reads it back from this setting.
    if statement.sql.contains(ARGUMENT_SETTING) {
        let sql =
            format!("SELECT set_config('{ARGUMENT_SETTING}', $1, false) FROM v_monitor.system");
        client.query_typed(&sql, &[(&argument, Type::TEXT)]).await?;
    }
    let mut rows = Vec::new();
    for message in client.simple_query(statement.sql).await? {
        if let SimpleQueryMessage::Row(row) = message {
            rows.push(row_as_json(&row));
        }
    }
    Ok(rows)
}

fn row_as_json(row: &SimpleQueryRow) -> Row {
    let mut object = Row::new();
    for (position, column) in row.columns().iter().enumerate() {
        object.insert(column.name().to_owned(), row.get(position).into());
    }
    object
}
