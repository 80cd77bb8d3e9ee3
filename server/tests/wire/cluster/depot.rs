//! Which files a node's depot keeps, gives up and fetches again.

use covey_slt::Cluster;
use tokio_postgres::Client;

use super::{FILL, FILLED, TOTAL, bulky};
use crate::durability::files_under;
use crate::{eventually, run, start, value, wait_for_warm_depots};

const CACHED: &str = "SELECT DISTINCT projection_name
    FROM depot_files JOIN storage_containers USING (storage_id) ORDER BY 1";

/// Reads and checks every row of a table that [`bulky`] has made.
async fn scan(client: &Client, table: &str) {
    let is_intact = format!("SELECT bool_and(note = md5(id || '{table}')) FROM {table}");
    assert_eq!(value(client, &is_intact).await, "t");
}

fn depot_bytes_on_disk(cluster: &Cluster, node: usize) -> u64 {
    files_under(&cluster.node_dir(node).join("depot"))
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum()
}

#[tokio::test]
async fn a_full_depot_evicts_the_least_recently_used_but_not_the_pinned_or_for_a_large_scan() {
    // Each small table takes about 200 KB.
    let (cluster, client) = start(1, &["--shards", "1", "--depot-size", "700KB"]).await;
    for table in ["a", "b", "c"] {
        run(&client, &bulky(table, 10_000)).await;
    }
    let pin = "SELECT set_depot_pin_policy_table('a')";
    assert_eq!(value(&client, pin).await, "Table pinned");
    let pinned_count = "SELECT count(*) FROM depot_files WHERE is_pinned";
    eventually(&client, pinned_count, "1").await;
    scan(&client, "b").await;
    run(&client, &bulky("d", 10_000)).await;
    assert_eq!(value(&client, CACHED).await, "a_super\nb_super\nd_super");

    run(&client, &bulky("large", 100_000)).await;
    scan(&client, "large").await;
    scan(&client, "d").await;
    scan(&client, "c").await;
    eventually(&client, CACHED, "a_super\nc_super\nd_super").await;
    let disk_bytes = depot_bytes_on_disk(&cluster, 0);
    let sizes = "SELECT current_usage_bytes, max_size_bytes FROM depot_sizes";
    assert_eq!(value(&client, sizes).await, format!("{disk_bytes}|700000"));

    run(&client, "SELECT clear_depot_pin_policy_table('a')").await;
    let clear = "SELECT clear_data_depot()";
    assert_eq!(value(&client, clear).await, "Depot cleared");
    assert_eq!(value(&client, CACHED).await, "");
}

#[tokio::test]
async fn a_depot_survives_a_restart_and_its_damaged_files_are_fetched_again() {
    let (mut cluster, client) = start(1, &[]).await;
    run(&client, FILL).await;
    wait_for_warm_depots(&client).await;
    cluster.kill([0]).await.unwrap();
    let files = files_under(&cluster.node_dir(0).join("depot"));
    let mut bytes = std::fs::read(&files[0]).unwrap();
    bytes[..200].fill(7);
    std::fs::write(&files[0], bytes).unwrap();
    std::fs::write(&files[1], "torn").unwrap();

    cluster.restart(0).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    assert_eq!(value(&client, TOTAL).await, FILLED);
    let sources = "SELECT source, count(*) FROM depot_files GROUP BY 1 ORDER BY 1";
    eventually(&client, sources, "communal|2\nrestart|2").await;
}

#[tokio::test]
async fn a_mergeout_reaches_the_depots_of_all_subscribers() {
    let (_cluster, client) = start(2, &["--shards", "1"]).await;
    run(&client, &format!("{FILL}; INSERT INTO t SELECT * FROM t")).await;
    run(&client, "SELECT do_tm_task('mergeout')").await;
    let sources = "SELECT source FROM depot_files ORDER BY 1";
    eventually(&client, sources, "mergeout\npeer").await;
}
