//! Counts the memory of a node's operators, by pool and by statement.
//!
//! An operator that can spill never gets more than it leaves free. So however many of them are at work, there is room
//! for the next, and for those that cannot spill.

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

use super::{RESERVABLE_PERCENT, pool_in};
use crate::trace::RequestId;

/// An operator that can spill may always have this much, without which it could not get on.
const LEAST_BYTES: u64 = 4 << 20;
/// One that cannot may always have this much, so that others cannot make a small query fail.
const SMALL_BYTES: u64 = 1 << 20;

#[derive(Default)]
struct Uses {
    by_pool: BTreeMap<ObjectId, u64>,
    by_request: BTreeMap<Option<RequestId>, u64>,
}

pub(super) struct Ledger {
    pub(super) limit_bytes: u64,
    pub(super) capacity_bytes: u64,
    uses: Mutex<Uses>,
}

/// One statement's view of the ledger, on the terms that its pool had when it began.
pub(super) struct Account {
    ledger: Arc<Ledger>,
    pool: ObjectId,
    pool_name: String,
    request: Option<RequestId>,
    max_bytes: u64,
    /// Past this, the statement spills.
    budget_bytes: u64,
    /// What each pool keeps for itself.
    reserved: Vec<(ObjectId, u64)>,
}

fn add<K: Ord + Copy>(totals: &mut BTreeMap<K, u64>, key: K, bytes: i64) {
    let total = totals
        .remove(&key)
        .unwrap_or(0)
        .saturating_add_signed(bytes);
    totals.extend((total > 0).then_some((key, total)));
}

impl Ledger {
    /// Containers take three eighths of the limit, and an eighth is left for what nothing counts.
    pub(super) fn new(limit_bytes: u64) -> Self {
        Self {
            limit_bytes,
            capacity_bytes: limit_bytes / 2,
            uses: Mutex::default(),
        }
    }

    pub(super) fn max_bytes(&self, pool: &Pool) -> u64 {
        pool.max_memory_size
            .map_or(u64::MAX, |max| max.bytes_of(self.capacity_bytes))
            .min(self.capacity_bytes)
    }

    pub(super) fn used_bytes(&self, pool: ObjectId) -> u64 {
        self.uses.lock().by_pool.get(&pool).copied().unwrap_or(0)
    }

    pub(super) fn account(
        self: &Arc<Self>,
        catalog: &Catalog,
        pool: ObjectId,
        request: Option<RequestId>,
    ) -> Account {
        let (name, terms) = pool_in(catalog, pool);
        let wanted = || {
            catalog
                .objects()
                .pools()
                .map(|(own, terms)| (own.id, terms.memory_size.bytes_of(self.capacity_bytes)))
        };
        // The sizes were checked against some node's limit, and this one's may be lower.
        let total = wanted().fold(1.0, |total, (_, bytes)| total + bytes as f64);
        let share = ((self.capacity_bytes / 100 * RESERVABLE_PERCENT) as f64 / total).min(1.0);
        let max_bytes = self.max_bytes(&terms);
        Account {
            ledger: self.clone(),
            pool,
            pool_name: name.into(),
            request,
            max_bytes,
            budget_bytes: max_bytes / u64::from(terms.planned_concurrency.unwrap_or(1)),
            reserved: wanted()
                .map(|(id, bytes)| (id, (bytes as f64 * share) as u64))
                .collect(),
        }
    }
}

impl Account {
    fn record(&self, uses: &mut Uses, bytes: i64) {
        add(&mut uses.by_pool, self.pool, bytes);
        add(&mut uses.by_request, self.request, bytes);
    }

    /// What the pool's own limit leaves, and what the node's does.
    fn free_bytes(&self, uses: &Uses) -> [u64; 2] {
        let used = |pool| uses.by_pool.get(&pool).copied().unwrap_or(0);
        let unused = self
            .reserved
            .iter()
            .map(|&(pool, bytes)| (pool, bytes.saturating_sub(used(pool))));
        let own: u64 = unused
            .clone()
            .filter(|(pool, _)| *pool == self.pool)
            .map(|(_, bytes)| bytes)
            .sum();
        let taken = uses
            .by_pool
            .values()
            .copied()
            .chain(unused.map(|(_, bytes)| bytes))
            .sum();
        [
            self.max_bytes.saturating_sub(used(self.pool)),
            own + self.ledger.capacity_bytes.saturating_sub(taken),
        ]
    }

    fn refusal(&self, is_of_pool: bool) -> Error {
        let limit = match is_of_pool {
            true => format!(
                "MAXMEMORYSIZE of resource pool \"{}\" is {}",
                self.pool_name,
                ByteSize(self.max_bytes)
            ),
            false => format!(
                "--memory-limit is {}, of which statements share half",
                ByteSize(self.ledger.limit_bytes).display().si()
            ),
        };
        (SqlState::OUT_OF_MEMORY.error(format!("out of memory: {limit}")))
            .with_detail("The statement needs more at once than is free, for work that cannot spill to disk.")
            .with_hint("Raise the limit, or run it when fewer others do.")
    }
}

impl MemoryPool for Account {
    fn name(&self) -> &str {
        &self.pool_name
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.record(&mut self.ledger.uses.lock(), bytes as i64);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.record(&mut self.ledger.uses.lock(), -(bytes as i64));
    }

    fn try_grow(
        &self,
        reservation: &MemoryReservation,
        bytes: usize,
    ) -> datafusion::error::Result<()> {
        let (mut uses, more) = (self.ledger.uses.lock(), bytes as u64);
        let ([in_pool, in_node], size) = (self.free_bytes(&uses), reservation.size() as u64 + more);
        let is_within_budget =
            || uses.by_request.get(&self.request).unwrap_or(&0) + more <= self.budget_bytes;
        let fits = match reservation.consumer().can_spill() {
            true => {
                size <= LEAST_BYTES || size + more <= in_pool.min(in_node) && is_within_budget()
            }
            // It holds only a batch or two of each sort below it, which may have taken all there is.
            false
                if reservation
                    .consumer()
                    .name()
                    .starts_with("SortPreservingMergeExec") =>
            {
                true
            }
            false => size <= SMALL_BYTES || more <= in_pool.min(in_node),
        };
        if !fits {
            return Err(DataFusionError::ResourcesExhausted(
                self.refusal(in_pool < in_node).ship(),
            ));
        }
        self.record(&mut uses, bytes as i64);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.ledger.used_bytes(self.pool) as usize
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.max_bytes as usize)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pool_name)
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.pool_name).finish()
    }
}
