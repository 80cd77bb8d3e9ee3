//! The nodes that serve a session.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use covey_storage::catalog::Cluster;
use covey_storage::ids::{NodeId, ShardId};
use covey_storage::shards::Candidates;
use itertools::Itertools;

use super::{Outlook, Peer, unserved};
use crate::error::Result;

/// A session's node for each shard. It is kept until a subscription changes, or a node goes or returns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Participation {
    pub(crate) nodes: BTreeMap<ShardId, NodeId>,
    chosen_from: Arc<Candidates>,
    checked_against: Weak<Outlook>,
}

impl Participation {
    /// For work that another node's session has asked for.
    pub(crate) fn fixed(nodes: BTreeMap<ShardId, NodeId>) -> Self {
        Self {
            nodes,
            ..Self::default()
        }
    }

    pub(crate) fn refresh(&mut self, outlook: &Arc<Outlook>, initiator: NodeId) {
        if !std::mem::replace(&mut self.checked_against, Arc::downgrade(outlook))
            .ptr_eq(&self.checked_against)
        {
            let candidates = Candidates::new(&outlook.cluster, initiator, &outlook.cut_off);
            if candidates != *self.chosen_from {
                (self.nodes, self.chosen_from) =
                    (candidates.choose(&mut rand::rng()), Arc::new(candidates));
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Task {
    pub(crate) node: Peer,
    pub(crate) shards: Vec<ShardId>,
}

/// Who runs one statement. A stage that runs on the team has one task for each entry of `tasks`.
#[derive(Debug)]
pub(crate) struct Team {
    pub(crate) initiator: Peer,
    /// As it is now, however old the statement's snapshot is.
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) tasks: Vec<Task>,
    /// For tests: every shard is a task of its own, and even the initiator's go over the network.
    pub(crate) is_forced: bool,
}

impl Team {
    pub(crate) fn new(
        initiator: Peer,
        cluster: Arc<Cluster>,
        participation: &Participation,
        is_forced: bool,
    ) -> Self {
        let by_task = participation
            .nodes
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

    pub(crate) fn task_of(&self, shard: ShardId) -> Result<usize> {
        self.tasks
            .iter()
            .position(|task| task.shards.contains(&shard))
            .ok_or_else(|| unserved(shard))
    }

    pub(crate) fn has_others(&self) -> bool {
        self.tasks.iter().any(|task| task.node != self.initiator)
    }

    pub(crate) fn is_at_initiator(&self, task: usize) -> bool {
        !self.is_forced && self.tasks[task].node == self.initiator
    }
}
