//! The catalog: an immutable snapshot of the database, made by applying the commit log's changes.

mod access;
mod change;
mod cluster;
mod definition;
mod derivation;
mod history;
mod lineage;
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

pub use access::{Grant, Password, Privilege, Role, SUPERUSER};
pub use change::Change;
pub use cluster::{
    Action, Cluster, GroupMember, Move, Node, Patch, Readiness, Rebalance, RebalanceState,
    Subscription,
};
pub use definition::{Column, Constraint, Identity, OnCommit, Rule, TableDefinition, UniqueKey};
pub use derivation::{Derivation, Freshness, Origin};
pub use history::History;
use imbl::{OrdMap, OrdSet};
pub use lineage::{Lineage, Stamp};
pub use objects::{Object, ObjectKind, Objects, Subject, View};
pub use parameters::Parameter;
pub use pool::{Amount, Pool};
pub use projection::{Computed, Derived, Projection, Shape};
pub(crate) use retention::Retention;
pub use sequence::{Sequence, SequenceState};
use serde::{Deserialize, Serialize};
pub use stored_sql::{Binding, StoredSql};
pub(crate) use table::Output;
use table::Removed;
pub use table::{Merge, StoredContainer, Table};
pub use time_zones::TimeZones;
pub(crate) use timeline::EntryHead;
use timeline::Timeline;
use uuid::Uuid;

use crate::ids::{Epoch, ObjectId, Version};

/// What is fixed when communal storage is first used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Database {
    pub id: Uuid,
    pub name: String,
    pub shard_count: u32,
    /// The key with which nodes know each other is made from this. Whoever can read communal storage can read the data anyway.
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

/// Cloning is cheap, whatever the size. A checkpoint is this, as JSON.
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
    /// With the epoch in which they came into use.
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

    /// With those that keep the rows of derived projections.
    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub fn table(&self, id: ObjectId) -> Option<&Arc<Table>> {
        self.tables.get(&id)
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

    /// For a checkpoint, which may be older than one of them.
    pub(crate) fn with_built_in_pools(mut self) -> crate::Result<Self> {
        self.objects.add_built_in_pools().map(|()| self)
    }

    /// A quick test of whether each node needs the same files under both, which may be false when it does.
    pub(crate) fn has_same_files(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cluster, &other.cluster)
            && self.pinned == other.pinned
            && self.retention.dropped.ptr_eq(&other.retention.dropped)
            && self.tables.len() == other.tables.len()
            && self
                .tables()
                .zip(other.tables())
                .all(|(own, other)| own.has_same_files(other))
    }

    /// A measure of the work of writing a checkpoint.
    pub(crate) fn record_count(&self) -> usize {
        let of_tables: usize = self.tables().map(|table| table.record_count()).sum();
        of_tables + self.retention.dropped.len() + self.history.epoch_count() / 16
    }
}
