//! The two ways in which the log changes the cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cluster, Layout, Node, Readiness, Subscription};
use crate::ids::{Incarnation, NodeId, ShardId};
use crate::{Error, Result};

/// The difference between one revision and the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    revision: u64,
    /// `None` for one that is removed.
    nodes: BTreeMap<NodeId, Option<Node>>,
    layout: Option<Layout>,
}

impl Cluster {
    /// `None` if nothing differs.
    pub(crate) fn patch_to(&self, next: &Self) -> Option<Patch> {
        let changed = self
            .nodes()
            .filter(|&node| next.node(node.id) != Some(node));
        let nodes: BTreeMap<_, _> = changed
            .map(|node| (node.id, next.node(node.id).cloned()))
            .collect();
        let layout = (self.layout != next.layout).then(|| next.layout.clone());
        (!nodes.is_empty() || layout.is_some()).then_some(Patch {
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
            self.nodes.remove(id);
            self.nodes.extend(node.clone().map(|node| (*id, node)));
        }
        if let Some(layout) = &patch.layout {
            self.layout = layout.clone();
        }
        Ok(())
    }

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
        self.nodes.insert(
            node.id,
            Node {
                address: address.into(),
                incarnation: self.last_incarnation,
                ..node
            },
        );
        Ok(self.last_incarnation)
    }

    /// The first node takes every shard. Later ones get only the replica until a rebalance.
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
