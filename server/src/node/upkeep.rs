//! Runs a node's background duties.
//!
//! Each has a task of its own, so that a long merge does not let the lease expire.

use std::sync::Arc;
use std::time::Duration;

use covey_engine::Engine;
use covey_storage::Storage;
use covey_storage::ids::ShardId;
use covey_storage::upkeep::{Cleaner, LeaseKeeper, TupleMover, Warmer};
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::verdicts::Recorder;

const PAUSE: Duration = Duration::from_millis(250);
/// How many entries of the log lie between two checkpoints. The log keeps up to twice as many.
const ENTRIES_PER_CHECKPOINT: u64 = 500;

/// Runs the duties, and ends only if one of them panics.
pub(super) async fn run(
    engine: Arc<Engine>,
    storage: Arc<Storage>,
    tuple_mover: Arc<TupleMover>,
    warmer: Warmer,
    draining: CancellationToken,
) -> Result<(), JoinError> {
    let mut duties = JoinSet::new();
    duties.spawn(keep_lease(storage.clone()));
    duties.spawn(move_tuples(storage.clone(), tuple_mover, engine.clone()));
    duties.spawn(clean(storage.clone(), engine.clone()));
    duties.spawn(keep_depot_warm(warmer));
    duties.spawn(record_verdicts(Recorder::new(engine, storage, draining)));
    duties.join_next().await.unwrap_or(Ok(()))
}

fn is_primary(storage: &Storage, engine: &Engine, shard: ShardId) -> bool {
    engine
        .cluster()
        .node(storage.node)
        .is_some_and(|node| node.is_primary_of(shard))
}

/// Logs a duty's failure once, however often it repeats.
struct Reporter {
    duty: &'static str,
    is_failing: bool,
}

impl Reporter {
    fn new(duty: &'static str) -> Self {
        Self {
            duty,
            is_failing: false,
        }
    }

    async fn pause_after<T>(&mut self, outcome: covey_storage::Result<T>) {
        if let Err(error) = &outcome
            && !self.is_failing
        {
            tracing::warn!("cannot {}: {error}", self.duty);
        }
        self.is_failing = outcome.is_err();
        sleep(PAUSE).await;
    }
}

async fn keep_lease(storage: Arc<Storage>) {
    let mut keeper = LeaseKeeper::default();
    let mut reporter = Reporter::new("keep this node's lease and clock in order");
    loop {
        let outcome = keeper.step(&storage).await;
        reporter.pause_after(outcome).await;
    }
}

async fn move_tuples(storage: Arc<Storage>, tuple_mover: Arc<TupleMover>, engine: Arc<Engine>) {
    let mut reporter = Reporter::new("merge containers");
    let is_responsible = |shard| is_primary(&storage, &engine, shard);
    loop {
        let outcome = match engine.admit_tuple_mover().await {
            Ok(_ticket) => tuple_mover.step(is_responsible).await,
            Err(refusal) => Err(covey_storage::Error::Refused(refusal.to_string())),
        };
        reporter.pause_after(outcome).await;
    }
}

async fn clean(storage: Arc<Storage>, engine: Arc<Engine>) {
    let mut cleaner = Cleaner::new(ENTRIES_PER_CHECKPOINT);
    let mut reporter = Reporter::new("clean communal storage");
    loop {
        let outcome = if is_primary(&storage, &engine, ShardId::REPLICA) {
            cleaner.step(&storage).await
        } else {
            Ok(())
        };
        reporter.pause_after(outcome).await;
    }
}

async fn keep_depot_warm(mut warmer: Warmer) {
    let mut reporter = Reporter::new("warm the depot");
    loop {
        let outcome = warmer.step().await;
        let has_more_to_do = matches!(outcome, Ok(true));
        if has_more_to_do {
            tokio::task::yield_now().await;
        } else {
            reporter.pause_after(outcome).await;
        }
    }
}

async fn record_verdicts(mut recorder: Recorder) {
    let mut reporter = Reporter::new("record which nodes are down");
    loop {
        let outcome = recorder.step().await;
        reporter.pause_after(outcome).await;
    }
}
