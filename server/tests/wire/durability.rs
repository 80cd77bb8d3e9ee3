//! Acknowledged commits outlast crashes, and a store's faults are errors that lose nothing.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::{assert_message_has, error, rows, run, start, value};

const BATCH_ROWS: usize = 2000;

/// Lists the files in a folder, at any depth.
pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files
}

/// The numbers of the batches that were sent to nodes which were then killed.
#[derive(Default)]
struct Batches {
    acknowledged: Vec<usize>,
    /// These batches got no answer, so each may or may not have been committed.
    in_doubt: Vec<usize>,
}

async fn load_until_killed(client: &Client, next_batch: &Cell<usize>) -> Batches {
    let mut batches = Batches::default();
    loop {
        let batch = next_batch.get();
        next_batch.set(batch + 1);
        let insert =
            format!("INSERT INTO t SELECT g, {batch} FROM generate_series(1, {BATCH_ROWS}) g");
        if client.batch_execute(&insert).await.is_err() {
            batches.in_doubt.push(batch);
            return batches;
        }
        batches.acknowledged.push(batch);
    }
}

/// Checks that every acknowledged batch is stored whole, and any other is whole and was in doubt.
async fn assert_stored(client: &Client, batches: &Batches) {
    let stored = rows(client, "SELECT batch, count(*) FROM t GROUP BY 1").await;
    let row_if_whole = |batch: &usize| format!("{batch}|{BATCH_ROWS}");
    let required: Vec<_> = batches.acknowledged.iter().map(row_if_whole).collect();
    let allowed: Vec<_> = batches.in_doubt.iter().map(row_if_whole).collect();
    for row in &required {
        assert!(stored.contains(row), "{row} is not in {stored:?}");
    }
    for row in &stored {
        let was_sent = required.contains(row) || allowed.contains(row);
        assert!(was_sent, "{row} is in {stored:?}");
    }
}

#[tokio::test]
async fn killing_every_node_during_loads_keeps_each_acknowledged_commit_and_no_part_of_another() {
    let (mut cluster, client) = start(3, &[]).await;
    run(&client, "CREATE TABLE t (id int, batch int)").await;
    let next_batch = Cell::new(0);
    let mut sent = Batches::default();

    for round in 0..4 {
        let connections = (0..3).map(|node| cluster.connect(node));
        let clients = try_join_all(connections).await.unwrap();
        let kill_at_batch = next_batch.get() + 6 + round;
        let loads = clients
            .iter()
            .map(|client| load_until_killed(client, &next_batch));
        let kill_soon = async {
            while next_batch.get() < kill_at_batch {
                tokio::time::sleep(Duration::from_millis(7)).await;
            }
            cluster.kill(0..3).await.unwrap();
        };
        let (batches_by_client, ()) = tokio::join!(join_all(loads), kill_soon);
        for batches in batches_by_client {
            sent.acknowledged.extend(batches.acknowledged);
            sent.in_doubt.extend(batches.in_doubt);
        }

        // A node's own folder may be lost with it.
        std::fs::remove_dir_all(cluster.node_dir(round % 3)).unwrap();
        for node in 0..3 {
            cluster.restart(node).await.unwrap();
        }
        let client = cluster.connect(round % 3).await.unwrap();
        assert_stored(&client, &sent).await;
        let up_count = "SELECT count(*) FROM nodes WHERE node_state = 'UP'";
        assert_eq!(value(&client, up_count).await, "3");
    }
}

#[tokio::test]
async fn a_damaged_container_is_an_error_that_names_it() {
    let (cluster, client) = start(1, &["--depot-size", "0", "--shards", "1"]).await;
    let fill = "CREATE TABLE t AS SELECT g FROM generate_series(1, 2000) g";
    run(&client, fill).await;
    let file = files_under(&cluster.storage().join("data")).remove(0);
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[40] ^= 1;
    std::fs::write(&file, bytes).unwrap();

    let failure = error(&client, "SELECT sum(g) FROM t").await;
    assert_eq!(failure.code(), &SqlState::DATA_CORRUPTED);
    assert_message_has(&failure, file.file_name().unwrap().to_str().unwrap());
}

#[tokio::test]
async fn a_store_that_cannot_be_written_refuses_commits_and_loses_nothing() {
    let (cluster, client) = start(1, &[]).await;
    run(&client, "CREATE TABLE t AS SELECT 1 AS n").await;
    let staging = cluster.storage().join("staging");
    let aside = cluster.storage().join("aside");
    std::fs::rename(&staging, &aside).unwrap();
    for refused in [
        "INSERT INTO t VALUES (2)",
        "INSERT INTO t SELECT generate_series(1, 2000)",
        "DELETE FROM t",
    ] {
        assert_eq!(error(&client, refused).await.code(), &SqlState::IO_ERROR);
    }
    assert_eq!(value(&client, "TABLE t").await, "1");

    std::fs::rename(&aside, &staging).unwrap();
    let total = value(&client, "INSERT INTO t VALUES (3); SELECT sum(n) FROM t").await;
    assert_eq!(total, "4");
}
