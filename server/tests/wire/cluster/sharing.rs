use std::collections::HashSet;

use rustix::process::Signal;
use tokio_postgres::error::SqlState;

use super::{FILL, PARTICIPATING, TOTAL};
use crate::{eventually, rows, run, start, value, wait_for_warm_depots};

#[tokio::test]
async fn three_nodes_share_three_shards_evenly() {
    let (cluster, client) = start(3, &["--shards", "3"]).await;
    let by_node =
        "SELECT node_name, count(*), count(*) FILTER (WHERE is_primary AND shard_name <> 'replica')
        FROM node_subscriptions WHERE subscription_state = 'ACTIVE' GROUP BY 1 ORDER BY 1";
    assert_eq!(
        rows(&client, by_node).await,
        [
            "v_covey_node0001|3|1",
            "v_covey_node0002|3|1",
            "v_covey_node0003|3|1"
        ]
    );
    let by_shard = "SELECT shard_name, count(*), sum(is_primary::int) FROM node_subscriptions JOIN shards USING (shard_name) GROUP BY 1 ORDER BY 1";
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
        assert_eq!(
            rows(&session, PARTICIPATING).await,
            choice,
            "a session keeps its nodes"
        );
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
    assert!(
        value(&client, &format!("EXPLAIN ANALYZE {TOTAL}"))
            .await
            .contains("4 from the depot, 0 from communal storage")
    );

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
    assert_eq!(value(&newcomer, TOTAL).await, "10000|50005000");

    assert_eq!(
        value(&newcomer, "SELECT rebalance_shards()").await,
        "REBALANCED SHARDS"
    );
    assert_eq!(value(&client, its_shards).await, "5");
    assert_eq!(rows(&client, PARTICIPATING).await.len(), 6);
    assert_eq!(value(&client, TOTAL).await, "10000|50005000");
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
        run(&clients[count % 3], "INSERT INTO t VALUES (1)").await;
        assert_eq!(
            value(&clients[(count + 1) % 3], "SELECT count(*) FROM t").await,
            count.to_string()
        );
    }
    // Racing for the log's slots loses nothing.
    let insert_many = async |client| {
        for _ in 0..10 {
            run(client, "INSERT INTO t VALUES (2)").await;
        }
    };
    futures::future::join_all(clients.iter().map(insert_many)).await;
    assert_eq!(value(&clients[0], "SELECT count(*) FROM t").await, "60");
}

#[tokio::test]
async fn a_node_that_dies_during_a_query_gives_an_error_and_not_fewer_rows() {
    use futures::TryStreamExt;

    for is_frozen in [false, true] {
        let (mut cluster, client) = start(3, &[]).await;
        run(&client, FILL).await;
        // Far more rows than any buffer holds, so the other nodes are still at work after the first.
        let sql = "SELECT id, g FROM t, generate_series(1, 100000) g";
        let mut stream = std::pin::pin!(client.query_raw(sql, [0; 0]).await.unwrap());
        stream.try_next().await.unwrap().unwrap();
        if is_frozen {
            cluster.signal(2, Signal::STOP).unwrap()
        } else {
            cluster.kill([2]).await.unwrap()
        }

        let failure = stream.try_for_each(async |_| Ok(())).await.unwrap_err();
        assert_eq!(
            failure.code(),
            Some(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE),
            "{failure:?}"
        );
        eventually(
            &client,
            "SELECT node_name FROM nodes WHERE node_state = 'DOWN'",
            "v_covey_node0003",
        )
        .await;
        assert_eq!(value(&client, TOTAL).await, "10000|50005000");
    }
}
