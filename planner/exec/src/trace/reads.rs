//! The bytes that this node's scans have read, for each recent statement and in all.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::RequestId;

const MAX_REQUESTS: usize = 100_000;
/// One statement's scans start close together, so only the latest entries are searched.
const SEARCHED_REQUESTS: usize = 64;

/// These are stored bytes, by where they were read from.
#[derive(Clone, Copy, Default)]
pub(crate) struct ReadBytes {
    pub(crate) communal: u64,
    pub(crate) depot: u64,
}

/// All the scans of one statement on this node add to the same counters.
#[derive(Default)]
pub(crate) struct ReadCounters {
    communal_bytes: AtomicU64,
    depot_bytes: AtomicU64,
}

impl ReadCounters {
    pub(crate) fn add(&self, bytes: ReadBytes) {
        self.communal_bytes
            .fetch_add(bytes.communal, Ordering::Relaxed);
        self.depot_bytes.fetch_add(bytes.depot, Ordering::Relaxed);
    }

    fn load(&self) -> ReadBytes {
        ReadBytes {
            communal: self.communal_bytes.load(Ordering::Relaxed),
            depot: self.depot_bytes.load(Ordering::Relaxed),
        }
    }
}

#[derive(Default)]
pub struct ReadLog {
    by_request: Mutex<VecDeque<(RequestId, Arc<ReadCounters>)>>,
    /// These are the bytes read since the node started, from communal storage and from the depot.
    pub total: Arc<[AtomicU64; 2]>,
}

impl ReadLog {
    /// Gives the counters to which a scan of this statement adds.
    pub(crate) fn counters(&self, id: RequestId) -> Arc<ReadCounters> {
        let mut by_request = self.by_request.lock();
        let mut latest = by_request.iter().rev().take(SEARCHED_REQUESTS);
        if let Some((_, counters)) = latest.find(|(request, _)| *request == id) {
            return counters.clone();
        }
        if by_request.len() == MAX_REQUESTS {
            by_request.pop_front();
        }
        let counters = Arc::new(ReadCounters::default());
        by_request.push_back((id, counters.clone()));
        counters
    }

    pub(crate) fn add_to_total(&self, bytes: ReadBytes) {
        let [communal, depot] = &*self.total;
        communal.fetch_add(bytes.communal, Ordering::Relaxed);
        depot.fetch_add(bytes.depot, Ordering::Relaxed);
    }

    /// Lists each recent statement with its bytes from communal storage and from the depot.
    pub fn all(&self) -> Vec<(RequestId, [u64; 2])> {
        let mut all = Vec::new();
        for (id, counters) in self.by_request.lock().iter() {
            let bytes = counters.load();
            all.push((*id, [bytes.communal, bytes.depot]));
        }
        all
    }
}
