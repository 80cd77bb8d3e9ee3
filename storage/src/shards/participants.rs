//! Chooses a session's node for each segment shard.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::catalog::{Cluster, Readiness, match_evenly};
use crate::ids::{NodeId, ShardId};

/// For each shard, the subscribers that suit one initiator best.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidates {
    initiator: NodeId,
    by_shard: Vec<(ShardId, Vec<NodeId>)>,
}

/// How well a subscriber suits an initiator. Lower is better, and earlier fields weigh more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_avoided: bool,
    is_warming: bool,
    shared_group_count: Reverse<usize>,
}

impl Candidates {
    /// Finds each shard's candidates. A node that is `avoided`, still warming or outside the
    /// initiator's fault group serves only if no better one can.
    pub fn new(cluster: &Cluster, initiator: NodeId, avoided: &BTreeSet<NodeId>) -> Self {
        let initiator_groups = large_groups_of(cluster, initiator);
        let mut ranked: BTreeMap<ShardId, Vec<(Rank, NodeId)>> = BTreeMap::new();
        for node in cluster.up_nodes() {
            let mut shared_groups = cluster.groups_of(node);
            shared_groups.retain(|group| initiator_groups.contains(group));
            for (shard, subscription) in node.segments() {
                let rank = Rank {
                    is_avoided: avoided.contains(&node.id),
                    is_warming: subscription.readiness != Readiness::Active,
                    shared_group_count: Reverse(shared_groups.len()),
                };
                ranked.entry(shard).or_default().push((rank, node.id));
            }
        }

        let mut by_shard = Vec::new();
        for (shard, subscribers) in ranked {
            let best = subscribers.into_iter().min_set_by_key(|&(rank, _)| rank);
            let nodes = best.into_iter().map(|(_, node)| node).collect();
            by_shard.push((shard, nodes));
        }
        Self {
            initiator,
            by_shard,
        }
    }

    /// Chooses one candidate for each shard. Ties are broken at random, so that sessions use
    /// different nodes. A shard with no subscriber that is up is left out.
    pub fn choose(&self, rng: &mut impl Rng) -> BTreeMap<ShardId, NodeId> {
        let mut by_shard = self.by_shard.clone();
        by_shard.shuffle(rng);
        for (_, nodes) in &mut by_shard {
            nodes.shuffle(rng);
            // The initiator comes first: its shards need no network, however large the cluster
            // grows.
            nodes.sort_by_key(|&node| node != self.initiator);
        }
        match_evenly(&by_shard)
    }
}

/// The fault groups around a node that have a node for each shard, and so can serve a session
/// alone.
fn large_groups_of(cluster: &Cluster, node: NodeId) -> Vec<&str> {
    let Some(node) = cluster.node(node) else {
        return Vec::new();
    };
    let mut groups = cluster.groups_of(node);
    groups.retain(|group| {
        let members = cluster
            .nodes()
            .filter(|member| cluster.groups_of(member).contains(group));
        members.count() >= cluster.shard_count()
    });
    groups
}
