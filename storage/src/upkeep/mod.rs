//! What nodes do in the background to keep the database small and quick to read.
//!
//! Any node may do any of it at any time, because every step is a commit or follows from one.
//! Giving each duty to one node only saves work.

mod cleaner;
mod lease;
mod mergeout;
mod tuple_mover;

pub use cleaner::Cleaner;
pub use lease::LeaseKeeper;
pub use mergeout::Goal;
pub use tuple_mover::{Operation, TupleMover};

const SECOND_MICROS: i64 = 1_000_000;

/// For work that is done at intervals.
#[derive(Default)]
struct Schedule {
    last_micros: Option<i64>,
}

impl Schedule {
    fn is_due(&self, now_micros: i64, interval_seconds: i64) -> bool {
        // A clock that is set back must not stop the work.
        self.last_micros.is_none_or(|last| (now_micros - last).abs() >= interval_seconds * SECOND_MICROS)
    }
}
