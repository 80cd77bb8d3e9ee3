//! A session's transaction: its status, isolation level, savepoints and end.

use std::sync::Arc;
use std::time::Duration;

use covey_planner::bind::{Relation, is_temporary};
use covey_planner::settings::Settings;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::syntax::Control;
use covey_sql::types::datetime::now_micros;
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Catalog, Change, Privilege, Table};
use covey_storage::ids::ObjectId;
use covey_storage::transaction::{Savepoint, Transaction as Work};
use serde::{Deserialize, Serialize};
use sqlparser::ast::ObjectName;

use super::Session;

/// How often a lone statement is run before its conflict is reported.
pub(super) const MAX_ATTEMPTS: u32 = 1000;
const LONGEST_PAUSE: Duration = Duration::from_millis(64);
const MAX_SAVEPOINTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}

/// What a rollback goes back to.
#[derive(Clone)]
struct Mark {
    name: String,
    staged: Savepoint,
    settings: Settings,
    settings_after: Settings,
    cursor_count: u64,
}

pub(super) struct Transaction {
    /// `Idle` if it is implicit, and so ends with the client's message or pipeline.
    status: TransactionStatus,
    pub(super) started_micros: i64,
    pub(super) statement_count: usize,
    /// `None` until a statement reads the database.
    pub(super) work: Option<Work>,
    /// `Some` once what follows for projections has been staged.
    pub(super) before_derivation: Option<Savepoint>,
    /// Whether it has run `ON CONFLICT`, and so may have acted otherwise had it seen a key that another took first.
    pub(super) resolves_conflicts: bool,
    /// Whether it has changed a table that its user may not read, whose keys a conflict must not show.
    pub(super) hides_keys: bool,
    savepoints: Vec<Mark>,
    /// The tables that it has made or emptied, each with how many of those savepoints came before that.
    emptied: Vec<(ObjectId, usize)>,
    /// How many cursors the session had declared before it.
    cursor_count: u64,
    settings_before: Settings,
    /// Without those of `SET LOCAL`.
    pub(super) settings_after: Settings,
}

impl Transaction {
    pub(super) fn has_snapshot(&self) -> bool {
        self.work.is_some()
    }

    /// Whether it has made or emptied the table since its last savepoint.
    pub(super) fn has_just_emptied(&self, table: ObjectId) -> bool {
        self.emptied.contains(&(table, self.savepoints.len()))
    }

    /// What its user is told of a conflict with another's commit.
    fn reported(&self, error: StorageError) -> StorageError {
        match error {
            StorageError::KeyTaken { .. } if self.resolves_conflicts => {
                StorageError::Conflict("concurrent update")
            }
            StorageError::KeyTaken { constraint, .. } if self.hides_keys => {
                StorageError::KeyTaken {
                    constraint,
                    key: Vec::new(),
                }
            }
            other => other,
        }
    }
}

/// After so many attempts that met a conflict.
pub(super) fn pause_before(attempts: u32) -> Duration {
    LONGEST_PAUSE
        .min(Duration::from_micros(250 << attempts.min(10)))
        .mul_f64(rand::random())
}

impl Session {
    pub fn transaction_status(&self) -> TransactionStatus {
        self.transaction
            .as_ref()
            .map_or(TransactionStatus::Idle, |transaction| transaction.status)
    }

    /// Whether the next statement is the first of an implicit transaction.
    pub fn is_between_transactions(&self) -> bool {
        self.transaction.as_ref().is_none_or(|transaction| {
            transaction.status == TransactionStatus::Idle && transaction.statement_count == 0
        })
    }

    /// Commits an implicit transaction. Call it before telling the client that its statements are done.
    pub async fn end_implicit(&mut self) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Idle {
            Ok(self.end(true).await??)
        } else {
            Ok(())
        }
    }

    /// Commits the transaction of a lone statement, which has now run `attempts` times.
    /// If another commit got in its way, this gives the time to wait before running it again.
    pub async fn end_lone_statement(&mut self, attempts: u32) -> Result<Option<Duration>> {
        match self.end(true).await? {
            Err(
                StorageError::Conflict(_)
                | StorageError::Dropped
                | StorageError::KeyTaken { .. }
                | StorageError::NameTaken { .. },
            ) if attempts < MAX_ATTEMPTS => {
                self.notices.clear();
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
    pub fn abort(&mut self) {
        self.backend.statement.lock().cancel();
        self.backend.setting_changes.lock().clear();
        let Some(transaction) = &mut self.transaction else {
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
        let failed = std::mem::replace(&mut self.settings, restored.clone());
        if transaction.savepoints.is_empty() && transaction.status != TransactionStatus::Idle {
            // `AND CHAIN` passes them on. They were valid when they were set.
            _ = self.settings.take_transaction_modes(&failed);
        }
        if transaction.savepoints.is_empty() {
            transaction.work = None;
            self.draws.release();
        }
        match transaction.status {
            TransactionStatus::Idle => self.transaction = None,
            _ => transaction.status = TransactionStatus::Failed,
        }
        self.close_cursors_since(cursor_count);
    }

    /// The open transaction. If there is none, an implicit one begins.
    pub(super) fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction {
            status: TransactionStatus::Idle,
            started_micros: now_micros(),
            statement_count: 0,
            work: None,
            before_derivation: None,
            resolves_conflicts: false,
            hides_keys: false,
            savepoints: Vec::new(),
            emptied: Vec::new(),
            cursor_count: self.declared_count,
            settings_before: self.settings.clone(),
            settings_after: self.settings.clone(),
        })
    }

    /// Takes the snapshot for a statement that begins now.
    pub(super) async fn take_snapshot(&mut self) -> Result<()> {
        // Even with an older snapshot, privileges are checked as they are now.
        let latest = self.engine.storage.log.latest().await?;
        if !self.transaction().has_snapshot() {
            self.transaction().work = Some(Work::new(self.engine.storage.clone(), latest));
        } else if !self.settings.keeps_snapshot() {
            self.settle_draws()?;
            let advanced = self.work()?.advance(latest).await;
            advanced.map_err(|error| self.transaction().reported(error))?;
        }
        self.settle_draws()
    }

    pub(super) fn settle_draws(&mut self) -> Result<()> {
        self.transaction
            .as_mut()
            .and_then(|transaction| transaction.work.as_mut())
            .map_or(Ok(()), |work| self.draws.settle(work))
    }

    pub(super) fn work(&mut self) -> Result<&mut Work> {
        self.transaction()
            .work
            .as_mut()
            .ok_or_else(|| Error::bug("a statement has no snapshot"))
    }

    /// What the statement sees, with the changes that it has staged so far.
    pub(super) fn catalog(&mut self) -> Result<Arc<Catalog>> {
        Ok(self.work()?.view().clone())
    }

    pub(super) fn stage(&mut self, change: Change) -> Result<()> {
        self.settle_draws()?;
        let emptied = match &change {
            Change::Create(object) => object.definition().map(|_| object.id),
            Change::Truncate(table) => Some(*table),
            _ => None,
        };
        self.work()?.stage(change)?;
        if let Some(table) = emptied {
            let transaction = self.transaction();
            transaction
                .emptied
                .push((table, transaction.savepoints.len()));
        }
        self.settle_draws()
    }

    pub(super) fn check_writable(&self, command: &str) -> Result<()> {
        if self.settings.is_read_only() {
            bail!(
                READ_ONLY_SQL_TRANSACTION,
                "cannot execute {command} in a read-only transaction"
            );
        }
        Ok(())
    }

    pub(super) fn check_writable_table(&mut self, command: &str, table: &Table) -> Result<()> {
        let catalog = self.catalog()?;
        if catalog
            .objects()
            .get(table.id)
            .is_some_and(|object| is_temporary(&catalog, object))
        {
            Ok(())
        } else {
            self.check_writable(command)
        }
    }

    /// Nothing waits. A mode that excludes writers makes the commit fail if one gets in.
    pub(super) fn lock(
        &mut self,
        name: &ObjectName,
        only_reads: bool,
        excludes_writers: bool,
    ) -> Result<()> {
        use Privilege::{Delete, Select, Truncate, Update};
        if self.transaction_status() == TransactionStatus::Idle && !self.is_in_batch {
            bail!(
                NO_ACTIVE_SQL_TRANSACTION,
                "LOCK TABLE can only be used in transaction blocks"
            );
        }
        if let Relation::Own(object) = self.with_context(|context| context.relation(name))? {
            self.rights()?.check(
                &[Select, Update, Delete, Truncate][usize::from(!only_reads)..],
                object.id,
            )?;
            if excludes_writers {
                self.work()?.depend_on(object.id);
            }
        }
        Ok(())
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
                    self.warn(
                        SqlState::ACTIVE_SQL_TRANSACTION
                            .error("there is already a transaction in progress"),
                    );
                }
                self.transaction().status = TransactionStatus::Open;
                modes
                    .iter()
                    .try_for_each(|(name, value)| self.change_setting(name, Some(value), true))
                    .map(|()| *tag)
            }
            Control::SetTransaction(modes) => {
                if status == TransactionStatus::Idle && !self.is_in_batch {
                    self.warn(only_in_block("SET TRANSACTION"));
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
        self.settle_draws()?;
        let (settings, cursor_count, transaction) = (
            self.settings.clone(),
            self.declared_count,
            self.transaction(),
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
        let savepoints = &mut self.transaction().savepoints;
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
        } = self.transaction();
        for (_, depth) in emptied {
            *depth = savepoints.len().min(*depth);
        }
        Ok(())
    }

    fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let mark = self.take_savepoint(name)?;
        self.settings = mark.settings.clone();
        self.close_cursors_since(mark.cursor_count);
        let transaction = self.transaction();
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
        self.settle_draws()
    }

    /// Gives the tag, which says what happened.
    async fn end_explicit(&mut self, commits: bool, chains: bool) -> Result<&'static str> {
        if self.transaction_status() == TransactionStatus::Idle {
            self.warn(
                SqlState::NO_ACTIVE_SQL_TRANSACTION.error("there is no transaction in progress"),
            );
        }
        let ended = self.settings.clone();
        self.end(commits).await??;
        if chains {
            self.transaction().status = TransactionStatus::Open;
            self.settings.take_transaction_modes(&ended)?;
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
        let Some(transaction) = self.transaction.take() else {
            return Ok(Ok(()));
        };
        let committed =
            committed.map(|outcome| outcome.map_err(|error| transaction.reported(error)));
        self.draws.release();
        if commits && matches!(committed, Ok(Ok(()))) {
            self.settings = transaction.settings_after;
        } else {
            self.settings = transaction.settings_before;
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
            }) = &mut self.transaction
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
            if let Err(conflict) = work.advance(self.engine.storage.log.latest().await?).await {
                return Ok(Err(conflict));
            }
        }
    }

    /// Call it before a commit, where it can still be interrupted.
    pub async fn prepare_commit(&mut self) -> Result<()> {
        self.hold_cursors().await?;
        if self
            .transaction
            .as_ref()
            .is_some_and(Transaction::has_snapshot)
        {
            self.settle_draws()?;
            self.clear_temporary_tables()?;
            if self.has_work_before_commit() {
                Box::pin(self.derive()).await?;
            }
        }
        Ok(())
    }
}
