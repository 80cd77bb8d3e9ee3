//! Joining the cluster. Nodes find each other through communal storage alone.

use std::sync::Arc;

use anyhow::{Result, bail};
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Catalog, Change, Database, Node};
use covey_storage::depot::NodeDir;
use covey_storage::ids::Version;
use covey_storage::log::CommitLog;

use super::heartbeat::is_running;
use crate::cli::Serve;

/// Creates the database if there is none, and logs the start of this node.
pub(super) async fn join(log: &Arc<CommitLog>, node_dir: &NodeDir, options: &Serve, address: String) -> Result<Node> {
    loop {
        let catalog = log.latest().await?;
        let is_new = catalog.version() == Version(0);
        let database = if is_new {
            Database::new(options.shared.database.clone(), options.shared.shards)
        } else {
            catalog.database().clone()
        };
        let name = choose_name(&catalog, &database, options.node.clone().or(node_dir.node_name(&database)?)).await?;
        let replaces = catalog.cluster().node_named(&name).map(|member| member.incarnation);
        let start = Change::StartNode { name: name.clone(), address: address.clone(), replaces };
        let changes = is_new.then(|| Change::CreateDatabase(database.clone())).into_iter().chain([start]).collect();
        match log.commit(None, changes).await {
            // Another node was starting at the same time, and took that place.
            Err(StorageError::Conflict(_)) => {}
            other => {
                if let Some(me) = other?.after.cluster().node_named(&name) {
                    node_dir.remember(&database, &name)?;
                    return Ok(me.clone());
                }
            }
        }
    }
}

async fn choose_name(catalog: &Catalog, database: &Database, wanted: Option<String>) -> Result<String> {
    let cluster = catalog.cluster();
    if let Some(name) = wanted {
        if let Some(member) = cluster.node_named(&name)
            && is_running(database, member).await
        {
            bail!("node {name} is already running, at {}", member.address);
        }
        return Ok(name);
    }
    for member in cluster.nodes() {
        if !is_running(database, member).await {
            return Ok(member.name.clone());
        }
    }
    let mut number = cluster.joined_count();
    loop {
        number += 1;
        let name = format!("v_{}_node{number:04}", database.name);
        if cluster.node_named(&name).is_none() {
            return Ok(name);
        }
    }
}
