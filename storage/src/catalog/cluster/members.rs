//! Nodes go down, return and leave, and their subscriptions move.

use itertools::Itertools;

use super::{Cluster, Node, Readiness, Subscription};
use crate::ids::{Incarnation, NodeId, ShardId};
use crate::{Error, Result};

impl Node {
    pub(super) fn come_back(&mut self) {
        self.down_since = None;
        for subscription in self.subscriptions.values_mut() {
            subscription.readiness = Readiness::Pending;
        }
    }
}

impl Cluster {
    /// The node whose current run is `incarnation`.
    fn incarnation_mut(&mut self, incarnation: Incarnation) -> Option<&mut Node> {
        self.nodes
            .values_mut()
            .find(|node| node.incarnation == incarnation)
    }

    pub fn mark_down(&mut self, incarnation: Incarnation, time_micros: i64) {
        if let Some(node) = self.incarnation_mut(incarnation)
            && node.is_up()
        {
            node.down_since = Some(time_micros);
        }
    }

    /// Records that a node which was down is back. It has to recover before sessions prefer it
    /// again.
    pub fn mark_up(&mut self, incarnation: Incarnation) {
        if let Some(node) = self.incarnation_mut(incarnation)
            && !node.is_up()
        {
            node.come_back();
        }
    }

    /// Moves a node's subscriptions to `shards` on to the readiness `to`. One that has not reached
    /// `from` was dropped and made anew meanwhile, and must start over.
    pub(crate) fn advance(
        &mut self,
        incarnation: Incarnation,
        shards: &[ShardId],
        from: Readiness,
        to: Readiness,
    ) {
        let Some(node) = self
            .incarnation_mut(incarnation)
            .filter(|node| node.is_up())
        else {
            return;
        };
        for (shard, subscription) in &mut node.subscriptions {
            if shards.contains(shard) && (from..to).contains(&subscription.readiness) {
                subscription.readiness = to;
            }
        }
    }

    pub fn set_ephemeral(&mut self, name: &str, is_ephemeral: bool) -> Result<()> {
        let id = self.member(name)?.id;
        if let Some(node) = self.nodes.get_mut(&id) {
            node.is_ephemeral = is_ephemeral;
        }
        Ok(())
    }

    /// Fails unless the cluster can do without a node. `seen` is the cluster as the caller's node
    /// sees it.
    pub fn check_removal(&self, name: &str, seen: &Self) -> Result<NodeId> {
        let id = self.member(name)?.id;
        let other_count = self.nodes.len() - 1;
        if other_count == 0 {
            return Err(Error::Refused(format!(
                "cannot remove node {name}, which is the only one"
            )));
        }

        let k = self.k_safety().max(self.pending_k_safety().unwrap_or(0));
        let needed_count = 2 * k + 1;
        if other_count < needed_count {
            return Err(Error::Refused(format!(
                "cannot remove node {name}: K-safety {k} needs {needed_count} nodes, \
                 so lower it first with mark_design_ksafe()"
            )));
        }

        let up_count = seen.up_nodes().filter(|node| node.id != id).count();
        if up_count * 2 <= other_count && seen.node(id).is_some_and(Node::is_up) {
            return Err(Error::Refused(format!(
                "cannot remove node {name}: only {up_count} of the other {other_count} are up, \
                 so start or remove the rest first"
            )));
        }
        Ok(id)
    }

    /// Removes a node from which a rebalance has taken every segment.
    pub fn remove_node(&mut self, name: &str, seen: &Self) -> Result<()> {
        let id = self.check_removal(name, seen)?;
        if self.nodes[&id].has_segments() {
            return Err(Error::Refused(format!(
                "node {name} was given shards again while it was being removed"
            )));
        }
        self.nodes.remove(&id);
        Ok(())
    }

    /// Subscribes the least busy nodes to the shards that have no subscriber that is up.
    pub fn adopt_orphans(&mut self) {
        for (shard, up_count) in self.coverage() {
            if up_count > 0 {
                continue;
            }
            let adopters = self
                .up_nodes()
                .sorted_by_key(|node| (node.is_ephemeral, node.subscriptions.len()))
                .take(self.k_safety() + 1)
                .map(|node| node.id)
                .collect_vec();
            for node in adopters {
                self.subscribe(node, shard);
            }
        }
    }

    pub(super) fn subscribe(&mut self, node: NodeId, shard: ShardId) {
        if let Some(node) = self.nodes.get_mut(&node) {
            node.subscriptions.entry(shard).or_default();
        }
    }

    pub(super) fn unsubscribe(&mut self, node: NodeId, shard: ShardId) {
        if let Some(node) = self.nodes.get_mut(&node) {
            node.subscriptions.remove(&shard);
        }
    }

    pub fn subscription(&self, node: NodeId, shard: ShardId) -> Option<Subscription> {
        self.node(node)?.subscriptions.get(&shard).copied()
    }
}
