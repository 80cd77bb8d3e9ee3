//! Each node's record of its latest statements.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;

use covey_exec::trace::RequestId;
use covey_storage::ids::ObjectId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const MAX_REQUESTS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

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

    pub(crate) fn add(&self, mut request: Requested) -> RequestId {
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

    pub(crate) fn change(&self, id: RequestId, change: impl FnOnce(&mut Requested)) {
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
