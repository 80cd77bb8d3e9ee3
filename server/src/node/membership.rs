//! Joining the cluster. Nodes find each other through communal storage alone.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, bail};
use covey_engine::cluster::Credentials;
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Catalog, Change, Database, Node};
use covey_storage::depot::NodeDir;
use covey_storage::ids::{Incarnation, Version};
use covey_storage::log::CommitLog;

use super::heartbeat::is_running;
use super::password;
use crate::cli::Serve;
use crate::wire::superuser_has_password;

/// Creates the database if there is none, and logs the start of this node. `exposed` is where it listens beyond loopback.
pub(super) async fn join(
    log: &Arc<CommitLog>,
    node_dir: &NodeDir,
    options: &Serve,
    address: String,
    exposed: Option<SocketAddr>,
) -> Result<Node> {
    loop {
        let catalog = log.latest().await?;
        let is_new = catalog.version() == Version(0);
        let database = if is_new {
            Database::new(options.shared.database.clone(), options.shared.shards)
        } else {
            catalog.database().clone()
        };
        let secure = match options.shared.password()? {
            Some(given) => password::change_to(&given, &catalog)?,
            None => None,
        };
        if let Some(exposed) =
            exposed.filter(|_| secure.is_none() && !superuser_has_password(&catalog))
        {
            bail!(
                "cannot listen on {exposed}: only a loopback address is allowed until the superuser has a password; \
                use --password-file or COVEY_PASSWORD"
            );
        }
        let name = choose_name(
            &catalog,
            &database,
            options.node.clone().or(node_dir.node_name(&database)?),
        )
        .await?;
        let replaces = catalog
            .cluster()
            .node_named(&name)
            .map(|member| member.incarnation);
        let start = Change::StartNode {
            name: name.clone(),
            address: address.clone(),
            replaces,
        };
        let changes = is_new
            .then(|| Change::CreateDatabase(database.clone()))
            .into_iter()
            .chain(secure)
            .chain([start])
            .collect();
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

async fn choose_name(
    catalog: &Catalog,
    database: &Database,
    wanted: Option<String>,
) -> Result<String> {
    // They are only for calling, so the incarnation does not matter.
    let (cluster, credentials) = (
        catalog.cluster(),
        Credentials::new(database, Incarnation::default())?,
    );
    // A member that is down may be slow to refuse, so it is called only if its place may be taken.
    let is_called =
        |member: &&Node| member.is_up() || wanted.as_ref().is_none_or(|name| *name == member.name);
    let call = async |member| {
        is_running(&credentials, member)
            .await
            .map(|is_running| (member, is_running))
    };
    let members =
        futures::future::try_join_all(cluster.nodes().filter(is_called).map(call)).await?;
    if let Some(name) = wanted {
        if let Some((member, _)) = members
            .iter()
            .find(|(member, is_running)| member.name == name && *is_running)
        {
            bail!("node {name} is already running, at {}", member.address);
        }
        return Ok(name);
    } else if let Some((member, _)) = members.iter().find(|(_, is_running)| !is_running) {
        return Ok(member.name.clone());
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
