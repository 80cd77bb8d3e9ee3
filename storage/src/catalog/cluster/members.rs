//! Nodes go down, return and leave, and their duties move.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Cluster, Node, Readiness, Subscription};
use crate::ids::{Incarnation, NodeId, ShardId};
use crate::shards::match_evenly;
use crate::{Error, Result};

impl Node {
    pub(super) fn come_back(&mut self) {
        self.down_since = None;
        self.subscriptions
            .values_mut()
            .for_each(|subscription| subscription.readiness = Readiness::Pending);
    }
}

impl Cluster {
    fn run_of(&mut self, incarnation: Incarnation) -> Option<&mut Node> {
        self.nodes
            .values_mut()
            .find(|node| node.incarnation == incarnation)
    }

    pub fn mark_down(&mut self, incarnation: Incarnation, time_micros: i64) {
        if let Some(node) = self.run_of(incarnation) {
            node.down_since.get_or_insert(time_micros);
        }
    }

    /// It has to recover before sessions prefer it again.
    pub fn mark_up(&mut self, incarnation: Incarnation) {
        self.run_of(incarnation)
            .filter(|node| !node.is_up())
            .into_iter()
            .for_each(Node::come_back);
    }

    /// A subscription that is not at `from` was dropped and made anew meanwhile, and must start over.
    pub(crate) fn advance(
        &mut self,
        incarnation: Incarnation,
        shards: &[ShardId],
        from: Readiness,
        to: Readiness,
    ) {
        let Some(node) = self.run_of(incarnation).filter(|node| node.is_up()) else {
            return;
        };
        for (_, subscription) in node
            .subscriptions
            .iter_mut()
            .filter(|(shard, _)| shards.contains(shard))
        {
            if (from..to).contains(&subscription.readiness) {
                subscription.readiness = to;
            }
        }
    }

    pub fn set_ephemeral(&mut self, name: &str, is_ephemeral: bool) -> Result<()> {
        let id = self.member(name)?.id;
        self.nodes
            .entry(id)
            .and_modify(|node| node.is_ephemeral = is_ephemeral);
        Ok(())
    }

    /// `seen` is the cluster as the caller's node sees it.
    pub fn check_removal(&self, name: &str, seen: &Self) -> Result<NodeId> {
        let (id, k) = (
            self.member(name)?.id,
            self.k_safety().max(self.coming_k_safety().unwrap_or(0)),
        );
        let others_up = seen.up_nodes().filter(|node| node.id != id).count();
        match self.nodes.len() - 1 {
            0 => Err(Error::Refused(format!(
                "cannot remove node {name}, which is the only one"
            ))),
            left if left <= 2 * k => Err(Error::Refused(format!(
                "cannot remove node {name}: K-safety {k} needs {} nodes, so lower it first with mark_design_ksafe()",
                2 * k + 1
            ))),
            left if others_up * 2 <= left && seen.node(id).is_some_and(Node::is_up) => {
                Err(Error::Refused(format!(
                    "cannot remove node {name}: only {others_up} of the other {left} are up, so start or remove the rest first"
                )))
            }
            _ => Ok(id),
        }
    }

    /// A rebalance must have emptied it.
    pub fn remove_node(&mut self, name: &str, seen: &Self) -> Result<()> {
        let id = self.check_removal(name, seen)?;
        if self.nodes[&id].segments().next().is_some() {
            return Err(Error::Refused(format!(
                "node {name} was given shards again while it was being removed"
            )));
        }
        self.nodes.remove(&id);
        Ok(())
    }

    /// Subscribes the least busy nodes to the shards that no one who is up subscribes to.
    pub fn adopt_orphans(&mut self) {
        for (shard, _) in self.coverage().into_iter().filter(|&(_, count)| count == 0) {
            let by_load = self
                .up_nodes()
                .sorted_by_key(|node| (node.is_ephemeral, node.subscriptions.len()));
            for id in by_load
                .map(|node| node.id)
                .take(self.k_safety() + 1)
                .collect_vec()
            {
                self.subscribe(id, shard);
            }
        }
    }

    pub(super) fn subscribe(&mut self, node: NodeId, shard: ShardId) {
        self.nodes
            .entry(node)
            .and_modify(|node| _ = node.subscriptions.entry(shard).or_default());
    }

    pub(super) fn unsubscribe(&mut self, node: NodeId, shard: ShardId) {
        self.nodes
            .entry(node)
            .and_modify(|node| _ = node.subscriptions.remove(&shard));
    }

    pub fn subscription(&self, node: NodeId, shard: ShardId) -> Option<Subscription> {
        self.node(node)?.subscriptions.get(&shard).copied()
    }

    /// Gives a primary to each shard whose own is down or gone: the subscriber with the least to do.
    pub fn elect_primaries(&mut self) {
        let led = self
            .up_nodes()
            .flat_map(|node| &node.subscriptions)
            .filter(|(_, own)| own.is_primary);
        let led = led.map(|(&shard, _)| shard).sorted().collect_vec();
        for shard in self
            .shard_ids()
            .filter(|shard| led.binary_search(shard).is_err())
        {
            let successor = self.subscribers(shard).min_by_key(|node| {
                let own = node.subscriptions[&shard];
                (
                    !node.is_up(),
                    !own.is_primary,
                    own.readiness != Readiness::Active,
                    primary_count(node),
                )
            });
            self.appoint(&successor.map(|node| (shard, node.id)).into_iter().collect());
        }
    }

    pub(super) fn even_primaries(&mut self) {
        let serving = || {
            self.up_nodes()
                .filter(|node| node.segments().next().is_some())
        };
        if serving()
            .map(primary_count)
            .minmax()
            .into_option()
            .is_some_and(|(least, most)| most > least + 1)
        {
            let held = serving().flat_map(|node| {
                node.segments()
                    .map(|(shard, own)| (shard, !own.is_primary, node.id))
            });
            let by_shard = held.sorted().chunk_by(|(shard, ..)| *shard);
            let candidates = by_shard
                .into_iter()
                .map(|(shard, held)| (shard, held.map(|(.., id)| id).collect()));
            self.appoint(&match_evenly(&candidates.collect_vec()));
        }
    }

    fn appoint(&mut self, primaries: &BTreeMap<ShardId, NodeId>) {
        for node in self.nodes.values_mut() {
            for (shard, own) in &mut node.subscriptions {
                own.is_primary = primaries
                    .get(shard)
                    .map_or(own.is_primary, |&primary| primary == node.id);
            }
        }
    }
}

fn primary_count(node: &Node) -> usize {
    node.segments().filter(|(_, own)| own.is_primary).count()
}
