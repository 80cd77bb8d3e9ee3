//! Runs a node's background duties. Each has a task of its own, so that a long merge does not let the lease expire.

use std::sync::Arc;
use std::time::Duration;

use covey_planner::cluster::Liveness;
use covey_storage::Storage;
use covey_storage::depot::Warmer;
use covey_storage::ids::ShardId;
use covey_storage::upkeep::{Cleaner, LeaseKeeper, TupleMover};
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;

const PAUSE: Duration = Duration::from_millis(250);
/// In entries of the log.
const CHECKPOINT_INTERVAL: u64 = 1000;

/// Ends only if a duty panics.
pub(super) async fn run(
    storage: Arc<Storage>,
    tuple_mover: Arc<TupleMover>,
    liveness: Liveness,
) -> Result<(), JoinError> {
    let mut duties = JoinSet::new();
    duties.spawn(keep_lease(storage.clone()));
    duties.spawn(move_tuples(storage.clone(), tuple_mover, liveness.clone()));
    duties.spawn(clean(storage.clone(), liveness));
    duties.spawn(keep_depot_warm(storage));
    duties.join_next().await.unwrap_or(Ok(()))
}

fn is_keeper(storage: &Storage, liveness: &Liveness, shard: ShardId) -> bool {
    liveness.keeper_of(storage.log.cached().cluster(), shard).is_some_and(|keeper| keeper.id == storage.node)
}

/// Logs a duty's failure once, however often it repeats.
struct Reporter {
    duty: &'static str,
    is_failing: bool,
}

impl Reporter {
    fn new(duty: &'static str) -> Self {
        Self { duty, is_failing: false }
    }

    async fn pause_after(&mut self, outcome: covey_storage::Result<()>) {
        if let (false, Err(error)) = (std::mem::replace(&mut self.is_failing, outcome.is_err()), outcome) {
            tracing::warn!("cannot {}: {error}", self.duty);
        }
        sleep(PAUSE).await;
    }
}

async fn keep_lease(storage: Arc<Storage>) {
    let (mut keeper, mut reporter) = (LeaseKeeper::default(), Reporter::new("renew this node's lease"));
    loop {
        reporter.pause_after(keeper.step(&storage).await).await;
    }
}

async fn move_tuples(storage: Arc<Storage>, tuple_mover: Arc<TupleMover>, liveness: Liveness) {
    let mut reporter = Reporter::new("merge containers");
    loop {
        reporter.pause_after(tuple_mover.step(|shard| is_keeper(&storage, &liveness, shard)).await).await;
    }
}

async fn clean(storage: Arc<Storage>, liveness: Liveness) {
    let (mut cleaner, mut reporter) = (Cleaner::new(CHECKPOINT_INTERVAL), Reporter::new("clean communal storage"));
    loop {
        let outcome =
            if is_keeper(&storage, &liveness, ShardId::REPLICA) { cleaner.step(&storage).await } else { Ok(()) };
        reporter.pause_after(outcome).await;
    }
}

async fn keep_depot_warm(storage: Arc<Storage>) {
    let mut warmer = Warmer::default();
    loop {
        match warmer.step(&storage).await {
            true => tokio::task::yield_now().await,
            false => sleep(PAUSE).await,
        }
    }
}
