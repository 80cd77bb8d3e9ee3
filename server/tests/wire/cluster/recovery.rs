//! A node that returns catches up, and new processes revive a database that has lost every node.

use super::proxy::Link;
use super::{
    DOWN, FILL, FILLED, NOT_ACTIVE, PARTICIPATING, TOTAL, bulky, name, set_links,
    start_behind_proxies, states_query,
};
use crate::{eventually, rows, run, start, value, wait_for_warm_depots};

#[tokio::test]
async fn a_returning_node_catches_up_in_passes_while_writes_go_on() {
    let (mut cluster, proxies, client) = start_behind_proxies(3, &["--shards", "3"]).await;
    run(&client, &format!("{FILL}; {}", bulky("dropped", 10_000))).await;
    wait_for_warm_depots(&client).await;
    let abandoned = cluster.connect(2).await.unwrap();
    run(&abandoned, "BEGIN; INSERT INTO t SELECT * FROM t").await;
    drop(abandoned);
    cluster.kill([2]).await.unwrap();
    let create_missed = bulky("missed", 30_000);
    let create_brief = bulky("brief", 30_000);
    let while_down = format!("DROP TABLE dropped; {create_missed}; {create_brief}");
    run(&client, &while_down).await;
    eventually(&client, "SELECT count(shard_name) FROM depot_files", "12").await;

    // No file passes over a narrow link, so the node stays in its first pass.
    set_links(&proxies, Link::Narrow);
    cluster.restart(2).await.unwrap();
    eventually(&client, &states_query(2), "PASSIVE").await;
    let node = name(2);
    let passes = format!(
        "SELECT pass, recovery_phase, current_pass_schema_changes, files_left,
            next_pass_schema_changes, percent_complete, is_running
        FROM recovery_status WHERE node_name = '{node}' ORDER BY pass"
    );
    eventually(&client, &passes, "1|offline catchup|2|4|0|0|t").await;
    assert_eq!(
        rows(&client, PARTICIPATING).await.len(),
        5,
        "sessions wait until it is active"
    );
    // The statement reads no table, since rows from another node could be a large reply.
    let while_passive =
        "DROP TABLE brief; CREATE TABLE later AS SELECT generate_series(1, 10000) AS id";
    run(&client, while_passive).await;
    let returning = cluster.connect(2).await.unwrap();

    set_links(&proxies, Link::Open);
    let finished = "1|offline catchup|0|0|1|100|f\n2|online catchup|0|0|0|100|f";
    eventually(&client, &passes, finished).await;
    // A node commits that it is active before it begins its online pass.
    assert_eq!(value(&client, NOT_ACTIVE).await, "");
    assert_eq!(rows(&client, PARTICIPATING).await.len(), 6);
    let sources = format!(
        "SELECT source, count(*) FROM depot_files WHERE node_name = '{node}' GROUP BY 1 ORDER BY 1"
    );
    assert_eq!(rows(&client, &sources).await, ["peer|4", "restart|2"]);
    assert_eq!(value(&returning, TOTAL).await, FILLED);
}

#[tokio::test]
async fn without_warming_a_returning_node_is_active_at_once_and_fills_its_depot_as_it_reads() {
    let (mut cluster, client) = start(3, &["--shards", "3"]).await;
    run(&client, FILL).await;
    let disable_warming = "SELECT set_config_parameter('EnableDepotWarmingFromPeers', 0)";
    run(&client, disable_warming).await;
    cluster.kill([2]).await.unwrap();
    std::fs::remove_dir_all(cluster.node_dir(2)).unwrap();
    cluster.restart(2).await.unwrap();

    let node = name(2);
    let passes = format!(
        "SELECT recovery_phase, file_count FROM recovery_status WHERE node_name = '{node}'"
    );
    eventually(&client, &passes, "online catchup|0").await;
    let file_count = format!("SELECT count(*) FROM depot_files WHERE node_name = '{node}'");
    assert_eq!(value(&client, &file_count).await, "0");
    assert_eq!(value(&client, TOTAL).await, FILLED);
    eventually(&client, &file_count, "1").await;
}

#[tokio::test]
async fn new_processes_revive_a_database_whose_nodes_and_folders_are_all_lost() {
    for node_count in [1, 3] {
        let (mut cluster, client) = start(node_count, &[]).await;
        run(&client, FILL).await;
        for round in 1..=3 {
            let writer = cluster.connect(0).await.unwrap();
            run(&writer, "INSERT INTO t VALUES (0)").await;
            cluster.kill(0..node_count).await.unwrap();
            for node in (0..node_count).rev() {
                std::fs::remove_dir_all(cluster.node_dir(node)).unwrap();
                cluster.restart(node).await.unwrap();
            }

            let client = cluster.connect(0).await.unwrap();
            let expected = format!("{}|50005000", 10000 + round);
            assert_eq!(value(&client, TOTAL).await, expected);
            let member_count = value(&client, "SELECT count(*) FROM nodes").await;
            assert_eq!(member_count, node_count.to_string());
            assert_eq!(value(&client, DOWN).await, "");
        }
    }
}
