//! What nodes do in the background: merging, moving the Ancient History Mark, and cleaning.

use std::time::Duration;

use covey_slt::{Cluster, connect};
use futures::future::{join_all, try_join_all};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::durability::files_under;
use crate::{assert_message_has, error, eventually, run, start, until, value};

fn file_count(cluster: &Cluster, folder: &str) -> usize {
    files_under(&cluster.storage().join(folder)).len()
}

async fn insert_thousand_rows_singly(client: &Client, first_id: usize) {
    for id in first_id..first_id + 1000 {
        run(client, &format!("INSERT INTO t VALUES ({id}, 'row {id}')")).await;
    }
}

#[tokio::test]
async fn ten_thousand_inserts_settle_to_a_few_containers_and_a_short_log() {
    let (mut cluster, client) = start(3, &[]).await;
    let setup =
        "CREATE TABLE t (id int, note text); ALTER DATABASE DEFAULT SET DelayForDeletes = 0";
    run(&client, setup).await;
    let connections = (0..10).map(|session| cluster.connect(session % 3));
    let clients = try_join_all(connections).await.unwrap();
    let mut inserts = Vec::new();
    for (session, client) in clients.iter().enumerate() {
        inserts.push(insert_thousand_rows_singly(client, session * 1000));
    }
    join_all(inserts).await;

    let settled = "SELECT sum(rows), max(containers) <= 3
        FROM (SELECT sum(total_row_count) AS rows, count(*) AS containers
            FROM (SELECT DISTINCT shard_name, storage_id, total_row_count
                FROM storage_containers) once
            GROUP BY shard_name) shards";
    eventually(&client, settled, "10000|t").await;
    // Only a shard's primary merges it.
    let operations = "SELECT count(*) FILTER (WHERE NOT is_primary),
            bool_or(operation_name = 'Mergeout' AND operation_status = 'Complete')
        FROM tuple_mover_operations JOIN node_subscriptions USING (node_name, shard_name)";
    assert_eq!(value(&client, operations).await, "0|t");
    let is_cleaned = || {
        file_count(&cluster, "data") <= 12
            && file_count(&cluster, "floor") > 0
            && file_count(&cluster, "log") < 1500
    };
    until(is_cleaned).await;

    cluster.kill(0..3).await.unwrap();
    for node in 0..3 {
        cluster.restart(node).await.unwrap();
    }
    let client = cluster.connect(1).await.unwrap();
    let intact = "SELECT count(*), count(DISTINCT id) FROM t WHERE note = 'row ' || id";
    assert_eq!(value(&client, intact).await, "10000|10000");
}

#[tokio::test]
async fn files_go_only_once_no_one_on_any_node_needs_them() {
    let (cluster, client) = start(2, &["--depot-size", "0", "--shards", "1"]).await;
    let reader = cluster.connect(1).await.unwrap();
    let loader = cluster.connect(1).await.unwrap();
    run(&client, "SELECT set_config_parameter('DelayForDeletes', 0)").await;
    let fill = "CREATE TABLE early AS SELECT g FROM generate_series(1, 2000) g";
    run(&client, fill).await;
    let early_file = files_under(&cluster.storage().join("data")).remove(0);
    let create = "CREATE TABLE read AS SELECT * FROM early; CREATE TABLE loaded (g int)";
    run(&client, create).await;
    run(&client, "DROP TABLE early").await;
    run(&reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    run(&loader, "BEGIN; INSERT INTO loaded SELECT * FROM read").await;
    let abandon_files = "BEGIN; INSERT INTO loaded SELECT * FROM read; ROLLBACK; DROP TABLE read";
    run(&client, abandon_files).await;

    // The cleaner has run, and runs twice more.
    until(|| !early_file.exists()).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(value(&reader, "SELECT sum(g) FROM read").await, "2001000");
    run(&reader, "COMMIT").await;
    run(&loader, "COMMIT").await;
    until(|| file_count(&cluster, "data") == 1).await;
    assert_eq!(value(&client, "SELECT sum(g) FROM loaded").await, "2001000");
}

#[tokio::test]
async fn the_past_can_be_read_by_time_until_the_ahm_passes_it() {
    let (_cluster, client) = start(2, &[]).await;
    let setup = "SET timezone = 'Asia/Tokyo'; CREATE TABLE t AS SELECT 1 AS n";
    run(&client, setup).await;
    let last_commit_time = "SELECT max(epoch_close_time)::timestamp FROM epochs";
    let created_at = value(&client, last_commit_time).await;
    run(&client, "UPDATE t SET n = 2").await;
    let past = format!("AT TIME '{created_at}' SELECT n FROM t");
    assert_eq!(value(&client, &past).await, "1");
    // In UTC, the same time of day comes nine hours later.
    let future = format!("AT TIME '{created_at}+00' SELECT n FROM t");
    assert_eq!(value(&client, &future).await, "2");

    let keep_no_history =
        "ALTER DATABASE DEFAULT SET HistoryRetentionTime = 0, AdvanceAHMInterval = 1";
    run(&client, keep_no_history).await;
    eventually(&client, "SELECT current_epoch - ahm_epoch FROM system", "1").await;
    let failure = error(&client, &past).await;
    assert_eq!(failure.code(), &SqlState::SNAPSHOT_TOO_OLD);
    assert_message_has(&failure, "history goes back to epoch 2, which closed at");
    eventually(&client, "SELECT count(*) FROM delete_vectors", "0").await;
}

#[tokio::test]
async fn temporary_tables_go_with_their_session_or_its_node() {
    const PROJECTION_COUNT: &str = "SELECT count(*) FROM projections";
    let (mut cluster, client) = start(2, &[]).await;
    let leaving = cluster.connect(1).await.unwrap();
    let killed = cluster.connect(1).await.unwrap();
    let table_and_view = "CREATE TEMP TABLE t (id serial); CREATE VIEW v AS SELECT * FROM t";
    run(&leaving, table_and_view).await;
    run(&killed, "CREATE TEMP TABLE t (id int)").await;
    assert_eq!(value(&client, PROJECTION_COUNT).await, "2");
    drop(leaving);
    eventually(&client, PROJECTION_COUNT, "1").await;
    cluster.kill([1]).await.unwrap();
    cluster.restart(1).await.unwrap();
    eventually(&client, PROJECTION_COUNT, "0").await;
}

#[tokio::test]
async fn databases_keep_their_tables_apart_and_take_them_along_when_dropped() {
    let (cluster, client) = start(2, &[]).await;
    run(&client, "SELECT set_config_parameter('DelayForDeletes', 0)").await;
    run(&client, "CREATE DATABASE other").await;
    let mut other_config = cluster.config(1);
    other_config.dbname("other");
    let other = connect(&other_config).await.unwrap();
    let fill = "CREATE TABLE t AS SELECT g FROM generate_series(1, 2000) g";
    run(&other, fill).await;
    let failure = error(&client, "TABLE t").await;
    assert_eq!(failure.code(), &SqlState::UNDEFINED_TABLE);
    let failure = error(&other, "DROP DATABASE other").await;
    assert_eq!(failure.code(), &SqlState::OBJECT_IN_USE);

    run(&client, "DROP DATABASE other").await;
    let refusal = connect(&other_config).await.unwrap_err();
    assert_eq!(refusal.code(), Some(&SqlState::INVALID_CATALOG_NAME));
    until(|| file_count(&cluster, "data") == 0).await;
}
