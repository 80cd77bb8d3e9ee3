//! Plans move rows only where they must, and skip the containers that they can.

use tokio_postgres::Client;

use crate::{rows, run, start, value};

const TABLES: &str = "
    CREATE TABLE orders AS SELECT g::bigint AS id, g % 5000 AS buyer, g % 3 AS state
        FROM generate_series(1, 20000) g;
    CREATE TABLE lines AS SELECT g % 20000 AS order_id, g AS n FROM generate_series(1, 40000) g;
    CREATE TABLE states AS SELECT g AS id FROM generate_series(0, 999) g;
    CREATE TABLE everywhere AS SELECT * FROM orders UNSEGMENTED ALL NODES";

async fn plan(client: &Client, query: &str) -> String {
    value(client, &format!("EXPLAIN (COSTS OFF) {query}")).await
}

async fn analyzed_plan(client: &Client, query: &str) -> String {
    value(client, &format!("EXPLAIN (ANALYZE, COSTS OFF) {query}")).await
}

/// Lists the exchanges of a plan, from the top.
fn exchanges(plan: &str) -> Vec<&str> {
    let words = plan.split_whitespace();
    words
        .filter(|word| ["Shuffle", "Broadcast", "Gather"].contains(word))
        .collect()
}

#[tokio::test]
async fn rows_cross_the_network_only_where_they_must() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, TABLES).await;
    for (query, expected) in [
        (
            "SELECT count(*) FROM orders JOIN lines ON id = order_id",
            "Gather",
        ),
        ("SELECT order_id, sum(n) FROM lines GROUP BY 1", "Gather"),
        (
            "SELECT count(*) FROM lines JOIN everywhere ON n = buyer",
            "Gather",
        ),
        ("SELECT count(*) FROM everywhere", ""),
        (
            "SELECT count(*) FROM orders JOIN states ON state = states.id",
            "Gather Broadcast",
        ),
        ("SELECT n, count(*) FROM lines GROUP BY 1", "Gather Shuffle"),
        // The shard hash is not the shuffle's, so a side that is segmented on the key moves too.
        (
            "SELECT count(*) FROM orders LEFT JOIN lines ON id = n",
            "Gather Shuffle Shuffle",
        ),
        // A full copy on each node would give its unmatched rows once for each.
        (
            "SELECT count(*) FROM everywhere LEFT JOIN lines ON buyer = n",
            "Gather Shuffle Shuffle",
        ),
    ] {
        let plan = plan(&client, query).await;
        assert_eq!(exchanges(&plan).join(" "), expected, "{plan}");
    }

    let query = "SELECT state, count(*) FROM orders WHERE buyer = 7 GROUP BY 1";
    let plan = plan(&client, query).await;
    let (_, remote) = plan.split_once("Gather").unwrap();
    assert!(remote.contains("Partial Aggregate by state"), "{plan}");
    assert!(remote.contains("Filter: buyer = 7"), "{plan}");
    assert!(remote.contains("Columns: state, buyer\n"), "{plan}");
}

#[tokio::test]
async fn forced_distribution_gives_tiny_tables_the_plans_of_large_ones() {
    let (_cluster, client) = start(1, &[]).await;
    let table = "CREATE TABLE t AS SELECT g AS id, g % 7 AS n FROM generate_series(1, 40) g";
    run(&client, table).await;
    for (query, operator) in [
        ("SELECT * FROM t", "Gather"),
        ("SELECT n, count(*) FROM t GROUP BY 1", "Shuffle by n"),
        (
            "SELECT id, count(*) FROM t GROUP BY 1",
            "Streaming Aggregate by id",
        ),
        ("SELECT * FROM t a JOIN t b USING (id)", "Merge Join"),
        (
            "SELECT count(*) FROM t a JOIN t b USING (n)",
            "Aggregate by n",
        ),
    ] {
        run(&client, "SET covey.force_distributed = off").await;
        let ordinary = plan(&client, query).await;
        assert!(!ordinary.contains(operator), "{ordinary}");
        run(&client, "SET covey.force_distributed = on").await;
        let forced = plan(&client, query).await;
        assert!(forced.contains(operator), "{forced}");
    }
}

#[tokio::test]
async fn explain_analyze_names_the_nodes_with_their_rows() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, TABLES).await;
    let plan = analyzed_plan(&client, "SELECT id FROM orders").await;
    let task_lines = "SELECT node_name || ': actual rows=' || sum(total_row_count) || ' time='
        FROM storage_containers JOIN session_subscriptions USING (node_name, shard_name)
        WHERE is_participating AND projection_name = 'orders_super' GROUP BY node_name";
    let task_lines = rows(&client, task_lines).await;
    assert_eq!(task_lines.len(), 3);
    for line in task_lines {
        assert!(plan.contains(&line), "{line} in {plan}");
    }
    assert!(plan.contains("(actual rows=20000 time="), "{plan}");
}

#[tokio::test]
async fn a_lookup_by_the_segmentation_key_runs_on_that_shards_node() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, TABLES).await;
    for id in 1000..1012 {
        let owner = format!(
            "SELECT shard_name, node_name FROM shards JOIN session_subscriptions USING (shard_name)
            WHERE is_participating AND hash({id}) BETWEEN lower_hash_bound AND upper_hash_bound"
        );
        let owner = value(&client, &owner).await;
        let (shard, node) = owner.split_once('|').unwrap();
        let plan = analyzed_plan(&client, &format!("SELECT * FROM orders WHERE id = {id}")).await;
        let scan = format!("(containers: 1 of 4; shards: {shard}) (actual rows=1 ");
        assert!(plan.contains(&scan), "{plan}");
        let is_gathered = plan.contains(&format!("Gather from stage 1 on {node} ("));
        assert_eq!(is_gathered, node != "v_covey_node0001", "{plan}");
    }
}

#[tokio::test]
async fn containers_are_skipped_by_their_bounds() {
    let (_cluster, client) = start(1, &["--shards", "1"]).await;
    run(&client, "CREATE TABLE t (id int, day date, name text)").await;
    for month in 1..=4 {
        let insert = format!(
            "INSERT INTO t SELECT g, date '2024-0{month}-01' + g, nullif('m{month}', 'm4')
            FROM generate_series(0, 9) g"
        );
        run(&client, &insert).await;
    }
    for (condition, container_count, row_count) in [
        ("day >= date '2024-02-01' + interval '1 month'", 2, 20),
        ("day < '2024-02-01'", 1, 10),
        ("day <= '2024-02-01'", 2, 11),
        ("name IN ('m1', 'm3') AND id = 9", 2, 2),
        ("name IS NULL OR name = 'm2'", 2, 20),
        ("day = (SELECT date '2024-03-05')", 1, 1),
        ("id > 9", 0, 0),
    ] {
        let plan = analyzed_plan(&client, &format!("SELECT * FROM t WHERE {condition}")).await;
        let scan = plan.lines().find(|line| line.contains("Scan")).unwrap();
        let containers = format!("containers: {container_count} of 4");
        assert!(scan.contains(&containers), "{plan}");
        assert!(
            scan.contains(&format!("actual rows={row_count} ")),
            "{plan}"
        );
    }
}
