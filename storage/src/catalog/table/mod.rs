//! A table's rows: its containers, and their delete vectors.
//!
//! A delete vector holds the ids of rows, which a mergeout keeps. So when a container is merged,
//! its vectors simply move to the output that has those rows, and so does a delete that is
//! committed later by someone who still saw the old container.

mod merge;
mod stored_container;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use self::merge::Successor;
use super::container::{Container, Loaded};
use super::{Freshness, Origin, TableDefinition};
use crate::ids::{ColumnId, Epoch, ObjectId, StorageId};
use crate::values::{DistinctSketch, Key, RowSet};
use crate::{Error, Result};

pub use self::merge::Merge;
pub(crate) use self::merge::MergeOutput;
pub use self::stored_container::StoredContainer;

const CONCURRENT_UPDATE: Error = Error::Conflict("concurrent update");

/// The containers that a change has taken out of a table.
pub(super) type Removed = Vec<Arc<Container>>;

type ContainerMap = OrdMap<StorageId, Arc<StoredContainer>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub id: ObjectId,
    pub name: String,
    pub definition: Arc<TableDefinition>,
    /// The projection whose rows this table keeps, if it keeps those of another table's projection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    files: ContainerMap,
    /// The containers whose rows are still only in the log.
    logged: ContainerMap,
    /// Where the rows of each merged container went.
    successors: OrdMap<StorageId, Successor>,
    sketches: BTreeMap<ColumnId, Arc<DistinctSketch>>,
    row_count: u64,
    /// The last two epochs in which rows changed, the earlier first. The later may be that of the
    /// commit that is being checked.
    changed_in: [Epoch; 2],
    truncated_in: Epoch,
}

impl Table {
    pub fn new(id: ObjectId, definition: Arc<TableDefinition>) -> Self {
        Self {
            id,
            name: String::new(),
            definition,
            origin: None,
            files: OrdMap::new(),
            logged: OrdMap::new(),
            successors: OrdMap::new(),
            sketches: BTreeMap::new(),
            row_count: 0,
            changed_in: Default::default(),
            truncated_in: Epoch(0),
        }
    }

    /// A copy without containers, which is all that another node needs to make rows for the table.
    pub fn without_rows(&self) -> Self {
        Self {
            name: self.name.clone(),
            ..Self::new(self.id, self.definition.clone())
        }
    }

    /// The table by which users know these rows: this one, or the one that it is a projection of.
    pub fn anchor(&self) -> ObjectId {
        self.origin.map_or(self.id, |origin| origin.anchor)
    }

    pub fn freshness(&self) -> Freshness {
        self.origin
            .map(|origin| origin.freshness)
            .unwrap_or_default()
    }

    fn with_only(&self, containers: impl Iterator<Item = StoredContainer>) -> Self {
        let mut part = Self {
            sketches: self.sketches.clone(),
            ..self.without_rows()
        };
        for stored in containers {
            part.row_count += stored.live_count();
            part.add(stored);
        }
        part
    }

    /// A copy of the table with only these containers.
    pub fn part(&self, ids: impl Iterator<Item = StorageId>) -> Self {
        self.with_only(ids.filter_map(|id| self.container(id).cloned()))
    }

    /// The rows that were deleted in this epoch or since, and a copy with their containers, in
    /// which nothing is deleted.
    pub fn deleted_since(&self, epoch: Epoch) -> (RowSet, Self) {
        let mut rows = RowSet::default();
        let mut affected = Vec::new();
        for stored in self.containers() {
            let mut is_affected = false;
            for (_, vector) in stored.delete_vectors.range(epoch..) {
                rows.0 |= &vector.0;
                is_affected = true;
            }
            if is_affected {
                affected.push(StoredContainer::new(
                    stored.container.clone(),
                    stored.epochs,
                ));
            }
        }
        (rows, self.with_only(affected.into_iter()))
    }

    /// The total size of the table's files.
    pub fn size_bytes(&self) -> u64 {
        self.files()
            .filter_map(|stored| stored.container.file())
            .map(|file| file.size_bytes)
            .sum()
    }

    pub fn containers(&self) -> impl Iterator<Item = &StoredContainer> {
        self.files().chain(self.logged())
    }

    pub fn container_count(&self) -> usize {
        self.files.len() + self.logged.len()
    }

    pub fn files(&self) -> impl Iterator<Item = &StoredContainer> {
        self.files.values().map(Arc::as_ref)
    }

    pub(crate) fn logged(&self) -> impl Iterator<Item = &StoredContainer> {
        self.logged.values().map(Arc::as_ref)
    }

    pub(crate) fn container(&self, id: StorageId) -> Option<&StoredContainer> {
        self.files
            .get(&id)
            .or_else(|| self.logged.get(&id))
            .map(Arc::as_ref)
    }

    /// A quick test of whether two tables have the same files. It may be false when they do.
    pub(crate) fn has_same_files(&self, other: &Self) -> bool {
        self.files.ptr_eq(&other.files)
    }

    /// How many rows the table has that are not deleted.
    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// An estimate of how many distinct values a column has.
    pub fn distinct_count(&self, column: ColumnId) -> f64 {
        self.sketches
            .get(&column)
            .map_or(0.0, |sketch| sketch.estimate())
    }

    /// The epoch before which the table has no history.
    pub fn truncated_in(&self) -> Epoch {
        self.truncated_in
    }

    pub(super) fn record_count(&self) -> usize {
        1 + self.container_count() + self.successors.len() / 4
    }

    /// Whether rows changed in a closed epoch, from `since` on.
    pub(crate) fn has_changed(&self, since: Epoch, open: Epoch) -> bool {
        self.changed_in
            .iter()
            .any(|epoch| (since..open).contains(epoch))
    }

    /// Whether rows have changed in the open epoch, as they have in a transaction that has written
    /// to the table.
    pub fn has_changed_in(&self, open: Epoch) -> bool {
        let [_, last] = self.changed_in;
        last == open
    }

    pub(super) fn start_history(&mut self, epoch: Epoch) {
        self.truncated_in = epoch;
    }

    fn note_change(&mut self, epoch: Epoch) {
        let [_, last] = self.changed_in;
        if last != epoch {
            self.changed_in = [last, epoch];
        }
    }

    fn container_mut(&mut self, id: StorageId) -> Option<&mut StoredContainer> {
        let containers = if self.files.contains_key(&id) {
            &mut self.files
        } else {
            &mut self.logged
        };
        containers.get_mut(&id).map(Arc::make_mut)
    }

    fn remove(&mut self, id: StorageId) -> Option<Arc<StoredContainer>> {
        self.files.remove(&id).or_else(|| self.logged.remove(&id))
    }

    fn file_containers(&self) -> Vec<Arc<Container>> {
        self.files()
            .map(|stored| stored.container.clone())
            .collect()
    }

    fn add(&mut self, stored: StoredContainer) {
        let map = if stored.container.file().is_some() {
            &mut self.files
        } else {
            &mut self.logged
        };
        map.insert(stored.container.id, Arc::new(stored));
    }

    pub(super) fn check_design(&self, design: u32) -> Result<()> {
        if design != self.definition.design {
            return Err(Error::Conflict(
                "a concurrent change to the table's definition",
            ));
        }
        Ok(())
    }

    pub(super) fn load(&mut self, loaded: &Loaded, epoch: Epoch) {
        self.note_change(epoch);
        for container in &loaded.containers {
            self.row_count += container.row_count;
            self.add(StoredContainer::new(container.clone(), (epoch, epoch)));
        }
        for (column, sketch) in &loaded.sketches {
            let known = self.sketches.entry(*column).or_default();
            if !known.covers(sketch) {
                Arc::make_mut(known).merge(sketch);
            }
        }
    }

    /// Deletes rows, following them into the containers that they have been merged into. It fails
    /// if another commit has deleted any of them.
    pub(super) fn delete(
        &mut self,
        by_container: &BTreeMap<StorageId, Arc<RowSet>>,
        epoch: Epoch,
    ) -> Result<()> {
        self.note_change(epoch);
        let mut waiting = Vec::from_iter(by_container.clone());
        while let Some((id, rows)) = waiting.pop() {
            if let Some(successor) = self.successors.get(&id) {
                if successor.has_purged_any(&rows) {
                    return Err(CONCURRENT_UPDATE);
                }
                waiting.extend(successor.locate(&rows));
                continue;
            }
            let stored = self.container_mut(id).ok_or(CONCURRENT_UPDATE)?;
            if stored.has_deleted_any(&rows) {
                return Err(CONCURRENT_UPDATE);
            }
            stored.add_deletes(epoch, &rows);
            self.row_count -= rows.0.len();
        }
        Ok(())
    }

    pub(super) fn truncate(&mut self, epoch: Epoch) -> Removed {
        self.note_change(epoch);
        let removed = self.file_containers();
        *self = Self {
            origin: self.origin,
            changed_in: self.changed_in,
            truncated_in: epoch,
            ..self.without_rows()
        };
        if let Some(origin) = &mut self.origin {
            origin.whole_row_count = 0;
        }
        removed
    }

    pub(super) fn drop_partitions(&mut self, range: RangeInclusive<&Key>, epoch: Epoch) -> Removed {
        let mut removed = Vec::new();
        let mut dropped_count = 0;
        for stored in self.containers() {
            if let Some(key) = stored.container.partition()
                && range.contains(&key)
            {
                removed.push(stored.container.clone());
                dropped_count += stored.live_count();
            }
        }
        for container in &removed {
            self.remove(container.id);
        }
        if !removed.is_empty() {
            self.row_count -= dropped_count;
            self.note_change(epoch);
            self.start_history(epoch);
        }
        removed
    }

    /// Replaces the table's containers with those of another table that has the same rows.
    pub(super) fn take_containers_of(&mut self, other: &Self) -> Removed {
        let removed = self.file_containers();
        self.files = other.files.clone();
        self.logged = other.logged.clone();
        self.successors = OrdMap::new();
        self.start_history(self.truncated_in.max(other.truncated_in));
        removed
    }
}
