//! Gives each shard one of its candidate nodes, as evenly as the candidates allow.
//!
//! This is a maximum flow from shards to nodes. Every node's capacity starts at one and rises by one
//! until all shards are placed, so no node takes a second shard while an idle one could have had it.

use std::collections::{BTreeMap, BTreeSet};

use rand::Rng;
use rand::seq::SliceRandom;

use crate::catalog::Cluster;
use crate::ids::{NodeId, ShardId};

/// Picks a session's node for each segment shard, among subscribers that are up.
/// Ties are broken at random, so that sessions spread. A shard with no such subscriber is left out.
pub fn choose_participants(
    cluster: &Cluster,
    is_up: impl Fn(NodeId) -> bool,
    rng: &mut impl Rng,
) -> BTreeMap<ShardId, NodeId> {
    let mut candidates: Vec<(ShardId, Vec<NodeId>)> = (cluster.segments().iter())
        .map(|shard| (shard.id, cluster.subscribers(shard.id).filter(|&node| is_up(node)).collect()))
        .collect();
    candidates.shuffle(rng);
    for (_, nodes) in &mut candidates {
        nodes.shuffle(rng);
    }
    match_evenly(&candidates)
}

/// Earlier candidates are preferred.
pub(super) fn match_evenly(candidates: &[(ShardId, Vec<NodeId>)]) -> BTreeMap<ShardId, NodeId> {
    let mut flow = Flow { candidates, capacity: 0, held: BTreeMap::new() };
    let mut waiting: Vec<usize> = (0..candidates.len()).filter(|&shard| !candidates[shard].1.is_empty()).collect();
    while !waiting.is_empty() {
        flow.capacity += 1;
        waiting.retain(|&shard| !flow.augment(shard, &mut BTreeSet::new()));
    }
    let pairs = flow.held.iter().flat_map(|(&node, shards)| shards.iter().map(move |&shard| (shard, node)));
    pairs.map(|(shard, node)| (candidates[shard].0, node)).collect()
}

struct Flow<'a> {
    candidates: &'a [(ShardId, Vec<NodeId>)],
    capacity: usize,
    /// Positions in `candidates`.
    held: BTreeMap<NodeId, Vec<usize>>,
}

impl Flow<'_> {
    /// Places `shard`, moving others along if that makes room.
    fn augment(&mut self, shard: usize, visited: &mut BTreeSet<NodeId>) -> bool {
        let nodes = &self.candidates[shard].1;
        if let Some(&node) = nodes.iter().find(|node| self.held.get(node).map_or(0, Vec::len) < self.capacity) {
            self.held.entry(node).or_default().push(shard);
            return true;
        }
        for &node in nodes {
            if !visited.insert(node) {
                continue;
            }
            for slot in 0..self.capacity {
                if self.augment(self.held[&node][slot], visited) {
                    self.held.entry(node).or_default()[slot] = shard;
                    return true;
                }
            }
        }
        false
    }
}
