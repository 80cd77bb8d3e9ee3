//! Transactions. Their changes wait in the session, and are committed as one entry of the log.
//!
//! Each statement sees every commit made before it began, and its own transaction's changes: READ COMMITTED.

use std::sync::Arc;

use covey_storage::catalog::{Catalog, Change};

use super::{Notice, Session, Settings};
use crate::error::{Result, SqlState, bail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}

pub(super) struct Transaction {
    /// `Idle` if it is implicit, and so ends with the client's message or pipeline.
    status: TransactionStatus,
    is_read_only: bool,
    pub(super) started_micros: i64,
    changes: Vec<Change>,
    /// A catalog with the changes applied, kept until someone else commits.
    view: Option<Arc<Catalog>>,
    settings_before: Settings,
    /// Without those of `SET LOCAL`.
    pub(super) settings_after: Settings,
}

impl Session {
    pub fn transaction_status(&self) -> TransactionStatus {
        self.transaction.as_ref().map_or(TransactionStatus::Idle, |transaction| transaction.status)
    }

    /// Commits an implicit transaction. Call it before telling the client that its statements are done.
    pub async fn end_implicit(&mut self) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Idle { self.end(true).await } else { Ok(()) }
    }

    /// Call it after any error. Nothing of the transaction is kept.
    pub fn fail(&mut self) {
        let Some(transaction) = &mut self.transaction else { return };
        self.settings = transaction.settings_before.clone();
        match transaction.status {
            TransactionStatus::Idle => self.transaction = None,
            _ => transaction.status = TransactionStatus::Failed,
        }
    }

    /// The open transaction. If there is none, an implicit one begins.
    pub(super) fn transaction(&mut self) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction {
            status: TransactionStatus::Idle,
            is_read_only: false,
            started_micros: chrono::Utc::now().timestamp_micros(),
            changes: Vec::new(),
            view: None,
            settings_before: self.settings.clone(),
            settings_after: self.settings.clone(),
        })
    }

    pub(super) fn begin(&mut self, is_read_only: bool) {
        if self.transaction_status() == TransactionStatus::Open {
            return self.warn(SqlState::ACTIVE_SQL_TRANSACTION, "there is already a transaction in progress");
        }
        let transaction = self.transaction();
        (transaction.status, transaction.is_read_only) = (TransactionStatus::Open, is_read_only);
    }

    /// `COMMIT` or `ROLLBACK`. Gives the tag, which says which of them happened.
    pub(super) async fn end_explicit(&mut self, wants_commit: bool) -> Result<&'static str> {
        if self.transaction_status() == TransactionStatus::Idle {
            self.warn(SqlState::NO_ACTIVE_SQL_TRANSACTION, "there is no transaction in progress");
        }
        let commits = wants_commit && self.transaction_status() != TransactionStatus::Failed;
        self.end(commits).await.map(|()| if commits { "COMMIT" } else { "ROLLBACK" })
    }

    async fn end(&mut self, commits: bool) -> Result<()> {
        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        self.settings = transaction.settings_before;
        if commits {
            if !transaction.changes.is_empty() {
                self.engine.commit(transaction.changes).await?;
            }
            self.settings = transaction.settings_after;
        }
        Ok(())
    }

    fn warn(&mut self, state: SqlState, message: &str) {
        self.notices.push(Notice { is_warning: true, report: state.error(message) });
    }

    /// The catalog for a statement that begins now.
    pub(super) async fn catalog(&mut self) -> Result<Arc<Catalog>> {
        let latest = self.engine.log.latest().await?;
        let transaction = self.transaction();
        match &transaction.view {
            _ if transaction.changes.is_empty() => Ok(latest),
            Some(view) if view.version() == latest.version() => Ok(view.clone()),
            _ => Ok(transaction.view.insert(Arc::new(latest.with_changes(&transaction.changes)?)).clone()),
        }
    }

    pub(super) fn check_writable(&mut self, command: &str) -> Result<()> {
        if self.transaction().is_read_only {
            bail!(READ_ONLY_SQL_TRANSACTION, "cannot execute {command} in a read-only transaction");
        }
        Ok(())
    }

    /// Adds changes that were worked out from `catalog`.
    pub(super) fn stage(&mut self, catalog: &Catalog, changes: Vec<Change>) -> Result<()> {
        let view = Arc::new(catalog.with_changes(&changes)?);
        let transaction = self.transaction();
        transaction.changes.extend(changes);
        transaction.view = Some(view);
        Ok(())
    }
}
