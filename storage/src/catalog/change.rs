//! Changes, and their rules. A commit is checked by applying it to the newest catalog, so this is where conflicts show.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Catalog, Cluster, Database, Derivation, Merge, Object, ObjectKind, Objects, Parameter, Patch,
    SequenceState, Table, TimeZones,
};
use crate::container::{Container, Loaded};
use crate::ids::{Epoch, Incarnation, ObjectId, StorageId, Version};
use crate::values::{Key, RowSet};
use crate::{Error, Result};

/// One step of a commit, as the log stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    CreateDatabase(Database),
    /// `replaces` is the member's last incarnation, or `None` for a new member.
    StartNode {
        name: String,
        address: String,
        replaces: Option<Incarnation>,
    },
    Cluster(Patch),
    /// No value means the default.
    SetParameter(Parameter, Option<i64>),
    /// `replaces` is the id of the rules that are in use.
    SetTimeZones {
        replaces: Option<u64>,
        zones: Arc<TimeZones>,
    },
    Pin {
        table: ObjectId,
        is_pinned: bool,
    },

    Create(Object),
    /// The object as it shall be, with the revision that it has now.
    Alter(Object),
    Drop(BTreeSet<ObjectId>),
    Draw {
        sequence: ObjectId,
        count: usize,
    },
    /// Fails if `from` is given and is not the state that it finds.
    Restart {
        sequence: ObjectId,
        from: Option<SequenceState>,
        to: SequenceState,
    },

    /// `design` is that of the definition for which the rows were checked and placed.
    Load {
        table: ObjectId,
        design: u32,
        loaded: Loaded,
    },
    /// The rows are listed under the containers in which they were found.
    Delete {
        table: ObjectId,
        rows: BTreeMap<StorageId, Arc<RowSet>>,
    },
    Truncate(ObjectId),
    /// Both ends are included. `design` is that of the definition whose partitions they name.
    DropPartitions {
        table: ObjectId,
        design: u32,
        first: Key,
        last: Key,
    },
    Derive {
        projection: ObjectId,
        generation: u32,
        step: Derivation,
    },
    Promote {
        table: ObjectId,
        projection: ObjectId,
    },
    /// Changes nothing, but fails if another commit has changed the table's rows in this epoch or since.
    Unchanged {
        table: ObjectId,
        since: Epoch,
    },

    Merge(Merge),
    AdvanceAhm(Epoch),
    /// The holder uses no catalog older than `oldest`.
    RenewLease {
        holder: Incarnation,
        oldest: Version,
    },
    /// These dropped files have been deleted.
    Forget(Vec<StorageId>),
}

impl Change {
    /// The table whose rows it adds or deletes.
    pub(crate) fn written_table(&self) -> Option<ObjectId> {
        if let Self::Load { table, .. } | Self::Delete { table, .. } = self {
            Some(*table)
        } else {
            None
        }
    }
}

impl Catalog {
    /// Ends a commit whose changes have been applied.
    pub(crate) fn close(&mut self, changes: &[Arc<Change>]) {
        use Change::{Delete, Derive, DropPartitions, Load, Truncate};
        let changes_rows = |change: &Change| {
            matches!(
                change,
                Load { .. } | Delete { .. } | Truncate(_) | DropPartitions { .. } | Derive { .. }
            )
        };
        if changes.iter().any(|change| changes_rows(change)) {
            self.history.close_epoch(self.time_micros);
        }
    }

    /// After an error the catalog is half changed, and must be thrown away.
    pub(crate) fn apply(&mut self, change: &Change) -> Result<()> {
        let (epoch, version) = (self.history.current_epoch(), self.version);
        match change {
            Change::CreateDatabase(_) if !self.database.id.is_nil() => {
                return Err(Error::Conflict("another node's start"));
            }
            Change::CreateDatabase(database) => {
                self.cluster = Arc::new(Cluster::new(database.shard_count));
                self.database = Arc::new(database.clone());
                self.objects = Objects::of_new_cluster(&database.name)?;
                self.history.close_epoch(self.time_micros);
            }
            Change::StartNode {
                name,
                address,
                replaces,
            } => {
                let started =
                    Arc::make_mut(&mut self.cluster).start_node(name, address, *replaces)?;
                self.retention.hand_over(
                    *replaces,
                    started,
                    version,
                    self.running_micros() + self.lease_micros(),
                );
            }
            Change::Cluster(patch) => Arc::make_mut(&mut self.cluster).apply(patch)?,
            Change::SetTimeZones { replaces, zones } => self.set_time_zones(*replaces, zones)?,
            Change::Pin { table, is_pinned } => {
                self.table(*table).ok_or(Error::Dropped)?;
                self.pinned.remove(table);
                self.pinned.extend(is_pinned.then_some(*table));
            }
            Change::SetParameter(parameter, value) => {
                Arc::make_mut(&mut self.parameters)
                    .insert(*parameter, value.unwrap_or(parameter.default_value()));
                Arc::make_mut(&mut self.parameters)
                    .retain(|parameter, value| *value != parameter.default_value());
            }

            Change::Create(object) => {
                self.trace_creation(object);
                self.objects.create(object.clone())?;
                self.define(object);
            }
            Change::Alter(object) => {
                self.trace_alteration(object);
                self.objects.alter(object.clone())?;
                self.define(object);
            }
            Change::Drop(ids) => {
                self.trace_drops(ids);
                self.objects.drop_all(ids)?;
                for id in ids {
                    self.sequences.remove(id);
                    self.pinned.remove(id);
                    self.derived_ids(*id)
                        .into_iter()
                        .chain([*id])
                        .for_each(|table| self.drop_table(table));
                }
            }
            Change::Draw { sequence, count } => {
                let state = self.draw(*sequence, None, *count)?.1;
                self.sequences.insert(*sequence, state);
            }
            Change::Restart { sequence, from, to } => {
                let found = self
                    .sequences
                    .insert(*sequence, *to)
                    .ok_or(Error::Dropped)?;
                if from.is_some_and(|from| from != found) {
                    return Err(Error::Conflict(
                        "concurrent use of a sequence that the transaction altered",
                    ));
                }
            }

            Change::Load {
                table,
                design,
                loaded,
            } => {
                loaded
                    .containers
                    .iter()
                    .try_for_each(|container| self.retention.admit(container))?;
                let table = self.table_mut(*table)?;
                table.check_design(*design)?;
                table.load(loaded, epoch);
            }
            Change::Delete { table, rows } => self.table_mut(*table)?.delete(rows, epoch)?,
            Change::Truncate(table) => self.cut(*table, |table| table.truncate(epoch))?,
            Change::DropPartitions {
                table,
                design,
                first,
                last,
            } => {
                self.table(*table)
                    .ok_or(Error::Dropped)?
                    .check_design(*design)?;
                self.cut(*table, |table| table.drop_partitions(first..=last, epoch))?
            }
            Change::Derive {
                projection,
                generation,
                step,
            } => self.derive(*projection, *generation, step)?,
            Change::Promote { table, projection } => self.promote(*table, *projection)?,
            Change::Unchanged { table, since } => {
                if self
                    .table(*table)
                    .ok_or(Error::Dropped)?
                    .has_changed(*since, epoch)
                {
                    return Err(Error::Conflict(
                        "a concurrent change to a table that the transaction read",
                    ));
                }
            }

            Change::Merge(merge) => {
                merge
                    .outputs
                    .iter()
                    .try_for_each(|output| self.retention.admit(&output.container))?;
                let removed = self.table_mut(merge.table)?.merge(merge, version)?;
                self.retire(removed);
            }
            Change::AdvanceAhm(epoch) => {
                self.history.advance_ahm(*epoch);
                self.lineage.forget_through(self.history.ahm());
            }
            Change::RenewLease { holder, oldest } => {
                if self.retention.renew(
                    *holder,
                    *oldest,
                    self.running_micros(),
                    self.lease_micros(),
                ) {
                    let due: Vec<_> = self
                        .tables()
                        .filter(|table| table.has_successors())
                        .map(|table| table.id)
                        .collect();
                    let horizon = self.retention.horizon;
                    due.into_iter().try_for_each(|id| {
                        self.table_mut(id)
                            .map(|table| table.forget_successors(horizon))
                    })?;
                }
            }
            Change::Forget(ids) => ids
                .iter()
                .for_each(|id| _ = self.retention.dropped.remove(id)),
        }
        Ok(())
    }

    pub(super) fn drop_table(&mut self, id: ObjectId) {
        if let Some(table) = self.tables.remove(&id) {
            self.retire(table.files().map(|stored| stored.container.clone()));
        }
    }

    pub(super) fn table_mut(&mut self, id: ObjectId) -> Result<&mut Table> {
        self.tables
            .get_mut(&id)
            .map(Arc::make_mut)
            .ok_or(Error::Dropped)
    }

    /// Keeps what an object holds in step with its definition.
    fn define(&mut self, object: &Object) {
        match &object.kind {
            ObjectKind::Table(definition) => {
                let table = self
                    .tables
                    .entry(object.id)
                    .or_insert_with(|| Arc::new(Table::new(object.id, definition.clone())));
                let table = Arc::make_mut(table);
                table.name.clone_from(&object.name);
                let before = std::mem::replace(&mut table.definition, definition.clone());
                self.define_derived(object.id, &before);
            }
            ObjectKind::Sequence(sequence) => {
                self.sequences
                    .entry(object.id)
                    .or_insert(SequenceState::before(sequence.start));
            }
            ObjectKind::Database
            | ObjectKind::Schema { .. }
            | ObjectKind::View(_)
            | ObjectKind::Role(_)
            | ObjectKind::Pool(_) => {}
        }
    }

    pub(super) fn retire(&mut self, containers: impl IntoIterator<Item = Arc<Container>>) {
        for file in containers
            .into_iter()
            .filter_map(|container| container.file())
        {
            self.retention
                .retire(file, self.version, self.running_micros());
        }
    }
}
