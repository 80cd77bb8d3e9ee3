//! Work that is larger than its memory spills and finishes, or fails alone.

use covey_slt::Cluster;
use tokio_postgres::Client;

use crate::monitoring::metric;
use crate::{assert_message_has, error, eventually, run, start, until, value};

const USE_TINY_POOL: &str =
    "CREATE RESOURCE POOL small MAXMEMORYSIZE '2M'; SET RESOURCE_POOL = small";

/// Returns the most memory that a node has had resident since it started.
pub(crate) fn peak_kilobytes(cluster: &Cluster, node: usize) -> u64 {
    let pid = cluster.pid(node).unwrap();
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, after_label) = status.split_once("VmHWM:").unwrap();
    let kilobytes = after_label.split_whitespace().next().unwrap();
    kilobytes.parse().unwrap()
}

/// Counts the spill files that a node has open, including those that have no name.
fn open_spill_file_count(cluster: &Cluster, node: usize) -> usize {
    let pid = cluster.pid(node).unwrap();
    let spill_folder = cluster.node_dir(node).join("spill");
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    descriptors
        .filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok())
        .filter(|target| target.starts_with(&spill_folder))
        .count()
}

async fn assert_same_answers(small: &Client, roomy: &Client) {
    for query in [
        "SELECT count(*), sum(n), sum(total)
            FROM (SELECT pair, count(*) n, sum(id * 0.5) total FROM t GROUP BY pair) g",
        "SELECT count(*), count(b.id), sum(a.id - b.id) FROM t a FULL JOIN t b ON a.note = b.pair",
        "SELECT count(*) FROM t a
            WHERE NOT EXISTS (SELECT FROM t b WHERE b.pair = a.note AND b.id > 1000)",
        "SELECT sum(n * id) FROM (SELECT id, row_number() OVER (ORDER BY note) n FROM t) w",
        "SELECT sum(n) FROM (SELECT count(*) OVER (PARTITION BY pair) n FROM t) w",
        "SELECT sum(n - id), max(note), max(last)
            FROM (SELECT *, count(*) FILTER (WHERE id > 9) OVER () n,
                max(pair) OVER (PARTITION BY id % 3) last FROM t) w",
        "SELECT id FROM t ORDER BY pair DESC, note OFFSET 239990",
    ] {
        let found = value(small, query).await;
        let expected = value(roomy, query).await;
        assert_eq!(found, expected, "{query}");
    }
}

#[tokio::test]
async fn groups_joins_sorts_and_windows_spill_and_give_the_same_answers() {
    let (mut cluster, small) = start(2, &["--http-listen", "127.0.0.1:0"]).await;
    let setup = "CREATE TABLE t AS
            SELECT g AS id, md5(g::text) AS note, md5((g / 2)::text) AS pair
            FROM generate_series(1, 240000) g;
        CREATE RESOURCE POOL small MAXMEMORYSIZE '6M'; SET RESOURCE_POOL = small";
    run(&small, setup).await;
    let roomy = cluster.connect(0).await.unwrap();
    assert_same_answers(&small, &roomy).await;
    for node in 0..2 {
        let port = cluster.http_port(node).await.unwrap();
        let spilled = metric(port, "covey_spilled_bytes_total").await;
        assert!(spilled > 1e6, "node {node} spilled {spilled} bytes");
        until(|| open_spill_file_count(&cluster, node) == 0).await;
    }
    let in_use = "SELECT sum(memory_inuse_kb) FROM resource_pool_status WHERE pool_name = 'small'";
    eventually(&small, in_use, "0").await;
}

#[tokio::test]
async fn a_window_does_not_keep_the_texts_that_have_passed_it() {
    let (cluster, client) = start(1, &["--memory-limit", "128MB"]).await;
    let notes = "SELECT g, repeat('x', 1000) || g AS note FROM generate_series(1, 600000) g";
    let lagged = format!(
        "SELECT count(*) FROM (SELECT note, lag(note) OVER (ORDER BY g) last FROM ({notes}) n) w
        WHERE last <> note"
    );
    assert_eq!(value(&client, &lagged).await, "599999");
    // The notes take 600 MB, and so do the results.
    let peak = peak_kilobytes(&cluster, 0);
    assert!(peak < 600_000, "{peak} kB");
}

#[tokio::test]
async fn what_cannot_spill_fails_and_names_the_limit() {
    let (_cluster, client) = start(1, &["--memory-limit", "128MB"]).await;
    let cannot_spill =
        "SELECT max(n) FROM (SELECT ntile(3) OVER () n FROM generate_series(1, 2000000) g) w";
    let failure = error(&client, cannot_spill).await;
    assert_eq!(failure.code().code(), "53200", "{failure}");
    assert_message_has(&failure, "--memory-limit is 128");

    run(&client, USE_TINY_POOL).await;
    let failure = error(&client, cannot_spill).await;
    assert_message_has(&failure, "MAXMEMORYSIZE of resource pool \"small\"");
    let small_query = "SELECT count(*) FROM generate_series(1, 1000)";
    assert_eq!(value(&client, small_query).await, "1000");
}

#[tokio::test]
async fn a_start_deletes_what_was_left_in_the_spill_folder() {
    let (mut cluster, _) = start(1, &[]).await;
    cluster.kill([0]).await.unwrap();
    let leftover = cluster.node_dir(0).join("spill/left");
    std::fs::write(&leftover, "rows").unwrap();
    cluster.restart(0).await.unwrap();
    assert!(!leftover.exists());
}

#[tokio::test]
async fn a_recursive_query_is_charged_only_for_the_rows_that_it_keeps() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, USE_TINY_POOL).await;
    let with_repeats = "WITH RECURSIVE r (n) AS
            (SELECT 1 UNION SELECT n + 1 FROM r, generate_series(1, 20000) WHERE n < 50)
        SELECT count(*) FROM r";
    assert_eq!(value(&client, with_repeats).await, "50");
}
