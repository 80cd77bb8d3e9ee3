use std::collections::{BTreeMap, BTreeSet};

use super::matching::match_evenly;
use crate::catalog::{Cluster, Subscribers};
use crate::ids::{NodeId, ShardId};

const SUBSCRIBERS_PER_SHARD: usize = 2;

/// Subscriptions that give each segment shard two subscribers and one primary, and each node a shard,
/// evenly. It keeps what it can of the present ones, because a move leaves a depot cold.
pub fn rebalance(cluster: &Cluster) -> BTreeMap<ShardId, Subscribers> {
    let mut held: BTreeMap<NodeId, BTreeSet<ShardId>> =
        cluster.nodes().map(|node| (node.id, BTreeSet::new())).collect();
    let (node_count, shard_count) = (held.len(), cluster.segments().len());
    let total = (shard_count * SUBSCRIBERS_PER_SHARD.min(node_count)).max(node_count);
    for (position, shard) in cluster.segments().iter().enumerate() {
        let wanted = total / shard_count + usize::from(position < total % shard_count);
        for node in cluster.subscribers(shard.id).take(wanted) {
            held.entry(node).or_default().insert(shard.id);
        }
        for _ in cluster.subscribers(shard.id).count()..wanted {
            let others = held.values_mut().filter(|shards| !shards.contains(&shard.id));
            if let Some(lightest) = others.min_by_key(|shards| shards.len()) {
                lightest.insert(shard.id);
            }
        }
    }
    while let Some((from, to, shard)) = evening_move(&held) {
        held.entry(from).or_default().remove(&shard);
        held.entry(to).or_default().insert(shard);
    }

    let candidates: Vec<(ShardId, Vec<NodeId>)> = (cluster.segments().iter())
        .map(|shard| (shard.id, held.keys().copied().filter(|node| held[node].contains(&shard.id)).collect()))
        .collect();
    let primaries = match_evenly(&candidates);
    let with_primary = |(shard, nodes): (ShardId, Vec<NodeId>)| {
        Some((shard, Subscribers { primary: *primaries.get(&shard)?, nodes: nodes.into_iter().collect() }))
    };
    candidates.into_iter().filter_map(with_primary).collect()
}

/// A shard to move from the busiest node to the idlest, if they differ by more than one.
fn evening_move(held: &BTreeMap<NodeId, BTreeSet<ShardId>>) -> Option<(NodeId, NodeId, ShardId)> {
    let (&from, most) = held.iter().max_by_key(|(_, shards)| shards.len())?;
    let (&to, least) = held.iter().min_by_key(|(_, shards)| shards.len())?;
    let shard = most.difference(least).next().filter(|_| most.len() > least.len() + 1)?;
    Some((from, to, *shard))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::*;
    use crate::shards::choose_participants;

    fn spread(cluster: &Cluster, nodes: impl Iterator<Item = NodeId>) -> usize {
        let counts = nodes.counts();
        let loads = cluster.nodes().map(|node| counts.get(&node.id).copied().unwrap_or(0));
        loads.minmax().into_option().map_or(0, |(least, most)| most - least)
    }

    #[test]
    fn a_growing_cluster_stays_even() {
        let mut rng = StdRng::seed_from_u64(1);
        for (shard_count, step) in (1..=12).cartesian_product(1..=3) {
            let mut cluster = Cluster::new(shard_count);
            for joined in 1..=12 {
                cluster.start_node(&format!("n{joined}"), "", None).unwrap();
                if joined % step != 0 {
                    continue;
                }
                let plan = rebalance(&cluster);
                cluster.subscribe(plan.clone());
                assert_eq!(rebalance(&cluster), plan, "a second rebalance changes nothing");

                let all = || plan.values().flat_map(|shard| shard.nodes.iter().copied());
                assert_eq!(all().count(), (shard_count as usize * joined.min(2)).max(joined));
                assert!(plan.values().all(|shard| shard.nodes.len() >= joined.min(2)));
                assert!(plan.values().all(|shard| shard.nodes.contains(&shard.primary)));
                assert!(spread(&cluster, all()) <= 1);
                assert!(spread(&cluster, plan.values().map(|shard| shard.primary)) <= 1);

                let session = choose_participants(&cluster, |_| true, &mut rng);
                assert_eq!(session.len(), shard_count as usize);
                assert!(session.iter().all(|(shard, node)| plan[shard].nodes.contains(node)));
                assert!(spread(&cluster, session.into_values()) <= 1);
            }
        }
    }
}
