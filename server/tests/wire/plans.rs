//! What `EXPLAIN` shows: where rows move, and what is not read.

use tokio_postgres::Client;

use crate::{rows, run, start, value};

const TABLES: &str = "
    CREATE TABLE orders AS SELECT g::bigint AS id, g % 5000 AS buyer, g % 3 AS state FROM generate_series(1, 20000) g;
    CREATE TABLE lines AS SELECT g % 20000 AS order_id, g AS n FROM generate_series(1, 40000) g;
    CREATE TABLE states AS SELECT g AS id FROM generate_series(0, 999) g;
    CREATE TABLE everywhere AS SELECT * FROM orders UNSEGMENTED ALL NODES";

async fn plan(client: &Client, query: &str) -> String {
    value(client, &format!("EXPLAIN {query}")).await
}

#[tokio::test]
async fn rows_cross_the_network_only_where_they_must() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, TABLES).await;
    for (query, expected) in [
        (
            "SELECT count(*) FROM orders JOIN lines ON id = order_id",
            [0, 0, 1],
        ),
        ("SELECT order_id, sum(n) FROM lines GROUP BY 1", [0, 0, 1]),
        (
            "SELECT count(*) FROM lines JOIN everywhere ON n = buyer",
            [0, 0, 1],
        ),
        ("SELECT count(*) FROM everywhere", [0, 0, 0]),
        (
            "SELECT count(*) FROM orders JOIN states ON state = states.id",
            [0, 1, 1],
        ),
        ("SELECT n, count(*) FROM lines GROUP BY 1", [1, 0, 1]),
        // The shard hash is not the shuffle's, so a side that is segmented on the key moves too.
        (
            "SELECT count(*) FROM orders LEFT JOIN lines ON id = n",
            [2, 0, 1],
        ),
        // A full copy on each node would give its unmatched rows once for each.
        (
            "SELECT count(*) FROM everywhere LEFT JOIN lines ON buyer = n",
            [2, 0, 1],
        ),
    ] {
        let plan = plan(&client, query).await;
        assert_eq!(
            ["Shuffle", "Broadcast", "Gather"].map(|way| plan.matches(way).count()),
            expected,
            "{plan}"
        );
    }

    let plan = plan(
        &client,
        "SELECT state, count(*) FROM orders WHERE buyer = 7 GROUP BY 1",
    )
    .await;
    let remote = plan.split_once("Gather").unwrap().1;
    assert!(
        remote.contains("Partial Aggregate by state") && remote.contains("Filter: buyer = 7"),
        "{plan}"
    );
    assert!(remote.contains("Columns: state, buyer\n"), "{plan}");
}

#[tokio::test]
async fn explain_analyze_names_the_nodes_with_their_rows() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, TABLES).await;
    let plan = plan(&client, "ANALYZE SELECT id FROM orders").await;
    let shares = "SELECT node_name || ': rows=' || sum(total_row_count) || ' time=' FROM storage_containers
        JOIN session_subscriptions USING (node_name, shard_name) WHERE is_participating AND projection_name = 'orders_super' GROUP BY node_name";
    let shares = rows(&client, shares).await;
    assert!(
        shares.len() == 3 && shares.iter().all(|share| plan.contains(share)),
        "{shares:?} in {plan}"
    );
    assert!(plan.contains("(rows=20000 time="), "{plan}");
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
        let plan = plan(
            &client,
            &format!("ANALYZE SELECT * FROM orders WHERE id = {id}"),
        )
        .await;
        assert!(
            plan.contains(&format!("(containers: 1 of 4; shards: {shard}) (rows=1 ")),
            "{plan}"
        );
        assert_eq!(
            plan.contains(&format!("Gather from stage 1 on {node}\n")),
            node != "v_covey_node0001",
            "{plan}"
        );
    }
}

#[tokio::test]
async fn containers_are_skipped_by_their_bounds() {
    let (_cluster, client) = start(1, &["--shards", "1"]).await;
    run(&client, "CREATE TABLE t (id int, day date, name text)").await;
    for month in 1..=4 {
        run(&client, &format!("INSERT INTO t SELECT g, date '2024-0{month}-01' + g, nullif('m{month}', 'm4') FROM generate_series(0, 9) g")).await;
    }
    for (condition, containers, row_count) in [
        ("day >= date '2024-02-01' + interval '1 month'", 2, 20),
        ("day < '2024-02-01'", 1, 10),
        ("day <= '2024-02-01'", 2, 11),
        ("name IN ('m1', 'm3') AND id = 9", 2, 2),
        ("name IS NULL OR name = 'm2'", 2, 20),
        ("day = (SELECT date '2024-03-05')", 1, 1),
        ("id > 9", 0, 0),
    ] {
        let plan = plan(
            &client,
            &format!("ANALYZE SELECT * FROM t WHERE {condition}"),
        )
        .await;
        assert!(
            plan.contains(&format!("containers: {containers} of 4"))
                && plan.contains(&format!(") (rows={row_count} ")),
            "{plan}"
        );
    }
}
