//! Mergeouts stay within a node's memory, however well their rows compress.

use covey_slt::Cluster;

use crate::memory::peak_kilobytes;
use crate::{eventually, run, start, value, wait_for_warm_depots};

const CONTAINER_COUNT: &str = "SELECT count(DISTINCT storage_id) FROM storage_containers";

fn peak_megabytes(cluster: &Cluster, node: usize) -> u64 {
    peak_kilobytes(cluster, node) / 1000
}

#[tokio::test]
async fn long_texts_are_merged_purged_and_split_as_a_stream() {
    let (cluster, client) = start(2, &["--shards", "1", "--memory-limit", "256MB"]).await;
    let setup = "ALTER RESOURCE POOL tm MAXCONCURRENCY 0; CREATE TABLE doc (id int, body text)";
    run(&client, setup).await;
    // The rows take 320 MB, and their files a few kilobytes each.
    for load in 0..16 {
        let ids = format!("generate_series({load}, 6399, 16)");
        let insert = format!("INSERT INTO doc SELECT g, repeat('x', 50000) FROM {ids} g");
        run(&client, &insert).await;
    }
    wait_for_warm_depots(&client).await;
    let peaks_before = [0, 1].map(|node| peak_megabytes(&cluster, node));

    run(&client, "ALTER RESOURCE POOL tm MAXCONCURRENCY NONE").await;
    run(&client, "SELECT do_tm_task('mergeout')").await;
    assert_eq!(value(&client, CONTAINER_COUNT).await, "1");
    run(&client, "DELETE FROM doc WHERE id % 2 = 1").await;
    run(&client, "SELECT make_ahm_now()").await;
    run(&client, "SELECT purge()").await;
    let delete_vector_count = "SELECT count(*) FROM delete_vectors";
    assert_eq!(value(&client, delete_vector_count).await, "0");
    run(&client, "SELECT reshard_database(8)").await;
    eventually(&client, CONTAINER_COUNT, "8").await;

    let totals = "SELECT count(*), sum(id), min(octet_length(body)) FROM doc";
    assert_eq!(value(&client, totals).await, "3200|10236800|50000");
    for (node, before) in peaks_before.into_iter().enumerate() {
        let after = peak_megabytes(&cluster, node);
        assert!(
            after < before + 150,
            "node {node} went from {before} MB to {after} MB"
        );
    }
}
