//! Whether enough nodes are up for statements to read and write users' data.

use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::Cluster;
use covey_storage::ids::ShardId;
use itertools::Itertools;

fn unsafe_because(cause: String) -> Error {
    (SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE.error(format!("the database is UNSAFE: {cause}")))
        .with_hint("See nodes and node_subscriptions. Start or replace the nodes that are DOWN, or remove them.")
}

fn no_subscriber(shard: ShardId) -> String {
    format!("no subscriber of shard {} is up", shard.name())
}

/// For statements on user data.
pub fn check_safe(cluster: &Cluster) -> Result<()> {
    let (count, up_count) = (cluster.nodes().len(), cluster.up_nodes().count());
    if up_count == count {
        return Ok(());
    }
    let minority = (!cluster.is_majority(up_count))
        .then(|| format!("only {up_count} of {count} nodes can be reached"));
    let orphan = cluster
        .coverage()
        .into_iter()
        .find(|&(_, count)| count == 0)
        .map(|(shard, _)| no_subscriber(shard));
    match minority.into_iter().chain(orphan).join(", and ") {
        cause if cause.is_empty() => Ok(()),
        cause => Err(unsafe_because(cause)),
    }
}

pub fn unserved(shard: ShardId) -> Error {
    unsafe_because(no_subscriber(shard))
}
