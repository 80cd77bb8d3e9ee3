//! Stops a statement that is cancelled, or that runs out of time.

use std::sync::Arc;

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::interrupt::{Scope, watched_future};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::context::SessionState;

/// What can stop one statement.
#[derive(Clone)]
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
        let own = self.clone();
        let work = watched_future(Scope::Statement, Arc::new(move || own.check()), work);
        tokio::select! {
            biased;
            error = self.interruption() => Err(error),
            outcome = work => match outcome {
                // Storage has no SQLSTATE for an interruption, and reports it as a fault.
                Err(error) if error.state == SqlState::INTERNAL_ERROR => self.check().and(Err(error)),
                other => other,
            },
        }
    }

    /// Fails if the statement has been cancelled, or has run out of time.
    pub fn check(&self) -> Result<()> {
        let cause = if self.terminated.is_cancelled() {
            return Err(termination());
        } else if self.cancelled.is_cancelled() {
            "user request"
        } else if self.capped.is_cancelled() {
            "the RUNTIMECAP of its resource pool"
        } else if self.deadline.is_some_and(|end| end <= Instant::now()) {
            "statement timeout"
        } else {
            return Ok(());
        };
        Err(SqlState::QUERY_CANCELED.error(format!("canceling statement due to {cause}")))
    }

    /// Waits until [`Self::check`] fails.
    async fn interruption(&self) -> Error {
        loop {
            if let Err(error) = self.check() {
                return error;
            }
            tokio::select! {
                () = self.terminated.cancelled() => {}
                () = self.cancelled.cancelled() => {}
                () = self.capped.cancelled() => {}
                () = self.timed_out() => {}
            }
        }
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
