//! A table's rows: its containers, and their delete vectors.
//!
//! A delete vector holds the ids of rows, which a mergeout keeps. So when a container is merged, its vectors simply
//! move to the output that has those rows, and so does a delete that is committed later by someone who still saw the old container.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Freshness, Origin, TableDefinition};
use crate::container::{Container, Loaded};
use crate::ids::{ColumnId, Epoch, ObjectId, StorageId, Version};
use crate::values::{DistinctSketch, Key, RowSet};
use crate::{Error, Result};

const CONCURRENT_UPDATE: Error = Error::Conflict("concurrent update");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredContainer {
    pub container: Arc<Container>,
    /// The first and last epochs in which its rows were added.
    pub epochs: (Epoch, Epoch),
    /// By the epoch of the delete.
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub delete_vectors: OrdMap<Epoch, Arc<RowSet>>,
    /// All of those together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deleted: Option<Arc<RowSet>>,
}

impl StoredContainer {
    fn new(container: Arc<Container>, epochs: (Epoch, Epoch)) -> Self {
        Self {
            container,
            epochs,
            delete_vectors: OrdMap::new(),
            deleted: None,
        }
    }

    pub fn deleted_count(&self) -> u64 {
        self.deleted.as_ref().map_or(0, |rows| rows.0.len())
    }

    /// The rows that were deleted in this epoch or before it, if there are any.
    pub(crate) fn deleted_by(&self, epoch: Epoch) -> Option<Arc<RowSet>> {
        if self.delete_vectors.get_max()?.0 <= epoch {
            return self.deleted.clone();
        }
        let mut deleted = RowSet::default();
        self.delete_vectors
            .range(..=epoch)
            .for_each(|(_, rows)| deleted.0 |= &rows.0);
        (!deleted.0.is_empty()).then(|| Arc::new(deleted))
    }

    fn add_deletes(&mut self, epoch: Epoch, rows: &Arc<RowSet>) {
        Arc::make_mut(self.deleted.get_or_insert_default()).0 |= &rows.0;
        match self.delete_vectors.get_mut(&epoch) {
            Some(vector) => Arc::make_mut(vector).0 |= &rows.0,
            None => drop(self.delete_vectors.insert(epoch, rows.clone())),
        }
    }
}

/// Replaces containers with others that have their rows, less those deleted at or before `ahm`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    pub(crate) table: ObjectId,
    pub(crate) inputs: Vec<StorageId>,
    pub(crate) ahm: Epoch,
    /// At least one for each shard in which rows are left.
    pub(crate) outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output {
    pub(crate) container: Arc<Container>,
    /// The ids of its rows, if there are other outputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) share: Option<Arc<RowSet>>,
}

/// Those of the rows that are in a share, if any are.
fn within(share: &Option<Arc<RowSet>>, rows: &Arc<RowSet>) -> Option<Arc<RowSet>> {
    let Some(share) = share else {
        return Some(rows.clone());
    };
    Some(RowSet(&share.0 & &rows.0))
        .filter(|rows| !rows.0.is_empty())
        .map(Arc::new)
}

/// Where the rows of a merged container went. It is kept while some transaction may still see that container.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Successor {
    outputs: Vec<(StorageId, Option<Arc<RowSet>>)>,
    version: Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    purged: Option<Arc<RowSet>>,
}

pub(super) type Removed = Vec<Arc<Container>>;

type ContainerMap = OrdMap<StorageId, Arc<StoredContainer>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub id: ObjectId,
    pub name: String,
    pub definition: Arc<TableDefinition>,
    /// `Some` if it keeps the rows of another table's projection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    files: ContainerMap,
    /// Those whose rows are still only in the log.
    logged: ContainerMap,
    successors: OrdMap<StorageId, Successor>,
    sketches: BTreeMap<ColumnId, Arc<DistinctSketch>>,
    row_count: u64,
    /// The last two epochs in which rows changed. The later may be that of the commit that is being checked.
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

    /// All that another node needs to make rows for it.
    pub fn without_rows(&self) -> Self {
        Self {
            name: self.name.clone(),
            ..Self::new(self.id, self.definition.clone())
        }
    }

    /// The table that users know its rows by.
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
            part.row_count += stored.container.row_count - stored.deleted_count();
            part.add(stored);
        }
        part
    }

    /// A copy with only these containers.
    pub fn part(&self, ids: impl Iterator<Item = StorageId>) -> Self {
        self.with_only(ids.filter_map(|id| self.container(id).cloned()))
    }

    /// The rows that were deleted in this epoch or since, and a copy with their containers, in which nothing is deleted.
    pub fn deleted_since(&self, epoch: Epoch) -> (RowSet, Self) {
        let (mut rows, mut hit) = (RowSet::default(), Vec::new());
        for stored in self
            .containers()
            .filter(|stored| stored.delete_vectors.range(epoch..).next().is_some())
        {
            stored
                .delete_vectors
                .range(epoch..)
                .for_each(|(_, vector)| rows.0 |= &vector.0);
            hit.push(StoredContainer::new(
                stored.container.clone(),
                stored.epochs,
            ));
        }
        (rows, self.with_only(hit.into_iter()))
    }

    /// Of its files.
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

    /// A quick test, which may be false when they are the same.
    pub(crate) fn has_same_files(&self, other: &Self) -> bool {
        self.files.ptr_eq(&other.files)
    }

    /// Those that have not been deleted.
    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// An estimate.
    pub fn distinct_count(&self, column: ColumnId) -> f64 {
        self.sketches
            .get(&column)
            .map_or(0.0, |sketch| sketch.estimate())
    }

    /// The table has no history from before this epoch.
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

    pub fn has_changed_in(&self, open: Epoch) -> bool {
        self.changed_in[1] == open
    }

    pub(super) fn start_history(&mut self, epoch: Epoch) {
        self.truncated_in = epoch;
    }

    fn note_change(&mut self, epoch: Epoch) {
        if self.changed_in[1] != epoch {
            self.changed_in = [self.changed_in[1], epoch];
        }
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

    pub(super) fn delete(
        &mut self,
        by_container: &BTreeMap<StorageId, Arc<RowSet>>,
        epoch: Epoch,
    ) -> Result<()> {
        self.note_change(epoch);
        let mut waiting: Vec<_> = by_container.clone().into_iter().collect();
        while let Some((id, rows)) = waiting.pop() {
            let overlaps = |gone: &Option<Arc<RowSet>>| {
                gone.as_ref()
                    .is_some_and(|gone| !gone.0.is_disjoint(&rows.0))
            };
            if let Some(successor) = self.successors.get(&id) {
                if overlaps(&successor.purged) {
                    return Err(CONCURRENT_UPDATE);
                }
                waiting.extend(
                    successor
                        .outputs
                        .iter()
                        .filter_map(|(id, share)| Some((*id, within(share, &rows)?))),
                );
                continue;
            }
            let map = if self.files.contains_key(&id) {
                &mut self.files
            } else {
                &mut self.logged
            };
            let stored = map
                .get_mut(&id)
                .filter(|stored| !overlaps(&stored.deleted))
                .ok_or(CONCURRENT_UPDATE)?;
            Arc::make_mut(stored).add_deletes(epoch, &rows);
            self.row_count -= rows.0.len();
        }
        Ok(())
    }

    pub(super) fn truncate(&mut self, epoch: Epoch) -> Removed {
        self.note_change(epoch);
        let removed = self
            .files()
            .map(|stored| stored.container.clone())
            .collect();
        let origin = self.origin.map(|origin| Origin {
            whole_row_count: 0,
            ..origin
        });
        *self = Self {
            origin,
            changed_in: self.changed_in,
            truncated_in: epoch,
            ..self.without_rows()
        };
        removed
    }

    pub(super) fn drop_partitions(&mut self, range: RangeInclusive<&Key>, epoch: Epoch) -> Removed {
        let is_dropped = |stored: &&StoredContainer| {
            stored
                .container
                .partition()
                .is_some_and(|key| range.contains(&key))
        };
        let removed: Removed = self
            .containers()
            .filter(is_dropped)
            .map(|stored| stored.container.clone())
            .collect();
        for id in removed.iter().map(|container| container.id) {
            let stored = self.files.remove(&id).or_else(|| self.logged.remove(&id));
            self.row_count -= stored.map_or(0, |stored| {
                stored.container.row_count - stored.deleted_count()
            });
            self.note_change(epoch);
            self.start_history(epoch);
        }
        removed
    }

    /// Takes the containers of another table that has the same rows.
    pub(super) fn inherit(&mut self, heir: &Self) -> Removed {
        let removed = self
            .files()
            .map(|stored| stored.container.clone())
            .collect();
        (self.files, self.logged, self.successors) =
            (heir.files.clone(), heir.logged.clone(), OrdMap::new());
        self.start_history(self.truncated_in.max(heir.truncated_in));
        removed
    }

    /// Gives the containers that were replaced.
    pub(super) fn merge(&mut self, merge: &Merge, version: Version) -> Result<Removed> {
        let stored = |output: &Output| {
            StoredContainer::new(output.container.clone(), (Epoch::LAST, Epoch(0)))
        };
        let mut outputs: Vec<_> = merge.outputs.iter().map(stored).collect();
        let shares: Vec<_> = merge
            .outputs
            .iter()
            .map(|output| (output.container.id, output.share.clone()))
            .collect();
        let (mut removed, mut kept_count) = (Vec::new(), 0);
        for id in &merge.inputs {
            let input = self
                .files
                .remove(id)
                .or_else(|| self.logged.remove(id))
                .ok_or(Error::Conflict("another mergeout"))?;
            let purged = input.deleted_by(merge.ahm);
            kept_count +=
                input.container.row_count - purged.as_ref().map_or(0, |rows| rows.0.len());
            for (output, (_, share)) in outputs.iter_mut().zip(&shares) {
                output.epochs = (
                    output.epochs.0.min(input.epochs.0),
                    output.epochs.1.max(input.epochs.1),
                );
                let later = input.delete_vectors.range(Epoch(merge.ahm.0 + 1)..);
                for (epoch, rows) in
                    later.filter_map(|(&epoch, rows)| Some((epoch, within(share, rows)?)))
                {
                    output.add_deletes(epoch, &rows);
                }
            }
            self.successors.insert(
                *id,
                Successor {
                    outputs: shares.clone(),
                    version,
                    purged,
                },
            );
            removed.push(input.container.clone());
        }
        if kept_count
            != outputs
                .iter()
                .map(|output| output.container.row_count)
                .sum::<u64>()
        {
            return Err(Error::Codec(
                "a mergeout did not keep the rows that it should".into(),
            ));
        }
        outputs.into_iter().for_each(|output| self.add(output));
        Ok(removed)
    }

    pub(super) fn has_successors(&self) -> bool {
        !self.successors.is_empty()
    }

    pub(super) fn forget_successors(&mut self, horizon: Version) {
        let needed = self
            .successors
            .iter()
            .filter(|(_, successor)| successor.version > horizon);
        self.successors = needed
            .map(|(&id, successor)| (id, successor.clone()))
            .collect();
    }
}
