//! Tests through the wire, on real processes. They are one binary, since each would take long to
//! link.

mod access;
mod backup;
mod catalog_lookups;
mod clients;
mod cluster;
mod conflicts;
mod copy;
mod copy_files;
mod copy_parquet;
mod copy_parquet_export;
mod damaged_log;
mod design;
mod durability;
mod explain;
mod formats;
mod garbage;
mod interrupts;
mod keywords;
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

/// How long a test waits for something that nodes do in the background.
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Starts a cluster, and connects to its first node as the superuser.
async fn start(node_count: usize, flags: &[&str]) -> (Cluster, Client) {
    let cluster = Cluster::start(COVEY, node_count, flags).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    (cluster, client)
}

/// Starts a cluster whose superuser has a password, and whose nodes keep a log.
async fn start_guarded(node_count: usize, flags: &[&str]) -> (Cluster, Client) {
    let mut cluster = Cluster::new(COVEY, flags).unwrap();
    cluster.environment = vec![("COVEY_PASSWORD", PASSWORD.into())];
    keep_log(&mut cluster, "covey=debug");
    cluster.grow(node_count).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    (cluster, client)
}

/// Makes the nodes that start after this call write to the file that [`log_of`] reads.
fn keep_log(cluster: &mut Cluster, filter: &str) {
    cluster.environment.push(("COVEY_LOG", filter.into()));
    cluster.log = Some(cluster.storage().with_file_name("log"));
}

fn log_of(cluster: &Cluster) -> String {
    std::fs::read_to_string(cluster.log.as_ref().unwrap()).unwrap()
}

/// Logs in to a node. The error of a refused log-in is its SQLSTATE.
async fn log_in(
    cluster: &Cluster,
    node: usize,
    user: &str,
    password: &str,
) -> Result<Client, String> {
    let mut config = cluster.config(node);
    config.user(user).password(password);
    match covey_slt::connect(&config).await {
        Ok(client) => Ok(client),
        Err(error) => match error.code() {
            Some(state) => Err(state.code().into()),
            None => panic!("{error:?}"),
        },
    }
}

/// Runs a statement, and returns its SQLSTATE, or "ok" if it succeeds.
async fn outcome(client: &Client, sql: &str) -> String {
    let Err(error) = client.simple_query(sql).await else {
        return "ok".into();
    };
    match error.code() {
        Some(state) => state.code().into(),
        None => panic!("{sql}: {error:?}"),
    }
}

/// Runs a statement that must succeed.
async fn run(client: &Client, sql: &str) {
    rows(client, sql).await;
}

/// Returns a query's rows, each as psql's unaligned format has it.
async fn rows(client: &Client, sql: &str) -> Vec<String> {
    let messages = match client.simple_query(sql).await {
        Ok(messages) => messages,
        Err(error) => panic!("{sql:.200}: {error:?}"),
    };
    let mut lines = Vec::new();
    for message in messages {
        if let SimpleQueryMessage::Row(row) = message {
            let fields: Vec<_> = (0..row.len())
                .map(|column| row.get(column).unwrap_or("NULL"))
                .collect();
            lines.push(fields.join("|"));
        }
    }
    lines
}

/// Returns a query's rows as one text, with a line for each.
async fn value(client: &Client, sql: &str) -> String {
    rows(client, sql).await.join("\n")
}

/// Runs a statement that must fail, and returns the server's error.
async fn error(client: &Client, sql: &str) -> DbError {
    let result = client.simple_query(sql).await;
    let failure = result.expect_err("the statement fails");
    failure.as_db_error().unwrap().clone()
}

#[track_caller]
fn assert_message_has(error: &DbError, part: &str) {
    assert!(error.message().contains(part), "{error:?}");
}

/// Repeats a query until it gives `expected`. This waits for what nodes do in the background.
async fn eventually(client: &Client, sql: &str, expected: &str) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    loop {
        let found = value(client, sql).await;
        if found == expected {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "{sql} gives {found}, and never gave {expected}"
        );
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Waits for a condition that SQL cannot show.
async fn until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Waits until every container is in the depots of all its subscribers.
async fn wait_for_warm_depots(client: &Client) {
    let uncached = "SELECT node_name, storage_id FROM storage_containers
        EXCEPT SELECT node_name, storage_id FROM depot_files";
    eventually(client, uncached, "").await;
}
