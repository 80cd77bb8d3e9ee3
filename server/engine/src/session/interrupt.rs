//! Stops a statement that is cancelled, or that runs out of time.

use covey_sql::error::{Error, Result, SqlState};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::context::SessionState;

/// What can stop one statement.
pub struct Interrupt {
    cancelled: CancellationToken,
    terminated: CancellationToken,
    /// The token that is cancelled when the statement reaches its pool's `RUNTIMECAP`.
    capped: CancellationToken,
    /// The end of the statement's `statement_timeout`, if it has one.
    deadline: Option<Instant>,
}

impl Interrupt {
    pub(super) fn new(cancelled: CancellationToken, session: &SessionState) -> Self {
        let timeout = session.settings.duration("statement_timeout");
        Self {
            cancelled,
            terminated: session.backend.terminated.clone(),
            capped: session.runtime_cap(),
            deadline: timeout.map(|timeout| Instant::now() + timeout),
        }
    }

    /// Does the work, unless the statement is cancelled or runs out of time first.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cause = tokio::select! {
            biased;
            () = self.terminated.cancelled() => return Err(termination()),
            () = self.cancelled.cancelled() => "user request",
            () = self.capped.cancelled() => "the RUNTIMECAP of its resource pool",
            () = self.timed_out() => "statement timeout",
            outcome = work => return outcome,
        };
        Err(SqlState::QUERY_CANCELED.error(format!("canceling statement due to {cause}")))
    }

    /// Waits for the deadline, or for ever if there is none.
    async fn timed_out(&self) {
        match self.deadline {
            Some(deadline) => tokio::time::sleep_until(deadline).await,
            None => std::future::pending().await,
        }
    }
}

/// Gives the error with which a session ends when it is told to.
pub fn termination() -> Error {
    SqlState::ADMIN_SHUTDOWN.error("terminating connection due to administrator command")
}
