//! What clients see when the commit log loses an entry, or a checkpoint is damaged.

use std::path::PathBuf;

use covey_slt::Cluster;
use rustix::process::Signal;

use crate::backup::restored;
use crate::durability::files_under;
use crate::startup::refusal;
use crate::{outcome, run, start, until, value};

/// Returns the file with the highest number in a folder of communal storage.
fn newest(cluster: &Cluster, folder: &str) -> Option<PathBuf> {
    let files = files_under(&cluster.storage().join(folder));
    files.into_iter().max()
}

#[tokio::test]
async fn a_node_that_meets_a_lost_entry_stops_until_it_is_put_back() {
    let (mut cluster, client) = start(3, &[]).await;
    let late = cluster.connect(2).await.unwrap();
    run(&client, "CREATE TABLE t (id int)").await;
    cluster.signal(2, Signal::STOP).unwrap();
    // The second entry comes too late for any read that was under way.
    run(&client, "INSERT INTO t VALUES (1)").await;
    run(&client, "INSERT INTO t VALUES (2)").await;
    let entry = newest(&cluster, "log").unwrap();
    run(&client, "INSERT INTO t VALUES (3)").await;
    let aside = cluster.storage().join("aside");
    std::fs::rename(&entry, &aside).unwrap();
    cluster.signal(2, Signal::CONT).unwrap();

    assert_eq!(outcome(&late, "SELECT count(*) FROM t").await, "XX001");
    assert_eq!(outcome(&late, "INSERT INTO t VALUES (4)").await, "XX001");
    let newcomer = cluster.connect(2).await.unwrap();
    assert_eq!(outcome(&newcomer, "SELECT 1").await, "XX001");
    cluster.kill([1]).await.unwrap();
    let message = refusal(&mut cluster.command(1)).await;
    let entry_name = entry.file_name().unwrap().to_str().unwrap();
    assert!(message.contains(entry_name), "{message}");

    assert!(!entry.exists());
    std::fs::rename(&aside, &entry).unwrap();
    cluster.restart(1).await.unwrap();
    assert_eq!(outcome(&late, "CREATE TABLE u (id int)").await, "ok");
    // The newcomer's log-in was checked without the entries that have come back.
    assert_eq!(outcome(&newcomer, "SELECT sum(id) FROM t").await, "57P01");
    assert_eq!(value(&client, "SELECT sum(id) FROM t").await, "6");
}

#[tokio::test]
async fn a_damaged_checkpoint_stops_neither_a_start_nor_a_backup() {
    let (mut cluster, client) = start(1, &[]).await;
    run(&client, "CREATE TABLE t (id int)").await;
    for _ in 0..510 {
        run(&client, "INSERT INTO t VALUES (1)").await;
    }
    until(|| newest(&cluster, "checkpoint").is_some()).await;
    cluster.kill([0]).await.unwrap();
    std::fs::write(newest(&cluster, "checkpoint").unwrap(), "garbage").unwrap();

    let (_restored, copy) = restored(cluster.storage(), &[]).await;
    assert_eq!(value(&copy, "SELECT count(*) FROM t").await, "510");
    cluster.restart(0).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    assert_eq!(value(&client, "SELECT count(*) FROM t").await, "510");
    until(|| files_under(&cluster.storage().join("checkpoint")).len() == 2).await;
}
