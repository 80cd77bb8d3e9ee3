//! Decides which nodes should subscribe to which segment shards.
//!
//! In order of weight: each shard has its copies, in different fault groups; each node has a shard;
//! loads are even; and present subscriptions stay, because a new one starts with a cold depot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{Cluster, Node};
use crate::ids::{NodeId, ShardId};

struct Member<'a> {
    node: &'a Node,
    /// The node's fault groups, outermost first.
    groups: Vec<&'a str>,
    shards: BTreeSet<ShardId>,
}

/// Nodes among which shards are shared out. They are named by their indexes in `members`.
struct Pool<'a> {
    members: Vec<Member<'a>>,
    holders: BTreeMap<ShardId, BTreeSet<usize>>,
}

/// A subscription that passes from one member of a pool to another.
struct Transfer {
    shard: ShardId,
    from: usize,
    to: usize,
}

/// The subscriptions that `nodes` should have, so that each shard has `copies` subscribers. A fault
/// group with a node for each shard gets that many copies of every shard to itself.
pub(super) fn assign(
    cluster: &Cluster,
    nodes: &[&Node],
    copies: usize,
) -> BTreeSet<(NodeId, ShardId)> {
    let mut unassigned = Vec::new();
    let mut innermost_first = BTreeSet::new();
    for &node in nodes {
        let groups = cluster.groups_of(node);
        for (depth, &group) in groups.iter().enumerate() {
            innermost_first.insert((Reverse(depth), group));
        }
        unassigned.push(Member {
            node,
            groups,
            shards: BTreeSet::new(),
        });
    }

    let mut subscriptions = BTreeSet::new();
    let mut large_group_count = 0;
    for (_, group) in innermost_first {
        let is_in_group = |member: &Member| member.groups.contains(&group);
        let size = unassigned
            .iter()
            .filter(|member| is_in_group(member))
            .count();
        if size >= cluster.shard_count().max(copies) {
            let members = unassigned.extract_if(.., |member| is_in_group(member));
            subscriptions.extend(Pool::new(cluster, members.collect()).share_out(copies));
            large_group_count += 1;
        }
    }
    // Every shard should outlive the loss of any one group.
    let other_copies = match large_group_count {
        0 => copies,
        1 => 1,
        _ => 0,
    };
    subscriptions.extend(Pool::new(cluster, unassigned).share_out(other_copies));
    subscriptions
}

impl<'a> Pool<'a> {
    /// A pool in which each member holds the shards that it subscribes to.
    fn new(cluster: &Cluster, members: Vec<Member<'a>>) -> Self {
        let holders = cluster
            .segments()
            .map(|shard| (shard, BTreeSet::new()))
            .collect();
        let mut pool = Self { members, holders };
        for member in 0..pool.members.len() {
            let node = pool.members[member].node;
            for (shard, _) in node.segments() {
                pool.give(shard, member);
            }
        }
        pool
    }

    fn share_out(mut self, copies: usize) -> Vec<(NodeId, ShardId)> {
        let holder_counts = self.holder_counts(copies);
        for &(shard, count) in &holder_counts {
            while self.holders[&shard].len() > count
                && let Some(worst) = self.worst_holder(shard)
            {
                self.take(shard, worst);
            }
        }
        for &(shard, count) in &holder_counts {
            while self.holders[&shard].len() < count
                && let Some(best) = self.best_newcomer(shard, None)
            {
                self.give(shard, best);
            }
            while let Some(transfer) = self.uncrowding_transfer(shard) {
                self.apply(transfer);
            }
        }
        while let Some(transfer) = self.balancing_transfer() {
            self.apply(transfer);
        }
        self.members
            .iter()
            .flat_map(|member| member.shards.iter().map(|&shard| (member.node.id, shard)))
            .collect()
    }

    /// How many holders each shard should have. Where members outnumber the copies, the extra ones
    /// go to the shards that have most holders already.
    fn holder_counts(&self, copies: usize) -> Vec<(ShardId, usize)> {
        let member_count = self.members.len();
        let shard_count = self.holders.len();
        let total = (shard_count * copies.min(member_count)).max(member_count);
        let fullest_first = self
            .holders
            .iter()
            .sorted_by_key(|(_, holders)| Reverse(holders.len()));
        let mut counts = Vec::new();
        for (rank, (&shard, _)) in fullest_first.enumerate() {
            let mut count = total / shard_count;
            if rank < total % shard_count {
                count += 1;
            }
            counts.push((shard, count));
        }
        counts
    }

    fn apply(&mut self, transfer: Transfer) {
        self.take(transfer.shard, transfer.from);
        self.give(transfer.shard, transfer.to);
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

    /// How many fault groups a member shares with the shard's other holders, but for one that is
    /// `leaving`.
    fn crowding(&self, shard: ShardId, member: usize, leaving: Option<usize>) -> usize {
        let groups = &self.members[member].groups;
        if groups.is_empty() {
            return 0;
        }
        let mut shared_count = 0;
        for &other in &self.holders[&shard] {
            if other != member && Some(other) != leaving {
                let pairs = groups.iter().zip(&self.members[other].groups);
                shared_count += pairs.take_while(|(left, right)| left == right).count();
            }
        }
        shared_count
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

    /// A transfer after which a shard's holders share fewer fault groups.
    fn uncrowding_transfer(&self, shard: ShardId) -> Option<Transfer> {
        let from = self.worst_holder(shard)?;
        let to = self.best_newcomer(shard, Some(from))?;
        let is_better = self.crowding(shard, to, Some(from)) < self.crowding(shard, from, None);
        is_better.then_some(Transfer { shard, from, to })
    }

    /// A transfer from a busy member to one with at least two shards fewer. Only a transfer to an
    /// idle member may crowd a fault group.
    fn balancing_transfer(&self) -> Option<Transfer> {
        let by_load = (0..self.members.len())
            .sorted_by_key(|&member| self.load(member))
            .collect_vec();
        for may_crowd in [false, true] {
            for &to in &by_load {
                if may_crowd && self.load(to) > 0 {
                    break;
                }
                for &from in by_load.iter().rev() {
                    if self.load(from) <= self.load(to) + 1 {
                        break;
                    }
                    if let Some(shard) = self.shard_to_transfer(from, to, may_crowd) {
                        return Some(Transfer { shard, from, to });
                    }
                }
            }
        }
        None
    }

    /// The shard that `from` can best give to `to`: one that is not warm at `from`, or else one
    /// that is warm at `to`.
    fn shard_to_transfer(&self, from: usize, to: usize, may_crowd: bool) -> Option<ShardId> {
        let crowds =
            |shard| self.crowding(shard, to, Some(from)) > self.crowding(shard, from, None);
        let movable = self.members[from]
            .shards
            .difference(&self.members[to].shards);
        movable
            .copied()
            .filter(|&shard| may_crowd || !crowds(shard))
            .min_by_key(|&shard| (!self.is_new(shard, from), self.is_new(shard, to)))
    }
}
