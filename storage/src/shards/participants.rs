//! Chooses a session's node for each segment shard.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;

use super::match_evenly;
use crate::catalog::{Cluster, Readiness};
use crate::ids::{NodeId, ShardId};

/// For each shard, the subscribers that suit one initiator best.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidates {
    initiator: NodeId,
    by_shard: Vec<(ShardId, Vec<NodeId>)>,
}

impl Candidates {
    /// A node that is `avoided`, still warming or outside the initiator's fault group serves only if no better one can.
    pub fn new(cluster: &Cluster, initiator: NodeId, avoided: &BTreeSet<NodeId>) -> Self {
        let own_groups = cluster
            .node(initiator)
            .map(|node| cluster.groups_of(node))
            .unwrap_or_default();
        let is_large = |group: &&str| {
            cluster
                .nodes()
                .filter(|node| cluster.groups_of(node).contains(group))
                .count()
                >= cluster.shard_count()
        };
        let own_groups = own_groups.into_iter().filter(is_large).collect_vec();

        let mut ranked: BTreeMap<ShardId, Vec<_>> = BTreeMap::new();
        for node in cluster.up_nodes() {
            let shared = cluster
                .groups_of(node)
                .iter()
                .filter(|group| own_groups.contains(group))
                .count();
            for (shard, subscription) in node.segments() {
                let rank = (
                    avoided.contains(&node.id),
                    subscription.readiness != Readiness::Active,
                    Reverse(shared),
                );
                ranked.entry(shard).or_default().push((rank, node.id));
            }
        }
        let best = |nodes: Vec<(_, NodeId)>| {
            nodes
                .into_iter()
                .min_set_by_key(|(rank, _)| *rank)
                .into_iter()
                .map(|(_, node)| node)
                .collect()
        };
        Self {
            initiator,
            by_shard: ranked
                .into_iter()
                .map(|(shard, nodes)| (shard, best(nodes)))
                .collect(),
        }
    }

    /// Ties are broken at random, so that sessions spread. A shard with no subscriber that is up is left out.
    pub fn choose(&self, rng: &mut impl Rng) -> BTreeMap<ShardId, NodeId> {
        let mut by_shard = self.by_shard.clone();
        by_shard.shuffle(rng);
        for (_, nodes) in &mut by_shard {
            nodes.shuffle(rng);
            // Its share needs no network, however large the cluster grows.
            nodes.sort_by_key(|&node| node != self.initiator);
        }
        match_evenly(&by_shard)
    }
}
