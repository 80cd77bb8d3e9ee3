//! Nodes join and leave, and shards are moved, split and merged, while sessions work.

use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::proxy::Link;
use super::{
    DOWN, FILL, FILLED, NOT_ACTIVE, PARTICIPATING, TOTAL, bulky, name, removal, set_links,
    start_behind_proxies, states_of,
};
use crate::durability::files_under;
use crate::{error, eventually, rows, run, start, value, wait_for_warm_depots};

const REFUSED: &SqlState = &SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE;
const TOLERANCE: &str = "SELECT designed_fault_tolerance, current_fault_tolerance FROM system";
const REBALANCE: &str = "SELECT rebalance_shards()";

async fn subscriptions(client: &Client) -> Vec<String> {
    let sql = "SELECT node_name, shard_name FROM node_subscriptions ORDER BY 1, 2";
    rows(client, sql).await
}

#[tokio::test]
async fn a_cluster_grows_and_shrinks_with_the_fewest_changes_and_rewrites_nothing() {
    let (mut cluster, client) = start(3, &["--shards", "4"]).await;
    run(&client, FILL).await;
    let changes = "CREATE TEMP TABLE own AS SELECT * FROM t; DELETE FROM t WHERE id > 10";
    run(&client, changes).await;
    let data_folder = cluster.storage().join("data");
    let before = subscriptions(&client).await;
    let files_before = files_under(&data_folder);
    assert_eq!(before.len(), 11);
    assert_eq!(error(&client, &removal(2)).await.code(), REFUSED);

    cluster.add_node(&[]).await.unwrap();
    let report = value(&client, "SELECT rebalance_cluster()").await;
    assert_eq!(report, "REBALANCED SHARDS");
    let after = subscriptions(&client).await;
    assert_eq!(after.len(), 12);
    for subscription in &after {
        let is_new = !before.contains(subscription);
        let is_of_new_node = subscription.starts_with(&name(3));
        assert_eq!(is_new, is_of_new_node, "{after:?}");
    }

    run(&client, "SELECT mark_design_ksafe(0)").await;
    cluster.kill([1]).await.unwrap();
    for node in [1, 3, 2] {
        assert_eq!(value(&client, &removal(node)).await, "REMOVED NODE");
        assert_eq!(value(&client, TOTAL).await, "10|55");
    }
    assert!(cluster.exit_of(3).await.unwrap().success());
    let remaining = "SELECT count(*), bool_and(is_primary) FROM node_subscriptions";
    assert_eq!(value(&client, remaining).await, "5|t");
    assert_eq!(error(&client, &removal(0)).await.code(), REFUSED);
    let failure = error(&client, &removal(7)).await;
    assert_eq!(failure.code(), &SqlState::UNDEFINED_OBJECT);

    assert_eq!(files_under(&data_folder), files_before);
    assert_eq!(value(&client, &format!("AT EPOCH 1 {TOTAL}")).await, FILLED);
    let temporary_total = "SELECT count(*), sum(id) FROM own";
    assert_eq!(value(&client, temporary_total).await, FILLED);
}

#[tokio::test]
async fn k_safety_needs_its_nodes_and_then_survives_that_many() {
    let (mut cluster, client) = start(2, &[]).await;
    run(&client, FILL).await;
    assert_eq!(value(&client, TOLERANCE).await, "0|0");
    let failure = error(&client, "SELECT mark_design_ksafe(1)").await;
    assert_eq!(failure.code(), REFUSED);
    let failure = error(&client, "SELECT mark_design_ksafe(3)").await;
    assert_eq!(failure.code(), &SqlState::INVALID_PARAMETER_VALUE);

    cluster.grow(3).await.unwrap();
    assert_eq!(value(&client, TOLERANCE).await, "1|1");
    let report = value(&client, "SELECT mark_design_ksafe(2)").await;
    assert_eq!(report, "Marked design 2-safe");
    assert_eq!(value(&client, TOLERANCE).await, "2|2");

    cluster.kill([1, 3]).await.unwrap();
    assert_eq!(value(&client, TOTAL).await, FILLED);
    eventually(&client, TOLERANCE, "2|0").await;
}

#[tokio::test]
async fn a_rebalance_empties_an_ephemeral_node_and_works_while_another_is_down() {
    let (mut cluster, client) = start(5, &[]).await;
    run(&client, FILL).await;
    cluster.kill([4]).await.unwrap();
    // A rebalance that began before the loss was noticed could count on the dead node.
    eventually(&client, DOWN, &name(4)).await;
    let node = name(1);
    let has_segments = format!(
        "SELECT is_ephemeral, count(*) > 1 FROM node_subscriptions JOIN nodes USING (node_name)
        WHERE node_name = '{node}' GROUP BY 1"
    );
    for (kind, expected) in [("EPHEMERAL", "t|f"), ("PERMANENT", "f|t")] {
        run(&client, &format!("ALTER NODE {node} IS {kind}")).await;
        run(&client, REBALANCE).await;
        assert_eq!(value(&client, &has_segments).await, expected);
        let on_that_node = cluster.connect(1).await.unwrap();
        assert_eq!(value(&on_that_node, TOTAL).await, FILLED);
        assert_eq!(value(&client, TOLERANCE).await, "1|1");
    }
}

#[tokio::test]
async fn a_rebalance_can_be_watched_and_cancelled_and_run_again_after_a_crash() {
    const RUNNING_MOVES: &str = "SELECT action, count(*), max(percent_complete)
        FROM rebalance_status WHERE is_running GROUP BY 1 ORDER BY 1";
    const STALLED: &str = "subscribe|2|0\nunsubscribe|2|0";
    let (mut cluster, proxies, client) = start_behind_proxies(3, &[]).await;
    run(&client, &bulky("t", 30_000)).await;
    wait_for_warm_depots(&client).await;
    cluster.add_node(&[]).await.unwrap();
    eventually(&client, NOT_ACTIVE, "").await;
    let caller = cluster.connect(1).await.unwrap();
    let before = subscriptions(&client).await;

    // The new node cannot warm its depot over narrow links, so the rebalance stalls.
    set_links(&proxies, Link::Narrow);
    let cancel = async {
        eventually(&client, RUNNING_MOVES, STALLED).await;
        let leaving =
            "SELECT count(*) FROM node_subscriptions WHERE subscription_state = 'REMOVING'";
        assert_eq!(value(&client, leaving).await, "2");
        assert_eq!(value(&client, TOTAL).await, "30000|450015000");
        let report = value(&client, "SELECT cancel_rebalance_cluster()").await;
        assert_eq!(report, "CANCELED");
    };
    let (failure, ()) = tokio::join!(error(&caller, REBALANCE), cancel);
    assert_eq!(failure.code(), &SqlState::QUERY_CANCELED);
    assert_eq!(subscriptions(&client).await, before);

    let crash = async {
        eventually(&client, RUNNING_MOVES, STALLED).await;
        cluster.kill([1, 3]).await.unwrap();
    };
    let (result, ()) = tokio::join!(caller.simple_query(REBALANCE), crash);
    assert!(result.is_err());
    set_links(&proxies, Link::Open);
    for node in [1, 3] {
        cluster.restart(node).await.unwrap();
    }
    run(&client, REBALANCE).await;
    assert_eq!(subscriptions(&client).await.len(), 12);
    assert_eq!(states_of(&client, 3).await, "ACTIVE");
    assert_eq!(value(&client, RUNNING_MOVES).await, "");
}

/// Checks that `t` has the ids from 1 to `row_count` as its copy does, and keeps its key and past.
async fn assert_table_is_whole(client: &Client, copy: &str, row_count: usize) {
    let joined = format!("SELECT count(*), count(DISTINCT id) FROM t JOIN {copy} USING (id)");
    let expected = format!("{row_count}|{row_count}");
    assert_eq!(value(client, &joined).await, expected);
    for id in [1, 2, 3, 4, 5, row_count] {
        let lookup = format!("SELECT id FROM t WHERE id = {id}");
        assert_eq!(value(client, &lookup).await, id.to_string());
    }
    let failure = error(client, "INSERT INTO t VALUES (77)").await;
    assert_eq!(failure.code(), &SqlState::UNIQUE_VIOLATION);
    assert_eq!(value(client, &format!("AT EPOCH 1 {TOTAL}")).await, FILLED);
}

#[tokio::test]
async fn resharding_keeps_every_row_key_and_moment_while_sessions_work() {
    let (cluster, client) = start(3, &["--shards", "3"]).await;
    let fill =
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 10000)";
    run(&client, fill).await;
    let loader = cluster.connect(1).await.unwrap();
    let mut row_count = 10000;
    for shard_count in [7, 2, 4] {
        let uncommitted = format!(
            "BEGIN; INSERT INTO t SELECT generate_series({row_count} + 1, {row_count} + 2001)"
        );
        run(&loader, &uncommitted).await;
        run(&loader, "DELETE FROM t WHERE id = (SELECT max(id) FROM t)").await;
        let reshard = format!("SELECT reshard_database({shard_count})");
        assert_eq!(value(&client, &reshard).await, "RESHARDED DATABASE");
        let copy = format!("u{shard_count}");
        let commit_and_copy = format!("COMMIT; CREATE TABLE {copy} AS SELECT * FROM t");
        run(&loader, &commit_and_copy).await;
        row_count += 2000;

        let segment_count = value(&client, "SELECT count(*) - 1 FROM shards").await;
        assert_eq!(segment_count, shard_count.to_string());
        // The second round reads containers that a mergeout has fitted to the new shards.
        for _ in 0..2 {
            assert_table_is_whole(&client, &copy, row_count).await;
            run(&client, "SELECT do_tm_task('mergeout')").await;
        }
    }
}

#[tokio::test]
async fn a_fault_group_with_a_node_for_each_shard_serves_its_own_sessions() {
    let (mut cluster, client) = start(6, &["--shards", "3"]).await;
    let setup = format!("{FILL}; CREATE FAULT GROUP group1; CREATE FAULT GROUP group2");
    run(&client, &setup).await;
    for node in 0..6 {
        let group = node / 3 + 1;
        let add_node = format!("ALTER FAULT GROUP group{group} ADD NODE {}", name(node));
        run(&client, &add_node).await;
    }
    run(&client, REBALANCE).await;
    assert_eq!(subscriptions(&client).await.len(), 18);

    let serving_groups = "SELECT parent_name, count(*)
        FROM session_subscriptions JOIN fault_groups ON member_name = node_name
        WHERE is_participating AND shard_name <> 'replica' GROUP BY 1 ORDER BY 1";
    let in_group2 = cluster.connect(3).await.unwrap();
    assert_eq!(value(&client, serving_groups).await, "group1|3");
    assert_eq!(value(&in_group2, serving_groups).await, "group2|3");
    assert_eq!(rows(&in_group2, PARTICIPATING).await.len(), 6);
    for (victim, expected) in [(5, "group2|3"), (4, "group1|1\ngroup2|2")] {
        cluster.kill([victim]).await.unwrap();
        assert_eq!(value(&in_group2, TOTAL).await, FILLED);
        eventually(&in_group2, serving_groups, expected).await;
    }

    run(&client, "ALTER FAULT GROUP group1 ADD FAULT GROUP group2").await;
    let cycle = error(&client, "ALTER FAULT GROUP group2 ADD FAULT GROUP group1").await;
    assert_eq!(cycle.code(), REFUSED);
    let duplicate = error(&client, "CREATE FAULT GROUP group2").await;
    assert_eq!(duplicate.code(), &SqlState::DUPLICATE_OBJECT);
    let drop_members = format!(
        "ALTER FAULT GROUP group1 DROP NODE {}; DROP FAULT GROUP group2",
        name(0)
    );
    run(&client, &drop_members).await;
    let members =
        "SELECT member_type, parent_name, count(*) FROM fault_groups GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(
        rows(&client, members).await,
        ["FAULT GROUP|covey|1", "NODE|group1|5"]
    );
}
