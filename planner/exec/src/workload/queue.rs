//! Gives out a node's places: first by the priority of a statement's pool, and then by its arrival.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use covey_sql::error::{Error, Result, SqlState};
use covey_storage::ids::ObjectId;
use covey_storage::log::CommitLog;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::pool_in;

/// A waiter looks this often for a change to its pool, which any node may have made.
const RECHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
struct State {
    running: BTreeMap<ObjectId, usize>,
    /// By arrival.
    waiting: BTreeMap<u64, (ObjectId, oneshot::Sender<()>)>,
    arrival_count: u64,
}

pub(super) struct Queue {
    log: Arc<CommitLog>,
    place_count: usize,
    state: Mutex<State>,
}

/// A place in a pool, or in the queue for one. Dropping it gives that up.
pub struct Ticket {
    queue: Arc<Queue>,
    pub pool: ObjectId,
    arrival: u64,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        if state.waiting.remove(&self.arrival).is_none() {
            state
                .running
                .entry(self.pool)
                .and_modify(|count| *count -= 1);
            state.running.retain(|_, count| *count > 0);
            self.queue.dispatch(&mut state);
        }
    }
}

impl Queue {
    pub(super) fn new(log: Arc<CommitLog>, place_count: usize) -> Self {
        Self {
            log,
            place_count,
            state: Mutex::default(),
        }
    }

    /// Those that run, and those that wait.
    pub(super) fn counts(&self, pool: ObjectId) -> [u64; 2] {
        let state = self.state.lock();
        let queued = state
            .waiting
            .values()
            .filter(|(own, _)| *own == pool)
            .count();
        [
            state.running.get(&pool).copied().unwrap_or(0) as u64,
            queued as u64,
        ]
    }

    pub(super) async fn enter(
        self: &Arc<Self>,
        pool: ObjectId,
        skips_queue: bool,
    ) -> Result<Ticket> {
        let ((admit, mut admitted), arrived) = (oneshot::channel(), Instant::now());
        let ticket = {
            let mut state = self.state.lock();
            state.arrival_count += 1;
            let ticket = Ticket {
                queue: self.clone(),
                pool,
                arrival: state.arrival_count,
            };
            if skips_queue {
                *state.running.entry(pool).or_default() += 1;
                return Ok(ticket);
            }
            state.waiting.insert(ticket.arrival, (pool, admit));
            self.dispatch(&mut state);
            ticket
        };
        while admitted.try_recv().is_err() {
            if timeout(
                self.patience(pool, arrived)?.min(RECHECK_INTERVAL),
                &mut admitted,
            )
            .await
            .is_ok()
            {
                break;
            }
            self.dispatch(&mut self.state.lock());
        }
        Ok(ticket)
    }

    /// How much longer it may wait.
    fn patience(&self, pool: ObjectId, arrived: Instant) -> Result<Duration> {
        let catalog = self.log.cached();
        let (name, terms) = pool_in(&catalog, pool);
        let refuse = |cause: String| -> Error {
            (SqlState::INSUFFICIENT_RESOURCES.error(format!("resource pool \"{name}\" {cause}")))
                .with_hint("See resource_pool_status, and ALTER RESOURCE POOL.")
        };
        let whole = terms
            .queue_timeout_micros
            .map_or(Duration::MAX, Duration::from_micros);
        match terms.max_concurrency {
            Some(0) => Err(refuse("runs nothing, since its MAXCONCURRENCY is 0".into())),
            _ => (whole.checked_sub(arrived.elapsed())).ok_or_else(|| {
                refuse(format!(
                    "had no room for the statement within its QUEUETIMEOUT of {whole:?}"
                ))
            }),
        }
    }

    fn dispatch(&self, state: &mut State) {
        let catalog = self.log.cached();
        let waiting = state
            .waiting
            .iter()
            .map(|(&arrival, &(pool, _))| (arrival, pool, pool_in(&catalog, pool).1));
        for (arrival, pool, terms) in waiting.sorted_by_key(|(.., terms)| Reverse(terms.priority)) {
            // The node's own work does not wait for its users', nor theirs for it.
            let is_own =
                |pool: ObjectId| [ObjectId::SYSQUERY_POOL, ObjectId::TM_POOL].contains(&pool);
            let alike = state
                .running
                .iter()
                .filter(|(other, _)| is_own(**other) == is_own(pool));
            let in_pool = state.running.get(&pool).copied().unwrap_or(0);
            if alike.map(|(_, count)| count).sum::<usize>() < self.place_count
                && terms
                    .max_concurrency
                    .is_none_or(|most| in_pool < most as usize)
                && let Some((_, admit)) = state.waiting.remove(&arrival)
            {
                state.running.insert(pool, in_pool + 1);
                _ = admit.send(());
            }
        }
    }
}
