//! The two ways in which the log changes the cluster: a patch, and a node's start.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cluster, Layout, Node, Readiness, Subscription};
use crate::ids::{Incarnation, NodeId, ShardId};
use crate::{Error, Result};

/// The difference between one revision and the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    revision: u64,
    /// The new state of each node that changes, or `None` for a node that is removed.
    nodes: BTreeMap<NodeId, Option<Node>>,
    layout: Option<Layout>,
}

impl Cluster {
    /// The patch that turns this cluster into `next`, or `None` if nothing differs.
    pub(crate) fn patch_to(&self, next: &Self) -> Option<Patch> {
        let mut nodes = BTreeMap::new();
        for node in self.nodes() {
            let next_node = next.node(node.id);
            if next_node != Some(node) {
                nodes.insert(node.id, next_node.cloned());
            }
        }
        let layout = (self.layout != next.layout).then(|| next.layout.clone());
        if nodes.is_empty() && layout.is_none() {
            return None;
        }
        Some(Patch {
            revision: self.revision,
            nodes,
            layout,
        })
    }

    pub(crate) fn apply(&mut self, patch: &Patch) -> Result<()> {
        if patch.revision != self.revision {
            return Err(Error::Conflict("another change to the cluster"));
        }
        self.revision += 1;
        for (id, node) in &patch.nodes {
            match node {
                Some(node) => self.nodes.insert(*id, node.clone()),
                None => self.nodes.remove(id),
            };
        }
        if let Some(layout) = &patch.layout {
            self.layout = layout.clone();
        }
        Ok(())
    }

    /// Gives a member, or a node that joins, its next incarnation.
    pub(crate) fn start_node(
        &mut self,
        name: &str,
        address: &str,
        replaces: Option<Incarnation>,
    ) -> Result<Incarnation> {
        let member = self.node_named(name).cloned();
        if member.as_ref().map(|node| node.incarnation) != replaces {
            return Err(Error::Conflict("another node's start"));
        }
        let mut node = member.unwrap_or_else(|| self.newcomer(name));
        node.come_back();
        self.revision += 1;
        self.last_incarnation.0 += 1;
        node.address = address.into();
        node.incarnation = self.last_incarnation;
        self.nodes.insert(node.id, node);
        Ok(self.last_incarnation)
    }

    /// Makes a new member. The first takes every shard, and later ones only the replica until a
    /// rebalance.
    fn newcomer(&mut self, name: &str) -> Node {
        let is_first = self.nodes.is_empty();
        let subscription = Subscription {
            readiness: Readiness::Pending,
            is_primary: is_first,
        };
        let shards = self
            .shard_ids()
            .filter(|&shard| is_first || shard == ShardId::REPLICA);
        self.last_node.0 += 1;
        let subscriptions = shards.map(|shard| (shard, subscription)).collect();
        Node {
            id: self.last_node,
            name: name.into(),
            subscriptions,
            ..Node::default()
        }
    }
}
