//! Work that is larger than its memory spills and finishes, or fails alone.

use tokio_postgres::Client;

use crate::{error, run, start, until, value};

const FILL: &str = "CREATE TABLE t AS SELECT g AS id, md5(g::text) AS note, md5((g / 2)::text) AS pair FROM generate_series(1, 240000) g;
    CREATE RESOURCE POOL small MAXMEMORYSIZE '6M'; SET RESOURCE_POOL = small";

/// Counts the files that have no name, too.
fn open_spill_files(cluster: &covey_slt::Cluster, node: usize) -> usize {
    let open = std::fs::read_dir(format!(
        "/proc/{}/fd",
        cluster.pid(node).unwrap().as_raw_nonzero()
    ))
    .unwrap();
    let targets = open.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
    targets
        .filter(|target| target.starts_with(cluster.node_dir(node).join("spill")))
        .count()
}

async fn assert_same_answers(small: &Client, roomy: &Client) {
    for query in [
        "SELECT count(*), sum(n), sum(total) FROM (SELECT pair, count(*) n, sum(id * 0.5) total FROM t GROUP BY pair) g",
        "SELECT count(*), count(b.id), sum(a.id - b.id) FROM t a FULL JOIN t b ON a.note = b.pair",
        "SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT FROM t b WHERE b.pair = a.note AND b.id > 1000)",
        "SELECT sum(n * id) FROM (SELECT id, row_number() OVER (ORDER BY note) n FROM t) w",
        "SELECT sum(n) FROM (SELECT count(*) OVER (PARTITION BY pair) n FROM t) w",
        "SELECT sum(n - id), max(note), max(last) FROM (SELECT *, count(*) FILTER (WHERE id > 9) OVER () n, max(pair) OVER (PARTITION BY id % 3) last FROM t) w",
        "SELECT id FROM t ORDER BY pair DESC, note OFFSET 239990",
    ] {
        assert_eq!(
            value(small, query).await,
            value(roomy, query).await,
            "{query}"
        );
    }
}

#[tokio::test]
async fn groups_joins_sorts_and_windows_spill_and_give_the_same_answers() {
    let (mut cluster, small) = start(2, &["--http-listen", "127.0.0.1:0"]).await;
    run(&small, FILL).await;
    assert_same_answers(&small, &cluster.connect(0).await.unwrap()).await;
    for node in 0..2 {
        let spilled = crate::monitoring::metric(
            cluster.http_port(node).await.unwrap(),
            "covey_spilled_bytes_total",
        )
        .await;
        assert!(spilled > 1e6, "node {node} spilled {spilled} bytes");
        until(|| open_spill_files(&cluster, node) == 0).await;
    }
    crate::eventually(
        &small,
        "SELECT sum(memory_inuse_kb) FROM resource_pool_status WHERE pool_name = 'small'",
        "0",
    )
    .await;
}

#[tokio::test]
async fn a_window_does_not_keep_the_texts_that_have_passed_it() {
    let (cluster, client) = start(1, &["--memory-limit", "128MB"]).await;
    let notes = "SELECT g, repeat('x', 1000) || g AS note FROM generate_series(1, 600000) g";
    let lagged = format!(
        "SELECT count(*) FROM (SELECT note, lag(note) OVER (ORDER BY g) last FROM ({notes}) n) w WHERE last <> note"
    );
    assert_eq!(value(&client, &lagged).await, "599999");
    let status = std::fs::read_to_string(format!(
        "/proc/{}/status",
        cluster.pid(0).unwrap().as_raw_nonzero()
    ))
    .unwrap();
    let peak_kilobytes: u64 = status
        .split_once("VmHWM:")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    // The notes take 600 MB, and so do the results.
    assert!(peak_kilobytes < 600_000, "{peak_kilobytes} kB");
}

#[tokio::test]
async fn what_cannot_spill_fails_and_names_the_limit() {
    let (_cluster, client) = start(1, &["--memory-limit", "128MB"]).await;
    let held_whole =
        "SELECT max(n) FROM (SELECT ntile(3) OVER () n FROM generate_series(1, 2000000) g) w";
    let refusal = error(&client, held_whole).await;
    assert_eq!(
        (
            refusal.code().code(),
            refusal.message().contains("--memory-limit is 128")
        ),
        ("53200", true),
        "{refusal}"
    );
    run(
        &client,
        "CREATE RESOURCE POOL small MAXMEMORYSIZE '2M'; SET RESOURCE_POOL = small",
    )
    .await;
    assert!(
        error(&client, held_whole)
            .await
            .message()
            .contains("MAXMEMORYSIZE of resource pool \"small\"")
    );
    assert_eq!(
        value(&client, "SELECT count(*) FROM generate_series(1, 1000)").await,
        "1000"
    );
}

#[tokio::test]
async fn a_start_deletes_what_was_left_in_the_spill_folder() {
    let (mut cluster, _) = start(1, &[]).await;
    cluster.kill([0]).await.unwrap();
    let left = cluster.node_dir(0).join("spill/left");
    std::fs::write(&left, "rows").unwrap();
    cluster.restart(0).await.unwrap();
    assert!(!left.exists());
}

#[tokio::test]
async fn a_recursive_query_is_charged_only_for_the_rows_that_it_keeps() {
    let (_cluster, client) = start(1, &[]).await;
    run(
        &client,
        "CREATE RESOURCE POOL small MAXMEMORYSIZE '2M'; SET RESOURCE_POOL = small",
    )
    .await;
    let repeating = "WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n + 1 FROM r, generate_series(1, 20000) WHERE n < 50)";
    assert_eq!(
        value(&client, &format!("{repeating} SELECT count(*) FROM r")).await,
        "50"
    );
}
