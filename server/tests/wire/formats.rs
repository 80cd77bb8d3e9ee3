//! Each folder of `fixtures/` holds a database as some release stored it, and queries with their
//! answers.
//!
//! `contents.slt` is true of a backup too. `members.slt` is about the nodes, which a backup leaves
//! out.

use std::path::{Path, PathBuf};

use covey_slt::{Cluster, Target};
use tokio_postgres::Client;

use crate::backup::restored;
use crate::durability::files_under;
use crate::sqllogictest::assert_passes;
use crate::{COVEY, rows, run, value};

fn fixtures() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let fixtures: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!fixtures.is_empty());
    fixtures
}

/// It has no nodes yet.
fn cluster_on(fixture: &Path) -> Cluster {
    let cluster = Cluster::new(COVEY, &[]).unwrap();
    for file in files_under(&fixture.join("communal")) {
        let copy = cluster
            .storage()
            .join(file.strip_prefix(fixture.join("communal")).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file, copy).unwrap();
    }
    cluster
}

async fn check(cluster: &Cluster, file: &Path) {
    assert_passes(
        &Target {
            servers: vec![cluster.config(0)],
            is_forced: false,
        },
        file,
    )
    .await;
}

/// A digest of the rows of each table and view.
async fn digests(client: &Client) -> Vec<String> {
    let names = "SELECT table_schema || '.' || table_name FROM information_schema.tables
        WHERE table_schema IN ('public', 'shop') ORDER BY 1";
    let mut digests = Vec::new();
    for name in rows(client, names).await {
        let digest = format!(
            "SELECT '{name}', md5(string_agg(own::text, '' ORDER BY own::text)) FROM {name} own"
        );
        digests.push(value(client, &digest).await);
    }
    assert!(digests.len() > 3, "{digests:?}");
    digests
}

async fn assert_writes_outlast_a_restart_and_a_backup(mut cluster: Cluster, node_count: usize) {
    let client = cluster.connect(0).await.unwrap();
    run(
        &client,
        "CREATE TABLE later AS SELECT generate_series(1, 2000) AS n",
    )
    .await;
    let expected = digests(&client).await;
    run(&client, "SELECT do_tm_task('mergeout')").await;

    cluster.kill(0..node_count).await.unwrap();
    for node in 0..node_count {
        cluster.restart(node).await.unwrap();
    }
    assert_eq!(
        digests(&cluster.connect(node_count - 1).await.unwrap()).await,
        expected
    );
    let (_restored, client) = restored(cluster.storage(), &[]).await;
    assert_eq!(digests(&client).await, expected);
}

#[tokio::test]
async fn every_stored_database_opens_whole_on_three_nodes() {
    for fixture in fixtures() {
        let mut cluster = cluster_on(&fixture);
        cluster.grow(3).await.unwrap();
        check(&cluster, &fixture.join("members.slt")).await;
        check(&cluster, &fixture.join("contents.slt")).await;
        assert_writes_outlast_a_restart_and_a_backup(cluster, 3).await;
    }
}

/// The ids of the containers whose files a fixture has.
fn stored_ids(fixture: &Path) -> Vec<String> {
    let mut ids = Vec::new();
    for file in files_under(&fixture.join("communal/data")) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let (id, _) = name.split_once('-').unwrap();
        ids.push(id.to_owned());
    }
    ids
}

#[tokio::test]
async fn mergeout_rewrites_every_stored_container_and_changes_no_answer() {
    for fixture in fixtures() {
        let mut cluster = cluster_on(&fixture);
        cluster.grow(3).await.unwrap();
        let client = cluster.connect(0).await.unwrap();
        let expected = digests(&client).await;
        run(&client, "SELECT do_tm_task('mergeout')").await;

        let old_ids = stored_ids(&fixture);
        let ids = rows(&client, "SELECT storage_id FROM storage_containers").await;
        assert!(!ids.is_empty());
        assert!(ids.iter().all(|id| !old_ids.contains(id)), "{ids:?}");
        assert_eq!(digests(&client).await, expected);
        check(&cluster, &fixture.join("contents.slt")).await;
    }
}

/// Replaces a stored text in every record of the log, and gives how many records had it.
fn replace_text(cluster: &Cluster, old: &str, new: &str) -> usize {
    let mut count = 0;
    for file in files_under(&cluster.storage().join("log")) {
        let record = std::fs::read_to_string(&file).unwrap();
        let (_, body) = record.split_once('\n').unwrap();
        if body.contains(old) {
            let body = body.replace(old, new);
            let checksum = crc32fast::hash(body.as_bytes());
            std::fs::write(&file, format!("covey-log 1 {checksum:08x}\n{body}")).unwrap();
            count += 1;
        }
    }
    count
}

#[tokio::test]
async fn sql_that_only_the_first_release_could_read_keeps_its_meaning() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1-three-nodes");
    let mut cluster = cluster_on(&fixture);
    for (old, new) in [
        ("b.id = s.buyer", "b.id == s.buyer == true"),
        ("1000 AND 0", "1000 AND 0 IN (true)"),
        (
            "(amount * 1.2, 2)",
            "(amount OPERATOR(pg_catalog.*) 1.2, [2][1])",
        ),
        (
            "date_trunc('month', day)",
            "date_trunc(substr('month' FROM 1), day)",
        ),
    ] {
        assert!(replace_text(&cluster, old, new) > 0, "{old}");
    }
    cluster.grow(3).await.unwrap();
    check(&cluster, &fixture.join("contents.slt")).await;
}

#[tokio::test]
async fn a_backup_leaves_a_stored_database_as_it_was_and_opens_whole_on_one_node() {
    for fixture in fixtures() {
        let source = cluster_on(&fixture);
        let (cluster, _) = restored(source.storage(), &[]).await;
        assert_eq!(
            files_under(&source.storage()).len(),
            files_under(&fixture.join("communal")).len()
        );
        check(&cluster, &fixture.join("contents.slt")).await;
        assert_writes_outlast_a_restart_and_a_backup(cluster, 1).await;
    }
}
