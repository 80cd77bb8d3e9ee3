//! Commits a session's transaction.
//!
//! A commit has two parts. The preparation reads held cursors and derives the changes to
//! projections. It may take long, and can be interrupted. The commit proper writes the log entry.

use covey_sql::error::{Error, Result};
use covey_storage::Error as StorageError;
use covey_storage::retry::Backoff;

use super::Session;
use crate::backend::TransactionStatus;
use crate::context::StatementContext;
use crate::ddl::temporary::clear_temporary_tables;
use crate::projections::derive::{derive_changes, has_work_to_derive};

pub(super) enum CommitError {
    /// The work that leads up to the commit failed.
    Preparation(Error),
    /// The commit itself failed, or the changes do not fit a newer snapshot.
    Storage(StorageError),
}

impl CommitError {
    /// Whether another commit got in the way, so that the same statements might succeed if they
    /// ran again.
    pub(super) fn is_conflict(&self) -> bool {
        matches!(
            self,
            Self::Storage(
                StorageError::Conflict(_)
                    | StorageError::Dropped
                    | StorageError::KeyTaken { .. }
                    | StorageError::NameTaken { .. }
            )
        )
    }
}

impl From<CommitError> for Error {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Preparation(error) => error,
            CommitError::Storage(error) => error.into(),
        }
    }
}

impl Session {
    /// Commits the transaction, unless a `BEGIN` opened it.
    pub(super) async fn commit_implicit(&mut self) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Idle {
            self.commit().await?;
        }
        Ok(())
    }

    /// Commits the transaction, or rolls it back if that fails.
    pub(super) async fn commit(&mut self) -> Result<(), CommitError> {
        let outcome = self.commit_work().await;
        let Some(transaction) = self.state.open_transaction() else {
            return Ok(());
        };
        let error = match outcome {
            Ok(()) => {
                self.state.end_committed();
                return Ok(());
            }
            Err(CommitError::Storage(error)) => CommitError::Storage(transaction.reported(error)),
            Err(other) => other,
        };
        self.state.roll_back();
        Err(error)
    }

    /// Commits the staged changes. If a projection has changed since its rows were derived, this
    /// derives them again on a newer snapshot.
    async fn commit_work(&mut self) -> Result<(), CommitError> {
        use CommitError::{Preparation, Storage};

        let mut retry = Backoff::CONFLICT.start();
        loop {
            self.prepare_commit().await.map_err(Preparation)?;
            if self.state.open_work().is_none() {
                return Ok(());
            }
            let work = self.state.work().map_err(Preparation)?;
            match work.commit().await {
                Ok(_) => return Ok(()),
                Err(StorageError::Underived) if retry.has_attempts_left() => retry.pause().await,
                Err(error) => return Err(Storage(error)),
            }

            let transaction = self.state.transaction();
            transaction.undo_derivation().map_err(Preparation)?;
            let latest = self.state.engine.storage.log.latest().await;
            let latest = latest.map_err(|error| Preparation(error.into()))?;
            let work = self.state.work().map_err(Preparation)?;
            work.advance(latest).await.map_err(Storage)?;
        }
    }

    /// Whether [`Self::prepare_commit`] may take long.
    pub(super) fn has_work_before_commit(&self) -> bool {
        self.state.open_work().is_some_and(has_work_to_derive) || self.has_cursors()
    }

    /// Does the work that leads up to a commit. A caller may do this ahead of the commit, where it
    /// can still be interrupted.
    pub(super) async fn prepare_commit(&mut self) -> Result<()> {
        self.hold_cursors().await?;
        if self.state.open_work().is_none() {
            return Ok(());
        }
        self.state.settle_draws()?;
        clear_temporary_tables(&mut StatementContext::new(self))?;
        if self.state.open_work().is_some_and(has_work_to_derive) {
            Box::pin(derive_changes(&mut StatementContext::new(self))).await?;
        }
        Ok(())
    }
}
