//! Subscriptions and sessions stay even, for clusters of any shape.

use std::collections::BTreeSet;
use std::time::Instant;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use rand::SeedableRng;
use rand::rngs::StdRng;

use super::Candidates;
use crate::catalog::{Cluster, GroupMember, Node};
use crate::ids::NodeId;

/// The difference between the largest count and the smallest.
fn imbalance(counts: impl Iterator<Item = usize>) -> usize {
    counts
        .minmax()
        .into_option()
        .map_or(0, |(min, max)| max - min)
}

fn load(node: &Node) -> usize {
    node.segments().count()
}

/// Chooses a session's nodes, and checks that they can serve every shard.
fn checked_choice(cluster: &Cluster, initiator: NodeId, seed: u64) -> Vec<NodeId> {
    let candidates = Candidates::new(cluster, initiator, &BTreeSet::new());
    let chosen = candidates.choose(&mut StdRng::seed_from_u64(seed));
    assert!(chosen.keys().copied().eq(cluster.segments()));
    for (&shard, &node) in &chosen {
        assert!(cluster.subscription(node, shard).is_some());
        assert!(cluster.node(node).unwrap().is_up());
    }
    chosen.into_values().collect()
}

fn check_balance(cluster: &mut Cluster, copies: usize) {
    let node_count = cluster.nodes().len();
    let shard_count = cluster.shard_count();
    let copies = copies.min(node_count);
    let total_load: usize = cluster.nodes().map(load).sum();
    assert_eq!(total_load, (shard_count * copies).max(node_count));
    assert!(cluster.coverage().values().all(|&count| count >= copies));
    assert!(imbalance(cluster.nodes().map(load)) <= 1);

    let primaries = cluster
        .segments()
        .counts_by(|shard| cluster.primary(shard).unwrap().id);
    let primary_count = |node: &Node| primaries.get(&node.id).copied().unwrap_or(0);
    assert!(imbalance(cluster.nodes().map(primary_count)) <= 1);

    let served_counts = checked_choice(cluster, NodeId(1), 1).into_iter().counts();
    let busiest = served_counts.into_values().max();
    assert_eq!(busiest, Some(shard_count.div_ceil(node_count)));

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
        let name = format!("g{group}");
        cluster.create_fault_group(&name).unwrap();
        for node in group * group_size..(group + 1) * group_size {
            let member = GroupMember::Node(format!("n{}", node + 1));
            cluster.add_to_fault_group(&name, &member).unwrap();
        }
    }
    cluster.balance();
    cluster
}

/// Balances a cluster before and after its last node joins, and checks it each time.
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
    for shard_count in 1..=12 {
        for node_count in 2..=12 {
            grow(shard_count, node_count, node_count % 3);
        }
    }
}

#[test]
fn the_largest_cluster_stays_even_as_it_grows() {
    let mut cluster = grow(256, 500, 2);
    let started = Instant::now();
    checked_choice(&cluster, NodeId(1), 1);
    println!("a session's choice took {:?}", started.elapsed());

    let started = Instant::now();
    cluster.join(1);
    cluster.start_rebalance(&cluster.clone()).unwrap();
    println!("an assignment took {:?}", started.elapsed());
}

/// Runs `test` on cases that are drawn from a fixed seed.
fn check_cases<S: Strategy>(cases: S, test: impl Fn(S::Value)) {
    let config = ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |case| {
        test(case);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_cluster_stays_even_as_it_grows() {
    let cases = (1..=256_u32, 2..=500_usize, 0..=2_usize);
    check_cases(cases, |(shard_count, node_count, k)| {
        grow(shard_count, node_count, k);
    });
}

#[test]
fn any_one_node_may_be_lost_or_emptied() {
    let cases = (1..=256_u32, 4..=500_usize, any::<u64>());
    check_cases(cases, |(shard_count, node_count, seed)| {
        let mut cluster = Cluster::new(shard_count);
        cluster.join(node_count);
        cluster.balance();
        let lost_index = 1 + seed as usize % (node_count - 1);
        let lost = cluster.nodes().nth(lost_index).unwrap().clone();
        cluster.mark_down(lost.incarnation, 0);
        cluster.settle();
        for shard in cluster.shard_ids() {
            assert!(cluster.primary(shard).unwrap().is_up());
        }
        checked_choice(&cluster, NodeId(1), seed);

        cluster.set_ephemeral(&lost.name, true).unwrap();
        assert!(cluster.balance() <= load(&lost) + 2);
        cluster.remove_node(&lost.name, &cluster.clone()).unwrap();
        check_balance(&mut cluster, 2);
    });
}

#[test]
fn every_shard_outlives_any_fault_group() {
    let cases = (1..=256_u32, 2..=10_usize, 1..=50_usize);
    check_cases(cases, |(shard_count, group_count, group_size)| {
        let cluster = grouped(shard_count, group_count, group_size);
        assert!(cluster.nodes().all(|node| load(node) > 0));
        assert!(imbalance(cluster.nodes().map(load)) <= 1);
        for shard in cluster.segments() {
            let groups = cluster.subscribers(shard).map(|node| &node.fault_group);
            assert!(groups.unique().count() >= 2);
        }
    });
}

#[test]
fn a_large_fault_group_serves_its_own_sessions() {
    let cases = (2..=100_u32, 2..=4_usize, 0..25_usize, any::<u64>());
    check_cases(cases, |(shard_count, group_count, spare_count, seed)| {
        let group_size = shard_count as usize + spare_count;
        let mut cluster = grouped(shard_count, group_count, group_size);
        cluster.mark_down(cluster.node(NodeId(2)).unwrap().incarnation, 0);
        for id in checked_choice(&cluster, NodeId(1), seed) {
            assert_eq!(cluster.node(id).unwrap().fault_group.as_deref(), Some("g0"));
        }
    });
}
