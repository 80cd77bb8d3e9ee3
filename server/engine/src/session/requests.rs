//! Each node's record of its latest statements.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use covey_exec::trace::RequestId;
use covey_sql::error::{Error, Result};
use covey_sql::names::quoted;
use covey_sql::syntax::{Kind, Statement, without_secrets};
use covey_sql::types::datetime::now_micros;
use covey_sql::types::{SqlType, Value, element_text};
use covey_storage::ids::ObjectId;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Session;
use crate::cluster::Ask;
use crate::engine::Engine;

const MAX_REQUESTS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;
const MAX_TEXT_BYTES: usize = 64 << 10;
const LOGGED_TEXT_BYTES: usize = 200;
/// A statement that takes this long is logged, even if it succeeds.
const SLOW_MILLIS: i64 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Requested {
    pub(crate) id: RequestId,
    pub(crate) pid: i32,
    pub(crate) user: ObjectId,
    pub(crate) database: ObjectId,
    pub(crate) text: String,
    pub(crate) started_micros: i64,
    /// When it ended, and whether it succeeded.
    pub(crate) end: Option<(i64, bool)>,
    /// For a query, what else the designer needs to bind it again.
    pub(crate) query: Option<QueryContext>,
    /// From communal storage and from depots, on all nodes. Only [`Engine::requests`] fills it in.
    pub(crate) read_bytes: [u64; 2],
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct QueryContext {
    pub(crate) search_path: String,
    /// As SQL.
    pub(crate) parameters: Vec<String>,
}

impl Requested {
    fn size_bytes(&self) -> usize {
        self.text.len()
            + self
                .query
                .iter()
                .flat_map(|query| &query.parameters)
                .map(String::len)
                .sum::<usize>()
    }
}

#[derive(Default)]
struct Own {
    requests: VecDeque<Requested>,
    size_bytes: usize,
    count: u64,
}

#[derive(Default)]
pub(crate) struct RequestLog {
    own: Mutex<Own>,
    pub(crate) totals: Totals,
}

/// Since the node started.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) succeeded_count: AtomicU64,
    pub(crate) failed_count: AtomicU64,
    pub(crate) elapsed_micros: AtomicU64,
}

impl RequestLog {
    pub(crate) fn all(&self) -> Vec<Requested> {
        self.own.lock().requests.iter().cloned().collect()
    }

    fn add(&self, mut request: Requested) -> RequestId {
        let mut own = self.own.lock();
        own.count += 1;
        own.size_bytes += request.size_bytes();
        request.id.number = own.count;
        while (own.requests.len() >= MAX_REQUESTS || own.size_bytes > MAX_BYTES)
            && let Some(oldest) = own.requests.pop_front()
        {
            own.size_bytes -= oldest.size_bytes();
        }
        let id = request.id;
        own.requests.push_back(request);
        id
    }

    fn change(&self, id: RequestId, change: impl FnOnce(&mut Requested)) {
        let Own {
            requests,
            size_bytes,
            ..
        } = &mut *self.own.lock();
        if let Ok(place) = requests.binary_search_by_key(&id, |request| request.id) {
            *size_bytes -= requests[place].size_bytes();
            change(&mut requests[place]);
            *size_bytes += requests[place].size_bytes();
        }
    }
}

impl Engine {
    /// Each after the name of its node.
    pub(crate) async fn requests(&self) -> Result<Vec<(String, Requested)>> {
        let answers = self
            .ask_all::<(Vec<Requested>, Vec<(RequestId, [u64; 2])>)>(&Ask::Requests)
            .await?;
        let (mut all, mut totals) = (Vec::new(), std::collections::BTreeMap::<_, [u64; 2]>::new());
        for (node, (requests, reads)) in answers {
            all.extend(
                requests
                    .into_iter()
                    .map(|request| (node.name.clone(), request)),
            );
            for (id, bytes) in reads {
                totals
                    .entry(id)
                    .or_default()
                    .iter_mut()
                    .zip(bytes)
                    .for_each(|(total, bytes)| *total += bytes);
            }
        }
        all.iter_mut().for_each(|(_, request)| {
            request.read_bytes = totals.remove(&request.id).unwrap_or_default()
        });
        Ok(all)
    }
}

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
        self.plan_count = Arc::default();
        let text = statement.text();
        self.request = Some(self.engine.request_log.add(Requested {
            id: RequestId {
                initiator: self.engine.storage.incarnation,
                number: 0,
            },
            pid: self.backend.pid,
            user: self.home.login.id,
            database: self.home.database,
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
            (self.request, &*statement.kind, parameters.len())
        {
            let parameters = parameters.iter().map(as_sql).while_some().collect();
            let query = QueryContext {
                search_path: self.settings.value("search_path"),
                parameters,
            };
            self.engine
                .request_log
                .change(id, |request| request.query = Some(query));
        }
    }

    /// An error may come between two statements, as when a text cannot be parsed.
    pub(super) fn end_request(&mut self, failure: Option<&Error>) {
        self.leave_pool();
        let (request, log) = (self.request.take(), &self.engine.request_log);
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
            self.home.login.name.as_str(),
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
