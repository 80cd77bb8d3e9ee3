//! What nodes do in the background to keep the database small and quick to read.
//!
//! Any node may do any of it at any time, because every step is a commit or follows from one.
//! Giving each duty to one node only saves work.

mod cleaner;
mod lease;
mod mergeout;
mod tuple_mover;

use std::time::Duration;

pub use cleaner::Cleaner;
pub use lease::LeaseKeeper;
pub use mergeout::Goal;
use tokio::time::Instant;
pub use tuple_mover::{Operation, TupleMover};

const SECOND_MICROS: i64 = 1_000_000;

/// For work that is done at intervals.
#[derive(Default)]
struct Schedule {
    last: Option<Instant>,
}

impl Schedule {
    fn is_due(&self, interval_seconds: i64) -> bool {
        self.last.is_none_or(|last| {
            last.elapsed() >= Duration::from_secs(interval_seconds.unsigned_abs())
        })
    }
}
