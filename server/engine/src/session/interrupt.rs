//! Stops a statement that is cancelled, or that runs out of time.

use covey_sql::error::{Error, SqlState};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::context::SessionState;

/// What can stop one statement.
pub struct Interrupt {
    cancelled: CancellationToken,
    terminated: CancellationToken,
    capped: CancellationToken,
    deadline: Option<Instant>,
}

pub fn termination() -> Error {
    SqlState::ADMIN_SHUTDOWN.error("terminating connection due to administrator command")
}

impl Interrupt {
    pub(super) fn new(cancelled: CancellationToken, session: &SessionState) -> Self {
        let deadline = session
            .settings
            .duration("statement_timeout")
            .map(|timeout| Instant::now() + timeout);
        Self {
            cancelled,
            terminated: session.backend.terminated.clone(),
            capped: session.runtime_cap(),
            deadline,
        }
    }

    /// Does the work, unless the statement is cancelled or runs out of time first.
    pub async fn guard<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let cause = tokio::select! {
            biased;
            () = self.terminated.cancelled() => return Err(termination()),
            () = self.cancelled.cancelled() => "user request",
            () = self.capped.cancelled() => "the RUNTIMECAP of its resource pool",
            Some(()) = futures::future::OptionFuture::from(self.deadline.map(tokio::time::sleep_until)) => "statement timeout",
            outcome = work => return outcome,
        };
        Err(SqlState::QUERY_CANCELED.error(format!("canceling statement due to {cause}")))
    }
}
