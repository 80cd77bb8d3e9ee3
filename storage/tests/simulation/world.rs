//! One seed's run: a storm of faults, then calm, in which the database must be right and come to
//! rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use covey_storage::catalog::{Change, Database, Parameter};
use covey_storage::communal::Communal;
use covey_storage::container::{Budget, Containers};
use covey_storage::depot::Depot;
use covey_storage::log::CommitLog;
use covey_storage::{Error, Result};
use futures::TryStreamExt;
use object_store::ObjectStore;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::clock::SkewedClock;
use crate::model::{Model, Summary};
use crate::process::Process;
use crate::rows::{self, ACCOUNTS, LEDGER, NoNestedColumns};
use crate::store::{Bucket, FaultyStore};
use crate::{backup, client, damage};

const NODES: [&str; 3] = ["a", "b", "c"];
/// The true time at which a run starts.
const START: Duration = Duration::from_secs(1_700_000_000);
const STORM: Duration = Duration::from_secs(100);
/// How long nothing runs after the storm: longer than any stall, and then a lease.
const CALM: Duration = Duration::from_secs(240);

/// How likely each fault is. The chances are for each leg of a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Faults {
    pub(crate) error: f64,
    pub(crate) crash: f64,
    pub(crate) stall: f64,
    pub(crate) latency_millis: u64,
    /// The chance that a clock is wrong, each time that it is set.
    pub(crate) wrong_clock: f64,
}

pub(crate) struct World {
    pub(crate) communal: Arc<Bucket>,
    pub(crate) model: Mutex<Model>,
    /// Whether requests may stall. If they may not, no lease can expire under a running process,
    /// whatever the clocks say.
    pub(crate) may_stall: bool,
    /// Whether checkpoints are spoilt, and entries lost.
    pub(crate) may_damage: bool,
    depot: tempfile::TempDir,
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

    pub(crate) async fn pause(&self, max_millis: u64) {
        sleep(Duration::from_millis(self.below(max_millis))).await;
    }

    pub(crate) fn true_micros(&self) -> i64 {
        (START + self.started.elapsed()).as_micros() as i64
    }

    /// Access to containers with no cache, so that every read shows whether its file is still
    /// there.
    pub(crate) fn containers(&self, store: Communal) -> Containers {
        Containers::new(
            store,
            Depot::open(self.depot.path(), 0).unwrap(),
            Budget::within(1 << 30).without_cache(),
            &NoNestedColumns,
        )
    }

    /// Panics at an error that the faults do not explain. No one finds damage that was not done,
    /// and only a process whose lease has expired may find a file gone.
    pub(crate) fn expect_only_faults<T>(&self, outcome: Result<T>) -> Option<T> {
        let Err(error) = &outcome else {
            return outcome.ok();
        };
        let message = error.to_string();
        let is_done_damage = message.starts_with("checkpoint") || message.ends_with("is missing");
        match error {
            Error::Damaged { .. } | Error::Missing(_) if self.may_damage && is_done_damage => {}
            Error::Damaged { .. } | Error::Codec(_) => panic!("{error}"),
            Error::Missing(_) => assert!(self.may_stall, "{error}"),
            Error::Conflict(cause) if cause.contains("lease") => assert!(self.may_stall, "{error}"),
            _ => {}
        }
        None
    }

    /// The names of the objects in a folder of communal storage, in order.
    pub(crate) async fn names_in(&self, folder: &str) -> Vec<String> {
        self.communal
            .objects
            .list(Some(&folder.into()))
            .map_ok(|object| object.location.filename().unwrap().to_owned())
            .try_collect()
            .await
            .unwrap()
    }
}

pub(crate) async fn run(seed: u64) -> Summary {
    let world = Arc::new(World {
        communal: Arc::default(),
        model: Mutex::default(),
        may_stall: seed % 2 == 1,
        may_damage: seed % 4 >= 2,
        depot: tempfile::tempdir().unwrap(),
        faults: Mutex::default(),
        rng: Mutex::new(StdRng::seed_from_u64(seed)),
        started: Instant::now(),
    });
    create_database(&world).await;

    *world.faults.lock() = choose_faults(&world);
    storm(&world).await;
    *world.communal.lost.lock() = None;
    *world.faults.lock() = Faults::default();
    sleep(CALM).await;
    come_to_rest(&world).await;
    world.model.lock().check()
}

fn choose_faults(world: &World) -> Faults {
    let pick = |choices: [f64; 3]| choices[world.below(3) as usize];
    let stall = if world.may_stall {
        pick([1e-4, 5e-4, 2e-3])
    } else {
        0.0
    };
    Faults {
        error: pick([0.0, 0.003, 0.02]),
        crash: pick([0.0, 3e-4, 2e-3]),
        stall,
        latency_millis: pick([3.0, 10.0, 40.0]) as u64,
        wrong_clock: pick([0.0, 0.3, 0.7]),
    }
}

/// Runs the nodes, the backups and the damage together, for the length of the storm.
async fn storm(world: &Arc<World>) {
    let mut nodes = JoinSet::new();
    for name in NODES {
        nodes.spawn(keep_running(world.clone(), name));
    }
    tokio::select! {
        biased;
        failed = nodes.join_next() => panic!("a node failed: {failed:?}"),
        () = sleep(STORM) => nodes.shutdown().await,
        () = backup::keep_backing_up(world) => {}
        () = damage::spoil_checkpoints(world) => {}
        () = damage::lose_entries(world) => {}
    }
}

async fn create_database(world: &Arc<World>) {
    let store = Arc::new(FaultyStore::new(world.clone(), world.communal.clone()));
    let log = CommitLog::open(store, SkewedClock::new(world.clone()).reader())
        .await
        .unwrap();
    let set_up_to = |parameter, max_seconds| {
        let seconds = 1 + world.below(max_seconds) as i64;
        Change::SetParameter(parameter, Some(seconds))
    };
    let changes = vec![
        Change::CreateDatabase(Database::new("covey".into(), 2)),
        rows::create_table(ACCOUNTS),
        rows::create_table(LEDGER),
        set_up_to(Parameter::AdvanceAHMInterval, 5),
        set_up_to(Parameter::HistoryRetentionTime, 20),
        set_up_to(Parameter::DelayForDeletes, 10),
    ];
    log.commit(None, changes).await.unwrap();
}

/// Starts a node again whenever it crashes. Now and then it does so while the old process still
/// runs.
async fn keep_running(world: Arc<World>, name: &'static str) {
    let mut processes: Vec<Process> = Vec::new();
    loop {
        for process in &mut processes {
            process.check_tasks();
        }
        let is_down = processes.last().is_none_or(Process::has_crashed);
        if is_down || (world.may_stall && world.chance(0.005)) {
            processes.push(Process::start(world.clone(), name, 2));
            world.model.lock().count("starts");
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Asserts that a new process finds every commit, and leaves nothing behind that no one needs.
async fn come_to_rest(world: &Arc<World>) {
    let mut process = Process::start(world.clone(), NODES[0], 0);
    sleep(Duration::from_secs(170)).await;
    process.check_tasks();
    let storage = process.storage();
    client::read_everything(world, &storage).await.unwrap();

    let catalog = storage.log.latest().await.unwrap();
    let named: BTreeSet<_> = catalog
        .tables()
        .flat_map(|table| table.files())
        .map(|stored| stored.container.id.to_string())
        .collect();
    let stored = world
        .names_in("data")
        .await
        .iter()
        .map(|name| name.split('-').next().unwrap().to_owned())
        .collect();
    assert_eq!(named, stored, "the catalog's files, and those in the store");
    for table in catalog.tables() {
        assert!(
            table.container_count() as u64 <= 3 * client::MAX_SHARDS,
            "containers have piled up"
        );
        for stored in table.containers() {
            assert!(
                !catalog.cluster().straddles(stored.container.shard),
                "a container was not split"
            );
        }
    }
    assert!(
        world.names_in("log").await.len() < 100,
        "the log has not been trimmed"
    );
}
