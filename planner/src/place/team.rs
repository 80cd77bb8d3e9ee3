//! The nodes that run one statement.

use std::collections::BTreeMap;
use std::sync::Arc;

use covey_exec::peer::Peer;
use covey_sql::error::Result;
use covey_storage::catalog::Cluster;
use covey_storage::ids::{NodeId, ShardId};
use itertools::Itertools;

use super::unserved;

#[derive(Clone, Debug)]
pub struct Task {
    pub node: Peer,
    pub shards: Vec<ShardId>,
}

/// Who runs one statement. A stage that runs on the team has one task for each entry of `tasks`.
#[derive(Clone, Debug)]
pub struct Team {
    pub initiator: Peer,
    /// As it is now, however old the statement's snapshot is.
    pub cluster: Arc<Cluster>,
    pub tasks: Vec<Task>,
    /// For tests: every shard is a task of its own, and even the initiator's go over the network.
    pub is_forced: bool,
}

impl Team {
    pub fn new(
        initiator: Peer,
        cluster: Arc<Cluster>,
        participants: &BTreeMap<ShardId, NodeId>,
        is_forced: bool,
    ) -> Self {
        let by_task = participants
            .iter()
            .map(|(&shard, &node)| ((node, is_forced.then_some(shard)), shard))
            .into_group_map();
        let task = |((node, _), shards)| {
            Some(Task {
                node: Peer::of(cluster.node(node)?),
                shards,
            })
        };
        let tasks = by_task.into_iter().sorted().filter_map(task).collect();
        Self {
            initiator,
            cluster,
            tasks,
            is_forced,
        }
    }

    pub fn task_of(&self, shard: ShardId) -> Result<usize> {
        self.tasks
            .iter()
            .position(|task| task.shards.contains(&shard))
            .ok_or_else(|| unserved(shard))
    }

    pub fn has_others(&self) -> bool {
        self.tasks.iter().any(|task| task.node != self.initiator)
    }

    pub fn is_at_initiator(&self, task: usize) -> bool {
        !self.is_forced && self.tasks[task].node == self.initiator
    }
}
