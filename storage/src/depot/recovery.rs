//! Takes up subscriptions, after a start, a return or a rebalance.
//!
//! The catalog needs no recovery, since it is read from the log. What takes time is the depot, which is filled in
//! passes while writes go on. The first fetches what the shards' other subscribers keep, and each later one what was
//! committed during the one before. Once little is left, the subscriptions turn active, and the last pass runs online.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::time::SystemTime;

use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Warmer;
use crate::Result;
use crate::catalog::{Parameter, Readiness};
use crate::ids::{ObjectId, ShardId, StorageId};

const LITTLE_BYTES: u64 = 16 << 20;
/// Loads may come faster than they can be fetched.
const MAX_OFFLINE_PASSES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Offline,
    Online,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// Those of which the depot had nothing when the pass began.
    pub table_count: u64,
    pub row_count: u64,
    pub file_count: u64,
    pub size_bytes: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pass {
    /// If not, the node was up all along, and a rebalance gave it shards.
    pub is_recovery: bool,
    pub number: usize,
    pub phase: Phase,
    pub at_start: Backlog,
    pub left: Backlog,
    /// What has been gathered for the next pass.
    pub next: Backlog,
    pub is_running: bool,
}

impl Pass {
    pub fn percent_complete(&self) -> u64 {
        100 - (self.left.size_bytes * 100).div_ceil(self.at_start.size_bytes.max(1))
    }
}

/// The passes of the last recovery, and of the last rebalance.
#[derive(Default)]
pub struct Passes(Mutex<Vec<Pass>>);

impl Passes {
    pub fn all(&self) -> Vec<Pass> {
        self.0.lock().clone()
    }

    fn record(&self, pass: Pass) {
        let mut passes = self.0.lock();
        passes.retain(|other| other.is_recovery != pass.is_recovery || other.number < pass.number);
        passes.push(pass);
    }
}

type Queue = VecDeque<(StorageId, SystemTime)>;

impl Warmer {
    /// False if all are active already.
    pub(super) async fn take_up_subscriptions(&mut self) -> Result<bool> {
        let (shards, warms) = {
            let catalog = self.storage.log.cached();
            let me = catalog
                .cluster()
                .node(self.storage.node)
                .filter(|me| me.is_up());
            let waiting = me
                .iter()
                .flat_map(|me| &me.subscriptions)
                .filter(|(_, own)| own.readiness != Readiness::Active);
            (
                waiting.map(|(&shard, _)| shard).collect_vec(),
                catalog.parameter(Parameter::EnableDepotWarmingFromPeers) == 1,
            )
        };
        if shards.is_empty() {
            return Ok(false);
        }
        let (is_recovery, mut number) = (shards.contains(&ShardId::REPLICA), 1);
        if warms {
            self.advance(&shards, Readiness::Pending, Readiness::Passive)
                .await?;
            self.queue_hot_files(&shards).await;
            while number == 1
                || number <= MAX_OFFLINE_PASSES
                    && self.backlog(&self.due, &HashSet::new()).size_bytes > LITTLE_BYTES
            {
                self.pass(is_recovery, number, Phase::Offline).await;
                number += 1;
            }
        }
        self.advance(
            &shards,
            if warms {
                Readiness::Passive
            } else {
                Readiness::Pending
            },
            Readiness::Active,
        )
        .await?;
        self.pass(is_recovery, number, Phase::Online).await;
        Ok(true)
    }

    async fn advance(&self, shards: &[ShardId], from: Readiness, to: Readiness) -> Result<()> {
        let storage = &self.storage;
        storage
            .change_cluster(|cluster| {
                cluster.advance(storage.incarnation, shards, from, to);
                Ok(())
            })
            .await
    }

    /// The most recently used come first, and none of them displaces another.
    async fn queue_hot_files(&mut self, shards: &[ShardId]) {
        let segments = shards
            .iter()
            .copied()
            .filter(|&shard| shard != ShardId::REPLICA)
            .collect_vec();
        let mut peers = self.peers.subscribers(&segments);
        // Every node has the replica, and need not be asked.
        if peers.is_empty() {
            peers.extend(
                self.peers
                    .subscribers(shards)
                    .into_iter()
                    .max_by_key(|node| node.is_active()),
            );
        }
        let files = futures::future::join_all(peers.iter().map(|peer| self.peers.files(peer)))
            .await
            .concat();
        self.follow();
        let hottest_first = files
            .iter()
            .sorted_by_key(|file| Reverse((file.access_count > 1, file.last_access)));
        let is_ours = |id: &StorageId| {
            self.wanted
                .get(id)
                .is_some_and(|wanted| shards.contains(&wanted.shard))
        };
        let ids = self
            .due
            .iter()
            .map(|&(id, _)| id)
            .chain(hottest_first.map(|file| file.id).filter(is_ours));
        let (depot, now) = (self.storage.containers.depot(), SystemTime::now());
        self.due = ids
            .unique()
            .filter(|&id| !depot.contains(id))
            .map(|id| (id, now))
            .collect();
    }

    async fn pass(&mut self, is_recovery: bool, number: usize, phase: Phase) {
        self.follow();
        let (mut queue, files) = (
            std::mem::take(&mut self.due),
            self.storage.containers.depot().files(),
        );
        let known: HashSet<_> = files
            .iter()
            .filter_map(|file| Some(self.wanted.get(&file.id)?.table))
            .collect();
        let at_start = self.backlog(&queue, &known);
        loop {
            let (left, next) = (
                self.backlog(&queue, &known),
                self.backlog(&self.due, &known),
            );
            self.passes.record(Pass {
                is_recovery,
                number,
                phase,
                at_start,
                left,
                next,
                is_running: !queue.is_empty(),
            });
            if queue.is_empty() {
                return;
            }
            // Counting what is left takes time too, so a long queue is counted less often.
            for (id, displaces_before) in queue.drain(..queue.len().div_ceil(100)) {
                if let Err(error) = self.fetch(id, displaces_before).await {
                    tracing::warn!("cannot warm the depot: {error}");
                }
                self.follow();
            }
        }
    }

    fn backlog(&self, queue: &Queue, known: &HashSet<ObjectId>) -> Backlog {
        let files = || queue.iter().filter_map(|(id, _)| self.wanted.get(id));
        Backlog {
            table_count: files()
                .map(|each| each.table)
                .filter(|table| !known.contains(table))
                .unique()
                .count() as u64,
            row_count: files().map(|each| each.row_count).sum(),
            file_count: files().count() as u64,
            size_bytes: files().map(|each| each.file.size_bytes).sum(),
        }
    }
}
