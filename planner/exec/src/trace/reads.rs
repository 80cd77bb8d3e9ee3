//! The bytes that this node's scans have read, for each recent statement and in all.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use covey_storage::container::ReadBytes;
use parking_lot::Mutex;

use super::RequestId;

const MAX_REQUESTS: usize = 100_000;
/// One statement's scans start close together, so only the latest entries are searched.
const SEARCHED_REQUESTS: usize = 64;

/// Many scans add to the same counters: those of one statement on this node, or all of the node's.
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
    /// These are the bytes read since the node started.
    total: ReadCounters,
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
        self.total.add(bytes);
    }

    pub fn total(&self) -> ReadBytes {
        self.total.load()
    }

    /// Lists each recent statement with the bytes that were read for it.
    pub fn all(&self) -> Vec<(RequestId, ReadBytes)> {
        let mut all = Vec::new();
        for (id, counters) in self.by_request.lock().iter() {
            all.push((*id, counters.load()));
        }
        all
    }
}
