//! Keeps derived projections in step with their tables.
//!
//! A commit that changes a table's rows must carry the changes that follow for each of its
//! projections, worked out for the *generation* that the projection is in. If it does not, it fails
//! with [`Error::Underived`], and its transaction works them out again. So nothing that happens to
//! a projection fails a user's write.
//!
//! A refresh is three commits. From the first on, writers maintain the projection. The second adds
//! the rows that were there before the first. The third mends what writers deleted in between,
//! where they could not yet find it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::container::Loaded;
use super::table::Removed;
use super::{Catalog, Change, Derived, Table, TableDefinition};
use crate::ids::{Epoch, ObjectId, StorageId};
use crate::values::RowSet;
use crate::{Error, Result};

/// Whether a derived projection agrees with its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Freshness {
    #[default]
    Current,
    /// No one reads or maintains the projection.
    Stale,
    /// Writers have maintained the projection from this epoch on, but no one reads it.
    Refreshing { since: Epoch },
}

/// What the table that keeps a derived projection's rows knows of that projection.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The table from which the projection is derived.
    pub anchor: ObjectId,
    pub freshness: Freshness,
    pub generation: u32,
    /// How many rows the projection had when it was last made from the whole table.
    pub whole_row_count: u64,
}

/// A change to a projection's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Derivation {
    Add(Loaded),
    Remove(BTreeMap<StorageId, Arc<RowSet>>),
    /// Records that the projection has just been made anew, from all of the table's rows.
    MarkWhole,
    BeginRefresh,
    /// Adds the rows that the table had before the refresh began.
    Fill(Loaded),
    FinishRefresh,
    AbandonRefresh,
}

impl Origin {
    fn start_generation(&mut self, freshness: Freshness) {
        self.freshness = freshness;
        self.generation = self.generation.wrapping_add(1);
    }
}

impl Catalog {
    /// A table's derived projections, each with the table that keeps its rows.
    pub fn derived<'a>(
        &'a self,
        table: &'a Table,
    ) -> impl Iterator<Item = (&'a Derived, &'a Arc<Table>)> {
        table
            .definition
            .derived
            .iter()
            .filter_map(|derived| Some((derived, self.table(derived.id)?)))
    }

    /// The derived projections that a write to the table must change.
    pub fn maintained<'a>(
        &'a self,
        table: &'a Table,
    ) -> impl Iterator<Item = (&'a Derived, &'a Arc<Table>)> {
        self.derived(table)
            .filter(|(_, rows)| rows.freshness() != Freshness::Stale)
    }

    /// The derived projections that agree with the table at the epoch `at`. A transaction's own
    /// changes reach them only as it commits.
    pub fn readable<'a>(
        &'a self,
        table: &'a Table,
        at: Epoch,
    ) -> impl Iterator<Item = (&'a Derived, &'a Arc<Table>)> {
        let is_settled = !table.has_changed_in(self.history.current_epoch());
        self.derived(table).filter(move |(_, rows)| {
            is_settled && rows.freshness() == Freshness::Current && rows.truncated_in() <= at
        })
    }

    /// The last epoch whose deleted rows may be purged from a table. That is the AHM, unless a
    /// refresh is reading the table as it was when the refresh began.
    pub(crate) fn purge_limit(&self, table: &Table) -> Epoch {
        let mut limit = self.history.ahm();
        for (_, rows) in self.derived(table) {
            if let Freshness::Refreshing { since } = rows.freshness() {
                limit = limit.min(Epoch(since.0 - 1));
            }
        }
        limit
    }

    /// Fails unless one commit's changes, which have been applied, maintain the projections of
    /// every table that they write to.
    pub(crate) fn check_derived(&self, changes: &[Arc<Change>]) -> Result<()> {
        let written = changes
            .iter()
            .filter_map(|change| self.table(change.written_table()?));
        for table in written {
            for (derived, _) in self.maintained(table) {
                // A commit's derivations come last.
                let mut last_first = changes.iter().rev();
                if !last_first.any(|change| adds_to(change, derived.id)) {
                    return Err(Error::Underived);
                }
            }
        }
        Ok(())
    }

    pub(super) fn derive(
        &mut self,
        projection: ObjectId,
        generation: u32,
        step: &Derivation,
    ) -> Result<()> {
        let epoch = self.history.current_epoch();
        if let Derivation::Add(loaded) | Derivation::Fill(loaded) = step {
            for container in &loaded.containers {
                self.retention.admit(container)?;
            }
        }
        let table = self.table_mut(projection).map_err(|_| Error::Underived)?;
        let mut origin = table
            .origin
            .filter(|origin| origin.generation == generation)
            .ok_or(Error::Underived)?;
        let mut removed = Vec::new();
        match step {
            Derivation::Add(loaded) => table.load(loaded, epoch),
            Derivation::Remove(rows) => table.delete(rows, epoch).map_err(|_| Error::Underived)?,
            Derivation::MarkWhole => origin.whole_row_count = table.row_count(),
            Derivation::BeginRefresh => {
                removed = table.truncate(epoch);
                origin.start_generation(Freshness::Refreshing { since: epoch });
            }
            Derivation::Fill(loaded) => {
                table.load(loaded, epoch);
                origin.start_generation(origin.freshness);
            }
            Derivation::AbandonRefresh => {
                removed = table.truncate(epoch);
                origin.start_generation(Freshness::Stale);
            }
            Derivation::FinishRefresh => {
                table.start_history(epoch);
                origin.freshness = Freshness::Current;
                origin.whole_row_count = table.row_count();
            }
        }
        table.origin = Some(origin);
        self.retire(removed);
        Ok(())
    }

    /// Makes, changes and drops the tables that keep a table's projections.
    pub(super) fn define_derived(&mut self, anchor: ObjectId, before: &TableDefinition) {
        let Some(table) = self.table(anchor).cloned() else {
            return;
        };
        for old in &before.derived {
            if !table.definition.derived.iter().any(|new| new.id == old.id) {
                self.drop_table(old.id);
            }
        }
        for derived in &table.definition.derived {
            let definition = Arc::new(derived.definition(&table.definition));
            let entry = self.tables.entry(derived.id);
            let rows = entry.or_insert_with(|| new_projection(derived.id, &definition, &table));
            let rows = Arc::make_mut(rows);
            rows.name.clone_from(&table.name);
            rows.definition = definition;
        }
    }

    /// Takes the same containers out of a table and its projections. A refresh that is under way
    /// has read them, and so is given up.
    pub(super) fn remove_containers(
        &mut self,
        table: ObjectId,
        remove: impl Fn(&mut Table) -> Removed,
    ) -> Result<()> {
        let epoch = self.history.current_epoch();
        let anchor = self.table_mut(table)?;
        let mut removed = remove(anchor);
        let is_emptied = anchor.container_count() == 0;
        for projection in self.derived_ids(table) {
            let rows = self.table_mut(projection)?;
            let was_current = rows.freshness() == Freshness::Current;
            if is_emptied || !was_current {
                removed.extend(rows.truncate(epoch));
            }
            removed.extend(remove(rows));
            let freshness = if is_emptied || was_current {
                Freshness::Current
            } else {
                Freshness::Stale
            };
            if let Some(origin) = &mut rows.origin {
                origin.start_generation(freshness);
            }
        }
        self.retire(removed);
        Ok(())
    }

    /// Makes a projection's containers the table's own. The change that follows must alter the
    /// definition to match.
    pub(super) fn promote(&mut self, table: ObjectId, projection: ObjectId) -> Result<()> {
        let promoted = match self.tables.remove(&projection) {
            Some(rows) if rows.freshness() == Freshness::Current => rows,
            _ => return Err(Error::Conflict("a concurrent change to a projection")),
        };
        let removed = self.table_mut(table)?.take_containers_of(&promoted);
        self.retire(removed);
        // The history that another projection's refresh reads may be gone.
        for other in self.derived_ids(table) {
            if other != projection
                && let Some(origin) = &mut self.table_mut(other)?.origin
                && origin.freshness != Freshness::Current
            {
                origin.start_generation(Freshness::Stale);
            }
        }
        Ok(())
    }

    pub(super) fn derived_ids(&self, table: ObjectId) -> Vec<ObjectId> {
        let Some(table) = self.table(table) else {
            return Vec::new();
        };
        table
            .definition
            .derived
            .iter()
            .map(|derived| derived.id)
            .collect()
    }
}

/// Whether a change adds the rows that its commit derives for a projection.
fn adds_to(change: &Change, id: ObjectId) -> bool {
    match change {
        Change::Derive {
            projection, step, ..
        } => *projection == id && matches!(step, Derivation::Add(_)),
        _ => false,
    }
}

/// The empty table that will keep a new projection's rows. It is current only if the anchor is
/// empty too.
fn new_projection(id: ObjectId, definition: &Arc<TableDefinition>, anchor: &Table) -> Arc<Table> {
    let freshness = if anchor.container_count() == 0 {
        Freshness::Current
    } else {
        Freshness::Stale
    };
    let mut rows = Table::new(id, definition.clone());
    rows.origin = Some(Origin {
        anchor: anchor.id,
        freshness,
        generation: 0,
        whole_row_count: 0,
    });
    Arc::new(rows)
}
