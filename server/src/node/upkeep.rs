//! Runs a node's background duties. Each has a task of its own, so that a long merge does not let the lease expire.

use std::sync::Arc;
use std::time::Duration;

use covey_engine::Engine;
use covey_storage::Storage;
use covey_storage::depot::Warmer;
use covey_storage::ids::ShardId;
use covey_storage::upkeep::{Cleaner, LeaseKeeper, TupleMover};
use tokio::task::{JoinError, JoinSet};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::verdicts;

const PAUSE: Duration = Duration::from_millis(250);
/// In entries of the log, which keeps up to twice as many.
const CHECKPOINT_INTERVAL: u64 = 500;

/// Ends only if a duty panics.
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
    duties.spawn(pass_verdicts(storage, engine, draining));
    duties.join_next().await.unwrap_or(Ok(()))
}

fn is_primary(storage: &Storage, engine: &Engine, shard: ShardId) -> bool {
    engine
        .cluster()
        .subscription(storage.node, shard)
        .is_some_and(|own| own.is_primary)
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

    async fn pause_after(&mut self, outcome: covey_storage::Result<()>) {
        if let (false, Err(error)) = (
            std::mem::replace(&mut self.is_failing, outcome.is_err()),
            outcome,
        ) {
            tracing::warn!("cannot {}: {error}", self.duty);
        }
        sleep(PAUSE).await;
    }
}

async fn keep_lease(storage: Arc<Storage>) {
    let (mut keeper, mut reporter) = (
        LeaseKeeper::default(),
        Reporter::new("keep this node's lease and clock in order"),
    );
    loop {
        reporter.pause_after(keeper.step(&storage).await).await;
    }
}

async fn move_tuples(storage: Arc<Storage>, tuple_mover: Arc<TupleMover>, engine: Arc<Engine>) {
    let mut reporter = Reporter::new("merge containers");
    loop {
        let outcome = match engine.admit_tuple_mover().await {
            Ok(_ticket) => {
                tuple_mover
                    .step(|shard| is_primary(&storage, &engine, shard))
                    .await
            }
            Err(refusal) => Err(covey_storage::Error::Refused(refusal.to_string())),
        };
        reporter.pause_after(outcome).await;
    }
}

async fn clean(storage: Arc<Storage>, engine: Arc<Engine>) {
    let (mut cleaner, mut reporter) = (
        Cleaner::new(CHECKPOINT_INTERVAL),
        Reporter::new("clean communal storage"),
    );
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
        match warmer.step().await {
            Ok(true) => tokio::task::yield_now().await,
            outcome => reporter.pause_after(outcome.map(drop)).await,
        }
    }
}

async fn pass_verdicts(storage: Arc<Storage>, engine: Arc<Engine>, draining: CancellationToken) {
    let (mut waited, mut reporter) = (0, Reporter::new("record which nodes are down"));
    loop {
        reporter
            .pause_after(verdicts::step(&engine, &storage, &draining, &mut waited).await)
            .await;
    }
}
