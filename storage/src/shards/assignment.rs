//! Decides which nodes should subscribe to which segment shards.
//!
//! In order of weight: each shard has its copies, in different fault groups; each node has a shard; loads are even;
//! and present subscriptions stay, because a new one starts with a cold depot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::catalog::{Cluster, Node};
use crate::ids::{NodeId, ShardId};

struct Member<'a> {
    node: &'a Node,
    /// Outermost first.
    groups: Vec<&'a str>,
    shards: BTreeSet<ShardId>,
}

/// Nodes among which shards are shared out. They are named by their places in `members`.
struct Pool<'a> {
    members: Vec<Member<'a>>,
    holders: BTreeMap<ShardId, BTreeSet<usize>>,
}

/// A fault group with a node for each shard gets `copies` of every shard to itself.
pub(crate) fn assign(
    cluster: &Cluster,
    nodes: &[&Node],
    copies: usize,
) -> BTreeSet<(NodeId, ShardId)> {
    let mut rest = nodes
        .iter()
        .map(|&node| Member {
            node,
            groups: cluster.groups_of(node),
            shards: BTreeSet::new(),
        })
        .collect_vec();
    let innermost_first: BTreeSet<_> = rest
        .iter()
        .flat_map(|member| (0..).map(Reverse).zip(member.groups.iter().copied()))
        .collect();
    let mut pools = Vec::new();
    for (_, group) in innermost_first {
        if rest
            .iter()
            .filter(|member| member.groups.contains(&group))
            .count()
            >= cluster.shard_count().max(copies)
        {
            pools.push((
                rest.extract_if(.., |member| member.groups.contains(&group))
                    .collect_vec(),
                copies,
            ));
        }
    }
    // Every shard should outlive the loss of any one group.
    let rest_copies = [copies, 1].get(pools.len()).copied().unwrap_or(0);
    pools.push((rest, rest_copies));
    pools
        .into_iter()
        .flat_map(|(members, copies)| Pool::new(cluster, members).share_out(copies))
        .collect()
}

impl<'a> Pool<'a> {
    fn new(cluster: &Cluster, members: Vec<Member<'a>>) -> Self {
        let mut pool = Self {
            members,
            holders: cluster
                .segments()
                .map(|shard| (shard, BTreeSet::new()))
                .collect(),
        };
        for member in 0..pool.members.len() {
            let node = pool.members[member].node;
            node.segments()
                .for_each(|(shard, _)| pool.give(shard, member));
        }
        pool
    }

    fn share_out(mut self, copies: usize) -> Vec<(NodeId, ShardId)> {
        let (node_count, shard_count) = (self.members.len(), self.holders.len());
        let total = (shard_count * copies.min(node_count)).max(node_count);
        let fullest_first = self
            .holders
            .keys()
            .copied()
            .sorted_by_key(|shard| Reverse(self.holders[shard].len()));
        let wanted =
            (0..).map(|rank| total / shard_count + usize::from(rank < total % shard_count));
        let wanted = fullest_first.zip(wanted).collect_vec();

        for &(shard, count) in &wanted {
            while self.holders[&shard].len() > count
                && let Some(worst) = self.worst_holder(shard)
            {
                self.take(shard, worst);
            }
        }
        for &(shard, count) in &wanted {
            while self.holders[&shard].len() < count
                && let Some(best) = self.best_newcomer(shard, None)
            {
                self.give(shard, best);
            }
            while let Some(from) = self.worst_holder(shard)
                && let Some(to) = self.best_newcomer(shard, Some(from))
                && self.crowding(shard, to, Some(from)) < self.crowding(shard, from, None)
            {
                self.take(shard, from);
                self.give(shard, to);
            }
        }
        while let Some((shard, from, to)) = self.evening_move() {
            self.take(shard, from);
            self.give(shard, to);
        }
        self.members
            .iter()
            .flat_map(|member| member.shards.iter().map(|&shard| (member.node.id, shard)))
            .collect()
    }

    fn give(&mut self, shard: ShardId, member: usize) {
        self.holders.entry(shard).or_default().insert(member);
        self.members[member].shards.insert(shard);
    }

    fn take(&mut self, shard: ShardId, member: usize) {
        self.holders.entry(shard).or_default().remove(&member);
        self.members[member].shards.remove(&shard);
    }

    fn load(&self, member: usize) -> usize {
        self.members[member].shards.len()
    }

    fn is_new(&self, shard: ShardId, member: usize) -> bool {
        !self.members[member].node.subscriptions.contains_key(&shard)
    }

    /// How many fault groups a member shares with the shard's other holders, but for one that is `leaving`.
    fn crowding(&self, shard: ShardId, member: usize, leaving: Option<usize>) -> usize {
        let groups = &self.members[member].groups;
        if groups.is_empty() {
            return 0;
        }
        let others = self.holders[&shard]
            .iter()
            .filter(|&&other| other != member && Some(other) != leaving);
        others
            .map(|&other| {
                groups
                    .iter()
                    .zip(&self.members[other].groups)
                    .take_while(|(a, b)| a == b)
                    .count()
            })
            .sum()
    }

    fn worst_holder(&self, shard: ShardId) -> Option<usize> {
        self.holders[&shard]
            .iter()
            .copied()
            .max_by_key(|&member| (self.crowding(shard, member, None), self.load(member)))
    }

    fn best_newcomer(&self, shard: ShardId, leaving: Option<usize>) -> Option<usize> {
        let holders = &self.holders[&shard];
        (0..self.members.len())
            .filter(|member| !holders.contains(member))
            .min_by_key(|&member| (self.crowding(shard, member, leaving), self.load(member)))
    }

    /// A shard to move from a busy member to one with at least two fewer. Only an idle one may crowd a fault group.
    fn evening_move(&self) -> Option<(ShardId, usize, usize)> {
        let by_load = (0..self.members.len())
            .sorted_by_key(|&member| self.load(member))
            .collect_vec();
        let find = |may_crowd: bool| {
            by_load
                .iter()
                .take_while(|&&to| !may_crowd || self.load(to) == 0)
                .find_map(|&to| {
                    let mut busier = by_load
                        .iter()
                        .rev()
                        .take_while(|&&from| self.load(from) > self.load(to) + 1);
                    busier.find_map(|&from| {
                        let spreads = |shard| {
                            self.crowding(shard, to, Some(from)) <= self.crowding(shard, from, None)
                        };
                        let movable = self.members[from]
                            .shards
                            .difference(&self.members[to].shards)
                            .copied();
                        let shard = movable
                            .filter(|&shard| may_crowd || spreads(shard))
                            .min_by_key(|&shard| {
                                (!self.is_new(shard, from), self.is_new(shard, to))
                            })?;
                        Some((shard, from, to))
                    })
                })
        };
        find(false).or_else(|| find(true))
    }
}
