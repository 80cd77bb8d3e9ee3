//! What a session keeps and what it loses when its transaction ends, fails or goes back.

use covey_sql::error::Result;

use super::SessionState;
use super::transaction::RestorePoint;
use crate::backend::TransactionStatus;

impl SessionState {
    pub(crate) fn add_savepoint(&mut self, name: &str) -> Result<()> {
        self.settle_draws()?;
        let session = RestorePoint {
            settings: self.settings.clone(),
            cursor_count: self.cursor_count,
        };
        self.transaction().add_savepoint(name, session)
    }

    /// Undoes all that came after a savepoint, which itself stays.
    pub(crate) fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let savepoint = self.transaction().take_savepoint(name)?;
        self.restore(&savepoint.session);
        self.transaction().roll_back_to(savepoint)?;
        self.settle_draws()
    }

    /// Ends the transaction, and undoes what it did to the session.
    pub(crate) fn roll_back(&mut self) {
        if let Some(transaction) = self.transaction.take() {
            self.draws.release();
            self.restore(transaction.start());
        }
    }

    /// Ends a transaction whose work has been committed.
    pub(crate) fn end_committed(&mut self) {
        if let Some(transaction) = self.transaction.take() {
            self.draws.release();
            self.settings = transaction.into_lasting_settings();
        }
    }

    /// Drops a transaction that has changed no setting and declared no cursor.
    pub(crate) fn forget_transaction(&mut self) {
        self.transaction = None;
    }

    /// Stops the statement after an error, and keeps only what a savepoint can bring back.
    /// An implicit transaction ends, and a block is marked as failed.
    pub(crate) fn abort(&mut self) {
        self.backend.cancel_statement();
        self.backend.setting_changes.lock().clear();
        let Some(transaction) = &mut self.transaction else {
            return;
        };
        let is_block = transaction.status() != TransactionStatus::Idle;
        let restored = transaction.last_restore_point().clone();
        let failed_settings = std::mem::replace(&mut self.settings, restored.settings);
        if !transaction.has_savepoints() {
            if is_block {
                // `AND CHAIN` passes the modes on. They were valid when they were set.
                self.settings.take_transaction_modes(&failed_settings).ok();
            }
            transaction.discard_work();
            self.draws.release();
        }
        if is_block {
            transaction.mark_failed();
        } else {
            self.transaction = None;
        }
        self.backend.close_cursors_since(restored.cursor_count);
    }

    fn restore(&mut self, point: &RestorePoint) {
        self.settings = point.settings.clone();
        self.backend.close_cursors_since(point.cursor_count);
    }
}
