//! What a session knows of its open transaction: the staged work, and the savepoints in it.

use covey_planner::settings::Settings;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::now_micros;
use covey_storage::Error as StorageError;
use covey_storage::catalog::Change;
use covey_storage::ids::ObjectId;
use covey_storage::transaction::{Savepoint, Transaction as Work};

use crate::backend::TransactionStatus;

const MAX_SAVEPOINTS: usize = 100_000;

pub(crate) struct Transaction {
    /// The status is `Idle` for an implicit transaction, which ends with the client's message or
    /// pipeline.
    status: TransactionStatus,
    started_micros: i64,
    statement_count: usize,
    /// The snapshot and the staged changes, or `None` until a statement reads the database.
    work: Option<Work>,
    /// The staged changes without those that follow for projections, once those have been staged.
    before_derivation: Option<Savepoint>,
    /// Whether the transaction has run `ON CONFLICT`, and so might have acted otherwise had it seen
    /// a key that another took first.
    resolves_conflicts: bool,
    /// Whether the transaction has changed a table that its user may not read, whose keys a
    /// conflict must not show.
    hides_keys: bool,
    /// The session as it was when the transaction began.
    start: RestorePoint,
    savepoints: Vec<NamedSavepoint>,
    emptied_tables: Vec<EmptiedTable>,
    /// The settings that the session has after a commit, which lack those of `SET LOCAL`.
    lasting_settings: Settings,
}

/// The part of a session's state that a rollback brings back.
#[derive(Clone)]
pub(super) struct RestorePoint {
    pub(super) settings: Settings,
    /// How many cursors the session had declared.
    pub(super) cursor_count: u64,
}

/// What a `SAVEPOINT` statement records.
pub(super) struct NamedSavepoint {
    name: String,
    staged: Savepoint,
    lasting_settings: Settings,
    pub(super) session: RestorePoint,
}

/// A table that the transaction has created or truncated.
struct EmptiedTable {
    id: ObjectId,
    /// How many of the transaction's savepoints came before that.
    depth: usize,
}

impl Transaction {
    /// Begins an implicit transaction.
    pub(super) fn new(start: RestorePoint) -> Self {
        Self {
            status: TransactionStatus::Idle,
            started_micros: now_micros(),
            statement_count: 0,
            work: None,
            before_derivation: None,
            resolves_conflicts: false,
            hides_keys: false,
            lasting_settings: start.settings.clone(),
            start,
            savepoints: Vec::new(),
            emptied_tables: Vec::new(),
        }
    }

    pub(super) fn status(&self) -> TransactionStatus {
        self.status
    }

    /// Makes the transaction a block, which only `COMMIT` or `ROLLBACK` ends.
    pub(crate) fn begin_block(&mut self) {
        self.status = TransactionStatus::Open;
    }

    pub(super) fn mark_failed(&mut self) {
        self.status = TransactionStatus::Failed;
    }

    pub(super) fn started_micros(&self) -> i64 {
        self.started_micros
    }

    pub(super) fn statement_count(&self) -> usize {
        self.statement_count
    }

    pub(crate) fn count_statement(&mut self) {
        self.statement_count += 1;
    }

    /// Gives the settings that the session will have after a commit.
    pub(crate) fn lasting_settings(&mut self) -> &mut Settings {
        &mut self.lasting_settings
    }

    pub(super) fn into_lasting_settings(self) -> Settings {
        self.lasting_settings
    }
}

/// The staged work, and its commit.
impl Transaction {
    pub(crate) fn has_snapshot(&self) -> bool {
        self.work.is_some()
    }

    pub(super) fn work(&self) -> Option<&Work> {
        self.work.as_ref()
    }

    /// Gives the work, for a statement that has taken its snapshot.
    pub(super) fn work_mut(&mut self) -> Result<&mut Work> {
        self.work
            .as_mut()
            .ok_or_else(|| Error::bug("a statement has no snapshot"))
    }

    pub(super) fn begin_work(&mut self, work: Work) {
        self.work = Some(work);
    }

    pub(super) fn discard_work(&mut self) {
        self.work = None;
    }

    pub(super) fn stage(&mut self, change: Change) -> Result<()> {
        let emptied = match &change {
            Change::Create(object) if object.definition().is_some() => Some(object.id),
            Change::Truncate(table) => Some(*table),
            _ => None,
        };
        self.work_mut()?.stage(change)?;
        if let Some(id) = emptied {
            let depth = self.savepoints.len();
            self.emptied_tables.push(EmptiedTable { id, depth });
        }
        Ok(())
    }

    /// Whether the transaction has created or truncated the table since its last savepoint.
    pub(crate) fn has_just_emptied(&self, table: ObjectId) -> bool {
        let depth = self.savepoints.len();
        self.emptied_tables
            .iter()
            .any(|emptied| emptied.id == table && emptied.depth == depth)
    }

    /// Whether the changes that follow for projections have been staged.
    pub(crate) fn has_derivation(&self) -> bool {
        self.before_derivation.is_some()
    }

    /// Records that all changes since `before` are those that follow for projections.
    pub(crate) fn note_derivation(&mut self, before: Savepoint) {
        self.before_derivation = Some(before);
    }

    /// Takes back the changes to projections, so that they can be derived again.
    pub(crate) fn undo_derivation(&mut self) -> Result<()> {
        if let Some(before) = self.before_derivation.take() {
            self.work_mut()?.roll_back_to(before)?;
        }
        Ok(())
    }

    /// Records that a statement has acted on whether keys were taken, as `ON CONFLICT` does.
    pub(crate) fn note_on_conflict(&mut self) {
        self.resolves_conflicts = true;
    }

    /// Keeps the values of keys out of the conflicts that the transaction reports.
    pub(crate) fn hide_keys(&mut self) {
        self.hides_keys = true;
    }

    /// Gives what the user is told of a conflict with another transaction's commit.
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

/// Savepoints.
impl Transaction {
    pub(super) fn has_savepoints(&self) -> bool {
        !self.savepoints.is_empty()
    }

    /// Gives the session as it was when the transaction began.
    pub(super) fn start(&self) -> &RestorePoint {
        &self.start
    }

    /// Gives the session as it was at the last savepoint, or at the start if there is none.
    pub(super) fn last_restore_point(&self) -> &RestorePoint {
        match self.savepoints.last() {
            Some(savepoint) => &savepoint.session,
            None => &self.start,
        }
    }

    pub(super) fn add_savepoint(&mut self, name: &str, session: RestorePoint) -> Result<()> {
        if self.savepoints.len() == MAX_SAVEPOINTS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a transaction may have at most {MAX_SAVEPOINTS} savepoints"
            );
        }
        self.savepoints.push(NamedSavepoint {
            name: name.into(),
            staged: self.work().map(Work::savepoint).unwrap_or_default(),
            lasting_settings: self.lasting_settings.clone(),
            session,
        });
        Ok(())
    }

    /// Forgets a savepoint and all later ones. What was done since stays.
    pub(crate) fn release_savepoint(&mut self, name: &str) -> Result<()> {
        self.take_savepoint(name)?;
        let depth = self.savepoints.len();
        for emptied in &mut self.emptied_tables {
            emptied.depth = emptied.depth.min(depth);
        }
        Ok(())
    }

    /// Removes the latest savepoint of this name and all that came after it, and gives the former.
    pub(super) fn take_savepoint(&mut self, name: &str) -> Result<NamedSavepoint> {
        let index = self
            .savepoints
            .iter()
            .rposition(|savepoint| savepoint.name == name)
            .ok_or_else(|| no_such_savepoint(name))?;
        self.savepoints.truncate(index + 1);
        Ok(self.savepoints.remove(index))
    }

    /// Undoes what came after a savepoint that [`Self::take_savepoint`] gave, and puts it back.
    pub(super) fn roll_back_to(&mut self, savepoint: NamedSavepoint) -> Result<()> {
        if let Some(work) = &mut self.work {
            work.roll_back_to(savepoint.staged.clone())?;
        }
        self.status = TransactionStatus::Open;
        self.lasting_settings = savepoint.lasting_settings.clone();
        let depth = self.savepoints.len();
        self.emptied_tables.retain(|emptied| emptied.depth <= depth);
        self.savepoints.push(savepoint);
        Ok(())
    }
}

fn no_such_savepoint(name: &str) -> Error {
    SqlState::INVALID_SAVEPOINT_SPECIFICATION.error(format!("savepoint \"{name}\" does not exist"))
}
