//! A rebalance is a list of moves in the catalog. No one drives it: each node takes up its new
//! subscriptions, and the commit that makes a shard's last one active drops the old ones. So it
//! goes on if its caller is lost.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::assignment::assign;
use super::{Cluster, Node, Readiness};
use crate::ids::{NodeId, ShardId};
use crate::{Error, Result};

/// Even with no K-safety, a second subscriber lets a node be drained or replaced with its shards
/// kept warm.
const MIN_COPIES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Subscribe,
    /// The node had the subscription already, but was not yet active in it.
    Recover,
    Unsubscribe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub node: NodeId,
    pub shard: ShardId,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum RebalanceState {
    Running,
    #[default]
    Complete,
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rebalance {
    pub state: RebalanceState,
    pub moves: Vec<Move>,
    /// The K-safety that takes effect when the rebalance ends.
    k_safety: Option<usize>,
}

impl Cluster {
    pub fn rebalance(&self) -> &Rebalance {
        &self.layout.rebalance
    }

    fn running(&self) -> Option<&Rebalance> {
        let rebalance = self.rebalance();
        (rebalance.state == RebalanceState::Running).then_some(rebalance)
    }

    /// The K-safety that the running rebalance will bring, if it brings one.
    pub(super) fn pending_k_safety(&self) -> Option<usize> {
        self.running()?.k_safety
    }

    /// The moves of the rebalance that is running, whether done or not.
    pub fn moves(&self) -> impl Iterator<Item = Move> + Clone {
        let moves: &[Move] = match self.running() {
            Some(rebalance) => &rebalance.moves,
            None => &[],
        };
        moves.iter().copied()
    }

    /// Whether a move has taken effect.
    pub fn is_done(&self, step: Move) -> bool {
        match self.subscription(step.node, step.shard) {
            None => step.action == Action::Unsubscribe,
            Some(subscription) => {
                step.action != Action::Unsubscribe && subscription.readiness == Readiness::Active
            }
        }
    }

    fn is_up(&self, node: NodeId) -> bool {
        self.node(node).is_some_and(Node::is_up)
    }

    /// Whether the rebalance waits for a node that is down.
    pub fn is_rebalance_stalled(&self) -> bool {
        self.moves()
            .any(|step| step.action != Action::Unsubscribe && !self.is_up(step.node))
    }

    /// Starts a rebalance, in place of any that is running. Nodes that `seen` has as down get
    /// nothing, and keep what they have.
    pub fn start_rebalance(&mut self, seen: &Self) -> Result<()> {
        self.plan_rebalance(seen, self.pending_k_safety())
    }

    /// Sets the K-safety. A lower value holds at once. Any other starts a rebalance, and holds from
    /// its end.
    pub fn set_k_safety(&mut self, k: usize, seen: &Self) -> Result<()> {
        let count = self.nodes.len();
        let needed = 2 * k + 1;
        if count < needed {
            return Err(Error::Refused(format!(
                "K-safety {k} needs {needed} nodes, and the cluster has {count}"
            )));
        }
        if k > 0 && k >= self.k_safety() {
            return self.plan_rebalance(seen, Some(k));
        }
        self.layout.k_safety = Some(k);
        self.layout.rebalance.k_safety = None;
        Ok(())
    }

    fn plan_rebalance(&mut self, seen: &Self, new_k_safety: Option<usize>) -> Result<()> {
        self.cancel_rebalance();
        let k = new_k_safety.unwrap_or(self.k_safety());
        let recipients = self.recipients(seen, new_k_safety)?;
        let target = assign(self, &recipients, MIN_COPIES.max(k + 1));
        let moves = self.moves_towards(&target, seen);
        for (node, shard) in target {
            self.subscribe(node, shard);
        }
        self.layout.rebalance = Rebalance {
            state: RebalanceState::Running,
            moves,
            k_safety: new_k_safety,
        };
        Ok(())
    }

    /// The nodes among which a rebalance shares out the shards. It fails if they are too few.
    fn recipients(&self, seen: &Self, new_k_safety: Option<usize>) -> Result<Vec<&Node>> {
        let k = new_k_safety.unwrap_or(self.k_safety());
        let mut recipients = self.nodes().filter(|node| !node.is_ephemeral).collect_vec();
        if recipients.len() <= k {
            return Err(Error::Refused(format!(
                "K-safety {k} needs at least {} of the nodes to be permanent",
                k + 1
            )));
        }
        recipients.retain(|node| is_reachable(node, seen));

        // Nodes that give up their shards must leave enough copies behind.
        let is_leaving =
            |node: &Node| node.is_ephemeral && is_reachable(node, seen) && node.has_segments();
        let needed = if self.nodes().any(is_leaving) {
            k + 1
        } else {
            new_k_safety.unwrap_or(0) + 1
        };
        if recipients.len() < needed {
            return Err(Error::Refused(format!(
                "the rebalance needs at least {needed} of the permanent nodes to be up"
            )));
        }
        Ok(recipients)
    }

    /// The moves that lead from the present subscriptions to `target`.
    fn moves_towards(&self, target: &BTreeSet<(NodeId, ShardId)>, seen: &Self) -> Vec<Move> {
        let mut moves = Vec::new();
        for &(node, shard) in target {
            let action = match self.subscription(node, shard) {
                None => Action::Subscribe,
                Some(subscription) if subscription.readiness == Readiness::Active => continue,
                Some(_) => Action::Recover,
            };
            moves.push(Move {
                node,
                shard,
                action,
            });
        }
        for node in self.nodes() {
            if !node.is_ephemeral && !is_reachable(node, seen) {
                continue;
            }
            for (shard, _) in node.segments() {
                if !target.contains(&(node.id, shard)) {
                    moves.push(Move {
                        node: node.id,
                        shard,
                        action: Action::Unsubscribe,
                    });
                }
            }
        }
        moves
    }

    /// Takes back the new subscriptions that are not yet active. Returns false if no rebalance was
    /// running.
    pub fn cancel_rebalance(&mut self) -> bool {
        if self.running().is_none() {
            return false;
        }
        // A shard that has lost an old subscriber needs its new ones, even if they are recovering.
        let handed_over: BTreeSet<_> = self
            .moves()
            .filter(|&step| step.action == Action::Unsubscribe && self.is_done(step))
            .map(|step| step.shard)
            .collect();
        for step in self.moves().collect_vec() {
            let is_unfinished = step.action == Action::Subscribe && !self.is_done(step);
            if is_unfinished && !handed_over.contains(&step.shard) {
                self.unsubscribe(step.node, step.shard);
            }
        }
        self.layout.rebalance.state = RebalanceState::Cancelled;
        true
    }

    /// Changes the shard count. Each new shard takes the subscribers of the old one in which it
    /// starts. Containers keep the shard that they had.
    pub fn reshard(&mut self, shard_count: u32) {
        self.cancel_rebalance();
        let before = self.clone();
        self.layout.shard_count = shard_count;
        self.layout.rebalance = Rebalance::default();
        let shards = self.shard_ids().collect_vec();
        for node in self.nodes.values_mut() {
            let old_subscriptions = std::mem::take(&mut node.subscriptions);
            for &shard in &shards {
                if let Some(&subscription) = old_subscriptions.get(&before.home_of(shard)) {
                    node.subscriptions.insert(shard, subscription);
                }
            }
        }
    }

    /// Draws the consequences of a change: drops the subscriptions that have been replaced, elects
    /// primaries, and ends a rebalance that is done.
    pub(crate) fn settle(&mut self) {
        let (dropped, added): (Vec<_>, Vec<_>) = self
            .moves()
            .partition(|step| step.action == Action::Unsubscribe);
        let waiting_shards: BTreeSet<_> = added
            .into_iter()
            .filter(|&step| !self.is_done(step) || !self.is_up(step.node))
            .map(|step| step.shard)
            .collect();
        for step in dropped {
            if !waiting_shards.contains(&step.shard) {
                self.unsubscribe(step.node, step.shard);
            }
        }
        self.elect_primaries();
        if self.running().is_some() && waiting_shards.is_empty() {
            self.layout.k_safety = self.pending_k_safety().or(self.layout.k_safety);
            self.layout.rebalance.state = RebalanceState::Complete;
            self.balance_primaries();
        }
    }
}

/// Whether a node is up, both in the catalog and in the cluster as the caller's node has `seen` it.
fn is_reachable(node: &Node, seen: &Cluster) -> bool {
    node.is_up() && seen.node(node.id).is_none_or(Node::is_up)
}
