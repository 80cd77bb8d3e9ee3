//! `covey backup`, between folders. `cluster/s3.rs` has it with S3.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use covey_slt::Cluster;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_postgres::Client;

use crate::startup::refusal;
use crate::{COVEY, run, start, until, value};

const FILL: &str =
    "CREATE TABLE t AS SELECT g AS id, md5(g::text) AS note FROM generate_series(1, 5000) g";

/// Its last line, on standard output or else on standard error.
pub(crate) async fn back_up(
    from: impl AsRef<OsStr>,
    to: impl AsRef<OsStr>,
    environment: &[(&str, String)],
) -> Result<String, String> {
    let mut command = Command::new(COVEY);
    command
        .args(["backup", "--storage"])
        .arg(from)
        .arg("--to")
        .arg(to)
        .envs(environment.iter().cloned());
    let output = command.output().await.unwrap();
    let last = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes)
            .lines()
            .last()
            .unwrap()
            .to_owned()
    };
    if output.status.success() {
        Ok(last(&output.stdout))
    } else {
        Err(last(&output.stderr))
    }
}

/// A copy of the backup, so that it can still be added to.
pub(crate) async fn restored(
    backup: impl AsRef<OsStr>,
    environment: &[(&str, String)],
) -> (Cluster, Client) {
    let mut cluster = Cluster::new(COVEY, &[]).unwrap();
    back_up(backup, cluster.storage(), environment)
        .await
        .unwrap();
    cluster.grow(1).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    (cluster, client)
}

fn files_in(folder: PathBuf) -> Vec<PathBuf> {
    std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn damage(file: &Path) {
    let mut bytes = std::fs::read(file).unwrap();
    bytes[100] ^= 1;
    std::fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn a_backup_under_writes_and_cleaning_has_every_commit_up_to_its_snapshot() {
    let ((cluster, client), target) = (start(2, &[]).await, TempDir::new().unwrap());
    run(&client, "ALTER DATABASE DEFAULT SET DelayForDeletes = 0, HistoryRetentionTime = 0, AdvanceAHMInterval = 1")
        .await;
    run(
        &client,
        "CREATE TABLE t (turn int, id serial); CREATE PROJECTION turns AS SELECT turn, count(*) FROM t GROUP BY turn",
    )
    .await;
    let (acknowledged, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let write = async {
        while !is_done.load(Ordering::SeqCst) {
            let turn = acknowledged.load(Ordering::SeqCst) + 1;
            run(
                &client,
                &format!("INSERT INTO t SELECT {turn} FROM generate_series(1, 1500)"),
            )
            .await;
            acknowledged.store(turn, Ordering::SeqCst);
            run(&client, "SELECT do_tm_task('mergeout')").await;
        }
    };
    let copy = async {
        let mut before = 0;
        for _ in 0..3 {
            until(|| acknowledged.load(Ordering::SeqCst) > before + 1).await;
            before = acknowledged.load(Ordering::SeqCst);
            back_up(cluster.storage(), target.path(), &[])
                .await
                .unwrap();
        }
        is_done.store(true, Ordering::SeqCst);
        before
    };
    let ((), before) = tokio::join!(write, copy);
    drop(cluster);

    let (_restored, client) = restored(target.path(), &[]).await;
    let whole = format!(
        "SELECT max(turn) >= {before}, count(*) = max(turn) * 1500, count(DISTINCT id) = count(*) FROM t"
    );
    assert_eq!(value(&client, &whole).await, "t|t|t");
    assert_eq!(
        value(&client, "SELECT node_name FROM nodes").await,
        "v_covey_node0001"
    );
    run(&client, "INSERT INTO t SELECT max(turn) + 1 FROM t, generate_series(1, 1500) g WHERE id = (SELECT max(id) FROM t) GROUP BY g").await;
    assert_eq!(value(&client, &whole).await, "t|t|t");
}

#[tokio::test]
async fn a_later_backup_copies_only_what_is_missing_or_damaged() {
    let ((cluster, client), target) = (start(1, &[]).await, TempDir::new().unwrap());
    run(&client, FILL).await;
    let again = async || {
        back_up(cluster.storage(), target.path(), &[])
            .await
            .unwrap()
    };
    assert!(again().await.contains("Copied 4 files"));
    assert!(again().await.contains("Copied 0 files"));
    let files = files_in(target.path().join("data"));
    damage(&files[0]);
    std::fs::remove_file(&files[1]).unwrap();
    assert!(again().await.contains("Copied 2 files"));
    assert_eq!(
        value(
            &restored(target.path(), &[]).await.1,
            "SELECT count(note), sum(id) FROM t"
        )
        .await,
        "5000|12502500"
    );

    run(&client, "DROP TABLE t").await;
    again().await;
    assert_eq!(
        ["data", "checkpoint"].map(|folder| files_in(target.path().join(folder)).len()),
        [0, 1]
    );
}

#[tokio::test]
async fn a_backup_that_fails_leaves_the_previous_one_whole_and_a_first_one_unopened() {
    let ((cluster, client), target, unfinished) = (
        start(1, &[]).await,
        TempDir::new().unwrap(),
        Cluster::new(COVEY, &[]).unwrap(),
    );
    run(&client, FILL).await;
    back_up(cluster.storage(), target.path(), &[])
        .await
        .unwrap();
    run(
        &client,
        "CREATE TABLE later AS SELECT * FROM t; DROP TABLE t",
    )
    .await;
    let is_new = |file: &PathBuf| {
        !target
            .path()
            .join("data")
            .join(file.file_name().unwrap())
            .exists()
    };
    damage(
        &files_in(cluster.storage().join("data"))
            .into_iter()
            .find(is_new)
            .unwrap(),
    );
    for place in [target.path(), &unfinished.storage()] {
        assert!(
            back_up(cluster.storage(), place, &[])
                .await
                .unwrap_err()
                .contains("checksum does not match")
        );
    }
    assert_eq!(
        value(
            &restored(target.path(), &[]).await.1,
            "SELECT count(note) FROM t"
        )
        .await,
        "5000"
    );
    assert!(
        refusal(&mut unfinished.command(0))
            .await
            .contains("a backup that was never finished")
    );
}

#[tokio::test]
async fn a_backup_refuses_a_target_that_holds_another_database() {
    let ((cluster, _), (other, _), target) = (
        start(1, &[]).await,
        start(1, &[]).await,
        TempDir::new().unwrap(),
    );
    back_up(other.storage(), target.path(), &[]).await.unwrap();
    let (opened, _) = restored(cluster.storage(), &[]).await;
    for place in [
        &other.storage(),
        target.path(),
        &opened.storage(),
        &cluster.storage(),
    ] {
        assert!(
            back_up(cluster.storage(), place, &[])
                .await
                .unwrap_err()
                .contains("holds another database")
        );
    }
    let missing = target.path().join("missing");
    assert!(
        back_up(&missing, target.path(), &[])
            .await
            .unwrap_err()
            .contains("there is no database")
    );
    assert!(!missing.exists());
}

#[tokio::test]
async fn a_copy_of_a_backup_can_be_renewed_and_its_damaged_checkpoint_is_replaced() {
    let ((cluster, client), near, far) = (
        start(1, &[]).await,
        TempDir::new().unwrap(),
        TempDir::new().unwrap(),
    );
    for change in [FILL, "DELETE FROM t WHERE id > 10"] {
        run(&client, change).await;
        back_up(cluster.storage(), near.path(), &[]).await.unwrap();
        back_up(near.path(), far.path(), &[]).await.unwrap();
    }
    damage(&files_in(far.path().join("checkpoint"))[0]);
    back_up(near.path(), far.path(), &[]).await.unwrap();
    assert_eq!(
        value(
            &restored(far.path(), &[]).await.1,
            "SELECT count(note) FROM t"
        )
        .await,
        "10"
    );
}
