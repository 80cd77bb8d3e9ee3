//! How a session's statements begin a transaction, take their snapshots and stage their changes.

use std::sync::Arc;

use covey_sql::error::Result;
use covey_storage::catalog::{Catalog, Change};
use covey_storage::transaction::Transaction as Work;

use super::transaction::RestorePoint;
use super::{SessionState, Transaction};
use crate::backend::TransactionStatus;

impl SessionState {
    /// Gives the open transaction. If there is none, an implicit one begins.
    pub(crate) fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| {
            Transaction::new(RestorePoint {
                settings: self.settings.clone(),
                cursor_count: self.cursor_count,
            })
        })
    }

    /// Gives the open transaction, and begins none.
    pub(crate) fn open_transaction(&self) -> Option<&Transaction> {
        self.transaction.as_ref()
    }

    /// Gives the open transaction's work, if a statement has read the database.
    pub(crate) fn open_work(&self) -> Option<&Work> {
        self.open_transaction()?.work()
    }

    pub(crate) fn transaction_status(&self) -> TransactionStatus {
        self.open_transaction()
            .map_or(TransactionStatus::Idle, Transaction::status)
    }

    /// Gives how many statements the open transaction has begun.
    pub(crate) fn statement_count(&self) -> usize {
        self.open_transaction()
            .map_or(0, Transaction::statement_count)
    }

    /// Takes the snapshot for a statement that begins.
    pub(crate) async fn take_snapshot(&mut self) -> Result<()> {
        // The log is read even if the transaction keeps an older snapshot, since privileges are
        // checked in the newest catalog.
        let latest = self.engine.storage.log.latest().await?;
        if !self.transaction().has_snapshot() {
            let work = Work::new(self.engine.storage.clone(), latest);
            self.transaction().begin_work(work);
        } else if !self.settings.keeps_snapshot() {
            self.settle_draws()?;
            let advanced = self.work()?.advance(latest).await;
            advanced.map_err(|error| self.transaction().reported(error))?;
        }
        self.settle_draws()
    }

    /// Gives the transaction's work, for a statement that has taken its snapshot.
    pub(crate) fn work(&mut self) -> Result<&mut Work> {
        self.transaction().work_mut()
    }

    /// Gives the catalog that the statement sees, with the changes that it has staged so far.
    pub(super) fn catalog(&mut self) -> Result<Arc<Catalog>> {
        Ok(self.work()?.view().clone())
    }

    pub(super) fn stage(&mut self, change: Change) -> Result<()> {
        self.settle_draws()?;
        self.transaction().stage(change)?;
        self.settle_draws()
    }

    /// Brings the session's draws from sequences and the transaction's work into agreement.
    pub(crate) fn settle_draws(&mut self) -> Result<()> {
        if let Some(transaction) = &mut self.transaction
            && transaction.has_snapshot()
        {
            self.draws.settle(transaction.work_mut()?)?;
        }
        Ok(())
    }
}
