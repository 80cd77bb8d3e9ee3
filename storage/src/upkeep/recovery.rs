//! Takes up subscriptions, after a start, a return or a rebalance.
//!
//! The catalog needs no recovery, since it is read from the log. What takes time is the depot,
//! which is filled in passes while writes go on. The first fetches what the shards' other
//! subscribers keep, and each later one what was committed during the one before. Once little is
//! left, the subscriptions turn active, and the last pass runs online.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::time::SystemTime;

use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Warmer;
use super::warming::Fetch;
use crate::Result;
use crate::catalog::{Node, Parameter, Readiness};
use crate::ids::{ObjectId, ShardId};

/// A backlog of at most this size is left to the online pass.
const LITTLE_BYTES: u64 = 16 << 20;
/// A limit on the passes before a node turns active, since loads may come faster than they can be
/// fetched.
const MAX_OFFLINE_PASSES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Offline,
    Online,
}

/// How much a pass has to fetch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    /// How many tables there are of which the depot had nothing when the pass began.
    pub table_count: u64,
    pub row_count: u64,
    pub file_count: u64,
    pub size_bytes: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pass {
    /// Whether the node has started or returned. Otherwise it was up all along, and a rebalance
    /// gave it shards.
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

impl Warmer {
    /// Warms the depot for the subscriptions that are not active, and activates them. Returns false
    /// if there are none.
    pub(super) async fn take_up_subscriptions(&mut self) -> Result<bool> {
        let shards = self.inactive_shards();
        if shards.is_empty() {
            return Ok(false);
        }
        let is_recovery = shards.contains(&ShardId::REPLICA);
        let mut readiness = Readiness::Pending;
        let mut offline_count = 0;
        if self.warms_before_activation() {
            self.advance(&shards, readiness, Readiness::Passive).await?;
            readiness = Readiness::Passive;
            self.queue_hot_files(&shards).await;
            offline_count = self.run_offline_passes(is_recovery).await;
        }
        self.advance(&shards, readiness, Readiness::Active).await?;
        self.run_pass(is_recovery, offline_count + 1, Phase::Online)
            .await;
        Ok(true)
    }

    /// The shards in which this node, if it is up, is not yet active.
    fn inactive_shards(&self) -> Vec<ShardId> {
        let catalog = self.storage.log.cached();
        let mut shards = Vec::new();
        if let Some(me) = catalog.cluster().node(self.storage.node)
            && me.is_up()
        {
            for (&shard, subscription) in &me.subscriptions {
                if subscription.readiness != Readiness::Active {
                    shards.push(shard);
                }
            }
        }
        shards
    }

    fn warms_before_activation(&self) -> bool {
        let catalog = self.storage.log.cached();
        catalog.parameter(Parameter::EnableDepotWarmingFromPeers) == 1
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

    /// The nodes whose depots show which files of these shards are in use.
    fn peers_to_ask(&self, shards: &[ShardId]) -> Vec<Node> {
        let mut segments = shards.to_vec();
        segments.retain(|&shard| shard != ShardId::REPLICA);
        let mut peers = self.peers.subscribers(&segments);
        // Every node has the replica, so one of them is enough to ask about it.
        if peers.is_empty() {
            let others = self.peers.subscribers(shards);
            if let Some(peer) = others.into_iter().max_by_key(Node::is_active) {
                peers.push(peer);
            }
        }
        peers
    }

    /// Queues the files of these shards that peers keep. The most recently used come first, and
    /// none of them displaces another.
    async fn queue_hot_files(&mut self, shards: &[ShardId]) {
        let peers = self.peers_to_ask(shards);
        let listings = peers.iter().map(|peer| self.peers.files(peer));
        let mut files = futures::future::join_all(listings).await.concat();
        files.sort_by_key(|file| Reverse((file.access_count > 1, file.last_access)));
        self.follow();

        let mut ids = self.due.iter().map(|fetch| fetch.id).collect_vec();
        for file in files {
            if let Some(wanted) = self.wanted.get(&file.id)
                && shards.contains(&wanted.shard)
            {
                ids.push(file.id);
            }
        }
        let depot = self.storage.containers.depot();
        let displaces_before = SystemTime::now();
        self.due = ids
            .into_iter()
            .unique()
            .filter(|&id| !depot.contains(id))
            .map(|id| Fetch {
                id,
                displaces_before,
            })
            .collect();
    }

    /// Runs passes until little is left, and returns how many that took.
    async fn run_offline_passes(&mut self, is_recovery: bool) -> usize {
        for number in 1..=MAX_OFFLINE_PASSES {
            self.run_pass(is_recovery, number, Phase::Offline).await;
            if self.backlog(&self.due, &HashSet::new()).size_bytes <= LITTLE_BYTES {
                return number;
            }
        }
        MAX_OFFLINE_PASSES
    }

    /// Fetches every file that is due, and records its progress. What becomes due meanwhile is left
    /// for the next pass.
    async fn run_pass(&mut self, is_recovery: bool, number: usize, phase: Phase) {
        self.follow();
        let mut queue = std::mem::take(&mut self.due);
        let warm_tables = self.tables_in_depot();
        let at_start = self.backlog(&queue, &warm_tables);
        loop {
            self.passes.record(Pass {
                is_recovery,
                number,
                phase,
                at_start,
                left: self.backlog(&queue, &warm_tables),
                next: self.backlog(&self.due, &warm_tables),
                is_running: !queue.is_empty(),
            });
            if queue.is_empty() {
                return;
            }
            // Counting what is left takes time too, so a long queue is counted less often.
            let batch_count = queue.len().div_ceil(100);
            for fetch in queue.drain(..batch_count) {
                if let Err(error) = self.fetch(fetch).await {
                    tracing::warn!("cannot warm the depot: {error}");
                }
                self.follow();
            }
        }
    }

    /// The tables of which the depot has any file.
    fn tables_in_depot(&self) -> HashSet<ObjectId> {
        let files = self.storage.containers.depot().files();
        let wanted = files.iter().filter_map(|file| self.wanted.get(&file.id));
        wanted.map(|wanted| wanted.table).collect()
    }

    fn backlog(&self, queue: &VecDeque<Fetch>, warm_tables: &HashSet<ObjectId>) -> Backlog {
        let mut backlog = Backlog::default();
        let mut tables = HashSet::new();
        for wanted in queue.iter().filter_map(|fetch| self.wanted.get(&fetch.id)) {
            tables.insert(wanted.table);
            backlog.row_count += wanted.row_count;
            backlog.file_count += 1;
            backlog.size_bytes += wanted.file.size_bytes;
        }
        backlog.table_count = tables.difference(warm_tables).count() as u64;
        backlog
    }
}
