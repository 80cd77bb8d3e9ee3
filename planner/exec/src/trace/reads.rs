//! The bytes that this node's scans have read, for each recent statement and in all.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::RequestId;

const MAX_REQUESTS: usize = 100_000;
/// One statement's scans start close together, so only the latest entries are searched.
const SEARCHED_REQUESTS: usize = 64;

/// The bytes read from communal storage, and those read from the depot.
pub type ReadBytes = Arc<[AtomicU64; 2]>;

#[derive(Default)]
pub struct ReadLog {
    by_request: Mutex<VecDeque<(RequestId, ReadBytes)>>,
    /// The sums since the node started.
    pub total: ReadBytes,
}

impl ReadLog {
    /// Gives the counters to which a scan of this statement adds.
    pub fn counters(&self, id: RequestId) -> ReadBytes {
        let mut by_request = self.by_request.lock();
        let mut latest = by_request.iter().rev().take(SEARCHED_REQUESTS);
        if let Some((_, counters)) = latest.find(|(request, _)| *request == id) {
            return counters.clone();
        }
        if by_request.len() == MAX_REQUESTS {
            by_request.pop_front();
        }
        let counters = ReadBytes::default();
        by_request.push_back((id, counters.clone()));
        counters
    }

    pub fn all(&self) -> Vec<(RequestId, [u64; 2])> {
        let mut all = Vec::new();
        for (id, counters) in self.by_request.lock().iter() {
            let bytes = counters
                .each_ref()
                .map(|count| count.load(Ordering::Relaxed));
            all.push((*id, bytes));
        }
        all
    }
}
