//! Joining the cluster. Nodes find each other through communal storage alone.

use std::sync::Arc;

use anyhow::{Result, bail};
use covey_engine::cluster::Credentials;
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Catalog, Change, Cluster, Database, Node};
use covey_storage::depot::NodeDir;
use covey_storage::ids::{Incarnation, Version};
use covey_storage::log::CommitLog;
use covey_storage::retry::Backoff;

use super::heartbeat::is_running;
use super::password;
use super::ports::Ports;
use crate::cli::Serve;
use crate::wire::superuser_has_password;

/// Creates the database if there is none, and logs the start of this node.
pub(super) async fn join(
    log: &Arc<CommitLog>,
    node_dir: &NodeDir,
    options: &Serve,
    ports: &Ports,
) -> Result<Node> {
    let mut retry = Backoff::CONFLICT.start();
    loop {
        let catalog = log.latest().await?;
        let mut changes = Vec::new();
        let database = if catalog.version() == Version(0) {
            let database = Database::new(options.shared.database.clone(), options.shared.shards);
            changes.push(Change::CreateDatabase(database.clone()));
            database
        } else {
            catalog.database().clone()
        };
        if let Some(change) = password_change(&catalog, options, ports)? {
            changes.push(change);
        }
        let wanted_name = options.node.clone().or(node_dir.node_name(&database)?);
        let name = choose_name(catalog.cluster(), &database, wanted_name).await?;
        let predecessor = catalog.cluster().node_named(&name);
        changes.push(Change::StartNode {
            name: name.clone(),
            address: ports.advertised_address.clone(),
            replaces: predecessor.map(|member| member.incarnation),
        });
        let committed = match log.commit(None, changes).await {
            Ok(committed) => committed,
            // Another node was starting at the same time, and took that name.
            Err(StorageError::Conflict(_)) if retry.has_attempts_left() => {
                retry.pause().await;
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(me) = committed.after.cluster().node_named(&name) {
            node_dir.remember(&database, &name)?;
            return Ok(me.clone());
        }
    }
}

/// Gives the change that sets the superuser's password, if one is needed. Fails if the node would
/// listen beyond loopback while the superuser has none.
fn password_change(catalog: &Catalog, options: &Serve, ports: &Ports) -> Result<Option<Change>> {
    let change = match options.shared.password()? {
        Some(given) => password::change_to(&given, catalog)?,
        None => None,
    };
    let will_have_password = change.is_some() || superuser_has_password(catalog);
    if !will_have_password && let Some(address) = ports.exposed_address() {
        bail!(
            "cannot listen on {address}: only a loopback address is allowed until the superuser \
            has a password; use --password-file or COVEY_PASSWORD"
        );
    }
    Ok(change)
}

/// Gives the wanted name, or else that of a member that is not running, or else a new one.
async fn choose_name(
    cluster: &Cluster,
    database: &Database,
    wanted_name: Option<String>,
) -> Result<String> {
    // These credentials are only for calling, so the incarnation does not matter.
    let credentials = Credentials::new(database, Incarnation::default())?;
    // A member that is down may be slow to refuse, so it is called only if it may be replaced.
    let may_be_replaced =
        |member: &Node| wanted_name.as_ref().is_none_or(|name| *name == member.name);
    let called: Vec<&Node> = cluster
        .nodes()
        .filter(|member| member.is_up() || may_be_replaced(member))
        .collect();
    let calls = called.iter().map(|member| is_running(&credentials, member));
    let are_running = futures::future::try_join_all(calls).await?;

    for (member, is_running) in called.into_iter().zip(are_running) {
        match &wanted_name {
            Some(name) if is_running && *name == member.name => {
                bail!("node {name} is already running, at {}", member.address)
            }
            None if !is_running => return Ok(member.name.clone()),
            _ => {}
        }
    }
    Ok(wanted_name.unwrap_or_else(|| unused_name(cluster, database)))
}

fn unused_name(cluster: &Cluster, database: &Database) -> String {
    let mut number = cluster.joined_count();
    loop {
        number += 1;
        let name = format!("v_{}_node{number:04}", database.name);
        if cluster.node_named(&name).is_none() {
            return name;
        }
    }
}
