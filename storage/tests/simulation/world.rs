//! One seed's run: a storm of faults, then calm, in which the database must be right and come to rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use covey_storage::catalog::{Change, Database, Parameter};
use covey_storage::log::CommitLog;
use covey_storage::{Error, Result};
use futures::TryStreamExt;
use object_store::ObjectStore;
use object_store::memory::InMemory;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::client::{self, ACCOUNTS, LEDGER};
use crate::model::{Model, Summary};
use crate::process::Process;

const NODES: [&str; 3] = ["a", "b", "c"];
const STORM: Duration = Duration::from_secs(100);
/// Longer than any stall, and then a lease.
const CALM: Duration = Duration::from_secs(240);

/// The chances are for each leg of a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Faults {
    pub(crate) error: f64,
    pub(crate) crash: f64,
    pub(crate) stall: f64,
    pub(crate) latency_millis: u64,
    pub(crate) clock_skew_seconds: u64,
}

pub(crate) struct World {
    pub(crate) objects: Arc<InMemory>,
    pub(crate) model: Mutex<Model>,
    /// If not, no lease can expire under a running process.
    may_stall: bool,
    pub(crate) depot: tempfile::TempDir,
    faults: Mutex<Faults>,
    rng: Mutex<StdRng>,
    started: Instant,
}

impl World {
    pub(crate) fn faults(&self) -> Faults {
        *self.faults.lock()
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        self.rng.lock().random_bool(probability)
    }

    pub(crate) fn below(&self, end: u64) -> u64 {
        self.rng.lock().random_range(0..end.max(1))
    }

    pub(crate) async fn pause(&self, longest_millis: u64) {
        sleep(Duration::from_millis(self.below(longest_millis))).await;
    }

    pub(crate) fn clock(&self) -> covey_storage::Clock {
        let (started, skew) = (self.started, Duration::from_secs(self.below(self.faults().clock_skew_seconds)));
        Arc::new(move || (started.elapsed() + skew).as_micros() as i64)
    }

    /// No fault damages what is stored, and only a process whose lease has expired may find a file gone.
    pub(crate) fn expect_only_faults<T>(&self, outcome: Result<T>) -> Option<T> {
        match &outcome {
            Err(error @ (Error::Damaged { .. } | Error::Codec(_))) => panic!("{error}"),
            Err(error @ Error::Missing(_)) => assert!(self.may_stall, "{error}"),
            _ => {}
        }
        outcome.ok()
    }

    async fn names_in(&self, folder: &str) -> Vec<String> {
        self.objects
            .list(Some(&folder.into()))
            .map_ok(|object| object.location.filename().unwrap().to_owned())
            .try_collect()
            .await
            .unwrap()
    }
}

pub(crate) async fn run(seed: u64) -> Summary {
    let (objects, model, faults) = Default::default();
    let (rng, depot) = (Mutex::new(StdRng::seed_from_u64(seed)), tempfile::tempdir().unwrap());
    let world =
        Arc::new(World { objects, model, may_stall: seed % 2 == 1, depot, faults, rng, started: Instant::now() });
    create_database(&world).await;

    let pick = |choices: [f64; 3]| choices[world.below(3) as usize];
    let (stall, clock_skew_seconds) =
        if world.may_stall { (pick([1e-4, 5e-4, 2e-3]), pick([0.0, 5.0, 100.0]) as u64) } else { (0.0, 5) };
    *world.faults.lock() = Faults {
        error: pick([0.0, 0.003, 0.02]),
        crash: pick([0.0, 3e-4, 2e-3]),
        stall,
        latency_millis: pick([3.0, 10.0, 40.0]) as u64,
        clock_skew_seconds,
    };
    let mut nodes: JoinSet<_> = NODES.map(|name| keep_running(world.clone(), name)).into_iter().collect();
    tokio::select! {
        biased;
        failed = nodes.join_next() => panic!("a node failed: {failed:?}"),
        () = sleep(STORM) => nodes.shutdown().await,
    }

    *world.faults.lock() = Faults::default();
    sleep(CALM).await;
    come_to_rest(&world).await;
    world.model.lock().check()
}

async fn create_database(world: &World) {
    let log = CommitLog::open(world.objects.clone(), world.clock()).await.unwrap();
    let set = |parameter, longest| Change::SetParameter(parameter, Some(1 + world.below(longest) as i64));
    let parameters = [
        set(Parameter::AdvanceAHMInterval, 5),
        set(Parameter::HistoryRetentionTime, 20),
        set(Parameter::DelayForDeletes, 10),
    ];
    let database = Change::CreateDatabase(Database::new("covey".into(), 2));
    log.commit(
        None,
        [database, client::create_table(ACCOUNTS), client::create_table(LEDGER)]
            .into_iter()
            .chain(parameters)
            .collect(),
    )
    .await
    .unwrap();
}

/// Starts a node again whenever it crashes. Now and then it does so while the old process still runs.
async fn keep_running(world: Arc<World>, name: &'static str) {
    let mut processes = Vec::new();
    loop {
        processes.iter_mut().for_each(Process::check_tasks);
        if processes.last().is_none_or(Process::has_crashed) || world.may_stall && world.chance(0.005) {
            processes.push(Process::start(world.clone(), name, 2));
            world.model.lock().count("starts");
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// A new process must find every commit, and leave nothing behind that no one needs.
async fn come_to_rest(world: &Arc<World>) {
    let mut process = Process::start(world.clone(), NODES[0], 0);
    sleep(Duration::from_secs(170)).await;
    process.check_tasks();
    let storage = process.storage();
    client::read_everything(world, &storage).await.unwrap();

    let catalog = storage.log.latest().await.unwrap();
    let named: BTreeSet<_> =
        catalog.tables().flat_map(|table| table.files()).map(|stored| stored.container.id.to_string()).collect();
    let stored = world.names_in("data").await.iter().map(|name| name.split('-').next().unwrap().to_owned()).collect();
    assert_eq!(named, stored, "the catalog's files, and those in the store");
    assert!(
        catalog.tables().all(|table| table.container_count() as u64 <= 3 * client::MAX_SHARDS),
        "containers have piled up"
    );
    let mut containers = catalog.tables().flat_map(|table| table.containers());
    assert!(!containers.any(|stored| catalog.cluster().straddles(stored.container.shard)), "a container was not split");
    assert!(world.names_in("log").await.len() < 100, "the log has not been trimmed");
}
