//! Checks that enough nodes are up for statements to read and write users' data.

use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::Cluster;
use covey_storage::ids::ShardId;

/// Fails unless a majority of the nodes is up, and every shard has a subscriber among those.
pub fn check_safe(cluster: &Cluster) -> Result<()> {
    let node_count = cluster.nodes().len();
    let up_count = cluster.up_nodes().count();
    if up_count == node_count {
        return Ok(());
    }
    let mut causes = Vec::new();
    if !cluster.is_majority(up_count) {
        causes.push(format!(
            "only {up_count} of {node_count} nodes can be reached"
        ));
    }
    let mut coverage = cluster.coverage().into_iter();
    if let Some((shard, _)) = coverage.find(|&(_, subscriber_count)| subscriber_count == 0) {
        causes.push(no_subscriber(shard));
    }
    if causes.is_empty() {
        Ok(())
    } else {
        Err(unsafe_because(&causes.join(", and ")))
    }
}

/// Makes the error for a shard that no node serves.
pub fn unserved(shard: ShardId) -> Error {
    unsafe_because(&no_subscriber(shard))
}

fn no_subscriber(shard: ShardId) -> String {
    format!("no subscriber of shard {} is up", shard.name())
}

fn unsafe_because(cause: &str) -> Error {
    SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
        .error(format!("the database is UNSAFE: {cause}"))
        .with_hint(
            "See nodes and node_subscriptions. \
             Start or replace the nodes that are DOWN, or remove them.",
        )
}
