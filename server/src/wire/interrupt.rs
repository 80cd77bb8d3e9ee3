use std::time::Duration;

use covey_planner::{Error, SqlState};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// What can stop one statement.
pub(super) struct Interrupt {
    cancelled: CancellationToken,
    terminated: CancellationToken,
    deadline: Option<Instant>,
}

pub(super) fn termination() -> Error {
    SqlState::ADMIN_SHUTDOWN.error("terminating connection due to administrator command")
}

impl Interrupt {
    pub(super) fn new(cancelled: CancellationToken, terminated: CancellationToken, timeout: Option<Duration>) -> Self {
        Self { cancelled, terminated, deadline: timeout.map(|timeout| Instant::now() + timeout) }
    }

    /// Does the work, unless the statement is cancelled or runs out of time first.
    pub(super) async fn guard<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let cause = tokio::select! {
            biased;
            () = self.terminated.cancelled() => return Err(termination()),
            () = self.cancelled.cancelled() => "user request",
            Some(()) = futures::future::OptionFuture::from(self.deadline.map(tokio::time::sleep_until)) => "statement timeout",
            outcome = work => return outcome,
        };
        Err(SqlState::QUERY_CANCELED.error(format!("canceling statement due to {cause}")))
    }
}
