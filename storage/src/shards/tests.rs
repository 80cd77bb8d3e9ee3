use std::collections::BTreeSet;
use std::time::Instant;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::Candidates;
use crate::catalog::{Cluster, GroupMember, Node};
use crate::ids::NodeId;

fn spread(counts: impl Iterator<Item = usize>) -> usize {
    counts
        .minmax()
        .into_option()
        .map_or(0, |(least, most)| most - least)
}

fn load(node: &Node) -> usize {
    node.segments().count()
}

fn choice(cluster: &Cluster, initiator: NodeId, seed: u64) -> Vec<NodeId> {
    let chosen = Candidates::new(cluster, initiator, &BTreeSet::new())
        .choose(&mut StdRng::seed_from_u64(seed));
    assert!(chosen.keys().copied().eq(cluster.segments()));
    assert!(
        chosen
            .iter()
            .all(|(&shard, &node)| cluster.subscription(node, shard).is_some())
    );
    assert!(
        chosen
            .values()
            .all(|&node| cluster.node(node).unwrap().is_up())
    );
    chosen.into_values().collect()
}

fn check_balance(cluster: &mut Cluster, copies: usize) {
    let (nodes, shards) = (cluster.nodes().len(), cluster.shard_count());
    assert_eq!(
        cluster.nodes().map(load).sum::<usize>(),
        (shards * copies.min(nodes)).max(nodes)
    );
    assert!(
        cluster
            .coverage()
            .values()
            .all(|&count| count >= copies.min(nodes))
    );
    assert!(spread(cluster.nodes().map(load)) <= 1);
    let primaries = cluster
        .segments()
        .map(|shard| cluster.primary(shard).unwrap().id)
        .counts();
    assert!(
        spread(
            cluster
                .nodes()
                .map(|node| primaries.get(&node.id).copied().unwrap_or(0))
        ) <= 1
    );
    let busiest = choice(cluster, NodeId(1), 1)
        .into_iter()
        .counts()
        .into_values()
        .max();
    assert_eq!(busiest, Some(shards.div_ceil(nodes)));

    let before = cluster.nodes().cloned().collect_vec();
    cluster.balance();
    assert!(
        cluster.nodes().eq(&before),
        "a second rebalance changes nothing"
    );
}

fn grouped(shard_count: u32, group_count: usize, group_size: usize) -> Cluster {
    let mut cluster = Cluster::new(shard_count);
    cluster.join(group_count * group_size);
    cluster.balance();
    for group in 0..group_count {
        cluster.create_fault_group(&format!("g{group}")).unwrap();
        for node in group * group_size..(group + 1) * group_size {
            cluster
                .add_to_fault_group(
                    &format!("g{group}"),
                    &GroupMember::Node(format!("n{}", node + 1)),
                )
                .unwrap();
        }
    }
    cluster.balance();
    cluster
}

fn grow(shard_count: u32, node_count: usize, k: usize) -> Cluster {
    let mut cluster = Cluster::new(shard_count);
    cluster.join(node_count - 1);
    let k = k.min((node_count - 2) / 2);
    cluster.set_k_safety(k, &cluster.clone()).unwrap();
    cluster.balance();
    check_balance(&mut cluster, 2.max(k + 1));

    cluster.join(1);
    let added = cluster.balance();
    assert_eq!(
        added,
        load(cluster.nodes().last().unwrap()),
        "only the new node takes up subscriptions"
    );
    check_balance(&mut cluster, 2.max(k + 1));
    cluster
}

#[test]
fn small_clusters_stay_even_as_they_grow() {
    (1..=12)
        .cartesian_product(2..=12)
        .for_each(|(shards, nodes)| drop(grow(shards, nodes, nodes % 3)));
}

#[test]
fn the_largest_cluster_stays_even_as_it_grows() {
    let (mut cluster, started) = (grow(256, 500, 2), Instant::now());
    choice(&cluster, NodeId(1), 1);
    let chosen = Instant::now();
    cluster.join(1);
    cluster.start_rebalance(&cluster.clone()).unwrap();
    println!(
        "a session's choice took {:?}, and an assignment {:?}",
        chosen - started,
        chosen.elapsed()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_cluster_stays_even_as_it_grows(shards in 1..=256_u32, nodes in 2..=500_usize, k in 0..=2_usize) {
        grow(shards, nodes, k);
    }

    #[test]
    fn any_one_node_may_be_lost_or_emptied(shards in 1..=256_u32, nodes in 4..=500_usize, seed: u64) {
        let mut cluster = Cluster::new(shards);
        cluster.join(nodes);
        cluster.balance();
        let lost = cluster.nodes().nth(1 + seed as usize % (nodes - 1)).unwrap().clone();
        cluster.mark_down(lost.incarnation, 0);
        cluster.settle();
        prop_assert!(cluster.shard_ids().all(|shard| cluster.primary(shard).unwrap().is_up()));
        choice(&cluster, NodeId(1), seed);

        cluster.set_ephemeral(&lost.name, true).unwrap();
        prop_assert!(cluster.balance() <= load(&lost) + 2);
        cluster.remove_node(&lost.name, &cluster.clone()).unwrap();
        check_balance(&mut cluster, 2);
    }

    #[test]
    fn every_shard_outlives_any_fault_group(shards in 1..=256_u32, groups in 2..=10_usize, size in 1..=50_usize) {
        let cluster = grouped(shards, groups, size);
        prop_assert!(cluster.nodes().all(|node| load(node) > 0));
        prop_assert!(spread(cluster.nodes().map(load)) <= 1);
        for shard in cluster.segments() {
            prop_assert!(cluster.subscribers(shard).map(|node| &node.fault_group).unique().count() >= 2);
        }
    }

    #[test]
    fn a_large_fault_group_serves_its_own_sessions(shards in 2..=100_u32, groups in 2..=4_usize, spare in 0..25_usize, seed: u64) {
        let mut cluster = grouped(shards, groups, shards as usize + spare);
        let in_group = |cluster: &Cluster, id| cluster.node(id).unwrap().fault_group.as_deref() == Some("g0");
        cluster.mark_down(cluster.node(NodeId(2)).unwrap().incarnation, 0);
        prop_assert!(choice(&cluster, NodeId(1), seed).into_iter().all(|node| in_group(&cluster, node)));
    }
}
