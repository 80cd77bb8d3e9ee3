//! A rebalance is a list of moves in the catalog. No one drives it: each node takes up its new subscriptions, and the
//! commit that makes a shard's last one active drops the old ones. So it goes on if its caller is lost.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Cluster, Node, Readiness};
use crate::ids::{NodeId, ShardId};
use crate::shards::assign;
use crate::{Error, Result};

/// Even with no K-safety, a second subscriber lets a node be drained or replaced with its shards kept warm.
const FEWEST_COPIES: usize = 2;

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
    /// Takes effect at the end.
    k_safety: Option<usize>,
}

impl Cluster {
    pub fn rebalance(&self) -> &Rebalance {
        &self.layout.rebalance
    }

    fn running(&self) -> Option<&Rebalance> {
        Some(self.rebalance()).filter(|rebalance| rebalance.state == RebalanceState::Running)
    }

    pub(super) fn coming_k_safety(&self) -> Option<usize> {
        self.running()?.k_safety
    }

    /// Those of the rebalance that is running.
    pub fn moves(&self) -> impl Iterator<Item = Move> + Clone {
        self.running()
            .into_iter()
            .flat_map(|rebalance| rebalance.moves.iter().copied())
    }

    pub fn is_done(
        &self,
        Move {
            node,
            shard,
            action,
        }: Move,
    ) -> bool {
        match (action, self.subscription(node, shard)) {
            (Action::Unsubscribe, subscription) => subscription.is_none(),
            (_, subscription) => subscription.is_some_and(|own| own.readiness == Readiness::Active),
        }
    }

    /// Whether the rebalance waits for a node that is down.
    pub fn is_rebalance_stalled(&self) -> bool {
        self.moves().any(|each| {
            each.action != Action::Unsubscribe && !self.node(each.node).is_some_and(Node::is_up)
        })
    }

    /// Takes the place of one that is running. Nodes that `seen` has as down get nothing, and keep what they have.
    pub fn start_rebalance(&mut self, seen: &Self) -> Result<()> {
        self.plan_rebalance(seen, self.coming_k_safety())
    }

    /// A higher value starts a rebalance, and waits for its end.
    pub fn set_k_safety(&mut self, k: usize, seen: &Self) -> Result<()> {
        if self.nodes.len() <= 2 * k {
            let (needed, count) = (2 * k + 1, self.nodes.len());
            return Err(Error::Refused(format!(
                "K-safety {k} needs {needed} nodes, and the cluster has {count}"
            )));
        } else if k > 0 && k >= self.k_safety() {
            return self.plan_rebalance(seen, Some(k));
        }
        (self.layout.k_safety, self.layout.rebalance.k_safety) = (Some(k), None);
        Ok(())
    }

    fn plan_rebalance(&mut self, seen: &Self, k_safety: Option<usize>) -> Result<()> {
        self.cancel_rebalance();
        let k = k_safety.unwrap_or(self.k_safety());
        let is_up = |node: &Node| node.is_up() && seen.node(node.id).is_none_or(Node::is_up);
        let permanent = self.nodes().filter(|node| !node.is_ephemeral);
        let takers = permanent.clone().filter(|node| is_up(node)).collect_vec();
        // Those that give up their shards must leave enough copies behind.
        let is_leaving =
            |node: &Node| node.is_ephemeral && is_up(node) && node.segments().next().is_some();
        let needed = if self.nodes().any(is_leaving) {
            k + 1
        } else {
            k_safety.unwrap_or(0) + 1
        };
        if permanent.count() <= k {
            return Err(Error::Refused(format!(
                "K-safety {k} needs at least {} of the nodes to be permanent",
                k + 1
            )));
        } else if takers.len() < needed {
            return Err(Error::Refused(format!(
                "the rebalance needs at least {needed} of the permanent nodes to be up"
            )));
        }

        let target = assign(self, &takers, FEWEST_COPIES.max(k + 1));
        let taken_up =
            target
                .iter()
                .filter_map(|&(node, shard)| match self.subscription(node, shard) {
                    None => Some(Move {
                        node,
                        shard,
                        action: Action::Subscribe,
                    }),
                    Some(own) => (own.readiness != Readiness::Active).then_some(Move {
                        node,
                        shard,
                        action: Action::Recover,
                    }),
                });
        let given_up = (self.nodes().filter(|node| node.is_ephemeral || is_up(node)))
            .flat_map(|node| node.segments().map(|(shard, _)| (node.id, shard)))
            .filter(|pair| !target.contains(pair))
            .map(|(node, shard)| Move {
                node,
                shard,
                action: Action::Unsubscribe,
            });
        let moves = taken_up.chain(given_up).collect_vec();
        target
            .into_iter()
            .for_each(|(node, shard)| self.subscribe(node, shard));
        self.layout.rebalance = Rebalance {
            state: RebalanceState::Running,
            moves,
            k_safety,
        };
        Ok(())
    }

    /// Takes back the new subscriptions that are not yet active. False if no rebalance was running.
    pub fn cancel_rebalance(&mut self) -> bool {
        let handed_over = self
            .moves()
            .filter(|&each| each.action == Action::Unsubscribe && self.is_done(each));
        let handed_over: BTreeSet<_> = handed_over.map(|each| each.shard).collect();
        let is_withdrawn = |each: &Move| {
            each.action == Action::Subscribe
                && !self.is_done(*each)
                && !handed_over.contains(&each.shard)
        };
        for each in self.moves().filter(is_withdrawn).collect_vec() {
            self.unsubscribe(each.node, each.shard);
        }
        let was_running = self.running().is_some();
        if was_running {
            self.layout.rebalance.state = RebalanceState::Cancelled;
        }
        was_running
    }

    /// Each new shard takes the subscribers of the old one in which it starts. Containers keep the shard that they had.
    pub fn reshard(&mut self, shard_count: u32) {
        self.cancel_rebalance();
        let before = self.clone();
        (self.layout.shard_count, self.layout.rebalance) = (shard_count, Rebalance::default());
        let homes = self
            .shard_ids()
            .map(|shard| (shard, before.home_of(shard)))
            .collect_vec();
        for node in self.nodes.values_mut() {
            let inherited = homes
                .iter()
                .filter_map(|(shard, home)| Some((*shard, *node.subscriptions.get(home)?)));
            node.subscriptions = inherited.collect();
        }
    }

    /// Draws the consequences of a change.
    pub(crate) fn settle(&mut self) {
        let (dropped, added): (Vec<_>, Vec<_>) = self
            .moves()
            .partition(|each| each.action == Action::Unsubscribe);
        let is_ready =
            |each: Move| self.is_done(each) && self.node(each.node).is_some_and(Node::is_up);
        let waiting: BTreeSet<_> = added
            .into_iter()
            .filter(|&each| !is_ready(each))
            .map(|each| each.shard)
            .collect();
        for each in dropped
            .into_iter()
            .filter(|each| !waiting.contains(&each.shard))
        {
            self.unsubscribe(each.node, each.shard);
        }
        self.elect_primaries();
        if self.running().is_some() && waiting.is_empty() {
            self.layout.k_safety = self.coming_k_safety().or(self.layout.k_safety);
            self.layout.rebalance.state = RebalanceState::Complete;
            self.even_primaries();
        }
    }
}
