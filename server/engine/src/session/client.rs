//! Runs a client's statement to its outcome, and commits what the client leaves implicit.
//!
//! All but a commit can be interrupted. A commit that was abandoned half-way would leave the client
//! not knowing whether it happened.

use covey_planner::bind::ResultColumn;
use covey_sql::ast::Statement;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{Value, WireType};
use covey_storage::retry::Backoff;

use super::{Interrupt, Outcome, Session, TransactionStatus};
use crate::context::SessionHandle;

/// The connection on which a statement's outcome is awaited.
pub trait Client: Send {
    /// What ends a statement: an error of its own, or the loss of the client.
    type Failure: From<Error> + Send;

    /// Waits until the client has gone.
    fn gone(&mut self) -> impl Future<Output = Self::Failure> + Send;
}

/// A statement that a client wants run.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub statement: &'a Statement,
    pub parameters: &'a [Value],
    /// The columns that the client has been told to expect. A table may have changed since.
    pub expected_columns: Option<&'a [ResultColumn]>,
    /// Whether no other statement follows before an implicit transaction ends.
    pub is_last: bool,
}

impl Interrupt {
    /// Does work that sends nothing, until it is interrupted or the client has gone.
    pub async fn attend<T, C: Client>(
        &self,
        client: &mut C,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T, C::Failure> {
        tokio::select! {
            biased;
            outcome = self.guard(work) => Ok(outcome?),
            failure = client.gone() => Err(failure),
        }
    }
}

impl Session {
    /// Runs a statement up to its first rows, or to its end if it has none.
    pub async fn run<C: Client>(
        &mut self,
        run: Run<'_>,
        interrupt: &Interrupt,
        client: &mut C,
    ) -> Result<Outcome, C::Failure> {
        if run.is_last && self.may_run_alone(run.statement) {
            self.run_alone(run, interrupt, client).await
        } else if run.statement.ends_transaction() {
            self.end_transaction(run.statement, client).await
        } else {
            self.run_once(run, interrupt, client).await
        }
    }

    /// Commits an implicit transaction. Call it before telling the client that its statements are
    /// done.
    pub async fn end_implicit<C: Client>(&mut self, client: &mut C) -> Result<(), C::Failure> {
        if self.transaction_status() == TransactionStatus::Idle {
            self.work_before_commit(client).await?;
        }
        Ok(SessionHandle::commit_implicit(self).await?)
    }

    async fn run_once<C: Client>(
        &mut self,
        run: Run<'_>,
        interrupt: &Interrupt,
        client: &mut C,
    ) -> Result<Outcome, C::Failure> {
        let running = SessionHandle::execute(self, run.statement, run.parameters);
        let outcome = interrupt.attend(client, running).await?;
        if let Outcome::Rows { columns, .. } = &outcome
            && let Some(expected) = run.expected_columns
            && !have_same_types(expected, columns)
        {
            let error =
                SqlState::FEATURE_NOT_SUPPORTED.error("cached plan must not change result type");
            return Err(error.into());
        }
        Ok(outcome)
    }

    /// Runs and commits a statement that is a whole transaction. It runs again for as long as other
    /// commits get in its way.
    async fn run_alone<C: Client>(
        &mut self,
        run: Run<'_>,
        interrupt: &Interrupt,
        client: &mut C,
    ) -> Result<Outcome, C::Failure> {
        let mut retry = Backoff::CONFLICT.start();
        loop {
            let outcome = self.run_once(run, interrupt, client).await?;
            self.end_statement()?;
            if self.has_work_before_commit() {
                interrupt.attend(client, self.prepare_commit()).await?;
            }
            match self.commit().await {
                Ok(()) => return Ok(outcome),
                Err(error) if error.is_conflict() && retry.has_attempts_left() => {
                    self.state.truncate_notices(0);
                    retry.pause().await;
                }
                Err(error) => return Err(Error::from(error).into()),
            }
        }
    }

    /// Runs a `COMMIT` or a `ROLLBACK`. The transaction ends even if the work before its commit
    /// fails.
    async fn end_transaction<C: Client>(
        &mut self,
        statement: &Statement,
        client: &mut C,
    ) -> Result<Outcome, C::Failure> {
        let mut prepared = Ok(());
        if statement.commits() && self.transaction_status() != TransactionStatus::Failed {
            prepared = self.work_before_commit(client).await;
        }
        if prepared.is_err() {
            self.state.abort();
        }
        let outcome = SessionHandle::execute(self, statement, &[]).await;
        prepared?;
        Ok(outcome?)
    }

    /// Prepares the commit. That may take long, so it is timed and cancelled like a statement of
    /// its own.
    async fn work_before_commit<C: Client>(&mut self, client: &mut C) -> Result<(), C::Failure> {
        if !self.has_work_before_commit() {
            return Ok(());
        }
        let interrupt = self.begin_statement(None, false);
        interrupt.attend(client, self.prepare_commit()).await
    }
}

fn have_same_types(expected: &[ResultColumn], actual: &[ResultColumn]) -> bool {
    let oid = |column: &ResultColumn| WireType::of(column.sql_type).oid;
    expected.iter().map(oid).eq(actual.iter().map(oid))
}
