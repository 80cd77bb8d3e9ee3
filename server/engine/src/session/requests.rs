//! Records the start and the end of each statement, in `query_requests` and in the log.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use covey_exec::trace::RequestId;
use covey_sql::error::Error;
use covey_sql::names::quoted;
use covey_sql::syntax::{Kind, Statement, without_secrets};
use covey_sql::types::datetime::now_micros;
use covey_sql::types::{SqlType, Value, element_text};
use itertools::Itertools;

use super::Session;
use crate::backend::{QueryContext, Requested, Totals};

const MAX_TEXT_BYTES: usize = 64 << 10;
const LOGGED_TEXT_BYTES: usize = 200;
/// A statement that takes this long is logged, even if it succeeds.
const SLOW_MILLIS: i64 = 1000;

/// `None` if it is long.
fn as_sql(Value { scalar, sql_type }: &Value) -> Option<String> {
    const MAX_VALUE_BYTES: usize = 1024;
    let values = (scalar.size() <= MAX_VALUE_BYTES).then(|| scalar.to_array().ok())??;
    let text = if scalar.is_null() {
        "NULL".into()
    } else {
        quoted(&element_text(&values, 0, *sql_type).ok()?, '\'')
    };
    Some(if *sql_type == SqlType::Text {
        text
    } else {
        format!("{text}::{}", sql_type.name())
    })
}

impl Session {
    pub(super) fn begin_request(&mut self, statement: &Statement, started_micros: i64) {
        self.end_request(None);
        if self.is_monitor && matches!(*statement.kind, Kind::Query(..)) {
            return;
        }
        self.state.plan_count = Arc::default();
        let text = statement.text();
        self.state.request = Some(self.state.engine.request_log.add(Requested {
            id: RequestId {
                initiator: self.state.engine.storage.incarnation,
                number: 0,
            },
            pid: self.state.backend.pid,
            user: self.state.home.login.id,
            database: self.state.home.database,
            text: without_secrets(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]),
            started_micros,
            end: None,
            query: None,
            read_bytes: [0, 0],
        }));
    }

    pub(super) fn note_query(&self, statement: &Statement, parameters: &[Value]) {
        const MAX_PARAMETERS: usize = 100;
        if let (Some(id), Kind::Query(..), ..=MAX_PARAMETERS) =
            (self.state.request, &*statement.kind, parameters.len())
        {
            let parameters = parameters.iter().map(as_sql).while_some().collect();
            let query = QueryContext {
                search_path: self.state.settings.value("search_path"),
                parameters,
            };
            self.state
                .engine
                .request_log
                .change(id, |request| request.query = Some(query));
        }
    }

    /// An error may come between two statements, as when a text cannot be parsed.
    pub(super) fn end_request(&mut self, failure: Option<&Error>) {
        self.state.leave_pool();
        let (request, log) = (self.state.request.take(), &self.state.engine.request_log);
        let (now, mut elapsed_micros, mut statement) = (now_micros(), 0, String::new());
        if let Some(id) = request {
            log.change(id, |own| {
                (own.end, elapsed_micros) = (
                    Some((now, failure.is_none())),
                    (now - own.started_micros).max(0),
                );
                statement = own.text[..own.text.floor_char_boundary(LOGGED_TEXT_BYTES)].into();
            });
        } else if failure.is_none() {
            return;
        }
        let Totals {
            succeeded_count,
            failed_count,
            ..
        } = &log.totals;
        if failure.is_none() {
            succeeded_count
        } else {
            failed_count
        }
        .fetch_add(1, Ordering::Relaxed);
        log.totals
            .elapsed_micros
            .fetch_add(elapsed_micros.unsigned_abs(), Ordering::Relaxed);

        // As strings, users' texts are quoted and escaped, so they cannot pass for lines of the log.
        let (user, statement, duration_ms) = (
            self.state.home.login.name.as_str(),
            statement.as_str(),
            elapsed_micros / 1000,
        );
        let query_id = request.map(tracing::field::display);
        match failure.map(|error| (error.state.code(), error.message.as_str())) {
            Some((sqlstate, error)) if sqlstate.starts_with("XX") => {
                tracing::error!(
                    query_id,
                    user,
                    duration_ms,
                    statement,
                    sqlstate,
                    error,
                    "a statement failed"
                );
            }
            Some((sqlstate, error)) => {
                tracing::info!(
                    query_id,
                    user,
                    duration_ms,
                    statement,
                    sqlstate,
                    error,
                    "a statement failed"
                )
            }
            None if duration_ms >= SLOW_MILLIS => {
                tracing::info!(
                    query_id,
                    user,
                    duration_ms,
                    statement,
                    "a slow statement ended"
                )
            }
            None => tracing::debug!(query_id, user, duration_ms, statement, "a statement ended"),
        }
    }
}
