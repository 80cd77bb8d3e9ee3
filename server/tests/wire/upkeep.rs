//! What nodes do in the background: merging, moving the Ancient History Mark, and cleaning.

use std::time::Duration;

use covey_slt::{Cluster, connect};
use futures::future::{join_all, try_join_all};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::durability::files_under;
use crate::{error, eventually, run, start, until, value};

fn file_count(cluster: &Cluster, folder: &str) -> usize {
    files_under(&cluster.storage().join(folder)).len()
}

#[tokio::test]
async fn ten_thousand_inserts_settle_to_a_few_containers_and_a_short_log() {
    let (mut cluster, client) = start(3, &[]).await;
    run(
        &client,
        "CREATE TABLE t (id int, note text); ALTER DATABASE DEFAULT SET DelayForDeletes = 0",
    )
    .await;
    let clients = try_join_all((0..10).map(|session| cluster.connect(session % 3)))
        .await
        .unwrap();
    let insert = async |(session, client): (usize, &Client)| {
        for id in session * 1000..(session + 1) * 1000 {
            run(client, &format!("INSERT INTO t VALUES ({id}, 'row {id}')")).await;
        }
    };
    join_all(clients.iter().enumerate().map(insert)).await;

    let settled = "SELECT sum(rows), max(containers) <= 3 FROM (SELECT sum(total_row_count) AS rows, count(*) AS containers
        FROM (SELECT DISTINCT shard_name, storage_id, total_row_count FROM storage_containers) once GROUP BY shard_name) shards";
    eventually(&client, settled, "10000|t").await;
    let elsewhere = "SELECT count(*) FILTER (WHERE NOT is_primary), bool_or(operation_name = 'Mergeout' AND operation_status = 'Complete')
        FROM tuple_mover_operations JOIN node_subscriptions USING (node_name, shard_name)";
    assert_eq!(value(&client, elsewhere).await, "0|t");
    until(|| {
        file_count(&cluster, "data") <= 12
            && file_count(&cluster, "floor") > 0
            && file_count(&cluster, "log") < 1500
    })
    .await;

    cluster.kill(0..3).await.unwrap();
    for node in 0..3 {
        cluster.restart(node).await.unwrap();
    }
    let client = cluster.connect(1).await.unwrap();
    assert_eq!(
        value(
            &client,
            "SELECT count(*), count(DISTINCT id) FROM t WHERE note = 'row ' || id"
        )
        .await,
        "10000|10000"
    );
}

#[tokio::test]
async fn files_go_only_once_no_one_on_any_node_needs_them() {
    let (cluster, client) = start(2, &["--depot-size", "0", "--shards", "1"]).await;
    let [reader, loader] = [
        cluster.connect(1).await.unwrap(),
        cluster.connect(1).await.unwrap(),
    ];
    run(&client, "SELECT set_config_parameter('DelayForDeletes', 0)").await;
    run(
        &client,
        "CREATE TABLE early AS SELECT g FROM generate_series(1, 2000) g",
    )
    .await;
    let early = files_under(&cluster.storage().join("data")).remove(0);
    run(
        &client,
        "CREATE TABLE read AS SELECT * FROM early; CREATE TABLE loaded (g int)",
    )
    .await;
    run(&client, "DROP TABLE early").await;
    run(&reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    run(&loader, "BEGIN; INSERT INTO loaded SELECT * FROM read").await;
    run(
        &client,
        "BEGIN; INSERT INTO loaded SELECT * FROM read; ROLLBACK; DROP TABLE read",
    )
    .await;

    // The cleaner has run, and runs twice more.
    until(|| !early.exists()).await;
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
    run(
        &client,
        "SET timezone = 'Asia/Tokyo'; CREATE TABLE t AS SELECT 1 AS n",
    )
    .await;
    let then = value(
        &client,
        "SELECT max(epoch_close_time)::timestamp FROM epochs",
    )
    .await;
    run(&client, "UPDATE t SET n = 2").await;
    let past = format!("AT TIME '{then}' SELECT n FROM t");
    assert_eq!(value(&client, &past).await, "1");
    assert_eq!(
        value(&client, &format!("AT TIME '{then}+00' SELECT n FROM t")).await,
        "2"
    );

    run(
        &client,
        "ALTER DATABASE DEFAULT SET HistoryRetentionTime = 0, AdvanceAHMInterval = 1",
    )
    .await;
    eventually(&client, "SELECT current_epoch - ahm_epoch FROM system", "1").await;
    let failure = error(&client, &past).await;
    assert_eq!(failure.code(), &SqlState::SNAPSHOT_TOO_OLD);
    assert!(
        failure
            .message()
            .contains("history goes back to epoch 2, which closed at"),
        "{failure}"
    );
    eventually(&client, "SELECT count(*) FROM delete_vectors", "0").await;
}

#[tokio::test]
async fn temporary_tables_go_with_their_session_or_its_node() {
    let (mut cluster, client) = start(2, &[]).await;
    let [leaving, killed] = [
        cluster.connect(1).await.unwrap(),
        cluster.connect(1).await.unwrap(),
    ];
    run(
        &leaving,
        "CREATE TEMP TABLE t (id serial); CREATE VIEW v AS SELECT * FROM t",
    )
    .await;
    run(&killed, "CREATE TEMP TABLE t (id int)").await;
    assert_eq!(
        value(&client, "SELECT count(*) FROM projections").await,
        "2"
    );
    drop(leaving);
    eventually(&client, "SELECT count(*) FROM projections", "1").await;
    cluster.kill([1]).await.unwrap();
    cluster.restart(1).await.unwrap();
    eventually(&client, "SELECT count(*) FROM projections", "0").await;
}

#[tokio::test]
async fn databases_keep_their_tables_apart_and_take_them_along_when_dropped() {
    let (cluster, client) = start(2, &[]).await;
    run(&client, "SELECT set_config_parameter('DelayForDeletes', 0)").await;
    run(&client, "CREATE DATABASE other").await;
    let other = connect(cluster.config(1).dbname("other")).await.unwrap();
    run(
        &other,
        "CREATE TABLE t AS SELECT g FROM generate_series(1, 2000) g",
    )
    .await;
    assert_eq!(
        error(&client, "TABLE t").await.code(),
        &SqlState::UNDEFINED_TABLE
    );
    assert_eq!(
        error(&other, "DROP DATABASE other").await.code(),
        &SqlState::OBJECT_IN_USE
    );

    run(&client, "DROP DATABASE other").await;
    assert_eq!(
        connect(cluster.config(1).dbname("other"))
            .await
            .unwrap_err()
            .code(),
        Some(&SqlState::INVALID_CATALOG_NAME)
    );
    until(|| file_count(&cluster, "data") == 0).await;
}
