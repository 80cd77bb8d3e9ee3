//! Shares a node's memory and cores among statements, within the limits of their resource pools.
//!
//! A statement is admitted only at its initiator, and its stages on other nodes never queue. So no
//! statement waits while it holds a slot, and admission cannot deadlock. Memory is counted on every
//! node.

mod memory;
mod queue;

use std::path::PathBuf;
use std::sync::Arc;

use covey_sql::error::Result;
use covey_storage::catalog::{Catalog, Pool};
use covey_storage::ids::ObjectId;
use covey_storage::log::CommitLog;
use datafusion::execution::memory_pool::MemoryPool;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use self::memory::{NodeMemory, StatementMemory};
use self::queue::AdmissionQueue;
pub use self::queue::Ticket;
use crate::trace::RequestId;

/// The pools may reserve this much of the memory for statements. The rest is always there to be
/// shared.
pub const RESERVABLE_PERCENT: u64 = 75;
/// A node has a slot for one running statement for each so many bytes. A statement needs about this
/// much for its batches in flight, which nothing counts.
const BYTES_PER_SLOT: u64 = 16 << 20;
const MIN_SLOTS: u64 = 4;

/// These are the resources that a node has for running statements.
pub struct Resources {
    pub parallelism: usize,
    pub memory_limit_bytes: u64,
    pub spill_folder: PathBuf,
    /// These runtimes serve the pools below the highest priority. Each yields the cores to those
    /// before it.
    pub lower_runtimes: Vec<Handle>,
}

pub struct Workload {
    log: Arc<CommitLog>,
    memory: Arc<NodeMemory>,
    queue: Arc<AdmissionQueue>,
    lower_runtimes: Vec<Handle>,
}

/// This is the status of one pool on one node.
#[derive(Serialize, Deserialize)]
pub struct PoolStatus {
    pub name: String,
    pub reserved_bytes: u64,
    pub max_bytes: u64,
    pub used_bytes: u64,
    pub running_count: u64,
    pub queued_count: u64,
}

struct NamedPool<'a> {
    name: &'a str,
    limits: Pool,
}

/// A pool that has been dropped, or that this node has yet to hear of, counts as the general one.
fn find_pool(catalog: &Catalog, id: ObjectId) -> NamedPool<'_> {
    let objects = catalog.objects();
    if let Some(object) = objects.get(id).or(objects.get(ObjectId::GENERAL_POOL))
        && let Some(limits) = object.pool()
    {
        return NamedPool {
            name: &object.name,
            limits: *limits,
        };
    }
    NamedPool {
        name: "",
        limits: Pool::defaults(id),
    }
}

impl Workload {
    pub fn new(log: Arc<CommitLog>, resources: &Resources) -> Self {
        let memory = Arc::new(NodeMemory::new(resources.memory_limit_bytes));
        let slot_count = (memory.capacity_bytes / BYTES_PER_SLOT).max(MIN_SLOTS) as usize;
        let queue = Arc::new(AdmissionQueue::new(log.clone(), slot_count));
        Self {
            log,
            memory,
            queue,
            lower_runtimes: resources.lower_runtimes.clone(),
        }
    }

    pub fn limit_bytes(&self) -> u64 {
        self.memory.limit_bytes
    }

    /// Gives the part of the node's memory limit that is for statements.
    pub fn capacity_bytes(&self) -> u64 {
        self.memory.capacity_bytes
    }

    /// Gives the limits of a pool, as this node last heard of them.
    pub fn pool_limits(&self, pool: ObjectId) -> Pool {
        find_pool(&self.log.cached(), pool).limits
    }

    /// Takes a slot in the pool. The statement waits for a free one, unless it `skips_queue`.
    pub async fn admit(&self, pool: ObjectId, skips_queue: bool) -> Result<Ticket> {
        if skips_queue {
            return Ok(self.queue.admit_at_once(pool));
        }
        self.queue.wait_for_slot(pool).await
    }

    /// Makes the memory pool from which a statement's operators on this node reserve.
    pub fn memory(&self, pool: ObjectId, request: Option<RequestId>) -> Arc<dyn MemoryPool> {
        let catalog = self.log.cached();
        Arc::new(StatementMemory::new(
            self.memory.clone(),
            &catalog,
            pool,
            request,
        ))
    }

    /// Gives the runtime for a pool's plans. The pools of the highest priority have none, since
    /// their plans run where sessions do.
    pub fn runtime(&self, pool: ObjectId) -> Option<&Handle> {
        let catalog = self.log.cached();
        let priority = find_pool(&catalog, pool).limits.priority;
        let is_ranked = |id: ObjectId| id == ObjectId::GENERAL_POOL || !Pool::is_built_in(id);
        let higher_priority_count = catalog
            .objects()
            .pools()
            .filter(|(object, _)| is_ranked(object.id))
            .map(|(_, limits)| limits.priority)
            .filter(|&other| other > priority)
            .unique()
            .count();
        // The lowest priorities share the last runtime, if there are more of them than of runtimes.
        let rank = higher_priority_count.min(self.lower_runtimes.len());
        self.lower_runtimes.get(rank.checked_sub(1)?)
    }

    pub fn statuses(&self) -> Vec<PoolStatus> {
        let catalog = self.log.cached();
        let mut statuses = Vec::new();
        for (object, limits) in catalog.objects().pools() {
            let counts = self.queue.counts(object.id);
            statuses.push(PoolStatus {
                name: object.name.clone(),
                reserved_bytes: limits.memory_size.bytes_of(self.capacity_bytes()),
                max_bytes: self.memory.max_bytes(limits),
                used_bytes: self.memory.used_bytes(object.id),
                running_count: counts.running as u64,
                queued_count: counts.queued as u64,
            });
        }
        statuses
    }
}
