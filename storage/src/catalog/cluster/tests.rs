//! Patches, and the course of a rebalance.

use super::*;

impl Cluster {
    pub(crate) fn join(&mut self, count: usize) {
        for _ in 0..count {
            let name = format!("n{}", self.joined_count() + 1);
            self.start_node(&name, "", None).unwrap();
        }
    }

    fn activate(&mut self, is_chosen: impl Fn(NodeId) -> bool) {
        for node in self.nodes.values_mut() {
            if node.is_up() && is_chosen(node.id) {
                for subscription in node.subscriptions.values_mut() {
                    subscription.readiness = Readiness::Active;
                }
            }
        }
        self.settle();
    }

    /// Runs a whole rebalance, and gives the count of new subscriptions.
    pub(crate) fn balance(&mut self) -> usize {
        self.start_rebalance(&self.clone()).unwrap();
        self.activate(|_| true);
        assert_eq!(self.rebalance().state, RebalanceState::Complete);
        self.rebalance()
            .moves
            .iter()
            .filter(|step| step.action == Action::Subscribe)
            .count()
    }
}

fn balanced(node_count: usize, shard_count: u32) -> Cluster {
    let mut cluster = Cluster::new(shard_count);
    cluster.join(node_count);
    cluster.balance();
    cluster
}

fn loads(cluster: &Cluster) -> Vec<usize> {
    cluster
        .nodes()
        .map(|node| node.segments().count())
        .collect()
}

#[test]
fn segments_cover_the_hash_space_without_gaps() {
    let ranges: Vec<_> = Cluster::new(3)
        .segments()
        .filter_map(ShardId::hashes)
        .collect();
    assert_eq!(
        ranges,
        [
            0..=1431655764,
            1431655765..=2863311529,
            2863311530..=u32::MAX
        ]
    );
    for shard_count in 1..=crate::ids::shard::MAX_SHARDS {
        let cluster = Cluster::new(shard_count);
        for shard in cluster.segments() {
            assert_eq!(cluster.home_of(shard), shard);
            assert!(!cluster.straddles(shard));
        }
    }
}

#[test]
fn only_one_of_two_racing_starts_takes_a_members_place() {
    let mut cluster = Cluster::new(1);
    cluster.start_node("a", "first", None).unwrap();
    cluster
        .start_node("a", "second", Some(Incarnation(1)))
        .unwrap();
    assert!(matches!(
        cluster.start_node("a", "third", Some(Incarnation(1))),
        Err(Error::Conflict(_))
    ));
}

#[test]
fn a_patch_applies_only_to_the_revision_that_it_was_made_from() {
    let mut cluster = balanced(3, 3);
    let mut next = cluster.clone();
    next.mark_down(Incarnation(2), 7);
    let patch = cluster.patch_to(&next).unwrap();
    cluster.apply(&patch).unwrap();
    assert_eq!(cluster.node(NodeId(2)).unwrap().down_since, Some(7));
    assert!(matches!(cluster.apply(&patch), Err(Error::Conflict(_))));
}

#[test]
fn an_old_subscription_goes_only_once_its_replacement_is_active() {
    let mut cluster = balanced(3, 4);
    cluster.join(1);
    cluster.start_rebalance(&cluster.clone()).unwrap();
    cluster.activate(|node| node != NodeId(4));
    assert_eq!(loads(&cluster).iter().sum::<usize>(), 10);
    cluster.activate(|_| true);
    assert_eq!(loads(&cluster), [2, 2, 2, 2]);
}

#[test]
fn a_higher_k_safety_waits_for_its_rebalance_and_a_cancel_undoes_it() {
    let mut cluster = balanced(5, 5);
    cluster.set_k_safety(2, &cluster.clone()).unwrap();
    cluster.settle();
    assert_eq!(cluster.k_safety(), 1);

    let mut cancelled = cluster.clone();
    assert!(cancelled.cancel_rebalance());
    cancelled.activate(|_| true);
    assert_eq!(cancelled.k_safety(), 1);
    assert_eq!(loads(&cancelled), [2; 5]);

    cluster.activate(|_| true);
    assert_eq!(cluster.k_safety(), 2);
    assert_eq!(cluster.fault_tolerance(), 2);
    assert_eq!(loads(&cluster), [3; 5]);
}

#[test]
fn a_cancel_keeps_a_replacement_that_is_recovering() {
    let mut cluster = balanced(1, 2);
    cluster.join(4);
    cluster.set_ephemeral("n1", true).unwrap();
    cluster.start_rebalance(&cluster.clone()).unwrap();
    let first = cluster.segments().next().unwrap();
    let recipients: Vec<_> = cluster
        .subscribers(first)
        .map(|node| node.id)
        .filter(|&id| id != NodeId(1))
        .collect();
    cluster.activate(|node| recipients.contains(&node));
    for id in &recipients {
        cluster.nodes.get_mut(id).unwrap().come_back();
    }
    cluster.cancel_rebalance();
    let subscribers: Vec<_> = cluster.subscribers(first).map(|node| node.id).collect();
    assert_eq!(subscribers, recipients);
}
