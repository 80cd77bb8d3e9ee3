//! Each node's record of its latest statements.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use covey_exec::trace::RequestId;
use covey_storage::container::ReadBytes;
use covey_storage::ids::ObjectId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The oldest requests are forgotten when the log reaches either of these bounds.
const MAX_REQUESTS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

/// One statement, as `query_requests` shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RequestRecord {
    pub(crate) id: RequestId,
    pub(crate) pid: i32,
    pub(crate) user: ObjectId,
    pub(crate) database: ObjectId,
    pub(crate) text: String,
    pub(crate) started_micros: i64,
    /// A statement that is still running has no end.
    pub(crate) end: Option<RequestEnd>,
    /// What else the designer needs to bind the statement again, if it is a query.
    pub(crate) query: Option<QueryContext>,
    /// The bytes that all nodes read for the statement, from communal storage and from depots.
    /// Only `Engine::requests` fills them in.
    pub(crate) read_bytes: ReadBytes,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RequestEnd {
    pub(crate) ended_micros: i64,
    pub(crate) has_succeeded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct QueryContext {
    pub(crate) search_path: String,
    /// The values of the query's parameters, as SQL literals.
    pub(crate) parameters: Vec<String>,
}

impl RequestRecord {
    fn size_bytes(&self) -> usize {
        let parameter_bytes = match &self.query {
            Some(query) => query.parameters.iter().map(String::len).sum(),
            None => 0,
        };
        self.text.len() + parameter_bytes
    }
}

#[derive(Default)]
pub(crate) struct RequestLog {
    recent: Mutex<Recent>,
    pub(crate) totals: Totals,
}

#[derive(Default)]
struct Recent {
    /// The requests, in the order of their ids.
    requests: VecDeque<RequestRecord>,
    size_bytes: usize,
    /// The number in the id of the latest request.
    last_number: u64,
}

impl RequestLog {
    pub(crate) fn all(&self) -> Vec<RequestRecord> {
        self.recent.lock().requests.iter().cloned().collect()
    }

    /// Records a request under the next number, and gives its id.
    pub(crate) fn add(&self, mut request: RequestRecord) -> RequestId {
        let mut recent = self.recent.lock();
        recent.last_number += 1;
        request.id.number = recent.last_number;
        recent.size_bytes += request.size_bytes();
        while (recent.requests.len() >= MAX_REQUESTS || recent.size_bytes > MAX_BYTES)
            && let Some(oldest) = recent.requests.pop_front()
        {
            recent.size_bytes -= oldest.size_bytes();
        }
        let id = request.id;
        recent.requests.push_back(request);
        id
    }

    /// Changes a request, and gives what `change` does. Gives `None` if the request is forgotten.
    pub(crate) fn update<T>(
        &self,
        id: RequestId,
        change: impl FnOnce(&mut RequestRecord) -> T,
    ) -> Option<T> {
        let recent = &mut *self.recent.lock();
        let index = recent
            .requests
            .binary_search_by_key(&id, |request| request.id)
            .ok()?;
        let request = &mut recent.requests[index];
        recent.size_bytes -= request.size_bytes();
        let outcome = change(request);
        recent.size_bytes += request.size_bytes();
        Some(outcome)
    }
}

/// The sums over all statements that have ended since the node started.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) succeeded_count: AtomicU64,
    pub(crate) failed_count: AtomicU64,
    pub(crate) elapsed_micros: AtomicU64,
}

impl Totals {
    pub(crate) fn add(&self, has_succeeded: bool, elapsed_micros: u64) {
        let count = if has_succeeded {
            &self.succeeded_count
        } else {
            &self.failed_count
        };
        count.fetch_add(1, Ordering::Relaxed);
        self.elapsed_micros
            .fetch_add(elapsed_micros, Ordering::Relaxed);
    }
}
