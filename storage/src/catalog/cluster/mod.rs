//! The members of the cluster, and their subscriptions.
//!
//! A change is worked out on a copy, and the log stores only the difference. So the rules here are
//! no part of the stored format.

mod assignment;
mod fault_groups;
mod matching;
mod members;
mod patch;
mod primaries;
mod rebalance;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ids::{Incarnation, NodeId, ShardId};
use crate::{Error, Result};

pub use self::fault_groups::GroupMember;
pub(crate) use self::matching::match_evenly;
pub use self::patch::Patch;
pub use self::rebalance::{Action, Move, Rebalance, RebalanceState};

/// How far a node has come in taking up a subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Readiness {
    /// The node is catching up with the log.
    #[default]
    Pending,
    /// The node is warming its depot.
    Passive,
    Active,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub readiness: Readiness,
    pub is_primary: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub id: NodeId,
    pub name: String,
    /// The address at which other nodes reach this one.
    pub address: String,
    pub incarnation: Incarnation,
    /// When the node went down, in microseconds since 1970. A node that is down keeps its
    /// subscriptions, for its return.
    pub down_since: Option<i64>,
    /// Whether a rebalance takes the node's segments away, and gives it none.
    pub is_ephemeral: bool,
    pub fault_group: Option<String>,
    /// The node's subscriptions. Every node subscribes to [`ShardId::REPLICA`], where unsegmented
    /// data lies.
    pub subscriptions: BTreeMap<ShardId, Subscription>,
}

impl Node {
    pub fn is_up(&self) -> bool {
        self.down_since.is_none()
    }

    pub fn is_active(&self) -> bool {
        self.subscriptions
            .values()
            .all(|subscription| subscription.readiness == Readiness::Active)
    }

    pub fn is_primary_of(&self, shard: ShardId) -> bool {
        self.subscriptions
            .get(&shard)
            .is_some_and(|subscription| subscription.is_primary)
    }

    /// The shards whose primary the node is. The replica may be one of them.
    pub fn primary_shards(&self) -> impl Iterator<Item = ShardId> {
        self.subscriptions
            .iter()
            .filter(|(_, subscription)| subscription.is_primary)
            .map(|(&shard, _)| shard)
    }

    /// The node's subscriptions, but for that to the replica.
    pub(crate) fn segments(&self) -> impl Iterator<Item = (ShardId, Subscription)> {
        self.subscriptions
            .iter()
            .map(|(&shard, &subscription)| (shard, subscription))
            .filter(|(shard, _)| *shard != ShardId::REPLICA)
    }

    fn has_segments(&self) -> bool {
        self.segments().next().is_some()
    }
}

/// The state of the cluster that belongs to no single node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Layout {
    shard_count: u32,
    /// The K-safety that was asked for, or `None` if it follows from the number of nodes.
    k_safety: Option<usize>,
    /// The name of each fault group, with the name of its parent.
    fault_groups: BTreeMap<String, Option<String>>,
    /// The last rebalance that was started.
    rebalance: Rebalance,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    /// Counts the cluster's changes, so that two at once cannot undo each other.
    revision: u64,
    last_node: NodeId,
    last_incarnation: Incarnation,
    nodes: BTreeMap<NodeId, Node>,
    layout: Layout,
}

impl Cluster {
    pub(crate) fn new(shard_count: u32) -> Self {
        Self {
            layout: Layout {
                shard_count,
                ..Layout::default()
            },
            ..Self::default()
        }
    }

    /// The cluster that a backup starts with.
    ///
    /// Ids are made from incarnations, so the count of incarnations goes on. It leaves a gap, since
    /// an unfinished later backup may have put files of the original's next incarnations beside
    /// this copy.
    pub(super) fn without_members(&self) -> Self {
        const GAP: u64 = 1024;
        Self {
            last_incarnation: Incarnation(self.last_incarnation.0 + GAP),
            ..Self::new(self.layout.shard_count)
        }
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> + Clone {
        self.nodes.values()
    }

    pub fn up_nodes(&self) -> impl Iterator<Item = &Node> + Clone {
        self.nodes().filter(|node| node.is_up())
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn node_named(&self, name: &str) -> Option<&Node> {
        self.nodes().find(|node| node.name == name)
    }

    /// The node with a name that a user gave, or an error if there is none.
    pub fn member(&self, name: &str) -> Result<&Node> {
        self.node_named(name).ok_or_else(|| Error::Unknown {
            kind: "node",
            name: name.into(),
        })
    }

    /// How many members there have ever been.
    pub fn joined_count(&self) -> u64 {
        self.last_node.0
    }

    /// The node whose current run is `incarnation`.
    pub(crate) fn node_with_incarnation(&self, incarnation: Incarnation) -> Option<&Node> {
        self.nodes().find(|node| node.incarnation == incarnation)
    }

    pub(crate) fn is_current(&self, incarnation: Incarnation) -> bool {
        self.node_with_incarnation(incarnation).is_some()
    }

    pub fn is_majority(&self, node_count: usize) -> bool {
        node_count * 2 > self.nodes.len()
    }

    pub(crate) fn shard_count(&self) -> usize {
        self.layout.shard_count as usize
    }

    /// The segment shards, in the order of their hash ranges.
    pub fn segments(&self) -> impl Iterator<Item = ShardId> + use<> {
        let count = self.layout.shard_count;
        (0..count.into()).map(move |position| ShardId::segment(position, count))
    }

    /// Every shard: the replica, and then the segments.
    pub fn shard_ids(&self) -> impl Iterator<Item = ShardId> + use<> {
        [ShardId::REPLICA].into_iter().chain(self.segments())
    }

    pub fn shard_of(&self, hash: u32) -> ShardId {
        ShardId::containing(hash, self.layout.shard_count)
    }

    /// The shard that serves a container, which may have been written under another shard count.
    pub fn home_of(&self, written_for: ShardId) -> ShardId {
        written_for
            .hashes()
            .map_or(ShardId::REPLICA, |hashes| self.shard_of(*hashes.start()))
    }

    /// Whether a container that was written for this shard may have rows of other shards than its
    /// home. That lasts until a mergeout splits it.
    pub fn straddles(&self, written_for: ShardId) -> bool {
        written_for
            .hashes()
            .is_some_and(|hashes| self.shard_of(*hashes.start()) != self.shard_of(*hashes.end()))
    }

    pub fn subscribers(&self, shard: ShardId) -> impl Iterator<Item = &Node> {
        self.nodes()
            .filter(move |node| node.subscriptions.contains_key(&shard))
    }

    pub fn primary(&self, shard: ShardId) -> Option<&Node> {
        self.nodes().find(|node| node.is_primary_of(shard))
    }

    /// How many nodes the cluster is meant to survive the loss of.
    pub fn k_safety(&self) -> usize {
        let default = if self.nodes.len() >= 3 { 1 } else { 0 };
        self.layout.k_safety.unwrap_or(default)
    }

    /// For each shard, how many of its subscribers are up.
    pub fn coverage(&self) -> BTreeMap<ShardId, usize> {
        let mut counts: BTreeMap<_, _> = self.shard_ids().map(|shard| (shard, 0)).collect();
        for node in self.up_nodes() {
            for &shard in node.subscriptions.keys() {
                *counts.entry(shard).or_default() += 1;
            }
        }
        counts
    }

    /// How many more nodes may go down, whichever they are.
    pub fn fault_tolerance(&self) -> usize {
        let majority = self.nodes.len() / 2 + 1;
        let spare_votes = self.up_nodes().count().saturating_sub(majority);
        let min_coverage = self.coverage().into_values().min().unwrap_or(0);
        let spare_copies = min_coverage.saturating_sub(1);
        spare_copies.min(spare_votes)
    }
}
