//! The cluster goes on, or says that it is unsafe, when nodes are killed, frozen or cut off.

use std::time::Duration;

use covey_slt::connect;
use futures::future::{join_all, try_join_all};
use rustix::process::Signal;
use tokio::time::sleep;
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::proxy::Link;
use super::{
    DOWN, FILL, FILLED, NOT_ACTIVE, PARTICIPATING, TOTAL, name, removal, start_behind_proxies,
    states_of,
};
use crate::{assert_message_has, error, eventually, rows, run, start, value};

const TOLERANCE: &str =
    "SELECT designed_fault_tolerance, current_fault_tolerance, node_down_count FROM system";

/// Returns the first word of each operator in the plan of a distributed aggregate.
async fn plan_shape(client: &Client) -> Vec<String> {
    let explain = "EXPLAIN SELECT id % 100, count(*) FROM t GROUP BY 1";
    let mut shape = Vec::new();
    for line in rows(client, explain).await {
        if let Some(word) = line.split_whitespace().find(|word| *word != "->") {
            shape.push(word.to_owned());
        }
    }
    shape
}

async fn assert_unsafe(client: &Client, sql: &str, cause: &str) {
    let failure = error(client, sql).await;
    assert_eq!(failure.code(), &SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE);
    assert_message_has(&failure, "UNSAFE");
    assert_message_has(&failure, cause);
}

#[tokio::test]
async fn sessions_and_transactions_go_on_when_another_node_is_killed() {
    let (mut cluster, client) = start(3, &["--shards", "3"]).await;
    run(&client, FILL).await;
    let loader = cluster.connect(1).await.unwrap();
    let shape_before = plan_shape(&client).await;
    run(&loader, "BEGIN; INSERT INTO t SELECT -id FROM t").await;
    assert_eq!(rows(&client, PARTICIPATING).await.len(), 6);
    assert_eq!(value(&client, TOLERANCE).await, "1|1|0");

    cluster.kill([2]).await.unwrap();
    // This query needs every node, so its initiator knows of the loss by the time it answers.
    assert_eq!(value(&client, TOTAL).await, FILLED);
    assert_eq!(rows(&client, PARTICIPATING).await.len(), 5);
    assert_eq!(value(&client, TOLERANCE).await, "1|0|1");
    assert_eq!(states_of(&client, 2).await, "INACTIVE");
    let primaries = "SELECT subscription_state, count(DISTINCT shard_name) FROM node_subscriptions
        WHERE is_primary GROUP BY 1";
    assert_eq!(value(&client, primaries).await, "ACTIVE|4");
    let with_down_time = "SELECT node_name FROM nodes WHERE node_down_since IS NOT NULL";
    assert_eq!(value(&client, with_down_time).await, name(2));
    assert_eq!(plan_shape(&client).await, shape_before);

    run(&loader, "DELETE FROM t WHERE id > 0; COMMIT").await;
    assert_eq!(value(&client, TOTAL).await, "10000|-50005000");
}

#[tokio::test]
async fn statements_retry_at_their_snapshot_past_a_frozen_node_which_wakes_to_nothing_stale() {
    let (cluster, client) = start(3, &["--shards", "3"]).await;
    run(&client, &format!("{FILL}; CREATE TABLE copy (id int)")).await;
    let reader = cluster.connect(0).await.unwrap();
    let writer = cluster.connect(1).await.unwrap();
    let sleeper = cluster.connect(2).await.unwrap();
    assert_eq!(value(&sleeper, TOTAL).await, FILLED);

    cluster.signal(2, Signal::STOP).unwrap();
    // The change comes after the snapshots, and before the silence has made the statements run
    // again. No system table can show that they have begun, since it would wait for the frozen
    // node.
    let change_meanwhile = async {
        sleep(Duration::from_millis(1500)).await;
        run(&client, "INSERT INTO t VALUES (0)").await;
    };
    let (total, copied_count, ()) = tokio::join!(
        value(&reader, TOTAL),
        writer.execute("INSERT INTO copy SELECT id FROM t", &[]),
        change_meanwhile
    );
    assert_eq!(total, FILLED);
    assert_eq!(copied_count.unwrap(), 10000);
    eventually(&client, DOWN, &name(2)).await;
    let rewrite = "DELETE FROM t WHERE id > 100; SELECT do_tm_task('mergeout')";
    run(&client, rewrite).await;

    let wake = async { cluster.signal(2, Signal::CONT).unwrap() };
    let count_both = "SELECT count(*), (SELECT count(*) FROM copy) FROM t";
    let (counts, ()) = tokio::join!(value(&sleeper, count_both), wake);
    assert_eq!(counts, "101|10000");
    eventually(&client, NOT_ACTIVE, "").await;
}

#[tokio::test]
async fn a_node_that_cannot_be_reached_is_passed_over_until_it_can() {
    let (cluster, links, client) = start_behind_proxies(3, &["--shards", "3"]).await;
    run(&client, FILL).await;
    let beyond = cluster.connect(2).await.unwrap();
    links[2].set(Link::Cut);
    assert_eq!(value(&client, TOTAL).await, FILLED);
    assert_eq!(value(&client, DOWN).await, name(2));
    run(&client, "UPDATE t SET id = -id").await;
    assert_eq!(value(&beyond, TOTAL).await, "10000|-50005000");

    links[2].set(Link::Open);
    eventually(&client, NOT_ACTIVE, "").await;
    // The second node is passed over in its turn, until it too hears the third again.
    let participating_count = format!("SELECT count(*) FROM ({PARTICIPATING}) AS p");
    eventually(&client, &participating_count, "6").await;
    assert_eq!(value(&client, TOTAL).await, "10000|-50005000");
}

/// Keeps a core busy for eight seconds.
async fn burn_until_timeout(client: &Client) {
    run(client, "SET statement_timeout = '8s'").await;
    let endless = "SELECT max(md5(g::text)) FROM generate_series(1, 100000000000) g";
    let failure = error(client, endless).await;
    assert_eq!(failure.code(), &SqlState::QUERY_CANCELED);
}

#[tokio::test]
async fn a_node_with_every_core_busy_is_not_marked_down() {
    let (cluster, client) = start(3, &[]).await;
    let connections = (0..8).map(|_| cluster.connect(2));
    let busy_clients = try_join_all(connections).await.unwrap();
    let burn = join_all(busy_clients.iter().map(burn_until_timeout));
    let watch_forever = async {
        loop {
            assert_eq!(value(&client, DOWN).await, "");
            sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        _ = burn => {}
        () = watch_forever => {}
    }
}

#[tokio::test]
async fn with_half_the_nodes_down_the_database_is_unsafe_until_they_return_or_are_removed() {
    let (mut cluster, client) = start(3, &["--shards", "3"]).await;
    run(&client, FILL).await;
    cluster.kill([1, 2]).await.unwrap();
    eventually(&client, TOLERANCE, "1|0|2").await;
    let cause = "only 1 of 3 nodes can be reached, and no subscriber of shard segment000";
    for sql in [
        TOTAL,
        "INSERT INTO t VALUES (1)",
        "CREATE TABLE u (id int)",
        "COPY t TO STDOUT",
    ] {
        assert_unsafe(&client, sql, cause).await;
    }
    cluster.restart(2).await.unwrap();
    eventually(&client, DOWN, &name(1)).await;
    assert_eq!(value(&client, TOTAL).await, FILLED);

    cluster.kill([2]).await.unwrap();
    eventually(&client, TOLERANCE, "1|0|2").await;
    run(&client, "SELECT mark_design_ksafe(0)").await;
    run(&client, &removal(1)).await;
    assert_unsafe(&client, TOTAL, "only 1 of 2 nodes").await;
    run(&client, &removal(2)).await;
    assert_eq!(value(&client, TOTAL).await, FILLED);
}

#[tokio::test]
async fn a_node_that_the_majority_needs_is_not_removed() {
    let (mut cluster, client) = start(5, &["--shards", "1"]).await;
    cluster.kill([3, 4]).await.unwrap();
    eventually(&client, "SELECT node_down_count FROM system", "2").await;
    let refusal = error(&client, &removal(2)).await;
    assert_message_has(&refusal, "only 2 of the other 4 are up");
    run(&client, &removal(4)).await;
    run(&client, &removal(2)).await;
}

#[tokio::test]
async fn ephemeral_nodes_keep_their_shards_while_too_few_are_up_to_take_them() {
    let (mut cluster, client) = start(4, &[]).await;
    cluster.kill([3]).await.unwrap();
    eventually(&client, DOWN, &name(3)).await;
    for node in [0, 1] {
        run(&client, &format!("ALTER NODE {} IS EPHEMERAL", name(node))).await;
    }
    let refusal = error(&client, "SELECT rebalance_shards()").await;
    assert_message_has(&refusal, "at least 2 of the permanent nodes to be up");
}

#[tokio::test]
async fn a_majority_adopts_a_lost_shard_only_if_it_is_allowed_to() {
    let (mut cluster, client) = start(5, &["--shards", "5"]).await;
    run(&client, FILL).await;
    let subscribers = "SELECT right(node_name, 4)::int - 1 FROM node_subscriptions
        WHERE shard_name = 'segment0003'";
    let numbers = rows(&client, subscribers).await;
    let victims: Vec<usize> = numbers.iter().map(|node| node.parse().unwrap()).collect();
    let survivor = (0..5).find(|node| !victims.contains(node)).unwrap();
    let client = cluster.connect(survivor).await.unwrap();
    cluster.kill(victims).await.unwrap();
    assert_unsafe(&client, TOTAL, "UNSAFE: no subscriber of shard segment000").await;

    let allow_adoption = "ALTER DATABASE DEFAULT SET AdoptOrphanedShards = 1";
    run(&client, allow_adoption).await;
    let served_count = "SELECT count(DISTINCT shard_name) FROM node_subscriptions
        WHERE subscription_state = 'ACTIVE'";
    eventually(&client, served_count, "6").await;
    assert_eq!(value(&client, TOTAL).await, FILLED);
}

#[tokio::test]
async fn sigterm_lets_a_nodes_transactions_finish_and_takes_no_new_sessions() {
    let (mut cluster, client) = start(3, &[]).await;
    run(&client, FILL).await;
    let working = cluster.connect(2).await.unwrap();
    let idle = cluster.connect(2).await.unwrap();
    run(&working, "BEGIN; DELETE FROM t WHERE id > 10").await;
    cluster.signal(2, Signal::TERM).unwrap();
    eventually(&client, DOWN, &name(2)).await;

    let refusal = connect(&cluster.config(2)).await.unwrap_err();
    assert_eq!(refusal.code(), Some(&SqlState::CANNOT_CONNECT_NOW));
    assert!(idle.simple_query("SELECT 1").await.is_err());
    assert_eq!(value(&client, TOTAL).await, FILLED);
    assert_eq!(value(&working, TOTAL).await, "10|55");
    run(&working, "COMMIT").await;
    assert!(cluster.exit_of(2).await.unwrap().success());
    assert_eq!(value(&client, TOTAL).await, "10|55");
}
