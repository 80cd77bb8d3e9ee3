//! Records the start and the end of each statement, in `query_requests` and in the log.

use covey_exec::trace::RequestId;
use covey_sql::ast::{Kind, Statement};
use covey_sql::error::Error;
use covey_sql::names::quoted;
use covey_sql::parser::without_secrets;
use covey_sql::types::datetime::now_micros;
use covey_sql::types::{SqlType, Style, Value, output_text};
use covey_storage::container::ReadBytes;
use covey_storage::values::size::value_widths;

use super::Session;
use crate::backend::{QueryContext, RequestEnd, RequestRecord};

/// `query_requests` keeps this much of a statement's text.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// A line of the log has this much of a statement's text.
const MAX_LOGGED_TEXT_BYTES: usize = 200;
/// A query with more parameters than this is not recorded for the designer.
const MAX_PARAMETERS: usize = 100;
/// A parameter that is larger than this is not recorded, and nor are those after it.
const MAX_PARAMETER_BYTES: u64 = 1024;
/// A statement that takes this long is logged, even if it succeeds.
const SLOW_MILLIS: i64 = 1000;
/// The class of SQLSTATE for internal errors.
const INTERNAL_ERROR_CLASS: &str = "XX";

/// What the log says of a request that has ended.
#[derive(Default)]
struct Summary {
    elapsed_micros: i64,
    text: String,
}

impl Session {
    pub(super) fn begin_request(&mut self, statement: &Statement) {
        let started_micros = now_micros();
        self.end_request(None);
        if self.is_monitor && matches!(*statement.kind, Kind::Query(..)) {
            return;
        }
        let text = statement.text();
        let state = &mut self.state;
        let id = state.engine.request_log.add(RequestRecord {
            id: RequestId {
                initiator: state.engine.storage.incarnation,
                number: 0,
            },
            pid: state.backend.pid,
            user: state.home.login.id,
            database: state.home.database,
            text: without_secrets(truncated(text, MAX_TEXT_BYTES)),
            started_micros,
            end: None,
            query: None,
            read_bytes: ReadBytes::default(),
        });
        state.begin_request(id);
    }

    /// Records what the designer needs to bind the statement again, if it is a query.
    pub(super) fn note_query(&self, statement: &Statement, parameters: &[Value]) {
        let Some(id) = self.state.request() else {
            return;
        };
        if !matches!(*statement.kind, Kind::Query(..)) || parameters.len() > MAX_PARAMETERS {
            return;
        }
        let query = QueryContext {
            search_path: self.state.settings.value("search_path"),
            parameters: parameters.iter().map_while(as_literal).collect(),
        };
        let log = &self.state.engine.request_log;
        log.update(id, |request| request.query = Some(query));
    }

    /// Ends the running request. A failure counts even if there is none, since an error may come
    /// between two statements, as when a text cannot be parsed.
    pub(super) fn end_request(&mut self, failure: Option<&Error>) {
        self.state.leave_pool();
        let id = self.state.take_request();
        let has_succeeded = failure.is_none();
        if id.is_none() && has_succeeded {
            return;
        }
        let log = &self.state.engine.request_log;
        let now = now_micros();
        let summary = id
            .and_then(|id| log.update(id, |request| mark_ended(request, now, has_succeeded)))
            .unwrap_or_default();
        log.totals
            .add(has_succeeded, summary.elapsed_micros.unsigned_abs());
        log_end(id, &self.state.home.login.name, &summary, failure);
    }
}

fn mark_ended(request: &mut RequestRecord, ended_micros: i64, has_succeeded: bool) -> Summary {
    request.end = Some(RequestEnd {
        ended_micros,
        has_succeeded,
    });
    Summary {
        elapsed_micros: (ended_micros - request.started_micros).max(0),
        text: truncated(&request.text, MAX_LOGGED_TEXT_BYTES).into(),
    }
}

/// Logs the end of a statement. Users' texts are logged as strings, which are quoted and escaped,
/// so that they cannot pass for lines of the log.
fn log_end(id: Option<RequestId>, user: &str, summary: &Summary, failure: Option<&Error>) {
    let query_id = id.map(tracing::field::display);
    let duration_ms = summary.elapsed_micros / 1000;
    let statement = summary.text.as_str();
    let Some(failure) = failure else {
        if duration_ms >= SLOW_MILLIS {
            tracing::info!(
                query_id,
                user,
                duration_ms,
                statement,
                "a slow statement ended"
            );
        } else {
            tracing::debug!(query_id, user, duration_ms, statement, "a statement ended");
        }
        return;
    };
    let sqlstate = failure.state.code();
    let error = failure.message.as_str();
    if sqlstate.starts_with(INTERNAL_ERROR_CLASS) {
        tracing::error!(
            query_id,
            user,
            duration_ms,
            statement,
            sqlstate,
            error,
            "a statement failed"
        );
    } else {
        tracing::info!(
            query_id,
            user,
            duration_ms,
            statement,
            sqlstate,
            error,
            "a statement failed"
        );
    }
}

/// Writes a parameter's value as SQL. Gives `None` if the value is large.
fn as_literal(Value { scalar, sql_type }: &Value) -> Option<String> {
    let array = scalar.to_array().ok()?;
    if *value_widths(array.as_ref()).first()? > MAX_PARAMETER_BYTES {
        return None;
    }
    let literal = if scalar.is_null() {
        "NULL".into()
    } else {
        quoted(
            &output_text(&array, 0, *sql_type, &Style::STORED).ok()?,
            '\'',
        )
    };
    if *sql_type == SqlType::Text {
        Some(literal)
    } else {
        Some(format!("{literal}::{}", sql_type.name()))
    }
}

fn truncated(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}
