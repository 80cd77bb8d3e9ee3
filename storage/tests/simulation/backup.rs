//! Backups to one target, which meet the same faults. Once one has finished, the target must always
//! open whole.

use std::sync::Arc;
use std::time::Duration;

use covey_storage::Storage;
use covey_storage::backup::back_up;
use covey_storage::catalog::Node;
use covey_storage::communal::Communal;
use covey_storage::ids::Epoch;
use covey_storage::log::CommitLog;

use crate::client;
use crate::clock::SkewedClock;
use crate::store::{Bucket, FaultyStore};
use crate::world::World;

pub(crate) async fn keep_backing_up(world: &Arc<World>) {
    let bucket = Arc::new(Bucket::default());
    // The last epoch that had been acknowledged when the last backup to finish began.
    let mut promised = None;
    loop {
        world.pause(50_000).await;
        let acknowledged = world.model.lock().last_acknowledged();
        let source = FaultyStore::new(world.clone(), world.communal.clone());
        let target = FaultyStore::new(world.clone(), bucket.clone());
        let clock = SkewedClock::new(world.clone()).reader();
        let crash = async {
            while !source.has_crashed() && !target.has_crashed() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let backup = back_up(
            Arc::new(source.clone()),
            Arc::new(target.clone()),
            clock,
            |_| {},
        );
        let outcome = tokio::select! {
            biased;
            outcome = backup => Some(outcome),
            () = crash => None,
        };
        if let Some(outcome) = outcome
            && world.expect_only_faults(outcome).is_some()
        {
            promised = Some(acknowledged);
            world.model.lock().count("backups");
        }
        if let Some(promised) = promised {
            read_backup(world, Arc::new(bucket.objects.fork()), promised).await;
        }
    }
}

async fn read_backup(world: &World, store: Communal, promised: Epoch) {
    let log = CommitLog::open(store.clone(), Arc::new(|| 0))
        .await
        .unwrap();
    let storage = Storage::new(&Node::default(), log, world.containers(store));
    let catalog = storage.log.cached();
    client::read(world, &storage, &catalog, Epoch::LAST, promised)
        .await
        .unwrap();
}
