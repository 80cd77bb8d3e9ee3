//! Gives each shard one of its candidate nodes, as evenly as the candidates allow.
//!
//! This is a maximum flow from shards to nodes. Every node's capacity starts at one and rises by
//! one until all shards are placed, so no node takes a second shard while an idle one could have
//! had it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::ids::{NodeId, ShardId};

/// Matches shards with nodes. Earlier candidates are preferred, and a shard with none is left out.
pub(crate) fn match_evenly(candidates: &[(ShardId, Vec<NodeId>)]) -> BTreeMap<ShardId, NodeId> {
    let mut flow = Flow {
        candidates,
        capacity: 0,
        held: BTreeMap::new(),
    };
    let mut waiting = candidates
        .iter()
        .positions(|(_, nodes)| !nodes.is_empty())
        .collect_vec();
    while !waiting.is_empty() {
        flow.capacity += 1;
        waiting.retain(|&shard| !flow.augment(shard, &mut BTreeSet::new()));
    }

    let mut matched = BTreeMap::new();
    for (node, indexes) in flow.held {
        for index in indexes {
            let (shard, _) = candidates[index];
            matched.insert(shard, node);
        }
    }
    matched
}

struct Flow<'a> {
    candidates: &'a [(ShardId, Vec<NodeId>)],
    capacity: usize,
    /// The shards that each node has, as indexes into `candidates`.
    held: BTreeMap<NodeId, Vec<usize>>,
}

impl Flow<'_> {
    /// Finds a node for `shard`, moving other shards along if that makes room. Returns false if
    /// there is none.
    fn augment(&mut self, shard: usize, visited: &mut BTreeSet<NodeId>) -> bool {
        let (_, nodes) = &self.candidates[shard];
        let has_room = |node: &NodeId| self.held.get(node).map_or(0, Vec::len) < self.capacity;
        if let Some(node) = nodes.iter().copied().find(has_room) {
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
