//! Shares a node's memory and cores among statements, on the terms of their resource pools.
//!
//! A statement is admitted only at its initiator, and its stages on other nodes never queue. So no statement waits
//! while it holds a place, and admission cannot deadlock. Memory is counted on every node.

mod memory;
mod queue;

use std::sync::Arc;

use covey_sql::error::Result;
use covey_storage::catalog::{Catalog, Pool};
use covey_storage::ids::ObjectId;
use covey_storage::log::CommitLog;
use datafusion::execution::memory_pool::MemoryPool;
use itertools::Itertools;
use memory::Ledger;
use queue::Queue;
pub use queue::Ticket;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::trace::RequestId;

/// The pools may reserve this much of the memory for statements. The rest is always there to be shared.
pub const RESERVABLE_PERCENT: u64 = 75;
/// About what a statement needs for its batches in flight, which nothing counts.
const PLACE_BYTES: u64 = 16 << 20;
const FEWEST_PLACES: u64 = 4;

/// What a node has to work with.
pub struct Resources {
    pub parallelism: usize,
    pub memory_limit_bytes: u64,
    pub spill_folder: std::path::PathBuf,
    /// For the pools below the highest priority. Each yields the cores to those before it.
    pub lower_runtimes: Vec<Handle>,
}

pub struct Workload {
    log: Arc<CommitLog>,
    ledger: Arc<Ledger>,
    queue: Arc<Queue>,
    lower_runtimes: Vec<Handle>,
}

/// Of one pool on one node.
#[derive(Serialize, Deserialize)]
pub struct PoolStatus {
    pub name: String,
    pub reserved_bytes: u64,
    pub max_bytes: u64,
    pub used_bytes: u64,
    pub running_count: u64,
    pub queued_count: u64,
}

/// A pool that has been dropped, or that this node has yet to hear of, counts as the general one.
fn pool_in(catalog: &Catalog, id: ObjectId) -> (&str, Pool) {
    let object = catalog
        .objects()
        .get(id)
        .or(catalog.objects().get(ObjectId::GENERAL_POOL));
    object
        .and_then(|object| Some((object.name.as_str(), *object.pool()?)))
        .unwrap_or(("", Pool::defaults(id)))
}

impl Workload {
    pub fn new(log: Arc<CommitLog>, resources: &Resources) -> Self {
        let ledger = Arc::new(Ledger::new(resources.memory_limit_bytes));
        let place_count = (ledger.capacity_bytes / PLACE_BYTES).max(FEWEST_PLACES) as usize;
        let queue = Arc::new(Queue::new(log.clone(), place_count));
        Self {
            log,
            ledger,
            queue,
            lower_runtimes: resources.lower_runtimes.clone(),
        }
    }

    pub fn limit_bytes(&self) -> u64 {
        self.ledger.limit_bytes
    }

    /// The part of the limit that is for statements.
    pub fn capacity_bytes(&self) -> u64 {
        self.ledger.capacity_bytes
    }

    pub fn terms(&self, pool: ObjectId) -> Pool {
        pool_in(&self.log.cached(), pool).1
    }

    /// Waits for a place in the pool, unless it `skips_queue`.
    pub async fn admit(&self, pool: ObjectId, skips_queue: bool) -> Result<Ticket> {
        self.queue.enter(pool, skips_queue).await
    }

    /// Where a statement's operators on this node get their memory.
    pub fn memory(&self, pool: ObjectId, request: Option<RequestId>) -> Arc<dyn MemoryPool> {
        Arc::new(self.ledger.account(&self.log.cached(), pool, request))
    }

    /// `None` for the pools of the highest priority, whose plans run where sessions do.
    pub fn runtime(&self, pool: ObjectId) -> Option<&Handle> {
        let catalog = self.log.cached();
        let is_ranked = |id: ObjectId| id == ObjectId::GENERAL_POOL || !Pool::is_built_in(id);
        let own = pool_in(&catalog, pool).1.priority;
        let ranked = catalog
            .objects()
            .pools()
            .filter(|(object, _)| is_ranked(object.id));
        let above = ranked
            .map(|(_, other)| other.priority)
            .filter(|&other| other > own)
            .unique()
            .count();
        self.lower_runtimes
            .get(above.min(self.lower_runtimes.len()).checked_sub(1)?)
    }

    pub fn statuses(&self) -> Vec<PoolStatus> {
        let (catalog, capacity) = (self.log.cached(), self.capacity_bytes());
        let statuses = catalog.objects().pools().map(|(object, pool)| {
            let [running_count, queued_count] = self.queue.counts(object.id);
            PoolStatus {
                name: object.name.clone(),
                reserved_bytes: pool.memory_size.bytes_of(capacity),
                max_bytes: self.ledger.max_bytes(pool),
                used_bytes: self.ledger.used_bytes(object.id),
                running_count,
                queued_count,
            }
        });
        statuses.collect()
    }
}
