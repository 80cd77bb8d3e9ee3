use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio_postgres::error::SqlState;

use crate::{error, rows, run, start, value};

const BATCH_ROWS: usize = 2000;

#[tokio::test]
async fn killing_every_node_during_loads_keeps_each_acknowledged_commit_and_no_part_of_another() {
    let (mut cluster, client) = start(3, &[]).await;
    run(&client, "CREATE TABLE t (id int, batch int)").await;
    let (next_batch, mut acknowledged, mut in_doubt) =
        (AtomicUsize::new(0), Vec::new(), Vec::new());

    for round in 0..4 {
        let clients = futures::future::try_join_all((0..3).map(|node| cluster.connect(node)))
            .await
            .unwrap();
        let first_batch = next_batch.load(Ordering::SeqCst);
        let load_until_killed = async |client: &tokio_postgres::Client| {
            let mut done = Vec::new();
            loop {
                let batch = next_batch.fetch_add(1, Ordering::SeqCst);
                match client
                    .batch_execute(&format!(
                        "INSERT INTO t SELECT g, {batch} FROM generate_series(1, {BATCH_ROWS}) g"
                    ))
                    .await
                {
                    Ok(()) => done.push(batch),
                    Err(_) => return (done, batch),
                }
            }
        };
        let kill_soon = async {
            while next_batch.load(Ordering::SeqCst) < first_batch + 6 + round {
                tokio::time::sleep(Duration::from_millis(7)).await;
            }
            cluster.kill(0..3).await.unwrap();
        };
        for (done, last) in tokio::join!(
            futures::future::join_all(clients.iter().map(load_until_killed)),
            kill_soon
        )
        .0
        {
            acknowledged.extend(done);
            in_doubt.push(last);
        }

        // A node's own folder may be lost with it.
        std::fs::remove_dir_all(cluster.node_dir(round % 3)).unwrap();
        for node in 0..3 {
            cluster.restart(node).await.unwrap();
        }
        let client = cluster.connect(round % 3).await.unwrap();
        let stored = rows(&client, "SELECT batch, count(*) FROM t GROUP BY 1").await;
        let whole = |batch: &usize| format!("{batch}|{BATCH_ROWS}");
        assert!(
            acknowledged
                .iter()
                .all(|batch| stored.contains(&whole(batch))),
            "{acknowledged:?} in {stored:?}"
        );
        assert!(
            stored.iter().all(|row| acknowledged
                .iter()
                .chain(&in_doubt)
                .any(|batch| *row == whole(batch))),
            "{stored:?}"
        );
        assert_eq!(
            value(
                &client,
                "SELECT count(*) FROM nodes WHERE node_state = 'UP'"
            )
            .await,
            "3"
        );
    }
}

pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

#[tokio::test]
async fn a_damaged_container_is_an_error_that_names_it() {
    let (cluster, client) = start(1, &["--depot-size", "0", "--shards", "1"]).await;
    run(
        &client,
        "CREATE TABLE t AS SELECT g FROM generate_series(1, 2000) g",
    )
    .await;
    let file = files_under(&cluster.storage().join("data")).remove(0);
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[40] ^= 1;
    std::fs::write(&file, bytes).unwrap();

    let failure = error(&client, "SELECT sum(g) FROM t").await;
    assert_eq!(failure.code(), &SqlState::DATA_CORRUPTED);
    assert!(
        failure
            .message()
            .contains(file.file_name().unwrap().to_str().unwrap()),
        "{failure}"
    );
}

#[tokio::test]
async fn a_store_that_cannot_be_written_refuses_commits_and_loses_nothing() {
    let (cluster, client) = start(1, &[]).await;
    run(&client, "CREATE TABLE t AS SELECT 1 AS n").await;
    let (staging, aside) = (
        cluster.storage().join("staging"),
        cluster.storage().join("aside"),
    );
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
    assert_eq!(
        value(&client, "INSERT INTO t VALUES (3); SELECT sum(n) FROM t").await,
        "4"
    );
}
