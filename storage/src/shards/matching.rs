//! Gives each shard one of its candidate nodes, as evenly as the candidates allow.
//!
//! This is a maximum flow from shards to nodes. Every node's capacity starts at one and rises by one
//! until all shards are placed, so no node takes a second shard while an idle one could have had it.

use std::collections::{BTreeMap, BTreeSet};

use crate::ids::{NodeId, ShardId};

/// Earlier candidates are preferred. A shard with none is left out.
pub(crate) fn match_evenly(candidates: &[(ShardId, Vec<NodeId>)]) -> BTreeMap<ShardId, NodeId> {
    let mut flow = Flow {
        candidates,
        capacity: 0,
        held: BTreeMap::new(),
    };
    let mut waiting: Vec<usize> = (0..candidates.len())
        .filter(|&shard| !candidates[shard].1.is_empty())
        .collect();
    while !waiting.is_empty() {
        flow.capacity += 1;
        waiting.retain(|&shard| !flow.augment(shard, &mut BTreeSet::new()));
    }
    let pairs = flow
        .held
        .iter()
        .flat_map(|(&node, shards)| shards.iter().map(move |&shard| (shard, node)));
    pairs
        .map(|(shard, node)| (candidates[shard].0, node))
        .collect()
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
        if let Some(&node) = nodes
            .iter()
            .find(|node| self.held.get(node).map_or(0, Vec::len) < self.capacity)
        {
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
