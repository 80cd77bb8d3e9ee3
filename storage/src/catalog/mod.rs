//! The catalog: an immutable snapshot of the database, made by applying the commit log's changes.

mod change;
mod cluster;
mod table;

use std::sync::Arc;

pub use change::Change;
pub use cluster::{Cluster, Node, Shard, Subscribers};
use serde::{Deserialize, Serialize};
pub use table::{Column, Projection, StoredContainer, Table, TableDefinition};
use uuid::Uuid;

use crate::ids::{Epoch, TableId, Version};

/// What is fixed when a database is created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Database {
    pub id: Uuid,
    pub name: String,
    pub shard_count: u32,
    /// Nodes show this to each other. Whoever can read communal storage can read the data anyway.
    pub cluster_key: Uuid,
}

impl Database {
    pub fn new(name: String, shard_count: u32) -> Self {
        Self { id: Uuid::new_v4(), name, shard_count, cluster_key: Uuid::new_v4() }
    }
}

/// Cloning is cheap, whatever the size.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub(crate) version: Version,
    epoch: Epoch,
    database: Arc<Database>,
    cluster: Arc<Cluster>,
    tables: imbl::OrdMap<TableId, Arc<Table>>,
    table_names: imbl::OrdMap<String, TableId>,
}

impl Catalog {
    pub fn version(&self) -> Version {
        self.version
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.tables.values()
    }

    pub fn table_named(&self, name: &str) -> Option<&Arc<Table>> {
        self.tables.get(self.table_names.get(name)?)
    }
}
