//! Admission control: gives out a node's slots, first by the priority of a statement's pool, and
//! then by its arrival.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::Pool;
use covey_storage::ids::ObjectId;
use covey_storage::log::CommitLog;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::{NamedPool, find_pool};

/// A waiter looks this often for a change to its pool, which any node may have made.
const RECHECK_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct AdmissionQueue {
    log: Arc<CommitLog>,
    slot_count: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Each pool that runs any statements has their number here.
    running: BTreeMap<ObjectId, usize>,
    /// Waiters are keyed by the numbers of their tickets, and so are in order of arrival.
    waiting: BTreeMap<u64, Waiter>,
    ticket_count: u64,
}

struct Waiter {
    pool: ObjectId,
    admission: oneshot::Sender<()>,
}

pub(super) struct StatementCounts {
    pub(super) running: usize,
    pub(super) queued: usize,
}

/// A ticket holds a slot in a pool, or a position in the queue for one. Dropping it gives that up.
pub struct Ticket {
    queue: Arc<AdmissionQueue>,
    pub pool: ObjectId,
    number: u64,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        let was_waiting = state.waiting.remove(&self.number).is_some();
        if !was_waiting {
            state.free_slot(self.pool);
            self.queue.admit_waiters(&mut state);
        }
    }
}

impl State {
    fn running_count(&self, pool: ObjectId) -> usize {
        self.running.get(&pool).copied().unwrap_or(0)
    }

    fn take_slot(&mut self, pool: ObjectId) {
        *self.running.entry(pool).or_default() += 1;
    }

    fn free_slot(&mut self, pool: ObjectId) {
        if let Some(count) = self.running.get_mut(&pool) {
            *count -= 1;
            if *count == 0 {
                self.running.remove(&pool);
            }
        }
    }
}

fn is_system_pool(pool: ObjectId) -> bool {
    pool == ObjectId::SYSQUERY_POOL || pool == ObjectId::TM_POOL
}

impl AdmissionQueue {
    pub(super) fn new(log: Arc<CommitLog>, slot_count: usize) -> Self {
        Self {
            log,
            slot_count,
            state: Mutex::default(),
        }
    }

    pub(super) fn counts(&self, pool: ObjectId) -> StatementCounts {
        let state = self.state.lock();
        let waiters = state.waiting.values();
        StatementCounts {
            running: state.running_count(pool),
            queued: waiters.filter(|waiter| waiter.pool == pool).count(),
        }
    }

    /// Takes a slot even if none is free.
    pub(super) fn admit_at_once(self: &Arc<Self>, pool: ObjectId) -> Ticket {
        let mut state = self.state.lock();
        state.take_slot(pool);
        self.new_ticket(&mut state, pool)
    }

    pub(super) async fn wait_for_slot(self: &Arc<Self>, pool: ObjectId) -> Result<Ticket> {
        let arrived = Instant::now();
        let (admission, mut admitted) = oneshot::channel();
        let ticket = self.enqueue(Waiter { pool, admission });
        while admitted.try_recv().is_err() {
            let wait = self.remaining_wait(pool, arrived)?.min(RECHECK_INTERVAL);
            if timeout(wait, &mut admitted).await.is_ok() {
                break;
            }
            self.admit_waiters(&mut self.state.lock());
        }
        Ok(ticket)
    }

    fn enqueue(self: &Arc<Self>, waiter: Waiter) -> Ticket {
        let mut state = self.state.lock();
        let ticket = self.new_ticket(&mut state, waiter.pool);
        state.waiting.insert(ticket.number, waiter);
        self.admit_waiters(&mut state);
        ticket
    }

    fn new_ticket(self: &Arc<Self>, state: &mut State, pool: ObjectId) -> Ticket {
        state.ticket_count += 1;
        Ticket {
            queue: self.clone(),
            pool,
            number: state.ticket_count,
        }
    }

    /// Says how much longer a statement may wait, or fails if it may not.
    fn remaining_wait(&self, pool: ObjectId, arrived: Instant) -> Result<Duration> {
        let catalog = self.log.cached();
        let NamedPool { name, limits } = find_pool(&catalog, pool);
        if limits.max_concurrency == Some(0) {
            return Err(refusal(name, "runs nothing, since its MAXCONCURRENCY is 0"));
        }
        let max_wait = limits
            .queue_timeout_micros
            .map_or(Duration::MAX, Duration::from_micros);
        max_wait.checked_sub(arrived.elapsed()).ok_or_else(|| {
            let cause =
                format!("had no room for the statement within its QUEUETIMEOUT of {max_wait:?}");
            refusal(name, &cause)
        })
    }

    /// Gives a slot to every waiter for which there is one.
    fn admit_waiters(&self, state: &mut State) {
        let catalog = self.log.cached();
        let mut candidates = Vec::new();
        for (&number, waiter) in &state.waiting {
            candidates.push((number, waiter.pool, find_pool(&catalog, waiter.pool).limits));
        }
        // The sort is stable, so waiters of one priority stay in order of arrival.
        candidates.sort_by_key(|(_, _, limits)| Reverse(limits.priority));
        for (number, pool, limits) in candidates {
            if self.has_free_slot(state, pool, &limits)
                && let Some(waiter) = state.waiting.remove(&number)
            {
                state.take_slot(pool);
                // If the waiter has gone, dropping its ticket frees the slot.
                waiter.admission.send(()).ok();
            }
        }
    }

    /// The system's pools and the users' each have all the slots, so that the node's own work does
    /// not wait for its users', nor theirs for it.
    fn has_free_slot(&self, state: &State, pool: ObjectId, limits: &Pool) -> bool {
        let taken_count: usize = state
            .running
            .iter()
            .filter(|&(&other, _)| is_system_pool(other) == is_system_pool(pool))
            .map(|(_, count)| count)
            .sum();
        let is_pool_full = limits
            .max_concurrency
            .is_some_and(|max| state.running_count(pool) >= max as usize);
        taken_count < self.slot_count && !is_pool_full
    }
}

fn refusal(pool_name: &str, cause: &str) -> Error {
    SqlState::INSUFFICIENT_RESOURCES
        .error(format!("resource pool \"{pool_name}\" {cause}"))
        .with_hint("See resource_pool_status, and ALTER RESOURCE POOL.")
}
