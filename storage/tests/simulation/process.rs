//! One run of one node: its clients, and all the upkeep. Every node does all of it, so that they
//! race.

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

impl Host {
    /// Joins the cluster. Like a supervisor, it starts over for as long as faults get in the way.
    async fn join(world: Arc<World>, store: &FaultyStore, name: &str) -> Self {
        let clock = SkewedClock::new(world.clone());
        loop {
            let outcome = start_node(&world, store, &clock, name).await;
            if let Some(storage) = world.expect_only_faults(outcome) {
                return Self {
                    world,
                    storage,
                    clock,
                };
            }
        }
    }

    async fn serve(&self, client_count: usize) {
        let Self { world, storage, .. } = self;
        let clients = join_all((0..client_count).map(|_| client::run(self)));
        futures::join!(
            clients,
            keep_lease(world, storage),
            move_tuples(world, storage, client_count > 0),
            clean(world, storage),
            set_clock(self)
        );
    }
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
        let store = process.store.clone();
        let joined = process.storage.clone();
        process.tasks.spawn(async move {
            let host = Host::join(world, &store, name).await;
            joined.get_or_init(|| host.storage.clone());
            host.serve(client_count).await;
        });
        process
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.store.has_crashed()
    }

    pub(crate) fn storage(&self) -> Arc<Storage> {
        self.storage.get().expect("the process has started").clone()
    }

    /// Panics if one of the process's tasks has.
    pub(crate) fn check_tasks(&mut self) {
        if let Some(outcome) = self.tasks.try_join_next() {
            outcome.unwrap();
        }
    }
}

async fn start_node(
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
    let start = Change::StartNode {
        name: name.into(),
        address: String::new(),
        replaces,
    };
    let started = log.commit(None, vec![start]).await?.after;
    let me = started.cluster().node_named(name).unwrap();
    Ok(Storage::new(me, log, world.containers(store)))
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

/// Runs the Tuple Mover. Only a process with clients asks for whole merges: a late one would drop
/// files that there is no time left to delete.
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
