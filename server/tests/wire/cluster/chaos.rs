//! Clients load, change and read while nodes and the store fail at random.
//!
//! The seed fixes the faults, not their timing.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use covey_slt::{Cluster, connect};
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use tokio::time::sleep;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error};

use super::minio::MinIo;
use super::{NOT_ACTIVE, removal};
use crate::{eventually, run};

/// A failure with any other SQLSTATE is a bug.
const EXPECTED_STATES: [&str; 6] = ["40001", "40003", "55000", "57P01", "57P03", "58030"];
/// This share of the requests to the store fails even when the store is not the fault at hand.
const USUAL_FAULT_RATE: f64 = 0.01;

const SETUP: &str = "CREATE TABLE item (id int, batch int);
    CREATE TABLE account (id int PRIMARY KEY, item_count int);
    INSERT INTO account SELECT g, 0 FROM generate_series(1, 2000) g;
    ALTER DATABASE DEFAULT
        SET DelayForDeletes = 0, HistoryRetentionTime = 0, AdvanceAHMInterval = 5";

fn number_from_environment(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(text) => text.parse().unwrap(),
        Err(_) => default,
    }
}

/// Small batches travel in the log, and large ones are containers from the start.
fn batch_row_count(batch: i32) -> i64 {
    if batch % 3 == 0 { 1500 } else { 5 }
}

/// A commit is in doubt if its connection was lost, or if the server says so.
fn is_in_doubt(error: &Error) -> bool {
    let state = error.code();
    state.is_none() || state == Some(&SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN)
}

/// The ledger records what the clients were told, and where they can connect.
#[derive(Default)]
struct Ledger {
    /// The cluster's members are listed by their numbers.
    servers: RefCell<BTreeMap<usize, Config>>,
    next_batch: Cell<i32>,
    /// These batches were acknowledged, or seen by a read.
    committed: RefCell<BTreeSet<i32>>,
    refused: RefCell<BTreeSet<i32>>,
    read_count: Cell<usize>,
    is_over: Cell<bool>,
}

impl Ledger {
    /// Tells the clients the port of a node that has just started.
    fn announce(&self, cluster: &Cluster, node: usize) {
        self.servers.borrow_mut().insert(node, cluster.config(node));
    }

    fn members(&self) -> Vec<usize> {
        self.servers.borrow().keys().copied().collect()
    }

    /// Acts as one client, which opens one session after another until the test is over.
    async fn work(&self, mut rng: StdRng) {
        while !self.is_over.get() {
            let node = *self.members().choose(&mut rng).unwrap();
            let server = self.servers.borrow()[&node].clone();
            if let Err(error) = self.run_session(&server, &mut rng).await
                && let Some(state) = error.code()
            {
                assert!(EXPECTED_STATES.contains(&state.code()), "{error:?}");
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn run_session(&self, server: &Config, rng: &mut StdRng) -> Result<(), Error> {
        let client = connect(server).await?;
        for _ in 0..5 {
            if rng.random_bool(0.6) {
                self.write(&client, rng).await?;
            } else {
                self.check(&client).await?;
            }
        }
        Ok(())
    }

    /// Adds a batch, and in the same commit counts its rows in one of the accounts.
    async fn write(&self, client: &Client, rng: &mut StdRng) -> Result<(), Error> {
        let batch = self.next_batch.get();
        self.next_batch.set(batch + 1);
        let row_count = batch_row_count(batch);
        let account = rng.random_range(1..=2000);
        let sql = format!(
            "INSERT INTO item SELECT g, {batch} FROM generate_series(1, {row_count}) g;
            UPDATE account SET item_count = item_count + {row_count} WHERE id = {account}"
        );
        if let Err(error) = client.batch_execute(&sql).await {
            if !is_in_doubt(&error) {
                self.refused.borrow_mut().insert(batch);
            }
            return Err(error);
        }
        self.committed.borrow_mut().insert(batch);
        Ok(())
    }

    /// Checks that one snapshot has only whole batches, has them all, and agrees with the accounts.
    async fn check(&self, client: &Client) -> Result<(), Error> {
        let committed_before = self.committed.borrow().clone();
        let sql = "SELECT batch, count(*), sum(id),
                (SELECT sum(item_count) FROM account), (SELECT count(*) FROM account)
            FROM item GROUP BY 1";
        let rows = client.query(sql, &[]).await?;
        let item_count: i64 = rows.iter().map(|row| row.get::<_, i64>(1)).sum();
        for row in &rows {
            let row_count = batch_row_count(row.get(0));
            let sum_of_ids = row_count * (row_count + 1) / 2;
            assert_eq!(row.get::<_, i64>(1), row_count, "a batch's rows");
            assert_eq!(row.get::<_, i64>(2), sum_of_ids, "a batch's ids");
            assert_eq!(row.get::<_, i64>(3), item_count, "the accounts' items");
            assert_eq!(row.get::<_, i64>(4), 2000, "the count of accounts");
        }

        let found: BTreeSet<i32> = rows.iter().map(|row| row.get(0)).collect();
        let lost = committed_before.difference(&found).next();
        assert_eq!(lost, None, "a commit is lost");
        let refused = self.refused.borrow();
        let wrongly_kept = refused.intersection(&found).next();
        assert_eq!(wrongly_kept, None, "a refused commit is there");
        self.committed.borrow_mut().extend(found);
        self.read_count.set(self.read_count.get() + 1);
        Ok(())
    }
}

async fn connect_and_run(server: &Config, sql: &str) -> Result<(), Error> {
    connect(server).await?.batch_execute(sql).await
}

/// Runs a statement until it succeeds, since the store may be failing.
async fn run_with_retries(server: &Config, sql: &str) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while let Err(error) = connect_and_run(server, sql).await {
        assert!(Instant::now() < deadline, "{sql}: {error:?}");
        sleep(Duration::from_millis(200)).await;
    }
}

#[derive(Clone, Copy)]
enum Fault {
    KillOne,
    KillTwo,
    Freeze,
    /// A node joins or is removed, so that there are three to five.
    Resize,
    FailStore,
    Reshard,
    Terminate,
}

/// Each of these faults comes once, in this order, before any comes by chance.
const FAULTS: [Fault; 8] = [
    Fault::KillOne,
    Fault::KillTwo,
    Fault::Freeze,
    Fault::Resize,
    Fault::Resize,
    Fault::FailStore,
    Fault::Reshard,
    Fault::Terminate,
];

/// The nemesis causes the faults, one at a time.
struct Nemesis<'a> {
    cluster: &'a mut Cluster,
    minio: &'a MinIo,
    ledger: &'a Ledger,
    rng: StdRng,
    fault_count: usize,
}

impl Nemesis<'_> {
    /// Causes the next fault, and ends it.
    async fn step(&mut self) {
        let members = self.ledger.members();
        let [victim, other] = members.choose_multiple_array(&mut self.rng).unwrap();
        let pause = Duration::from_millis(self.rng.random_range(200..6000));
        match self.next_fault() {
            Fault::KillOne => self.kill(&[victim], pause / 2).await,
            Fault::KillTwo => self.kill(&[victim, other], pause / 2).await,
            Fault::Freeze => self.freeze(victim, pause + Duration::from_secs(1)).await,
            Fault::Resize if self.should_grow(members.len()) => self.add_node(other).await,
            Fault::Resize => self.remove_node(victim, other).await,
            Fault::FailStore => self.fail_store(pause).await,
            Fault::Reshard => self.reshard(other).await,
            Fault::Terminate => self.terminate(victim).await,
        }
        self.fault_count += 1;
        // The proxy's record of requests would grow without bound.
        self.minio.proxy.take_requests();
        sleep(pause / 2).await;
    }

    fn next_fault(&mut self) -> Fault {
        match FAULTS.get(self.fault_count) {
            Some(&fault) => fault,
            None => FAULTS[self.rng.random_range(0..FAULTS.len())],
        }
    }

    fn should_grow(&mut self, member_count: usize) -> bool {
        match member_count {
            3 => true,
            4 => self.rng.random(),
            _ => false,
        }
    }

    /// Kills nodes and restarts them. The first of them may lose its depot meanwhile.
    async fn kill(&mut self, nodes: &[usize], downtime: Duration) {
        self.cluster.kill(nodes.to_vec()).await.unwrap();
        if self.rng.random() {
            std::fs::remove_dir_all(self.cluster.node_dir(nodes[0]).join("depot")).unwrap();
        }
        sleep(downtime).await;
        for &node in nodes {
            self.restart(node).await;
        }
    }

    async fn freeze(&self, node: usize, duration: Duration) {
        self.cluster.signal(node, Signal::STOP).unwrap();
        sleep(duration).await;
        self.cluster.signal(node, Signal::CONT).unwrap();
    }

    async fn add_node(&mut self, initiator: usize) {
        let node = self.cluster.add_node(&[]).await.unwrap();
        self.ledger.announce(self.cluster, node);
        run_with_retries(&self.cluster.config(initiator), "SELECT rebalance_shards()").await;
    }

    async fn remove_node(&mut self, node: usize, initiator: usize) {
        run_with_retries(&self.cluster.config(initiator), &removal(node)).await;
        self.ledger.servers.borrow_mut().remove(&node);
        assert!(self.cluster.exit_of(node).await.unwrap().success());
    }

    async fn fail_store(&mut self, duration: Duration) {
        self.minio.proxy.spoil(self.rng.random_range(0.2..=1.0));
        sleep(duration).await;
        self.minio.proxy.spoil(USUAL_FAULT_RATE);
    }

    async fn reshard(&mut self, initiator: usize) {
        let sql = format!("SELECT reshard_database({})", self.rng.random_range(2..=6));
        run_with_retries(&self.cluster.config(initiator), &sql).await;
    }

    async fn terminate(&mut self, node: usize) {
        self.cluster.signal(node, Signal::TERM).unwrap();
        assert!(self.cluster.exit_of(node).await.unwrap().success());
        self.restart(node).await;
    }

    async fn restart(&mut self, node: usize) {
        self.cluster.restart(node).await.unwrap();
        self.ledger.announce(self.cluster, node);
    }
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn no_answer_is_wrong_and_no_commit_is_lost_whatever_fails() {
    let seed = number_from_environment("COVEY_SEED", 1);
    let duration = Duration::from_secs(number_from_environment("COVEY_SECONDS", 45));
    let minio = MinIo::start().await;
    let mut cluster = minio.cluster("s3://bucket/chaos", &[]);
    cluster.grow(3).await.unwrap();
    let ledger = Ledger::default();
    for node in 0..3 {
        ledger.announce(&cluster, node);
    }
    run(&cluster.connect(0).await.unwrap(), SETUP).await;

    minio.proxy.spoil(USUAL_FAULT_RATE);
    let mut rng = StdRng::seed_from_u64(seed);
    let mut clients = Vec::new();
    for _ in 0..4 {
        clients.push(ledger.work(StdRng::from_rng(&mut rng)));
    }
    let mut nemesis = Nemesis {
        cluster: &mut cluster,
        minio: &minio,
        ledger: &ledger,
        rng,
        fault_count: 0,
    };
    let started = Instant::now();
    let faults = async {
        while nemesis.fault_count < FAULTS.len() || started.elapsed() < duration {
            nemesis.step().await;
        }
        ledger.is_over.set(true);
    };
    tokio::join!(join_all(clients), faults);

    minio.proxy.spoil(0.0);
    for server in ledger.servers.take().values() {
        let client = connect(server).await.unwrap();
        eventually(&client, NOT_ACTIVE, "").await;
        ledger.check(&client).await.unwrap();
    }
    let fault_count = nemesis.fault_count;
    let spoiled_count = minio.proxy.fault_count();
    let commit_count = ledger.committed.borrow().len();
    let refused_count = ledger.refused.borrow().len();
    let read_count = ledger.read_count.get();
    println!(
        "seed {seed}: {fault_count} faults, {spoiled_count} spoiled requests, \
         {commit_count} commits, {refused_count} refused, {read_count} reads"
    );
    assert!(commit_count >= 20);
    assert!(read_count >= 20);
}
