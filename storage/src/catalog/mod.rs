//! The catalog: an immutable snapshot of the database, made by applying the commit log's changes.

mod access;
mod change;
mod cluster;
pub(crate) mod container;
mod definition;
mod derivation;
mod history;
mod lineage;
mod object;
mod object_indexes;
mod objects;
mod parameters;
mod pool;
mod projection;
mod retention;
mod sequence;
mod stored_sql;
mod table;
mod time_zones;
mod timeline;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::timeline::Timeline;
use crate::ids::{Epoch, ObjectId, Version};

pub use self::access::{Grant, Password, Privilege, Role, SUPERUSER};
pub use self::change::Change;
pub(crate) use self::cluster::match_evenly;
pub use self::cluster::{
    Action, Cluster, GroupMember, Move, Node, Patch, Readiness, Rebalance, RebalanceState,
    Subscription,
};
pub use self::definition::{
    Column, Constraint, Identity, OnCommit, Rule, TableDefinition, UniqueKey,
};
pub use self::derivation::{Derivation, Freshness, Origin};
pub use self::history::History;
pub use self::lineage::{Lineage, Stamp};
pub use self::object::{Object, ObjectKind, Subject, View};
pub use self::objects::Objects;
pub use self::parameters::Parameter;
pub use self::pool::{Amount, Pool};
pub use self::projection::{Computed, Derived, Projection, Shape};
pub(crate) use self::retention::Retention;
pub use self::sequence::{Sequence, SequenceState};
pub use self::stored_sql::{Binding, StoredSql};
pub(crate) use self::table::MergeOutput;
pub use self::table::{Merge, StoredContainer, Table};
pub use self::time_zones::TimeZones;
pub(crate) use self::timeline::EntryHead;

/// What is fixed when communal storage is first used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Database {
    pub id: Uuid,
    pub name: String,
    pub shard_count: u32,
    /// The secret from which the key is made by which nodes know each other. Whoever can read it in
    /// communal storage can read the data anyway.
    pub cluster_key: Uuid,
}

impl Database {
    pub fn new(name: String, shard_count: u32) -> Self {
        Self {
            id: Uuid::new_v4(),
            name,
            shard_count,
            cluster_key: Uuid::new_v4(),
        }
    }
}

/// The database as it is after one log entry. Cloning is cheap, whatever the size. A checkpoint is
/// a catalog as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    version: Version,
    /// The time of day of the last entry.
    time_micros: i64,
    #[serde(default)]
    timeline: Timeline,
    database: Arc<Database>,
    cluster: Arc<Cluster>,
    objects: Objects,
    tables: OrdMap<ObjectId, Arc<Table>>,
    sequences: OrdMap<ObjectId, SequenceState>,
    history: History,
    #[serde(default)]
    lineage: Lineage,
    retention: Retention,
    parameters: Arc<BTreeMap<Parameter, i64>>,
    /// The tables whose files no depot evicts.
    pinned: OrdSet<ObjectId>,
    /// The time zone rules, with the epoch in which they came into use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    time_zones: Option<(Arc<TimeZones>, Epoch)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    format_2_since: Option<Epoch>,
}

impl Catalog {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// Every table, including those that keep the rows of derived projections.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub fn table(&self, id: ObjectId) -> Option<&Arc<Table>> {
        self.tables.get(&id)
    }

    /// The containers of every table that are files in communal storage.
    pub(crate) fn files(&self) -> impl Iterator<Item = &StoredContainer> {
        self.tables().flat_map(|table| table.files())
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    pub(crate) fn retention(&self) -> &Retention {
        &self.retention
    }

    pub fn parameter(&self, parameter: Parameter) -> i64 {
        self.parameters
            .get(&parameter)
            .copied()
            .unwrap_or(parameter.default_value())
    }

    pub fn is_pinned(&self, table: ObjectId) -> bool {
        self.table(table)
            .is_some_and(|table| self.pinned.contains(&table.anchor()))
    }

    /// The same data, as a database of its own that has no members yet.
    pub(crate) fn detached(&self) -> Self {
        Self {
            database: Arc::new(Database::new(
                self.database.name.clone(),
                self.database.shard_count,
            )),
            cluster: Arc::new(self.cluster.without_members()),
            retention: self.retention.without_holders(),
            ..self.clone()
        }
    }

    /// Adds any built-in resource pool that is missing, since a checkpoint may be older than the
    /// pool.
    pub(crate) fn add_built_in_pools(&mut self) -> crate::Result<()> {
        self.objects.add_built_in_pools()
    }

    /// A quick test of whether each node needs the same files under both catalogs. It may be false
    /// when they do.
    pub(crate) fn has_same_files(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cluster, &other.cluster)
            && self.pinned == other.pinned
            && self.retention.dropped.ptr_eq(&other.retention.dropped)
            && self.tables.len() == other.tables.len()
            && self
                .tables()
                .zip(other.tables())
                .all(|(table, other)| table.has_same_files(other))
    }

    /// A measure of the work of writing a checkpoint.
    pub(crate) fn record_count(&self) -> usize {
        let table_records: usize = self.tables().map(|table| table.record_count()).sum();
        table_records + self.retention.dropped.len() + self.history.epoch_count() / 16
    }
}
