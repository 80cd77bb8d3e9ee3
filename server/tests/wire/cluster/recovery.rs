use super::proxy::Link;
use super::{
    DOWN, FILL, FILLED, NOT_ACTIVE, PARTICIPATING, TOTAL, bulky, name, start_behind_proxies,
    states_query,
};
use crate::{eventually, rows, run, start, value, wait_for_warm_depots};

#[tokio::test]
async fn a_returning_node_catches_up_in_passes_while_writes_go_on() {
    let (mut cluster, links, client) = start_behind_proxies(3, &["--shards", "3"]).await;
    run(&client, &format!("{FILL}; {}", bulky("dropped", 10_000))).await;
    wait_for_warm_depots(&client).await;
    run(
        &cluster.connect(2).await.unwrap(),
        "BEGIN; INSERT INTO t SELECT * FROM t",
    )
    .await;
    cluster.kill([2]).await.unwrap();
    run(
        &client,
        &format!(
            "DROP TABLE dropped; {}; {}",
            bulky("missed", 30_000),
            bulky("brief", 30_000)
        ),
    )
    .await;
    eventually(&client, "SELECT count(shard_name) FROM depot_files", "12").await;

    links.iter().for_each(|link| link.set(Link::Narrow));
    cluster.restart(2).await.unwrap();
    eventually(&client, &states_query(2), "PASSIVE").await;
    let status = format!(
        "SELECT pass, recovery_phase, current_pass_schema_changes, files_left, next_pass_schema_changes, percent_complete, is_running
         FROM recovery_status WHERE node_name = '{}' ORDER BY pass",
        name(2)
    );
    eventually(&client, &status, "1|offline catchup|2|4|0|0|t").await;
    assert_eq!(
        rows(&client, PARTICIPATING).await.len(),
        5,
        "sessions wait until it is active"
    );
    // It reads no table, since rows from another node could be a large reply.
    run(
        &client,
        "DROP TABLE brief; CREATE TABLE later AS SELECT generate_series(1, 10000) AS id",
    )
    .await;
    let returning = cluster.connect(2).await.unwrap();

    links.iter().for_each(|link| link.set(Link::Open));
    eventually(
        &client,
        &status,
        "1|offline catchup|0|0|1|100|f\n2|online catchup|0|0|0|100|f",
    )
    .await;
    assert_eq!(
        (
            value(&client, NOT_ACTIVE).await,
            rows(&client, PARTICIPATING).await.len()
        ),
        (String::new(), 6)
    );
    let sources = format!(
        "SELECT source, count(*) FROM depot_files WHERE node_name = '{}' GROUP BY 1 ORDER BY 1",
        name(2)
    );
    assert_eq!(rows(&client, &sources).await, ["peer|4", "restart|2"]);
    assert_eq!(value(&returning, TOTAL).await, FILLED);
}

#[tokio::test]
async fn without_warming_a_returning_node_is_active_at_once_and_fills_its_depot_as_it_reads() {
    let (mut cluster, client) = start(3, &["--shards", "3"]).await;
    run(&client, FILL).await;
    run(
        &client,
        "SELECT set_config_parameter('EnableDepotWarmingFromPeers', 0)",
    )
    .await;
    cluster.kill([2]).await.unwrap();
    std::fs::remove_dir_all(cluster.node_dir(2)).unwrap();
    cluster.restart(2).await.unwrap();

    let of_node = |query: &str| format!("SELECT {query} WHERE node_name = '{}'", name(2));
    eventually(
        &client,
        &of_node("recovery_phase, file_count FROM recovery_status"),
        "online catchup|0",
    )
    .await;
    assert_eq!(
        value(&client, &of_node("count(*) FROM depot_files")).await,
        "0"
    );
    assert_eq!(value(&client, TOTAL).await, FILLED);
    eventually(&client, &of_node("count(*) FROM depot_files"), "1").await;
}

#[tokio::test]
async fn new_processes_revive_a_database_whose_nodes_and_folders_are_all_lost() {
    for node_count in [1, 3] {
        let (mut cluster, client) = start(node_count, &[]).await;
        run(&client, FILL).await;
        for round in 1..=3 {
            run(
                &cluster.connect(0).await.unwrap(),
                "INSERT INTO t VALUES (0)",
            )
            .await;
            cluster.kill(0..node_count).await.unwrap();
            for node in (0..node_count).rev() {
                std::fs::remove_dir_all(cluster.node_dir(node)).unwrap();
                cluster.restart(node).await.unwrap();
            }
            let client = cluster.connect(0).await.unwrap();
            assert_eq!(
                value(&client, TOTAL).await,
                format!("{}|50005000", 10000 + round)
            );
            assert_eq!(
                value(&client, "SELECT count(*) FROM nodes").await,
                node_count.to_string()
            );
            assert_eq!(value(&client, DOWN).await, "");
        }
    }
}
