//! Tests through the wire, on real processes. They are one binary, since each would take long to link.

mod access;
mod backup;
mod clients;
mod cluster;
mod conflicts;
mod copy;
mod copy_files;
mod copy_parquet;
mod damaged_log;
mod design;
mod durability;
mod formats;
mod garbage;
mod interrupts;
mod limits;
mod login;
mod memory;
mod mergeout;
mod monitoring;
mod passwords;
mod plans;
mod pools;
mod postgresql;
mod protocol;
mod raw;
mod secrecy;
mod sqllogictest;
mod startup;
mod time_zones;
mod tpch;
mod upkeep;

use std::time::{Duration, Instant};

use covey_slt::Cluster;
use tokio_postgres::error::DbError;
use tokio_postgres::{Client, SimpleQueryMessage};

const COVEY: &str = env!("CARGO_BIN_EXE_covey");
const PASSWORD: &str = "sésame ouvre-toi";

async fn start(node_count: usize, flags: &[&str]) -> (Cluster, Client) {
    let cluster = Cluster::start(COVEY, node_count, flags).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    (cluster, client)
}

/// The superuser has a password, and the nodes keep a log.
async fn start_guarded(node_count: usize, flags: &[&str]) -> (Cluster, Client) {
    let mut cluster = Cluster::new(COVEY, flags).unwrap();
    cluster.environment = vec![
        ("COVEY_PASSWORD", PASSWORD.into()),
        ("COVEY_LOG", "covey=debug".into()),
    ];
    cluster.log = Some(cluster.storage().with_file_name("log"));
    cluster.grow(node_count).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    (cluster, client)
}

fn log_of(cluster: &Cluster) -> String {
    std::fs::read_to_string(cluster.log.as_ref().unwrap()).unwrap()
}

/// A failure is its SQLSTATE.
async fn log_in(
    cluster: &Cluster,
    node: usize,
    user: &str,
    password: &str,
) -> Result<Client, String> {
    let attempt = covey_slt::connect(cluster.config(node).user(user).password(password)).await;
    attempt.map_err(|error| {
        error
            .code()
            .unwrap_or_else(|| panic!("{error:?}"))
            .code()
            .into()
    })
}

/// The SQLSTATE, or "ok".
async fn outcome(client: &Client, sql: &str) -> String {
    let failure = client.simple_query(sql).await.err();
    failure.map_or("ok".into(), |error| {
        error
            .code()
            .unwrap_or_else(|| panic!("{sql}: {error:?}"))
            .code()
            .into()
    })
}

async fn run(client: &Client, sql: &str) {
    rows(client, sql).await;
}

/// Each row as psql's unaligned format has it.
async fn rows(client: &Client, sql: &str) -> Vec<String> {
    let messages = client
        .simple_query(sql)
        .await
        .unwrap_or_else(|error| panic!("{sql:.200}: {error:?}"));
    let line = |message| match message {
        SimpleQueryMessage::Row(row) => Some(
            (0..row.len())
                .map(|place| row.get(place).unwrap_or("NULL"))
                .collect::<Vec<_>>()
                .join("|"),
        ),
        _ => None,
    };
    messages.into_iter().filter_map(line).collect()
}

async fn value(client: &Client, sql: &str) -> String {
    rows(client, sql).await.join("\n")
}

async fn error(client: &Client, sql: &str) -> DbError {
    client
        .simple_query(sql)
        .await
        .expect_err("the statement fails")
        .as_db_error()
        .unwrap()
        .clone()
}

/// For what nodes do in the background.
async fn eventually(client: &Client, sql: &str, expected: &str) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while let found = value(client, sql).await
        && found != expected
    {
        assert!(
            Instant::now() < deadline,
            "{sql} gives {found}, and never gave {expected}"
        );
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn wait_for_warm_depots(client: &Client) {
    let cold = "SELECT node_name, storage_id FROM storage_containers EXCEPT SELECT node_name, storage_id FROM depot_files";
    eventually(client, cold, "").await;
}
