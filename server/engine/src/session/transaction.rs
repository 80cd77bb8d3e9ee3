//! A session's transaction: its status, isolation level, savepoints and end.

use std::time::Duration;

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::syntax::Control;
use covey_storage::Error as StorageError;
use covey_storage::transaction::Transaction as Work;

use super::Session;
use crate::backend::TransactionStatus;
use crate::context::{Mark, StatementContext, Transaction};
use crate::ddl::temporary::clear_temporary_tables;
use crate::projections::derive::{derive_changes, has_work_to_derive};
use crate::retries::{MAX_ATTEMPTS, pause_before};

const MAX_SAVEPOINTS: usize = 100_000;

impl Session {
    /// Whether the next statement is the first of an implicit transaction.
    pub(super) fn is_between_transactions(&self) -> bool {
        self.state.transaction.as_ref().is_none_or(|transaction| {
            transaction.status == TransactionStatus::Idle && transaction.statement_count == 0
        })
    }

    /// Commits an implicit transaction. Call it before telling the client that its statements are done.
    pub(super) async fn commit_implicit(&mut self) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Idle {
            Ok(self.end(true).await??)
        } else {
            Ok(())
        }
    }

    /// Commits the transaction of a lone statement, which has now run `attempts` times.
    /// If another commit got in its way, this gives the time to wait before running it again.
    pub(super) async fn end_lone_statement(&mut self, attempts: u32) -> Result<Option<Duration>> {
        match self.end(true).await? {
            Err(
                StorageError::Conflict(_)
                | StorageError::Dropped
                | StorageError::KeyTaken { .. }
                | StorageError::NameTaken { .. },
            ) if attempts < MAX_ATTEMPTS => {
                self.state.notices.clear();
                Ok(Some(pause_before(attempts)))
            }
            outcome => Ok(outcome.map(|()| None)?),
        }
    }

    /// Call it after any error.
    pub fn fail(&mut self, error: &Error) {
        self.end_request(Some(error));
        self.abort();
    }

    /// Nothing is kept but what a savepoint can bring back.
    pub(super) fn abort(&mut self) {
        self.state.backend.statement.lock().cancel();
        self.state.backend.setting_changes.lock().clear();
        let Some(transaction) = &mut self.state.transaction else {
            return;
        };
        let cursor_count = transaction
            .savepoints
            .last()
            .map_or(transaction.cursor_count, |mark| mark.cursor_count);
        let restored = transaction
            .savepoints
            .last()
            .map_or(&transaction.settings_before, |mark| &mark.settings);
        let failed = std::mem::replace(&mut self.state.settings, restored.clone());
        if transaction.savepoints.is_empty() && transaction.status != TransactionStatus::Idle {
            // `AND CHAIN` passes them on. They were valid when they were set.
            _ = self.state.settings.take_transaction_modes(&failed);
        }
        if transaction.savepoints.is_empty() {
            transaction.work = None;
            self.state.draws.release();
        }
        match transaction.status {
            TransactionStatus::Idle => self.state.transaction = None,
            _ => transaction.status = TransactionStatus::Failed,
        }
        self.close_cursors_since(cursor_count);
    }

    /// Gives the command tag.
    pub(super) async fn control(&mut self, control: &Control) -> Result<&'static str> {
        let status = self.transaction_status();
        let only_in_block = |command: &str| {
            SqlState::NO_ACTIVE_SQL_TRANSACTION
                .error(format!("{command} can only be used in transaction blocks"))
        };
        match control {
            Control::Begin { modes, tag } => {
                if status == TransactionStatus::Open {
                    self.state.warn(
                        SqlState::ACTIVE_SQL_TRANSACTION
                            .error("there is already a transaction in progress"),
                    );
                }
                self.state.transaction().status = TransactionStatus::Open;
                modes
                    .iter()
                    .try_for_each(|(name, value)| self.change_setting(name, Some(value), true))
                    .map(|()| *tag)
            }
            Control::SetTransaction(modes) => {
                if !self.state.is_in_block() {
                    self.state.warn(only_in_block("SET TRANSACTION"));
                }
                modes
                    .iter()
                    .try_for_each(|(name, value)| self.change_setting(name, Some(value), true))
                    .map(|()| "SET")
            }
            Control::SetDefaults(modes) => modes
                .iter()
                .try_for_each(|(name, value)| {
                    self.change_setting(&format!("default_{name}"), Some(value), false)
                })
                .map(|()| "SET"),
            Control::End {
                chains: true,
                commits,
            } if status == TransactionStatus::Idle => Err(only_in_block(if *commits {
                "COMMIT AND CHAIN"
            } else {
                "ROLLBACK AND CHAIN"
            })),
            Control::End { commits, chains } => {
                self.end_explicit(*commits && status != TransactionStatus::Failed, *chains)
                    .await
            }
            Control::Savepoint(_) if status == TransactionStatus::Idle => {
                Err(only_in_block("SAVEPOINT"))
            }
            Control::Release(_) if status == TransactionStatus::Idle => {
                Err(only_in_block("RELEASE SAVEPOINT"))
            }
            Control::RollBackTo(_) if status == TransactionStatus::Idle => {
                Err(only_in_block("ROLLBACK TO SAVEPOINT"))
            }
            Control::Savepoint(name) => self.add_savepoint(name).map(|()| "SAVEPOINT"),
            Control::Release(name) => self.release_savepoint(name).map(|()| "RELEASE"),
            Control::RollBackTo(name) => self.roll_back_to(name).map(|()| "ROLLBACK"),
        }
    }

    fn add_savepoint(&mut self, name: &str) -> Result<()> {
        self.state.settle_draws()?;
        let (settings, cursor_count, transaction) = (
            self.state.settings.clone(),
            self.state.declared_count,
            self.state.transaction(),
        );
        if transaction.savepoints.len() == MAX_SAVEPOINTS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a transaction may have at most {MAX_SAVEPOINTS} savepoints"
            );
        }
        let staged = transaction
            .work
            .as_ref()
            .map(Work::savepoint)
            .unwrap_or_default();
        transaction.savepoints.push(Mark {
            name: name.into(),
            staged,
            settings,
            settings_after: transaction.settings_after.clone(),
            cursor_count,
        });
        Ok(())
    }

    /// Removes it, and all later ones.
    fn take_savepoint(&mut self, name: &str) -> Result<Mark> {
        let savepoints = &mut self.state.transaction().savepoints;
        let place = savepoints.iter().rposition(|mark| mark.name == name);
        place
            .and_then(|place| savepoints.drain(place..).next())
            .ok_or_else(|| {
                SqlState::INVALID_SAVEPOINT_SPECIFICATION
                    .error(format!("savepoint \"{name}\" does not exist"))
            })
    }

    fn release_savepoint(&mut self, name: &str) -> Result<()> {
        self.take_savepoint(name)?;
        let Transaction {
            savepoints,
            emptied,
            ..
        } = self.state.transaction();
        for (_, depth) in emptied {
            *depth = savepoints.len().min(*depth);
        }
        Ok(())
    }

    fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let mark = self.take_savepoint(name)?;
        self.state.settings = mark.settings.clone();
        self.close_cursors_since(mark.cursor_count);
        let transaction = self.state.transaction();
        transaction
            .work
            .iter_mut()
            .try_for_each(|work| work.roll_back_to(mark.staged.clone()))?;
        (transaction.status, transaction.settings_after) =
            (TransactionStatus::Open, mark.settings_after.clone());
        transaction
            .emptied
            .retain(|&(_, depth)| depth <= transaction.savepoints.len());
        transaction.savepoints.push(mark);
        self.state.settle_draws()
    }

    /// Gives the tag, which says what happened.
    async fn end_explicit(&mut self, commits: bool, chains: bool) -> Result<&'static str> {
        if self.transaction_status() == TransactionStatus::Idle {
            self.state.warn(
                SqlState::NO_ACTIVE_SQL_TRANSACTION.error("there is no transaction in progress"),
            );
        }
        let ended = self.state.settings.clone();
        self.end(commits).await??;
        if chains {
            self.state.transaction().status = TransactionStatus::Open;
            self.state.settings.take_transaction_modes(&ended)?;
        }
        Ok(if commits { "COMMIT" } else { "ROLLBACK" })
    }

    /// The inner result is that of the commit itself.
    async fn end(&mut self, commits: bool) -> Result<Result<(), StorageError>> {
        let committed = if commits {
            self.commit().await
        } else {
            Ok(Ok(()))
        };
        let Some(transaction) = self.state.transaction.take() else {
            return Ok(Ok(()));
        };
        let committed =
            committed.map(|outcome| outcome.map_err(|error| transaction.reported(error)));
        self.state.draws.release();
        if commits && matches!(committed, Ok(Ok(()))) {
            self.state.settings = transaction.settings_after;
        } else {
            self.state.settings = transaction.settings_before;
            self.close_cursors_since(transaction.cursor_count);
        }
        committed
    }

    async fn commit(&mut self) -> Result<Result<(), StorageError>> {
        let mut attempts = 0;
        loop {
            self.prepare_commit().await?;
            let Some(Transaction {
                work: Some(work),
                before_derivation,
                ..
            }) = &mut self.state.transaction
            else {
                return Ok(Ok(()));
            };
            attempts += 1;
            match work.commit().await {
                Err(StorageError::Underived) if attempts < MAX_ATTEMPTS => {}
                outcome => return Ok(outcome.map(drop)),
            }
            tokio::time::sleep(pause_before(attempts)).await;
            before_derivation
                .take()
                .into_iter()
                .try_for_each(|before| work.roll_back_to(before))?;
            if let Err(conflict) = work
                .advance(self.state.engine.storage.log.latest().await?)
                .await
            {
                return Ok(Err(conflict));
            }
        }
    }

    /// Whether [`Self::prepare_commit`] may take long.
    pub(super) fn has_work_before_commit(&self) -> bool {
        let work = self
            .state
            .transaction
            .as_ref()
            .and_then(|open| open.work.as_ref());
        work.is_some_and(has_work_to_derive) || self.has_cursors()
    }

    /// Call it before a commit, where it can still be interrupted.
    pub(super) async fn prepare_commit(&mut self) -> Result<()> {
        self.hold_cursors().await?;
        if self
            .state
            .transaction
            .as_ref()
            .is_some_and(Transaction::has_snapshot)
        {
            self.state.settle_draws()?;
            clear_temporary_tables(&mut StatementContext::new(self))?;
            if self.has_work_before_commit() {
                Box::pin(derive_changes(&mut StatementContext::new(self))).await?;
            }
        }
        Ok(())
    }
}
