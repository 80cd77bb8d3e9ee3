//! Chooses each shard's primary subscriber.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Cluster, Node, Readiness, match_evenly};
use crate::ids::{NodeId, ShardId};

impl Cluster {
    /// Gives a new primary to each shard whose primary is down or gone.
    pub fn elect_primaries(&mut self) {
        let shards_with_primary: BTreeSet<ShardId> = self
            .up_nodes()
            .flat_map(|node| &node.subscriptions)
            .filter(|(_, subscription)| subscription.is_primary)
            .map(|(&shard, _)| shard)
            .collect();
        for shard in self.shard_ids() {
            if !shards_with_primary.contains(&shard)
                && let Some(node) = self.next_primary(shard)
            {
                self.appoint(&BTreeMap::from([(shard, node)]));
            }
        }
    }

    /// The subscriber that should take over a shard: one that is up and active, with the least to
    /// do. If all are down, the primary stays.
    fn next_primary(&self, shard: ShardId) -> Option<NodeId> {
        let best = self.subscribers(shard).min_by_key(|node| {
            let subscription = node.subscriptions[&shard];
            let is_warming = subscription.readiness != Readiness::Active;
            (
                !node.is_up(),
                !subscription.is_primary,
                is_warming,
                primary_count(node),
            )
        })?;
        Some(best.id)
    }

    /// Shares the primaries out again, if one node has at least two more than another.
    pub(super) fn balance_primaries(&mut self) {
        let serving = self.up_nodes().filter(|node| node.has_segments());
        let count_range = serving.clone().map(primary_count).minmax().into_option();
        if count_range.is_none_or(|(min, max)| max <= min + 1) {
            return;
        }
        // Each shard's present primary is its first candidate, so that few of them change.
        let mut candidates: BTreeMap<ShardId, Vec<NodeId>> = BTreeMap::new();
        for node in serving {
            for (shard, subscription) in node.segments() {
                let nodes = candidates.entry(shard).or_default();
                if subscription.is_primary {
                    nodes.insert(0, node.id);
                } else {
                    nodes.push(node.id);
                }
            }
        }
        self.appoint(&match_evenly(&Vec::from_iter(candidates)));
    }

    fn appoint(&mut self, primaries: &BTreeMap<ShardId, NodeId>) {
        for node in self.nodes.values_mut() {
            for (shard, subscription) in &mut node.subscriptions {
                if let Some(&primary) = primaries.get(shard) {
                    subscription.is_primary = primary == node.id;
                }
            }
        }
    }
}

fn primary_count(node: &Node) -> usize {
    node.primary_shards()
        .filter(|&shard| shard != ShardId::REPLICA)
        .count()
}
