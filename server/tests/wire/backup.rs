//! `covey backup` copies a database between folders. `cluster/s3.rs` tests it with S3.

use std::cell::Cell;
use std::ffi::OsStr;
use std::path::Path;

use covey_slt::Cluster;
use tempfile::TempDir;
use tokio::process::Command;
use tokio_postgres::Client;

use crate::durability::files_under;
use crate::startup::refusal;
use crate::{COVEY, run, start, until, value};

const FILL: &str =
    "CREATE TABLE t AS SELECT g AS id, md5(g::text) AS note FROM generate_series(1, 5000) g";

/// Runs `covey backup`, and returns the last line of its output, or of its errors if it fails.
pub(crate) async fn back_up(
    from: impl AsRef<OsStr>,
    to: impl AsRef<OsStr>,
    environment: &[(&str, String)],
) -> Result<String, String> {
    let output = Command::new(COVEY)
        .args(["backup", "--storage"])
        .arg(from)
        .arg("--to")
        .arg(to)
        .envs(environment.iter().cloned())
        .output()
        .await
        .unwrap();
    if output.status.success() {
        Ok(last_line(&output.stdout))
    } else {
        Err(last_line(&output.stderr))
    }
}

fn last_line(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    text.lines().last().unwrap().to_owned()
}

/// Starts a node on a copy of a backup, so that the backup itself can still be added to.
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

/// Makes a backup that must succeed, and returns its report.
async fn back_up_folder(from: &Path, to: &Path) -> String {
    back_up(from, to, &[]).await.unwrap()
}

async fn assert_backup_fails(from: &Path, to: &Path, cause: &str) {
    let message = back_up(from, to, &[]).await.unwrap_err();
    assert!(message.contains(cause), "{message}");
}

async fn value_in_backup(backup: &Path, sql: &str) -> String {
    let (_cluster, client) = restored(backup, &[]).await;
    value(&client, sql).await
}

fn damage(file: &Path) {
    let mut bytes = std::fs::read(file).unwrap();
    bytes[100] ^= 1;
    std::fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn a_backup_under_writes_and_cleaning_has_every_commit_up_to_its_snapshot() {
    let (cluster, client) = start(2, &[]).await;
    let target = TempDir::new().unwrap();
    let clean_eagerly = "ALTER DATABASE DEFAULT
        SET DelayForDeletes = 0, HistoryRetentionTime = 0, AdvanceAHMInterval = 1";
    run(&client, clean_eagerly).await;
    let setup = "CREATE TABLE t (turn int, id serial);
        CREATE PROJECTION turns AS SELECT turn, count(*) FROM t GROUP BY turn";
    run(&client, setup).await;

    let acknowledged_turn = Cell::new(0);
    let is_done = Cell::new(false);
    let keep_writing = async {
        while !is_done.get() {
            let turn = acknowledged_turn.get() + 1;
            let insert = format!("INSERT INTO t SELECT {turn} FROM generate_series(1, 1500)");
            run(&client, &insert).await;
            acknowledged_turn.set(turn);
            run(&client, "SELECT do_tm_task('mergeout')").await;
        }
    };
    let mut turn_before_backup = 0;
    let back_up_three_times = async {
        for _ in 0..3 {
            until(|| acknowledged_turn.get() > turn_before_backup + 1).await;
            turn_before_backup = acknowledged_turn.get();
            back_up_folder(&cluster.storage(), target.path()).await;
        }
        is_done.set(true);
    };
    tokio::join!(keep_writing, back_up_three_times);
    drop(cluster);

    let (_restored, client) = restored(target.path(), &[]).await;
    let is_whole = format!(
        "SELECT max(turn) >= {turn_before_backup}, count(*) = max(turn) * 1500,
            count(DISTINCT id) = count(*)
        FROM t"
    );
    assert_eq!(value(&client, &is_whole).await, "t|t|t");
    let members = value(&client, "SELECT node_name FROM nodes").await;
    assert_eq!(members, "v_covey_node0001");
    let next_turn = "INSERT INTO t SELECT max(turn) + 1 FROM t, generate_series(1, 1500) g
        WHERE id = (SELECT max(id) FROM t) GROUP BY g";
    run(&client, next_turn).await;
    assert_eq!(value(&client, &is_whole).await, "t|t|t");
}

#[tokio::test]
async fn a_later_backup_copies_only_what_is_missing_or_damaged() {
    let (cluster, client) = start(1, &[]).await;
    let target = TempDir::new().unwrap();
    run(&client, FILL).await;
    let renew = async || back_up_folder(&cluster.storage(), target.path()).await;
    assert!(renew().await.contains("Copied 4 files"));
    assert!(renew().await.contains("Copied 0 files"));

    let files = files_under(&target.path().join("data"));
    damage(&files[0]);
    std::fs::remove_file(&files[1]).unwrap();
    assert!(renew().await.contains("Copied 2 files"));
    let totals = value_in_backup(target.path(), "SELECT count(note), sum(id) FROM t").await;
    assert_eq!(totals, "5000|12502500");

    run(&client, "DROP TABLE t").await;
    renew().await;
    assert_eq!(files_under(&target.path().join("data")).len(), 0);
    assert_eq!(files_under(&target.path().join("checkpoint")).len(), 1);
}

#[tokio::test]
async fn a_backup_that_fails_leaves_the_previous_one_whole_and_a_first_one_unopened() {
    let (cluster, client) = start(1, &[]).await;
    let source = cluster.storage();
    let target = TempDir::new().unwrap();
    let unfinished = Cluster::new(COVEY, &[]).unwrap();
    run(&client, FILL).await;
    back_up_folder(&source, target.path()).await;

    let replace_table = "CREATE TABLE later AS SELECT * FROM t; DROP TABLE t";
    run(&client, replace_table).await;
    let backed_up = target.path().join("data");
    let new_file = files_under(&source.join("data"))
        .into_iter()
        .find(|file| !backed_up.join(file.file_name().unwrap()).exists())
        .unwrap();
    damage(&new_file);
    for destination in [target.path(), &unfinished.storage()] {
        assert_backup_fails(&source, destination, "checksum does not match").await;
    }

    let count = value_in_backup(target.path(), "SELECT count(note) FROM t").await;
    assert_eq!(count, "5000");
    let message = refusal(&mut unfinished.command(0)).await;
    let cause = "a backup that was never finished";
    assert!(message.contains(cause), "{message}");
}

#[tokio::test]
async fn a_backup_refuses_a_target_that_holds_another_database() {
    let (cluster, _) = start(1, &[]).await;
    let (other, _) = start(1, &[]).await;
    let source = cluster.storage();
    let target = TempDir::new().unwrap();
    back_up_folder(&other.storage(), target.path()).await;
    let (opened, _) = restored(&source, &[]).await;
    for destination in [&other.storage(), target.path(), &opened.storage(), &source] {
        assert_backup_fails(&source, destination, "holds another database").await;
    }

    let missing = target.path().join("missing");
    assert_backup_fails(&missing, target.path(), "there is no database").await;
    assert!(!missing.exists());
}

#[tokio::test]
async fn a_copy_of_a_backup_can_be_renewed_and_its_damaged_checkpoint_is_replaced() {
    let (cluster, client) = start(1, &[]).await;
    let near = TempDir::new().unwrap();
    let far = TempDir::new().unwrap();
    for change in [FILL, "DELETE FROM t WHERE id > 10"] {
        run(&client, change).await;
        back_up_folder(&cluster.storage(), near.path()).await;
        back_up_folder(near.path(), far.path()).await;
    }
    damage(&files_under(&far.path().join("checkpoint"))[0]);
    back_up_folder(near.path(), far.path()).await;
    let count = value_in_backup(far.path(), "SELECT count(note) FROM t").await;
    assert_eq!(count, "10");
}
