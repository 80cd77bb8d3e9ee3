use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Catalog, Cluster, Database, Subscribers, Table, TableDefinition};
use crate::container::Loaded;
use crate::ids::{Incarnation, ShardId, TableId};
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
    /// Replaces the subscriptions to segment shards.
    Subscribe(BTreeMap<ShardId, Subscribers>),
    CreateTable(TableDefinition),
    DropTable(TableId),
    Load {
        table: TableId,
        loaded: Loaded,
    },
}

impl Catalog {
    /// The catalog after one commit of these changes, or why they cannot be made now.
    ///
    /// A commit is checked by applying it to the newest catalog, so this is also where conflicts show.
    pub fn with_changes(&self, changes: &[Change]) -> Result<Self> {
        let mut next = self.clone();
        if changes.iter().any(|change| matches!(change, Change::Load { .. })) {
            next.epoch.0 += 1;
        }
        for change in changes {
            next.apply(change)?;
        }
        Ok(next)
    }

    fn apply(&mut self, change: &Change) -> Result<()> {
        match change {
            Change::CreateDatabase(_) if !self.database.id.is_nil() => return Err(Error::MembersChanged),
            Change::CreateDatabase(database) => {
                self.cluster = Arc::new(Cluster::new(database.shard_count));
                self.database = Arc::new(database.clone());
            }
            Change::StartNode { name, address, replaces } => {
                Arc::make_mut(&mut self.cluster).start_node(name, address, *replaces)?;
            }
            Change::Subscribe(subscriptions) => Arc::make_mut(&mut self.cluster).subscribe(subscriptions.clone()),
            Change::CreateTable(definition) => {
                if self.table_names.insert(definition.name.clone(), definition.id).is_some() {
                    return Err(Error::TableExists(definition.name.clone()));
                }
                self.tables.insert(definition.id, Arc::new(Table::new(definition.clone())));
            }
            Change::DropTable(id) => {
                let table = self.tables.remove(id).ok_or(Error::TableDropped)?;
                self.table_names.remove(&table.definition.name);
            }
            Change::Load { table, loaded } => {
                let table = self.tables.get_mut(table).ok_or(Error::TableDropped)?;
                Arc::make_mut(table).add(loaded, self.epoch);
            }
        }
        Ok(())
    }
}
