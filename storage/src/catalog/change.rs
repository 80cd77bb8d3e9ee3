//! Changes, and their rules. A commit is checked by applying it to the newest catalog, so this is
//! where conflicts show.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::container::{Container, Loaded};
use super::{
    Catalog, Cluster, Database, Derivation, Merge, Object, ObjectKind, Objects, Parameter, Patch,
    SequenceState, Table, TimeZones,
};
use crate::ids::{Epoch, Incarnation, ObjectId, StorageId, Version};
use crate::values::{Key, RowSet};
use crate::{Error, Result};

/// One step of a commit, as the log stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Change {
    CreateDatabase(Database),
    /// Starts a run of a node. `replaces` is the member's last incarnation, or `None` for a new
    /// member.
    StartNode {
        name: String,
        address: String,
        replaces: Option<Incarnation>,
    },
    Cluster(Patch),
    /// Sets a parameter. No value means its default.
    SetParameter(Parameter, Option<i64>),
    /// Installs time zone rules. `replaces` is the id of the rules that are in use.
    SetTimeZones {
        replaces: Option<u64>,
        zones: Arc<TimeZones>,
    },
    /// Sets whether depots may evict a table's files.
    Pin {
        table: ObjectId,
        is_pinned: bool,
    },

    Create(Object),
    /// Replaces an object. The new object carries the revision of the one that it replaces.
    Alter(Object),
    Drop(BTreeSet<ObjectId>),
    /// Takes the next `count` values of a sequence.
    Draw {
        sequence: ObjectId,
        count: usize,
    },
    /// Sets a sequence's state. It fails if `from` is given and is not the sequence's state.
    Restart {
        sequence: ObjectId,
        from: Option<SequenceState>,
        to: SequenceState,
    },

    /// Adds rows. `design` is that of the definition for which they were checked and laid out.
    Load {
        table: ObjectId,
        design: u32,
        loaded: Loaded,
    },
    /// Deletes rows, which are listed under the containers in which they were found.
    Delete {
        table: ObjectId,
        rows: BTreeMap<StorageId, Arc<RowSet>>,
    },
    Truncate(ObjectId),
    /// Drops the partitions from `first` to `last`, both included. `design` is that of the
    /// definition whose partitions they name.
    DropPartitions {
        table: ObjectId,
        design: u32,
        first: Key,
        last: Key,
    },
    /// Changes the rows of a derived projection, which must still be in `generation`.
    Derive {
        projection: ObjectId,
        generation: u32,
        step: Derivation,
    },
    /// Makes a derived projection its table's superprojection.
    Promote {
        table: ObjectId,
        projection: ObjectId,
    },
    /// Changes nothing, but fails if another commit has changed the table's rows in this epoch or
    /// since.
    Unchanged {
        table: ObjectId,
        since: Epoch,
    },

    Merge(Merge),
    /// Moves the Ancient History Mark up to an epoch.
    AdvanceAhm(Epoch),
    /// Renews a lease, whose holder uses no catalog older than `oldest`.
    RenewLease {
        holder: Incarnation,
        oldest: Version,
    },
    /// Records that these dropped files have been deleted.
    Forget(Vec<StorageId>),
}

impl Change {
    /// The table whose rows the change adds or deletes.
    pub(crate) fn written_table(&self) -> Option<ObjectId> {
        match self {
            Self::Load { table, .. } | Self::Delete { table, .. } => Some(*table),
            _ => None,
        }
    }

    fn changes_rows(&self) -> bool {
        matches!(
            self,
            Self::Load { .. }
                | Self::Delete { .. }
                | Self::Truncate(_)
                | Self::DropPartitions { .. }
                | Self::Derive { .. }
        )
    }
}

impl Catalog {
    /// Ends a commit whose changes have been applied. If they changed rows, that closes an epoch.
    pub(crate) fn end_commit(&mut self, changes: &[Arc<Change>]) {
        if changes.iter().any(|change| change.changes_rows()) {
            self.history.close_epoch(self.time_micros);
        }
    }

    /// Applies one change. After an error the catalog is half changed, and must be thrown away.
    pub(crate) fn apply(&mut self, change: &Change) -> Result<()> {
        let epoch = self.history.current_epoch();
        match change {
            Change::CreateDatabase(database) => self.create_database(database)?,
            Change::StartNode {
                name,
                address,
                replaces,
            } => self.start_node(name, address, *replaces)?,
            Change::Cluster(patch) => Arc::make_mut(&mut self.cluster).apply(patch)?,
            Change::SetParameter(parameter, value) => self.set_parameter(*parameter, *value),
            Change::SetTimeZones { replaces, zones } => self.set_time_zones(*replaces, zones)?,
            Change::Pin { table, is_pinned } => self.set_pinned(*table, *is_pinned)?,

            Change::Create(object) => self.create_object(object)?,
            Change::Alter(object) => self.alter_object(object)?,
            Change::Drop(ids) => self.drop_objects(ids)?,
            Change::Draw { sequence, count } => self.advance_sequence(*sequence, *count)?,
            Change::Restart { sequence, from, to } => {
                self.restart_sequence(*sequence, *from, *to)?
            }

            Change::Load {
                table,
                design,
                loaded,
            } => self.load(*table, *design, loaded)?,
            Change::Delete { table, rows } => self.table_mut(*table)?.delete(rows, epoch)?,
            Change::Truncate(table) => {
                self.remove_containers(*table, |table| table.truncate(epoch))?
            }
            Change::DropPartitions {
                table,
                design,
                first,
                last,
            } => {
                self.existing_table(*table)?.check_design(*design)?;
                self.remove_containers(*table, |table| table.drop_partitions(first..=last, epoch))?;
            }
            Change::Derive {
                projection,
                generation,
                step,
            } => self.derive(*projection, *generation, step)?,
            Change::Promote { table, projection } => self.promote(*table, *projection)?,
            Change::Unchanged { table, since } => self.check_unchanged(*table, *since)?,

            Change::Merge(merge) => self.merge(merge)?,
            Change::AdvanceAhm(epoch) => {
                self.history.advance_ahm(*epoch);
                self.lineage.forget_through(self.history.ahm());
            }
            Change::RenewLease { holder, oldest } => self.renew_lease(*holder, *oldest)?,
            Change::Forget(ids) => self.retention.forget(ids),
        }
        Ok(())
    }

    fn create_database(&mut self, database: &Database) -> Result<()> {
        if !self.database.id.is_nil() {
            return Err(Error::Conflict("another node's start"));
        }
        self.cluster = Arc::new(Cluster::new(database.shard_count));
        self.database = Arc::new(database.clone());
        self.objects = Objects::of_new_cluster(&database.name)?;
        self.history.close_epoch(self.time_micros);
        Ok(())
    }

    fn start_node(
        &mut self,
        name: &str,
        address: &str,
        replaces: Option<Incarnation>,
    ) -> Result<()> {
        let started = Arc::make_mut(&mut self.cluster).start_node(name, address, replaces)?;
        if let Some(replaced) = replaces {
            self.retention.end_lease(replaced);
        }
        self.grant_lease(started, self.version);
        Ok(())
    }

    fn set_parameter(&mut self, parameter: Parameter, value: Option<i64>) {
        let parameters = Arc::make_mut(&mut self.parameters);
        parameters.insert(parameter, value.unwrap_or(parameter.default_value()));
        parameters.retain(|parameter, value| *value != parameter.default_value());
    }

    fn set_pinned(&mut self, table: ObjectId, is_pinned: bool) -> Result<()> {
        self.existing_table(table)?;
        if is_pinned {
            self.pinned.insert(table);
        } else {
            self.pinned.remove(&table);
        }
        Ok(())
    }

    fn create_object(&mut self, object: &Object) -> Result<()> {
        self.trace_creation(object);
        self.objects.create(object.clone())?;
        self.define(object);
        Ok(())
    }

    fn alter_object(&mut self, object: &Object) -> Result<()> {
        self.trace_alteration(object);
        self.objects.alter(object.clone())?;
        self.define(object);
        Ok(())
    }

    fn drop_objects(&mut self, ids: &BTreeSet<ObjectId>) -> Result<()> {
        self.trace_drops(ids);
        self.objects.drop_all(ids)?;
        for &id in ids {
            self.sequences.remove(&id);
            self.pinned.remove(&id);
            for projection in self.derived_ids(id) {
                self.drop_table(projection);
            }
            self.drop_table(id);
        }
        Ok(())
    }

    fn load(&mut self, table: ObjectId, design: u32, loaded: &Loaded) -> Result<()> {
        for container in &loaded.containers {
            self.retention.admit(container)?;
        }
        let epoch = self.history.current_epoch();
        let table = self.table_mut(table)?;
        table.check_design(design)?;
        table.load(loaded, epoch);
        Ok(())
    }

    fn check_unchanged(&self, table: ObjectId, since: Epoch) -> Result<()> {
        let open = self.history.current_epoch();
        if self.existing_table(table)?.has_changed(since, open) {
            return Err(Error::Conflict(
                "a concurrent change to a table that the transaction read",
            ));
        }
        Ok(())
    }

    fn merge(&mut self, merge: &Merge) -> Result<()> {
        for output in &merge.outputs {
            self.retention.admit(&output.container)?;
        }
        let version = self.version;
        let removed = self.table_mut(merge.table)?.merge(merge, version)?;
        self.retire(removed);
        Ok(())
    }

    /// Renews a lease, and lets go of what only the catalogs before the new horizon needed.
    fn renew_lease(&mut self, holder: Incarnation, oldest: Version) -> Result<()> {
        self.grant_lease(holder, oldest);
        let old_horizon = self.retention.horizon;
        self.retention.advance_horizon(self.running_micros());
        let horizon = self.retention.horizon;
        if horizon == old_horizon {
            return Ok(());
        }
        let merged_tables: Vec<_> = self
            .tables()
            .filter(|table| table.has_successors())
            .map(|table| table.id)
            .collect();
        for id in merged_tables {
            self.table_mut(id)?.forget_successors(horizon);
        }
        Ok(())
    }

    pub(super) fn drop_table(&mut self, id: ObjectId) {
        if let Some(table) = self.tables.remove(&id) {
            self.retire(table.files().map(|stored| stored.container.clone()));
        }
    }

    /// The table with this id, or an error if another commit has dropped it.
    pub(crate) fn existing_table(&self, id: ObjectId) -> Result<&Arc<Table>> {
        self.table(id).ok_or(Error::Dropped)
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

    /// Records that the files of these containers are in no catalog from this one on.
    pub(super) fn retire(&mut self, containers: impl IntoIterator<Item = Arc<Container>>) {
        for container in containers {
            if let Some(file) = container.file() {
                self.retention
                    .retire(file, self.version, self.running_micros());
            }
        }
    }
}
