use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::ids::{Incarnation, NodeId, ShardId};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    /// Where other nodes reach it.
    pub address: String,
    pub incarnation: Incarnation,
}

/// A segment shard. Unsegmented data lies in [`ShardId::REPLICA`], to which every node subscribes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub id: ShardId,
    pub hashes: RangeInclusive<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscribers {
    pub primary: NodeId,
    pub nodes: BTreeSet<NodeId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    nodes: BTreeMap<NodeId, Node>,
    segments: Vec<Shard>,
    subscriptions: BTreeMap<ShardId, Subscribers>,
    last_incarnation: Incarnation,
}

impl ShardId {
    pub fn name(self) -> String {
        if self == Self::REPLICA { "replica".into() } else { format!("segment{:04}", self.0) }
    }
}

impl Cluster {
    pub(crate) fn new(shard_count: u32) -> Self {
        let start = |position: u64| (position << 32) / u64::from(shard_count);
        let segments = (1..=u64::from(shard_count))
            .map(|id| Shard { id: ShardId(id), hashes: start(id - 1) as u32..=(start(id) - 1) as u32 })
            .collect();
        Self { segments, ..Self::default() }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn node_named(&self, name: &str) -> Option<&Node> {
        self.nodes().find(|node| node.name == name)
    }

    /// In the order of their hash ranges.
    pub fn segments(&self) -> &[Shard] {
        &self.segments
    }

    /// The replica, then the segments.
    pub fn shard_ids(&self) -> impl Iterator<Item = ShardId> {
        self.subscriptions.keys().copied()
    }

    pub fn shard_of(&self, hash: u32) -> ShardId {
        self.segments[self.segments.partition_point(|shard| *shard.hashes.end() < hash)].id
    }

    pub fn subscribers(&self, shard: ShardId) -> impl Iterator<Item = NodeId> {
        self.subscriptions.get(&shard).into_iter().flat_map(|subscribers| subscribers.nodes.iter().copied())
    }

    pub fn subscribes(&self, node: NodeId, shard: ShardId) -> bool {
        self.subscriptions.get(&shard).is_some_and(|subscribers| subscribers.nodes.contains(&node))
    }

    pub fn primary(&self, shard: ShardId) -> Option<NodeId> {
        self.subscriptions.get(&shard).map(|subscribers| subscribers.primary)
    }

    pub(crate) fn is_current(&self, incarnation: Incarnation) -> bool {
        self.nodes().any(|node| node.incarnation == incarnation)
    }

    pub(crate) fn start_node(
        &mut self,
        name: &str,
        address: &str,
        replaces: Option<Incarnation>,
    ) -> Result<Incarnation> {
        let member = self.node_named(name);
        if member.map(|node| node.incarnation) != replaces {
            return Err(Error::Conflict("another node's start"));
        }
        let id = member.map_or(NodeId(self.nodes.len() as u64 + 1), |node| node.id);
        self.last_incarnation.0 += 1;
        let node = Node { id, name: name.into(), address: address.into(), incarnation: self.last_incarnation };
        self.nodes.insert(id, node);

        // The first node takes every shard. Later ones get only the replica until a rebalance.
        for shard in self.segments.iter().map(|shard| shard.id).chain([ShardId::REPLICA]) {
            let subscribers =
                self.subscriptions.entry(shard).or_insert(Subscribers { primary: id, nodes: [id].into() });
            if shard == ShardId::REPLICA {
                subscribers.nodes.insert(id);
            }
        }
        Ok(self.last_incarnation)
    }

    pub(crate) fn subscribe(&mut self, subscriptions: BTreeMap<ShardId, Subscribers>) {
        self.subscriptions.extend(subscriptions);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_cover_the_hash_space_without_gaps() {
        let cluster = Cluster::new(3);
        let ranges: Vec<_> = cluster.segments().iter().map(|shard| shard.hashes.clone()).collect();
        assert_eq!(ranges, [0..=1431655764, 1431655765..=2863311529, 2863311530..=u32::MAX]);
        assert_eq!([0, 1431655764, 1431655765, u32::MAX].map(|hash| cluster.shard_of(hash).0), [1, 1, 2, 3]);
    }

    #[test]
    fn only_one_of_two_racing_starts_takes_a_members_place() {
        let mut cluster = Cluster::new(1);
        cluster.start_node("a", "first", None).unwrap();
        cluster.start_node("a", "second", Some(Incarnation(1))).unwrap();
        assert!(matches!(cluster.start_node("a", "third", Some(Incarnation(1))), Err(Error::Conflict(_))));
    }
}
