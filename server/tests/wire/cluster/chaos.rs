//! Clients load, change and read while nodes and the store fail at random. The seed fixes the faults, not their timing.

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
use tokio_postgres::{Client, Config, Error};

use super::minio::MinIo;
use super::{NOT_ACTIVE, name};
use crate::{eventually, run};

/// Any other is a fault of ours.
const EXPECTED_STATES: [&str; 6] = ["40001", "40003", "55000", "57P01", "57P03", "58030"];
const USUAL_FAULT_RATE: f64 = 0.01;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Some travel in the log, and the others are containers from the start.
fn batch_size(batch: i32) -> i64 {
    if batch % 3 == 0 { 1500 } else { 5 }
}

/// What the clients were told.
#[derive(Default)]
struct Ledger {
    servers: RefCell<BTreeMap<usize, Config>>,
    next_batch: Cell<i32>,
    /// Acknowledged, or seen by a read.
    kept: RefCell<BTreeSet<i32>>,
    refused: RefCell<BTreeSet<i32>>,
    read_count: Cell<usize>,
    is_over: Cell<bool>,
}

impl Ledger {
    async fn work(&self, mut rng: StdRng) {
        while !self.is_over.get() {
            let server = self
                .servers
                .borrow()
                .values()
                .collect::<Vec<_>>()
                .choose(&mut rng)
                .copied()
                .cloned()
                .unwrap();
            let session = async {
                let client = connect(&server).await?;
                for _ in 0..5 {
                    if rng.random_bool(0.6) {
                        self.write(&client, &mut rng).await?
                    } else {
                        self.check(&client).await?
                    }
                }
                Ok::<_, Error>(())
            };
            if let Err(error) = session.await {
                assert!(
                    error
                        .code()
                        .is_none_or(|state| EXPECTED_STATES.contains(&state.code())),
                    "{error:?}"
                );
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// Adds a batch, and in the same commit counts its rows in one of the accounts.
    async fn write(&self, client: &Client, rng: &mut StdRng) -> Result<(), Error> {
        let batch = self.next_batch.replace(self.next_batch.get() + 1);
        let (size, account) = (batch_size(batch), rng.random_range(1..=2000));
        let sql = format!(
            "INSERT INTO item SELECT g, {batch} FROM generate_series(1, {size}) g;
             UPDATE account SET item_count = item_count + {size} WHERE id = {account}"
        );
        let outcome = client.batch_execute(&sql).await;
        match outcome
            .as_ref()
            .map_err(|error| error.code().map(|state| state.code()))
        {
            Ok(()) => _ = self.kept.borrow_mut().insert(batch),
            Err(None | Some("40003")) => {}
            Err(Some(_)) => _ = self.refused.borrow_mut().insert(batch),
        }
        outcome
    }

    async fn check(&self, client: &Client) -> Result<(), Error> {
        let kept = self.kept.borrow().clone();
        let sql =
            "SELECT batch, count(*), sum(id), (SELECT sum(item_count) FROM account), (SELECT count(*) FROM account)
            FROM item GROUP BY 1";
        let rows = client.query(sql, &[]).await?;
        let total: i64 = rows.iter().map(|row| row.get::<_, i64>(1)).sum();
        for row in &rows {
            let size = batch_size(row.get(0));
            assert_eq!(
                [1, 2, 3, 4].map(|place| row.get::<_, i64>(place)),
                [size, size * (size + 1) / 2, total, 2000]
            );
        }
        let found: BTreeSet<i32> = rows.iter().map(|row| row.get(0)).collect();
        assert_eq!(kept.difference(&found).next(), None, "a commit is lost");
        assert_eq!(
            self.refused.borrow().intersection(&found).next(),
            None,
            "a refused commit is there"
        );
        self.kept.borrow_mut().extend(found);
        self.read_count.set(self.read_count.get() + 1);
        Ok(())
    }
}

/// Until it succeeds, since the store may be failing.
async fn manage(server: &Config, sql: &str) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while let Err(error) = async { connect(server).await?.batch_execute(sql).await }.await {
        assert!(Instant::now() < deadline, "{sql}: {error:?}");
        sleep(Duration::from_millis(200)).await;
    }
}

async fn disturb(
    step: usize,
    cluster: &mut Cluster,
    minio: &MinIo,
    ledger: &Ledger,
    rng: &mut StdRng,
) {
    let members: Vec<_> = ledger.servers.borrow().keys().copied().collect();
    let [victim, other] = members.choose_multiple_array(rng).unwrap();
    let pause = Duration::from_millis(rng.random_range(200..6000));
    let mut started = Vec::new();
    // Each kind comes once before any comes by chance.
    match if step < 8 {
        step
    } else {
        rng.random_range(0..8)
    } {
        kind @ (0 | 1) => {
            started.extend([victim, other].into_iter().take(kind + 1));
            cluster.kill(started.clone()).await.unwrap();
            if rng.random() {
                std::fs::remove_dir_all(cluster.node_dir(victim).join("depot")).unwrap();
            }
            sleep(pause / 2).await;
        }
        2 => {
            cluster.signal(victim, Signal::STOP).unwrap();
            sleep(pause + Duration::from_secs(1)).await;
            cluster.signal(victim, Signal::CONT).unwrap();
        }
        3 | 4 if members.len() == 3 || members.len() == 4 && rng.random() => {
            let node = cluster.add_node(&[]).await.unwrap();
            ledger
                .servers
                .borrow_mut()
                .insert(node, cluster.config(node));
            manage(&cluster.config(other), "SELECT rebalance_shards()").await;
        }
        3 | 4 => {
            manage(
                &cluster.config(other),
                &format!("SELECT remove_node('{}')", name(victim)),
            )
            .await;
            ledger.servers.borrow_mut().remove(&victim);
            assert!(cluster.exit_of(victim).await.unwrap().success());
        }
        5 => {
            minio.proxy.spoil(rng.random_range(0.2..=1.0));
            sleep(pause).await;
            minio.proxy.spoil(USUAL_FAULT_RATE);
        }
        6 => {
            manage(
                &cluster.config(other),
                &format!("SELECT reshard_database({})", rng.random_range(2..=6)),
            )
            .await
        }
        _ => {
            cluster.signal(victim, Signal::TERM).unwrap();
            assert!(cluster.exit_of(victim).await.unwrap().success());
            started.push(victim);
        }
    }
    for node in started {
        cluster.restart(node).await.unwrap();
        ledger
            .servers
            .borrow_mut()
            .insert(node, cluster.config(node));
    }
    minio.proxy.take_requests();
    sleep(pause / 2).await;
}

#[tokio::test]
#[ignore = "needs MinIO"]
async fn no_answer_is_wrong_and_no_commit_is_lost_whatever_fails() {
    let (seed, length) = (
        setting("COVEY_SEED", 1),
        Duration::from_secs(setting("COVEY_SECONDS", 45)),
    );
    let (minio, ledger, mut rng) = (
        MinIo::start().await,
        Ledger::default(),
        StdRng::seed_from_u64(seed),
    );
    let mut cluster = minio.cluster("s3://bucket/chaos", &[]);
    cluster.grow(3).await.unwrap();
    ledger
        .servers
        .borrow_mut()
        .extend((0..3).map(|node| (node, cluster.config(node))));
    let setup = "CREATE TABLE item (id int, batch int); CREATE TABLE account (id int PRIMARY KEY, item_count int);
        INSERT INTO account SELECT g, 0 FROM generate_series(1, 2000) g;
        ALTER DATABASE DEFAULT SET DelayForDeletes = 0, HistoryRetentionTime = 0, AdvanceAHMInterval = 5";
    run(&cluster.connect(0).await.unwrap(), setup).await;

    minio.proxy.spoil(USUAL_FAULT_RATE);
    let (clients, started, mut step_count) = (
        [(); 4].map(|()| ledger.work(StdRng::from_rng(&mut rng))),
        Instant::now(),
        0,
    );
    let faults = async {
        while step_count < 8 || started.elapsed() < length {
            disturb(step_count, &mut cluster, &minio, &ledger, &mut rng).await;
            step_count += 1;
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
    let (commits, refusals, reads) = (
        ledger.kept.borrow().len(),
        ledger.refused.borrow().len(),
        ledger.read_count.get(),
    );
    let spoiled = minio.proxy.fault_count();
    println!(
        "seed {seed}: {step_count} faults, {spoiled} spoiled requests, {commits} commits, {refusals} refused, {reads} reads"
    );
    assert!(commits >= 20 && reads >= 20);
}
