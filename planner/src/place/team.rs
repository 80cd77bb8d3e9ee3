//! Forms the nodes that run one statement into a team of tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use covey_exec::peer::Peer;
use covey_sql::error::Result;
use covey_storage::catalog::Cluster;
use covey_storage::ids::{NodeId, ShardId};

use super::unserved;
use crate::plan::Costs;

/// One node's part in a stage, and the shards that it reads and writes.
#[derive(Clone, Debug)]
pub struct Task {
    pub node: Peer,
    pub shards: Vec<ShardId>,
}

/// The nodes that run one statement.
#[derive(Clone, Debug)]
pub struct Team {
    pub initiator: Peer,
    /// This is the cluster's latest state, however old the statement's snapshot is.
    pub cluster: Arc<Cluster>,
    /// A stage that runs on the whole team has these tasks.
    pub tasks: Vec<Task>,
    pub costs: Costs,
}

impl Team {
    pub fn new(
        initiator: Peer,
        cluster: Arc<Cluster>,
        participants: &BTreeMap<ShardId, NodeId>,
        costs: Costs,
    ) -> Self {
        let mut shards_by_node = BTreeMap::<NodeId, Vec<ShardId>>::new();
        for (&shard, &node) in participants {
            shards_by_node.entry(node).or_default().push(shard);
        }
        let mut tasks = Vec::new();
        for (node, shards) in shards_by_node {
            let Some(node) = cluster.node(node) else {
                continue;
            };
            for shards in shards.chunks(costs.max_shards_per_task) {
                tasks.push(Task {
                    node: Peer::of(node),
                    shards: shards.to_vec(),
                });
            }
        }
        Self {
            initiator,
            cluster,
            tasks,
            costs,
        }
    }

    /// Returns the index of the task that serves a shard.
    pub fn task_of(&self, shard: ShardId) -> Result<usize> {
        self.tasks
            .iter()
            .position(|task| task.shards.contains(&shard))
            .ok_or_else(|| unserved(shard))
    }

    /// Tells whether any task runs on another node than the initiator.
    pub fn has_others(&self) -> bool {
        self.tasks.iter().any(|task| task.node != self.initiator)
    }

    /// Tells whether work for this node is done in this process, without the network.
    pub fn is_local(&self, node: &Peer) -> bool {
        self.costs.skips_network_locally && *node == self.initiator
    }
}
