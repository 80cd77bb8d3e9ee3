use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use super::proxy::Link;
use super::{
    FILL, FILLED, NOT_ACTIVE, PARTICIPATING, TOTAL, bulky, name, start_behind_proxies, states_of,
};
use crate::durability::files_under;
use crate::{error, eventually, rows, run, start, value, wait_for_warm_depots};

const REFUSED: &SqlState = &SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE;
const TOLERANCE: &str = "SELECT designed_fault_tolerance, current_fault_tolerance FROM system";

async fn subscriptions(client: &Client) -> Vec<String> {
    rows(
        client,
        "SELECT node_name, shard_name FROM node_subscriptions ORDER BY 1, 2",
    )
    .await
}

fn removal(node: usize) -> String {
    format!("SELECT remove_node('{}')", name(node))
}

#[tokio::test]
async fn a_cluster_grows_and_shrinks_with_the_fewest_changes_and_rewrites_nothing() {
    let (mut cluster, client) = start(3, &["--shards", "4"]).await;
    run(&client, FILL).await;
    run(
        &client,
        "CREATE TEMP TABLE own AS SELECT * FROM t; DELETE FROM t WHERE id > 10",
    )
    .await;
    let data = cluster.storage().join("data");
    let (before, files) = (subscriptions(&client).await, files_under(&data));
    assert_eq!(before.len(), 11);
    assert_eq!(error(&client, &removal(2)).await.code(), REFUSED);

    cluster.add_node(&[]).await.unwrap();
    assert_eq!(
        value(&client, "SELECT rebalance_cluster()").await,
        "REBALANCED SHARDS"
    );
    let after = subscriptions(&client).await;
    assert_eq!(after.len(), 12);
    assert!(
        after
            .iter()
            .all(|row| before.contains(row) != row.starts_with(&name(3))),
        "{after:?}"
    );

    run(&client, "SELECT mark_design_ksafe(0)").await;
    cluster.kill([1]).await.unwrap();
    for node in [1, 3, 2] {
        assert_eq!(value(&client, &removal(node)).await, "REMOVED NODE");
        assert_eq!(value(&client, TOTAL).await, "10|55");
    }
    assert!(cluster.exit_of(3).await.unwrap().success());
    assert_eq!(
        value(
            &client,
            "SELECT count(*), bool_and(is_primary) FROM node_subscriptions"
        )
        .await,
        "5|t"
    );
    assert_eq!(error(&client, &removal(0)).await.code(), REFUSED);
    assert_eq!(
        error(&client, &removal(7)).await.code(),
        &SqlState::UNDEFINED_OBJECT
    );

    assert_eq!(files_under(&data), files);
    assert_eq!(value(&client, &format!("AT EPOCH 1 {TOTAL}")).await, FILLED);
    assert_eq!(
        value(&client, "SELECT count(*), sum(id) FROM own").await,
        FILLED
    );
}

#[tokio::test]
async fn k_safety_needs_its_nodes_and_then_survives_that_many() {
    let (mut cluster, client) = start(2, &[]).await;
    run(&client, FILL).await;
    assert_eq!(value(&client, TOLERANCE).await, "0|0");
    assert_eq!(
        error(&client, "SELECT mark_design_ksafe(1)").await.code(),
        REFUSED
    );
    assert_eq!(
        error(&client, "SELECT mark_design_ksafe(3)").await.code(),
        &SqlState::INVALID_PARAMETER_VALUE
    );
    cluster.grow(3).await.unwrap();
    assert_eq!(value(&client, TOLERANCE).await, "1|1");
    assert_eq!(
        value(&client, "SELECT mark_design_ksafe(2)").await,
        "Marked design 2-safe"
    );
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
    let its_segments = format!(
        "SELECT is_ephemeral, count(*) > 1 FROM node_subscriptions JOIN nodes USING (node_name) WHERE node_name = '{}' GROUP BY 1",
        name(1)
    );
    for (kind, expected) in [("EPHEMERAL", "t|f"), ("PERMANENT", "f|t")] {
        run(&client, &format!("ALTER NODE {} IS {kind}", name(1))).await;
        run(&client, "SELECT rebalance_shards()").await;
        assert_eq!(value(&client, &its_segments).await, expected);
        assert_eq!(
            value(&cluster.connect(1).await.unwrap(), TOTAL).await,
            FILLED
        );
        assert_eq!(value(&client, TOLERANCE).await, "1|1");
    }
}

#[tokio::test]
async fn a_rebalance_can_be_watched_and_cancelled_and_run_again_after_a_crash() {
    let (mut cluster, links, client) = start_behind_proxies(3, &[]).await;
    run(&client, &bulky("t", 30_000)).await;
    wait_for_warm_depots(&client).await;
    cluster.add_node(&[]).await.unwrap();
    eventually(&client, NOT_ACTIVE, "").await;
    let (caller, before) = (
        cluster.connect(1).await.unwrap(),
        subscriptions(&client).await,
    );

    links.iter().for_each(|link| link.set(Link::Narrow));
    let running = "SELECT action, count(*), max(percent_complete) FROM rebalance_status WHERE is_running GROUP BY 1 ORDER BY 1";
    let watch = async || eventually(&client, running, "subscribe|2|0\nunsubscribe|2|0").await;
    let cancel = async {
        watch().await;
        let leaving =
            "SELECT count(*) FROM node_subscriptions WHERE subscription_state = 'REMOVING'";
        assert_eq!(value(&client, leaving).await, "2");
        assert_eq!(value(&client, TOTAL).await, "30000|450015000");
        assert_eq!(
            value(&client, "SELECT cancel_rebalance_cluster()").await,
            "CANCELED"
        );
    };
    assert_eq!(
        tokio::join!(error(&caller, "SELECT rebalance_shards()"), cancel)
            .0
            .code(),
        &SqlState::QUERY_CANCELED
    );
    assert_eq!(subscriptions(&client).await, before);

    let crash = async {
        watch().await;
        cluster.kill([1, 3]).await.unwrap();
    };
    assert!(
        tokio::join!(caller.simple_query("SELECT rebalance_shards()"), crash)
            .0
            .is_err()
    );
    links.iter().for_each(|link| link.set(Link::Open));
    for node in [1, 3] {
        cluster.restart(node).await.unwrap();
    }
    run(&client, "SELECT rebalance_shards()").await;
    assert_eq!(
        (
            subscriptions(&client).await.len(),
            states_of(&client, 3).await
        ),
        (12, "ACTIVE".into())
    );
    assert_eq!(value(&client, running).await, "");
}

#[tokio::test]
async fn resharding_keeps_every_row_key_and_moment_while_sessions_work() {
    let (cluster, client) = start(3, &["--shards", "3"]).await;
    run(
        &client,
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 10000)",
    )
    .await;
    let (loader, mut row_count) = (cluster.connect(1).await.unwrap(), 10000);
    for count in [7, 2, 4] {
        run(
            &loader,
            &format!(
                "BEGIN; INSERT INTO t SELECT generate_series({row_count} + 1, {row_count} + 2001)"
            ),
        )
        .await;
        run(&loader, "DELETE FROM t WHERE id = (SELECT max(id) FROM t)").await;
        assert_eq!(
            value(&client, &format!("SELECT reshard_database({count})")).await,
            "RESHARDED DATABASE"
        );
        run(
            &loader,
            &format!("COMMIT; CREATE TABLE u{count} AS SELECT * FROM t"),
        )
        .await;
        row_count += 2000;

        assert_eq!(
            value(&client, "SELECT count(*) - 1 FROM shards").await,
            count.to_string()
        );
        for _ in 0..2 {
            let joined =
                format!("SELECT count(*), count(DISTINCT id) FROM t JOIN u{count} USING (id)");
            assert_eq!(
                value(&client, &joined).await,
                format!("{row_count}|{row_count}")
            );
            for id in [1, 2, 3, 4, 5, row_count] {
                assert_eq!(
                    value(&client, &format!("SELECT id FROM t WHERE id = {id}")).await,
                    id.to_string()
                );
            }
            assert_eq!(
                error(&client, "INSERT INTO t VALUES (77)").await.code(),
                &SqlState::UNIQUE_VIOLATION
            );
            assert_eq!(value(&client, &format!("AT EPOCH 1 {TOTAL}")).await, FILLED);
            run(&client, "SELECT do_tm_task('mergeout')").await;
        }
    }
}

#[tokio::test]
async fn a_fault_group_with_a_node_for_each_shard_serves_its_own_sessions() {
    let (mut cluster, client) = start(6, &["--shards", "3"]).await;
    run(
        &client,
        &format!("{FILL}; CREATE FAULT GROUP group1; CREATE FAULT GROUP group2"),
    )
    .await;
    for node in 0..6 {
        run(
            &client,
            &format!(
                "ALTER FAULT GROUP group{} ADD NODE {}",
                node / 3 + 1,
                name(node)
            ),
        )
        .await;
    }
    run(&client, "SELECT rebalance_shards()").await;
    assert_eq!(subscriptions(&client).await.len(), 18);

    let groups = "SELECT parent_name, count(*) FROM session_subscriptions JOIN fault_groups ON member_name = node_name
        WHERE is_participating AND shard_name <> 'replica' GROUP BY 1 ORDER BY 1";
    let fourth = cluster.connect(3).await.unwrap();
    assert_eq!(
        [value(&client, groups).await, value(&fourth, groups).await],
        ["group1|3", "group2|3"]
    );
    assert_eq!(rows(&fourth, PARTICIPATING).await.len(), 6);
    for (lost, expected) in [(5, "group2|3"), (4, "group1|1\ngroup2|2")] {
        cluster.kill([lost]).await.unwrap();
        assert_eq!(value(&fourth, TOTAL).await, FILLED);
        eventually(&fourth, groups, expected).await;
    }

    run(&client, "ALTER FAULT GROUP group1 ADD FAULT GROUP group2").await;
    assert_eq!(
        error(&client, "ALTER FAULT GROUP group2 ADD FAULT GROUP group1")
            .await
            .code(),
        REFUSED
    );
    assert_eq!(
        error(&client, "CREATE FAULT GROUP group2").await.code(),
        &SqlState::DUPLICATE_OBJECT
    );
    run(
        &client,
        &format!(
            "ALTER FAULT GROUP group1 DROP NODE {}; DROP FAULT GROUP group2",
            name(0)
        ),
    )
    .await;
    let members =
        "SELECT member_type, parent_name, count(*) FROM fault_groups GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(
        rows(&client, members).await,
        ["FAULT GROUP|covey|1", "NODE|group1|5"]
    );
}
