//! A session's open transaction: its snapshot, and the changes that it has staged.

use std::sync::Arc;

use covey_planner::settings::Settings;
use covey_sql::error::{Error, Result};
use covey_sql::types::datetime::now_micros;
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Catalog, Change};
use covey_storage::ids::ObjectId;
use covey_storage::transaction::{Savepoint, Transaction as Work};

use super::SessionState;
use crate::backend::TransactionStatus;

/// What a rollback goes back to.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(crate) name: String,
    pub(crate) staged: Savepoint,
    pub(crate) settings: Settings,
    pub(crate) settings_after: Settings,
    pub(crate) cursor_count: u64,
}

pub(crate) struct Transaction {
    /// `Idle` if it is implicit, and so ends with the client's message or pipeline.
    pub(crate) status: TransactionStatus,
    pub(crate) started_micros: i64,
    pub(crate) statement_count: usize,
    /// `None` until a statement reads the database.
    pub(crate) work: Option<Work>,
    /// `Some` once what follows for projections has been staged.
    pub(crate) before_derivation: Option<Savepoint>,
    /// Whether it has run `ON CONFLICT`, and so may have acted otherwise had it seen a key that another took first.
    pub(crate) resolves_conflicts: bool,
    /// Whether it has changed a table that its user may not read, whose keys a conflict must not show.
    pub(crate) hides_keys: bool,
    pub(crate) savepoints: Vec<Mark>,
    /// The tables that it has made or emptied, each with how many of those savepoints came before that.
    pub(crate) emptied: Vec<(ObjectId, usize)>,
    /// How many cursors the session had declared before it.
    pub(crate) cursor_count: u64,
    pub(crate) settings_before: Settings,
    /// Without those of `SET LOCAL`.
    pub(crate) settings_after: Settings,
}

impl Transaction {
    pub(crate) fn has_snapshot(&self) -> bool {
        self.work.is_some()
    }

    /// Whether it has made or emptied the table since its last savepoint.
    pub(crate) fn has_just_emptied(&self, table: ObjectId) -> bool {
        self.emptied.contains(&(table, self.savepoints.len()))
    }

    /// What its user is told of a conflict with another's commit.
    pub(crate) fn reported(&self, error: StorageError) -> StorageError {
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

impl SessionState {
    pub(crate) fn transaction_status(&self) -> TransactionStatus {
        self.transaction
            .as_ref()
            .map_or(TransactionStatus::Idle, |transaction| transaction.status)
    }

    /// The open transaction. If there is none, an implicit one begins.
    pub(crate) fn transaction(&mut self) -> &mut Transaction {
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
    pub(crate) async fn take_snapshot(&mut self) -> Result<()> {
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

    pub(crate) fn settle_draws(&mut self) -> Result<()> {
        self.transaction
            .as_mut()
            .and_then(|transaction| transaction.work.as_mut())
            .map_or(Ok(()), |work| self.draws.settle(work))
    }

    pub(crate) fn work(&mut self) -> Result<&mut Work> {
        self.transaction()
            .work
            .as_mut()
            .ok_or_else(|| Error::bug("a statement has no snapshot"))
    }

    /// What the statement sees, with the changes that it has staged so far.
    pub(crate) fn catalog(&mut self) -> Result<Arc<Catalog>> {
        Ok(self.work()?.view().clone())
    }

    pub(crate) fn stage(&mut self, change: Change) -> Result<()> {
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

    /// Whether the statement is in a transaction block, or in a message that makes one.
    pub(crate) fn is_in_block(&self) -> bool {
        self.transaction_status() != TransactionStatus::Idle || self.is_in_batch
    }
}
