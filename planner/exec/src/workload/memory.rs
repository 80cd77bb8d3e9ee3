//! Counts the memory of a node's operators, by pool and by statement.
//!
//! An operator that can spill never gets more than it leaves free. So however many of them are at
//! work, there is room for the next, and for those that cannot spill.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytesize::ByteSize;
use covey_sql::error::{Error, SqlState};
use covey_storage::catalog::{Catalog, Pool};
use covey_storage::ids::ObjectId;
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use parking_lot::Mutex;

use super::{RESERVABLE_PERCENT, find_pool};
use crate::trace::RequestId;

/// An operator that can spill may always have this much, without which it could not get on.
const MIN_SPILLABLE_BYTES: u64 = 4 << 20;
/// An operator that cannot spill may always have this much, so that others cannot make a small
/// query fail.
const MIN_UNSPILLABLE_BYTES: u64 = 1 << 20;

/// These are the bytes in use, by whoever uses any.
struct Totals<K>(BTreeMap<K, u64>);

impl<K: Ord> Totals<K> {
    fn new() -> Self {
        Self(BTreeMap::new())
    }

    fn get(&self, key: &K) -> u64 {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn sum(&self) -> u64 {
        self.0.values().sum()
    }

    fn add(&mut self, key: K, bytes: i64) {
        let total = self.get(&key).saturating_add_signed(bytes);
        if total == 0 {
            self.0.remove(&key);
        } else {
            self.0.insert(key, total);
        }
    }
}

struct Usage {
    by_pool: Totals<ObjectId>,
    by_request: Totals<Option<RequestId>>,
}

pub(super) struct NodeMemory {
    pub(super) limit_bytes: u64,
    /// Statements share this part of the limit.
    pub(super) capacity_bytes: u64,
    usage: Mutex<Usage>,
}

impl NodeMemory {
    /// Statements get half of the limit. Containers take three eighths, and an eighth is left for
    /// what nothing counts.
    pub(super) fn new(limit_bytes: u64) -> Self {
        let usage = Usage {
            by_pool: Totals::new(),
            by_request: Totals::new(),
        };
        Self {
            limit_bytes,
            capacity_bytes: limit_bytes / 2,
            usage: Mutex::new(usage),
        }
    }

    pub(super) fn max_bytes(&self, pool: &Pool) -> u64 {
        match pool.max_memory_size {
            Some(max) => max.bytes_of(self.capacity_bytes).min(self.capacity_bytes),
            None => self.capacity_bytes,
        }
    }

    pub(super) fn used_bytes(&self, pool: ObjectId) -> u64 {
        self.usage.lock().by_pool.get(&pool)
    }

    /// Works out what each pool keeps for itself on this node. The sizes were checked against some
    /// node's limit, and this one's may be lower, so they are scaled down if they do not fit.
    fn pool_reserves(&self, catalog: &Catalog) -> Vec<PoolReserve> {
        let mut reserves = Vec::new();
        // Starting from 1 avoids a division by zero.
        let mut total_bytes = 1.0;
        for (object, limits) in catalog.objects().pools() {
            let bytes = limits.memory_size.bytes_of(self.capacity_bytes);
            total_bytes += bytes as f64;
            reserves.push(PoolReserve {
                pool: object.id,
                bytes,
            });
        }
        let reservable_bytes = self.capacity_bytes / 100 * RESERVABLE_PERCENT;
        let scale = (reservable_bytes as f64 / total_bytes).min(1.0);
        for reserve in &mut reserves {
            reserve.bytes = (reserve.bytes as f64 * scale) as u64;
        }
        reserves
    }
}

/// No other pool may use these bytes.
struct PoolReserve {
    pool: ObjectId,
    bytes: u64,
}

/// A statement may still take this much under its pool's limit, and this much under the node's.
#[derive(Clone, Copy)]
struct FreeBytes {
    in_pool: u64,
    in_node: u64,
}

/// One statement reserves the node's memory through this, within the limits that its pool had when
/// it began.
pub(super) struct StatementMemory {
    node: Arc<NodeMemory>,
    pool: ObjectId,
    pool_name: String,
    request: Option<RequestId>,
    pool_max_bytes: u64,
    /// Past its budget, the statement spills.
    budget_bytes: u64,
    reserves: Vec<PoolReserve>,
}

impl StatementMemory {
    pub(super) fn new(
        node: Arc<NodeMemory>,
        catalog: &Catalog,
        pool: ObjectId,
        request: Option<RequestId>,
    ) -> Self {
        let found = find_pool(catalog, pool);
        let pool_max_bytes = node.max_bytes(&found.limits);
        let planned_concurrency = found.limits.planned_concurrency.unwrap_or(1);
        Self {
            pool,
            pool_name: found.name.into(),
            request,
            pool_max_bytes,
            budget_bytes: pool_max_bytes / u64::from(planned_concurrency),
            reserves: node.pool_reserves(catalog),
            node,
        }
    }

    fn record(&self, usage: &mut Usage, bytes: i64) {
        usage.by_pool.add(self.pool, bytes);
        usage.by_request.add(self.request, bytes);
    }

    fn free_bytes(&self, usage: &Usage) -> FreeBytes {
        let mut unavailable_bytes = usage.by_pool.sum();
        let mut unused_reserve_bytes = 0;
        for reserve in &self.reserves {
            let unused_bytes = reserve
                .bytes
                .saturating_sub(usage.by_pool.get(&reserve.pool));
            unavailable_bytes += unused_bytes;
            if reserve.pool == self.pool {
                unused_reserve_bytes += unused_bytes;
            }
        }
        let shared_bytes = self.node.capacity_bytes.saturating_sub(unavailable_bytes);
        FreeBytes {
            in_pool: self
                .pool_max_bytes
                .saturating_sub(usage.by_pool.get(&self.pool)),
            in_node: unused_reserve_bytes + shared_bytes,
        }
    }

    fn may_grow(
        &self,
        reservation: &MemoryReservation,
        added_bytes: u64,
        usage: &Usage,
        free: FreeBytes,
    ) -> bool {
        let consumer = reservation.consumer();
        let new_bytes = reservation.size() as u64 + added_bytes;
        let free_bytes = free.in_pool.min(free.in_node);
        if consumer.can_spill() {
            let leaves_as_much_free = new_bytes + added_bytes <= free_bytes;
            let statement_bytes = usage.by_request.get(&self.request) + added_bytes;
            let is_within_budget = statement_bytes <= self.budget_bytes;
            return new_bytes <= MIN_SPILLABLE_BYTES || (leaves_as_much_free && is_within_budget);
        }
        // A merge holds only a batch or two of each sort below it, and those may have taken all
        // there is.
        let is_merge = consumer.name().starts_with("SortPreservingMergeExec");
        is_merge || new_bytes <= MIN_UNSPILLABLE_BYTES || added_bytes <= free_bytes
    }

    /// Makes the error for a refused reservation, which names the tighter of the two limits.
    fn out_of_memory(&self, free: FreeBytes) -> Error {
        let limit = if free.in_pool < free.in_node {
            let size = ByteSize(self.pool_max_bytes);
            format!(
                "MAXMEMORYSIZE of resource pool \"{}\" is {size}",
                self.pool_name
            )
        } else {
            let size = ByteSize(self.node.limit_bytes).display().si();
            format!("--memory-limit is {size}, of which statements share half")
        };
        SqlState::OUT_OF_MEMORY
            .error(format!("out of memory: {limit}"))
            .with_detail(
                "The statement needs more at once than is free, \
                 for work that cannot spill to disk.",
            )
            .with_hint("Raise the limit, or run it when fewer others do.")
    }
}

impl MemoryPool for StatementMemory {
    fn name(&self) -> &str {
        &self.pool_name
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.record(&mut self.node.usage.lock(), bytes as i64);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.record(&mut self.node.usage.lock(), -(bytes as i64));
    }

    fn try_grow(
        &self,
        reservation: &MemoryReservation,
        bytes: usize,
    ) -> datafusion::error::Result<()> {
        let mut usage = self.node.usage.lock();
        let free = self.free_bytes(&usage);
        if !self.may_grow(reservation, bytes as u64, &usage, free) {
            let error = self.out_of_memory(free);
            return Err(DataFusionError::ResourcesExhausted(error.ship()));
        }
        self.record(&mut usage, bytes as i64);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.node.used_bytes(self.pool) as usize
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.pool_max_bytes as usize)
    }
}

impl fmt::Display for StatementMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pool_name)
    }
}

impl fmt::Debug for StatementMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StatementMemory")
            .field(&self.pool_name)
            .finish()
    }
}
