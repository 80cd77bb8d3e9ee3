//! One run of one node: its clients, and all the upkeep. Every node does all of it, so that they race.

use std::sync::{Arc, OnceLock};

use covey_storage::catalog::Change;
use covey_storage::log::CommitLog;
use covey_storage::upkeep::{Cleaner, Goal, LeaseKeeper, TupleMover};
use covey_storage::{Result, Storage};
use futures::future::join_all;
use tokio::task::JoinSet;

use crate::client;
use crate::clock::SkewedClock;
use crate::rows::ACCOUNTS;
use crate::store::FaultyStore;
use crate::world::World;

const CHECKPOINT_INTERVAL: u64 = 20;

/// What a process gives its clients.
pub(crate) struct Host {
    pub(crate) world: Arc<World>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) clock: Arc<SkewedClock>,
}

pub(crate) struct Process {
    store: FaultyStore,
    storage: Arc<OnceLock<Arc<Storage>>>,
    tasks: JoinSet<()>,
}

impl Process {
    pub(crate) fn start(world: Arc<World>, name: &'static str, client_count: usize) -> Self {
        let mut process = Self {
            store: FaultyStore::new(world.clone(), world.communal.clone()),
            storage: Arc::default(),
            tasks: JoinSet::new(),
        };
        let (store, joined) = (process.store.clone(), process.storage.clone());
        process.tasks.spawn(async move {
            let clock = SkewedClock::new(world.clone());
            let storage = loop {
                if let Some(storage) =
                    world.expect_only_faults(join(&world, &store, &clock, name).await)
                {
                    break joined.get_or_init(|| storage);
                }
            };
            let host = Host {
                world: world.clone(),
                storage: storage.clone(),
                clock,
            };
            let clients = join_all((0..client_count).map(|_| client::run(&host)));
            let moves = move_tuples(&world, storage, client_count > 0);
            futures::join!(
                clients,
                keep_lease(&world, storage),
                moves,
                clean(&world, storage),
                set_clock(&host)
            );
        });
        process
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.store.has_crashed()
    }

    pub(crate) fn storage(&self) -> Arc<Storage> {
        self.storage.get().expect("the process has started").clone()
    }

    /// Passes on a panic.
    pub(crate) fn check_tasks(&mut self) {
        self.tasks.try_join_next().transpose().unwrap();
    }
}

async fn join(
    world: &World,
    store: &FaultyStore,
    clock: &Arc<SkewedClock>,
    name: &str,
) -> Result<Arc<Storage>> {
    let store = Arc::new(store.clone());
    let log = CommitLog::open(store.clone(), clock.reader()).await?;
    let replaces = log
        .cached()
        .cluster()
        .node_named(name)
        .map(|member| member.incarnation);
    let started = log
        .commit(
            None,
            vec![Change::StartNode {
                name: name.into(),
                address: String::new(),
                replaces,
            }],
        )
        .await?
        .after;
    Ok(Storage::new(
        started.cluster().node_named(name).unwrap(),
        log,
        world.containers(store),
    ))
}

async fn set_clock(host: &Host) {
    loop {
        host.world.pause(60_000).await;
        host.clock.set();
    }
}

async fn keep_lease(world: &World, storage: &Storage) {
    let mut keeper = LeaseKeeper::default();
    loop {
        world.expect_only_faults(keeper.step(storage).await);
        world.pause(2000).await;
    }
}

/// Only clients ask for merges. A late one would drop files that there is no time left to delete.
async fn move_tuples(world: &World, storage: &Arc<Storage>, has_clients: bool) {
    let mover = TupleMover::new(storage.clone());
    loop {
        let shards = Vec::from_iter(storage.log.cached().cluster().shard_ids());
        world.expect_only_faults(match world.below(20) {
            0 if has_clients => mover.reach(Goal::Purge, ACCOUNTS, &shards).await,
            1 if has_clients => mover.reach(Goal::FewestContainers, ACCOUNTS, &shards).await,
            _ => mover.step(|_| true).await,
        });
        world.pause(8000).await;
    }
}

async fn clean(world: &World, storage: &Storage) {
    let mut cleaner = Cleaner::new(CHECKPOINT_INTERVAL);
    loop {
        world.expect_only_faults(cleaner.step(storage).await);
        world.pause(8000).await;
    }
}
