//! Retries: how many attempts an operation gets, and how long it waits between them.
//!
//! The caller keeps its own loop, since only it knows which failures may pass and what must be
//! undone before the next attempt:
//!
//! ```text
//! let mut retry = Backoff::CONFLICT.start();
//! loop {
//!     match commit().await {
//!         Err(Error::Conflict(_)) if retry.has_attempts_left() => retry.pause().await,
//!         outcome => return outcome,
//!     }
//! }
//! ```
//!
//! The jitter is a hash of how long the attempts have taken, by tokio's clock. On a real clock no
//! two callers agree on that to the nanosecond, so rivals drift apart. On a paused clock it follows
//! from the simulation's seed, so a run replays exactly.

use std::time::Duration;

use tokio::time::Instant;
use twox_hash::XxHash3_64;

/// A policy of exponential backoff with jitter.
///
/// The nominal pause doubles from `first_pause` up to `max_pause`. Each actual pause is between
/// half and one and a half times the nominal one.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// How often the operation may run, counting the first attempt.
    pub max_attempts: usize,
    pub first_pause: Duration,
    pub max_pause: Duration,
}

impl Backoff {
    /// The policy for a commit that another got in the way of. Its pauses are short, since the
    /// rival is already done.
    pub const CONFLICT: Self = Self {
        max_attempts: 1000,
        first_pause: Duration::from_micros(250),
        max_pause: Duration::from_millis(32),
    };

    /// A policy for failures that waiting would not help with.
    pub const fn without_pauses(max_attempts: usize) -> Self {
        Self {
            max_attempts,
            first_pause: Duration::ZERO,
            max_pause: Duration::ZERO,
        }
    }

    /// Starts to count an operation's attempts. Call it before the first one.
    pub fn start(self) -> Retry {
        Retry {
            backoff: self,
            started: Instant::now(),
            retry_count: 0,
            nominal_pause: self.first_pause,
        }
    }
}

/// The attempts of one operation.
#[derive(Debug)]
pub struct Retry {
    backoff: Backoff,
    started: Instant,
    retry_count: usize,
    nominal_pause: Duration,
}

impl Retry {
    /// How many attempts came before the current one.
    pub fn retry_count(&self) -> usize {
        self.retry_count
    }

    /// Whether another attempt may follow the current one.
    pub fn has_attempts_left(&self) -> bool {
        self.retry_count + 1 < self.backoff.max_attempts
    }

    /// Counts the current attempt as failed, and waits until the next is due.
    pub async fn pause(&mut self) {
        let pause = self.nominal_pause.mul_f64(self.jitter());
        self.retry_count += 1;
        self.nominal_pause = self
            .nominal_pause
            .saturating_mul(2)
            .min(self.backoff.max_pause);
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }

    /// A factor between 0.5 and 1.5.
    fn jitter(&self) -> f64 {
        let elapsed_nanos = self.started.elapsed().as_nanos();
        let hash = XxHash3_64::oneshot(&elapsed_nanos.to_le_bytes());
        0.5 + hash as f64 / u64::MAX as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BACKOFF: Backoff = Backoff {
        max_attempts: 6,
        first_pause: Duration::from_millis(100),
        max_pause: Duration::from_millis(500),
    };

    /// The pauses, in milliseconds, of an operation that always fails after `attempt_millis`.
    async fn pauses(backoff: Backoff, attempt_millis: u64) -> Vec<u128> {
        let mut retry = backoff.start();
        let mut pauses = Vec::new();
        while retry.has_attempts_left() {
            tokio::time::sleep(Duration::from_millis(attempt_millis)).await;
            let failed = Instant::now();
            retry.pause().await;
            pauses.push(failed.elapsed().as_millis());
        }
        pauses
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_their_limit_and_end_with_the_attempts() {
        for attempt_millis in 1..50 {
            let pauses = pauses(BACKOFF, attempt_millis).await;
            assert_eq!(pauses.len(), 5);
            for (pause, nominal) in pauses.into_iter().zip([100, 200, 400, 500, 500]) {
                assert!((nominal / 2..=nominal * 3 / 2).contains(&pause), "{pause}");
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_same_timing_replays_exactly_and_other_timing_drifts_apart() {
        let first = pauses(BACKOFF, 7).await;
        assert_eq!(pauses(BACKOFF, 7).await, first);
        assert_ne!(pauses(BACKOFF, 8).await, first);
    }

    #[tokio::test(start_paused = true)]
    async fn a_policy_without_pauses_never_waits() {
        assert_eq!(pauses(Backoff::without_pauses(3), 1).await, [0, 0]);
    }
}
