//! A node's own clock, which is passed in so that tests can set it wrong.

use std::sync::Arc;
use std::time::SystemTime;

/// A source of the time of day, in microseconds since 1970. No guarantee rests on it: the log
/// checks it against the store's clock.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |since| since.as_micros() as i64)
    })
}
