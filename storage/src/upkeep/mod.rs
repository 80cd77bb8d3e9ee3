//! What nodes do in the background to keep the database small and quick to read, and their depots
//! warm.
//!
//! Any node may clean or merge at any time, because every step is a commit or follows from one.
//! Giving each duty to one node only saves work.

mod cleaner;
mod lease;
mod mergeout;
mod recovery;
mod tuple_mover;
mod warming;

use std::time::Duration;

use tokio::time::Instant;

pub use self::cleaner::Cleaner;
pub use self::lease::LeaseKeeper;
pub use self::mergeout::Goal;
pub use self::recovery::{Backlog, Pass, Passes, Phase};
pub use self::tuple_mover::{Operation, TupleMover};
pub use self::warming::{Peers, TINY_ROWS, Warmer};

/// When a piece of work that is done at intervals was last done.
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
