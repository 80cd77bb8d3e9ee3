//! Keeps derived projections in step with their tables.
//!
//! A commit that changes a table's rows must carry the changes that follow for each of its projections, worked out for
//! the *generation* that the projection is in. If it does not, it fails with [`Error::Underived`], and its transaction
//! works them out again. So nothing that happens to a projection fails a user's write.
//!
//! A refresh is three commits. From the first on, writers maintain the projection. The second adds the rows that were
//! there before the first. The third mends what writers deleted in between, where they could not yet find it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Catalog, Change, Derived, Table, TableDefinition};
use crate::container::Loaded;
use crate::ids::{Epoch, ObjectId, StorageId};
use crate::values::RowSet;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Freshness {
    #[default]
    Current,
    /// No one reads or maintains it.
    Stale,
    /// Writers have maintained it from this epoch on, but no one reads it.
    Refreshing { since: Epoch },
}

/// What a table that keeps a projection's rows knows of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub anchor: ObjectId,
    pub freshness: Freshness,
    pub generation: u32,
    /// Its rows when it was last made whole.
    pub whole_row_count: u64,
}

/// A change to a projection's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Derivation {
    Add(Loaded),
    Remove(BTreeMap<StorageId, Arc<RowSet>>),
    /// It has just been made anew, from all of the table's rows.
    MarkWhole,
    BeginRefresh,
    Fill(Loaded),
    FinishRefresh,
    AbandonRefresh,
}

impl Origin {
    fn enter(&mut self, freshness: Freshness) {
        (self.freshness, self.generation) = (freshness, self.generation.wrapping_add(1));
    }
}

impl Catalog {
    /// Each with the table that keeps its rows.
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

    /// Those that a write must change.
    pub fn maintained<'a>(
        &'a self,
        table: &'a Table,
    ) -> impl Iterator<Item = (&'a Derived, &'a Arc<Table>)> {
        self.derived(table)
            .filter(|(_, rows)| rows.freshness() != Freshness::Stale)
    }

    /// Those that agree with the table at this epoch. A transaction's own changes reach them only as it commits.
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

    /// Rows that were deleted after this epoch must stay. A refresh reads the table as it was when that began.
    pub(crate) fn purge_limit(&self, table: &Table) -> Epoch {
        let held = self
            .derived(table)
            .filter_map(|(_, rows)| match rows.freshness() {
                Freshness::Refreshing { since } => Some(Epoch(since.0 - 1)),
                _ => None,
            });
        held.fold(self.history.ahm(), Epoch::min)
    }

    /// For the catalog that these changes, which are one commit, have made.
    pub(crate) fn check_derived(&self, changes: &[Arc<Change>]) -> Result<()> {
        let is_derived = |id: ObjectId| {
            changes.iter().rev().any(|change| {
                matches!(**change, Change::Derive { projection, step: Derivation::Add(_), .. } if projection == id)
            })
        };
        let mut changed = changes
            .iter()
            .filter_map(|change| self.table(change.written_table()?));
        if changed.all(|table| {
            self.maintained(table)
                .all(|(derived, _)| is_derived(derived.id))
        }) {
            Ok(())
        } else {
            Err(Error::Underived)
        }
    }

    pub(super) fn derive(
        &mut self,
        projection: ObjectId,
        generation: u32,
        step: &Derivation,
    ) -> Result<()> {
        let epoch = self.history.current_epoch();
        if let Derivation::Add(loaded) | Derivation::Fill(loaded) = step {
            loaded
                .containers
                .iter()
                .try_for_each(|container| self.retention.admit(container))?;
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
                origin.enter(Freshness::Refreshing { since: epoch });
            }
            Derivation::Fill(loaded) => {
                table.load(loaded, epoch);
                origin.enter(origin.freshness);
            }
            Derivation::AbandonRefresh => {
                removed = table.truncate(epoch);
                origin.enter(Freshness::Stale);
            }
            Derivation::FinishRefresh => {
                table.start_history(epoch);
                (origin.freshness, origin.whole_row_count) =
                    (Freshness::Current, table.row_count());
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
        let is_kept = |old: &&Derived| table.definition.derived.iter().any(|new| new.id == old.id);
        before
            .derived
            .iter()
            .filter(|old| !is_kept(old))
            .for_each(|old| self.drop_table(old.id));
        for derived in &table.definition.derived {
            let definition = Arc::new(derived.definition(&table.definition));
            let rows = Arc::make_mut(self.tables.entry(derived.id).or_insert_with(|| {
                let freshness = if table.container_count() == 0 {
                    Freshness::Current
                } else {
                    Freshness::Stale
                };
                let mut rows = Table::new(derived.id, definition.clone());
                rows.origin = Some(Origin {
                    anchor,
                    freshness,
                    generation: 0,
                    whole_row_count: 0,
                });
                Arc::new(rows)
            }));
            (rows.name, rows.definition) = (table.name.clone(), definition);
        }
    }

    /// Takes the same containers out of a table and its projections. Any refresh that is under way has read them.
    pub(super) fn cut(
        &mut self,
        id: ObjectId,
        cut: impl Fn(&mut Table) -> super::Removed,
    ) -> Result<()> {
        let anchor = self.table_mut(id)?;
        let (mut removed, is_empty) = (cut(anchor), anchor.container_count() == 0);
        let epoch = self.history.current_epoch();
        for id in self.derived_ids(id) {
            let rows = self.table_mut(id)?;
            let freshness = match rows.freshness() {
                Freshness::Current if !is_empty => Freshness::Current,
                _ => {
                    removed.extend(rows.truncate(epoch));
                    if is_empty {
                        Freshness::Current
                    } else {
                        Freshness::Stale
                    }
                }
            };
            removed.extend(cut(rows));
            rows.origin
                .iter_mut()
                .for_each(|origin| origin.enter(freshness));
        }
        self.retire(removed);
        Ok(())
    }

    /// Makes a projection's containers the table's own. The change that follows must alter the definition to match.
    pub(super) fn promote(&mut self, table: ObjectId, projection: ObjectId) -> Result<()> {
        let heir = self
            .tables
            .remove(&projection)
            .filter(|rows| rows.freshness() == Freshness::Current);
        let heir = heir.ok_or(Error::Conflict("a concurrent change to a projection"))?;
        let removed = self.table_mut(table)?.inherit(&heir);
        self.retire(removed);
        // The history that a refresh reads may be gone.
        for id in self
            .derived_ids(table)
            .into_iter()
            .filter(|&id| id != projection)
        {
            let origin = self.table_mut(id)?.origin.iter_mut();
            origin
                .filter(|own| own.freshness != Freshness::Current)
                .for_each(|own| own.enter(Freshness::Stale));
        }
        Ok(())
    }

    pub(super) fn derived_ids(&self, table: ObjectId) -> Vec<ObjectId> {
        self.table(table)
            .iter()
            .flat_map(|table| &table.definition.derived)
            .map(|derived| derived.id)
            .collect()
    }
}
