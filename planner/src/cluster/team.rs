//! The nodes that serve a session.

use std::collections::BTreeMap;

use covey_storage::catalog::Cluster;
use covey_storage::ids::{NodeId, ShardId};
use covey_storage::shards::choose_participants;
use itertools::Itertools;

use super::{Liveness, Peer};
use crate::error::{Result, SqlState};

/// A session's node for each shard. It is kept until a subscription changes, or a node goes or returns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Participation {
    pub(crate) nodes: BTreeMap<ShardId, NodeId>,
    chosen_from: Vec<(ShardId, NodeId)>,
}

impl Participation {
    pub(crate) fn refresh(&mut self, cluster: &Cluster, liveness: &Liveness) {
        let is_up = |id| cluster.node(id).is_some_and(|node| liveness.is_up(node));
        let subscriptions =
            cluster.segments().iter().flat_map(|shard| cluster.subscribers(shard.id).map(|node| (shard.id, node)));
        let available: Vec<_> = subscriptions.filter(|&(_, node)| is_up(node)).collect();
        if available != self.chosen_from {
            *self = Self { nodes: choose_participants(cluster, is_up, &mut rand::rng()), chosen_from: available };
        }
    }
}

#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) node: Peer,
    shards: Vec<ShardId>,
}

/// Who runs one statement. A stage that runs on the team has one task for each entry of `tasks`.
#[derive(Debug)]
pub(crate) struct Team {
    pub(crate) initiator: Peer,
    pub(crate) tasks: Vec<Task>,
    /// For tests: every shard is a task of its own, and even the initiator's go over the network.
    pub(crate) is_forced: bool,
}

impl Team {
    pub(crate) fn new(initiator: Peer, cluster: &Cluster, participation: &Participation, is_forced: bool) -> Self {
        let by_task = participation
            .nodes
            .iter()
            .map(|(&shard, &node)| ((node, is_forced.then_some(shard)), shard))
            .into_group_map();
        let task = |((node, _), shards)| Some(Task { node: Peer::of(cluster.node(node)?), shards });
        Self { initiator, tasks: by_task.into_iter().sorted().filter_map(task).collect(), is_forced }
    }

    pub(crate) fn task_of(&self, shard: ShardId) -> Result<usize> {
        self.tasks.iter().position(|task| task.shards.contains(&shard)).ok_or_else(|| {
            let message = format!("the database is UNSAFE: no subscriber of shard {} is up", shard.name());
            SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
                .error(message)
                .with_hint("See node_subscriptions, and start one of its nodes.")
        })
    }

    pub(crate) fn is_at_initiator(&self, task: usize) -> bool {
        !self.is_forced && self.tasks[task].node == self.initiator
    }
}
