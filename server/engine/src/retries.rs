//! How long a statement waits before it runs again.

use std::time::Duration;

/// How often a lone statement is run before its conflict is reported.
pub(crate) const MAX_ATTEMPTS: u32 = 1000;

const LONGEST_PAUSE: Duration = Duration::from_millis(64);

/// A call may fail a moment before heartbeats show which node is lost, so each rerun waits a little longer.
const RERUN_PAUSES_MILLIS: [u64; 8] = [0, 10, 50, 100, 200, 400, 500, 500];

/// After so many attempts that met a conflict.
pub(crate) fn pause_before(attempts: u32) -> Duration {
    LONGEST_PAUSE
        .min(Duration::from_micros(250 << attempts.min(10)))
        .mul_f64(rand::random())
}

pub(crate) fn rerun_pauses() -> impl Iterator<Item = Duration> {
    RERUN_PAUSES_MILLIS.into_iter().map(Duration::from_millis)
}
