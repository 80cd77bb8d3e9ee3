//! Nodes share the shards, their containers, and the work of each query.

use std::collections::HashSet;
use std::pin::pin;

use futures::TryStreamExt;
use futures::future::join_all;
use rustix::process::Signal;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::{DOWN, FILL, FILLED, PARTICIPATING, TOTAL, name};
use crate::protocol::NO_PARAMETERS;
use crate::{eventually, rows, run, start, value, wait_for_warm_depots};

#[tokio::test]
async fn three_nodes_share_three_shards_evenly() {
    let (cluster, client) = start(3, &["--shards", "3"]).await;
    let by_node = "SELECT node_name, count(*),
            count(*) FILTER (WHERE is_primary AND shard_name <> 'replica')
        FROM node_subscriptions WHERE subscription_state = 'ACTIVE' GROUP BY 1 ORDER BY 1";
    assert_eq!(
        rows(&client, by_node).await,
        [
            "v_covey_node0001|3|1",
            "v_covey_node0002|3|1",
            "v_covey_node0003|3|1"
        ]
    );
    let by_shard = "SELECT shard_name, count(*), sum(is_primary::int)
        FROM node_subscriptions JOIN shards USING (shard_name) GROUP BY 1 ORDER BY 1";
    assert_eq!(
        rows(&client, by_shard).await,
        [
            "replica|3|1",
            "segment0001|2|1",
            "segment0002|2|1",
            "segment0003|2|1"
        ]
    );

    // There are two ways to choose, so forty sessions all alike would be a one in 2^39 chance.
    let mut choices = HashSet::new();
    for _ in 0..40 {
        let session = cluster.connect(0).await.unwrap();
        let choice = rows(&session, PARTICIPATING).await;
        assert_eq!(choice.len(), 6);
        let next_choice = rows(&session, PARTICIPATING).await;
        assert_eq!(next_choice, choice, "a session keeps its nodes");
        choices.insert(choice);
    }
    assert_eq!(choices.len(), 2);
}

#[tokio::test]
async fn a_container_is_in_the_depots_of_both_its_subscribers_until_it_is_dropped() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, FILL).await;
    let copies = "SELECT count(DISTINCT storage_id), count(*), sum(total_row_count)
        FROM storage_containers JOIN node_subscriptions USING (node_name, shard_name)";
    assert_eq!(value(&client, copies).await, "4|8|20000");
    wait_for_warm_depots(&client).await;
    let plan = value(&client, &format!("EXPLAIN ANALYZE {TOTAL}")).await;
    let sources = "4 from the depot, 0 from communal storage";
    assert!(plan.contains(sources), "{plan}");

    run(&client, "DROP TABLE t").await;
    eventually(&client, "SELECT count(*) FROM depot_files", "0").await;
}

#[tokio::test]
async fn a_new_node_gets_segments_at_the_next_rebalance() {
    let (mut cluster, client) = start(1, &[]).await;
    run(&client, FILL).await;
    cluster.add_node(&[]).await.unwrap();
    let newcomer = cluster.connect(1).await.unwrap();
    let its_shards = "SELECT count(*) FROM node_subscriptions WHERE node_name = 'v_covey_node0002'";
    assert_eq!(value(&client, its_shards).await, "1");
    assert_eq!(value(&newcomer, TOTAL).await, FILLED);

    let report = value(&newcomer, "SELECT rebalance_shards()").await;
    assert_eq!(report, "REBALANCED SHARDS");
    assert_eq!(value(&client, its_shards).await, "5");
    assert_eq!(rows(&client, PARTICIPATING).await.len(), 6);
    assert_eq!(value(&client, TOTAL).await, FILLED);
}

async fn insert_ten_times(client: &Client) {
    for _ in 0..10 {
        run(client, "INSERT INTO t VALUES (2)").await;
    }
}

#[tokio::test]
async fn every_node_sees_each_commit_at_once() {
    let (cluster, client) = start(3, &[]).await;
    run(&client, "CREATE TABLE t (id int)").await;
    let clients = [
        client,
        cluster.connect(1).await.unwrap(),
        cluster.connect(2).await.unwrap(),
    ];
    for count in 1..=30 {
        let writer = &clients[count % 3];
        let reader = &clients[(count + 1) % 3];
        run(writer, "INSERT INTO t VALUES (1)").await;
        let seen_count = value(reader, "SELECT count(*) FROM t").await;
        assert_eq!(seen_count, count.to_string());
    }
    // Racing for the log's slots loses nothing.
    join_all(clients.iter().map(insert_ten_times)).await;
    assert_eq!(value(&clients[0], "SELECT count(*) FROM t").await, "60");
}

#[tokio::test]
async fn a_node_that_dies_during_a_query_gives_an_error_and_not_fewer_rows() {
    for is_frozen in [false, true] {
        let (mut cluster, client) = start(3, &[]).await;
        run(&client, FILL).await;
        // No buffer holds so many rows, so the other nodes are still at work after the first.
        let sql = "SELECT id, g FROM t, generate_series(1, 100000) g";
        let mut stream = pin!(client.query_raw(sql, NO_PARAMETERS).await.unwrap());
        stream.try_next().await.unwrap().unwrap();
        if is_frozen {
            cluster.signal(2, Signal::STOP).unwrap();
        } else {
            cluster.kill([2]).await.unwrap();
        }

        let failure = loop {
            match stream.try_next().await {
                Ok(Some(_)) => {}
                Ok(None) => panic!("the rows ended without an error"),
                Err(failure) => break failure,
            }
        };
        assert_eq!(
            failure.code(),
            Some(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE),
            "{failure:?}"
        );
        eventually(&client, DOWN, &name(2)).await;
        assert_eq!(value(&client, TOTAL).await, FILLED);
    }
}
