//! Projections through the wire: which one a plan reads, refreshes among writers, exported designs
//! and the designer.

use std::cell::Cell;
use std::path::Path;

use covey_slt::Cluster;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_postgres::Client;

use crate::{eventually, outcome, rows, run, start, value, wait_for_warm_depots};

const SALES: &str = "
    CREATE TABLE sale AS
        SELECT g AS id, g % 50 AS shop, g % 7001 AS buyer, date '2020-01-01' + g % 1000 AS day,
            g % 97 AS amount
        FROM generate_series(1, 40000) g;
    CREATE TABLE buyer AS SELECT g AS id, g % 5 AS region FROM generate_series(0, 7000) g";

/// These are one projection of each kind, for a table `t (id, k, v)`.
const PROJECTIONS: &str = "
    CREATE PROJECTION by_v AS SELECT * FROM t ORDER BY v SEGMENTED BY HASH(v) ALL NODES;
    CREATE PROJECTION totals AS SELECT k, sum(v), min(v), count(*) FROM t GROUP BY k;
    CREATE PROJECTION best AS SELECT k, id FROM t LIMIT 2 OVER (PARTITION BY k ORDER BY id DESC)";

const ALL_UP_TO_DATE: &str = "SELECT bool_and(is_up_to_date) FROM projections";

async fn plan(client: &Client, query: &str) -> String {
    value(client, &format!("EXPLAIN {query}")).await
}

async fn assert_plan_has(client: &Client, query: &str, part: &str) {
    let plan = plan(client, query).await;
    assert!(plan.contains(part), "{query}\n{plan}");
}

#[tokio::test]
async fn the_planner_reads_the_projection_that_suits_the_query() {
    const FEW_DAYS: &str =
        "SELECT sum(id) FROM sale WHERE day BETWEEN '2020-03-01' AND '2020-03-05'";
    const JOIN: &str = "SELECT sum(s.id) FROM sale s JOIN buyer b ON b.id = s.buyer";
    let (_cluster, client) = start(3, &[]).await;
    run(&client, SALES).await;
    let cases = [
        ("SELECT * FROM sale WHERE id = 7", "sale_super"),
        (FEW_DAYS, "by_day"),
        ("SELECT day FROM sale ORDER BY day DESC LIMIT 3", "by_day"),
        (JOIN, "by_buyer"),
        (
            "SELECT shop, avg(amount), max(id) FROM sale WHERE day > '2021-01-01'
            GROUP BY 1 ORDER BY 1",
            "totals",
        ),
        (
            "SELECT region, sum(amount) FROM sale JOIN buyer ON buyer.id = shop
            GROUP BY 1 ORDER BY 1",
            "totals",
        ),
        (
            "SELECT shop, sum(id) FROM sale GROUP BY 1 ORDER BY 1",
            "sale_super",
        ),
        (
            "SELECT DISTINCT ON (shop) id FROM sale ORDER BY shop, id DESC",
            "sale_super",
        ),
        (
            "SELECT id FROM sale WHERE shop = 3 ORDER BY id DESC LIMIT 2",
            "latest",
        ),
        (
            "SELECT id FROM sale ORDER BY id LIMIT 3 OVER (PARTITION BY shop ORDER BY id DESC)",
            "latest",
        ),
        (
            "SELECT id FROM sale ORDER BY id LIMIT 4 OVER (PARTITION BY shop ORDER BY id DESC)",
            "sale_super",
        ),
        ("SELECT sum(id) FROM sale WHERE amount * 2 = 10", "doubled"),
    ];
    let mut answers = Vec::new();
    for (query, _) in cases {
        answers.push(value(&client, query).await);
    }
    for projection in [
        "by_day AS SELECT day, id FROM sale ORDER BY day",
        "by_buyer AS SELECT buyer, id FROM sale SEGMENTED BY HASH(buyer) ALL NODES",
        "totals AS SELECT shop, day, sum(amount), max(id) FROM sale GROUP BY shop, day",
        "latest AS SELECT shop, id FROM sale LIMIT 3 OVER (PARTITION BY shop ORDER BY id DESC)",
        "doubled AS SELECT amount * 2 AS twice, id FROM sale",
    ] {
        run(&client, &format!("CREATE PROJECTION {projection}")).await;
    }
    // A projection that is out of date is not read.
    assert_plan_has(&client, FEW_DAYS, "Scan sale_super").await;

    let epoch_before_refresh = value(&client, "SELECT get_current_epoch() - 1").await;
    run(&client, "SELECT refresh()").await;
    for ((query, projection), answer) in cases.into_iter().zip(answers) {
        assert_plan_has(&client, query, &format!("Scan {projection} ")).await;
        assert_eq!(value(&client, query).await, answer, "{query}");
    }
    let join_plan = plan(&client, JOIN).await;
    assert!(!join_plan.contains("Shuffle"), "{join_plan}");
    assert!(!join_plan.contains("Broadcast"), "{join_plan}");
    let in_the_past = format!("AT EPOCH {epoch_before_refresh} {FEW_DAYS}");
    assert_plan_has(&client, &in_the_past, "Scan sale_super").await;
}

#[tokio::test]
async fn a_join_still_guides_the_choice_when_its_other_side_reads_a_projection() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, SALES).await;
    let setup = "CREATE TABLE calendar AS
            SELECT date '2000-01-01' + g AS day, g / 7 AS week FROM generate_series(0, 29999) g;
        CREATE PROJECTION by_week AS SELECT * FROM calendar ORDER BY week;
        CREATE PROJECTION by_day AS SELECT * FROM sale ORDER BY day;
        CREATE PROJECTION by_amount AS SELECT * FROM sale ORDER BY amount;
        SELECT refresh()";
    run(&client, setup).await;
    for tables in ["calendar JOIN sale", "sale JOIN calendar"] {
        let query =
            format!("SELECT sum(id) FROM {tables} USING (day) WHERE week = 1100 AND amount < 60");
        let plan = plan(&client, &query).await;
        assert!(plan.contains("Scan by_week "), "{plan}");
        assert!(plan.contains("Scan by_day "), "{plan}");
    }
}

#[tokio::test]
async fn an_aggregate_projection_serves_totals_that_test_its_keys() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, SALES).await;
    let add_prices =
        "ALTER TABLE sale ADD price numeric(7, 2); UPDATE sale SET price = id / 4.0 WHERE shop > 1";
    run(&client, add_prices).await;
    let add_projection = "CREATE PROJECTION totals AS
            SELECT shop, sum(amount), sum(price), count(price), count(*) FROM sale GROUP BY shop;
        SELECT refresh()";
    run(&client, add_projection).await;
    for (call, projection) in [
        ("count(*) FILTER (WHERE shop > 40)", "totals"),
        ("count(*) FILTER (WHERE shop > 50)", "totals"),
        ("sum(amount) FILTER (WHERE region = 2)", "totals"),
        ("avg(price) FILTER (WHERE shop < 3)", "totals"),
        ("sum(CASE region WHEN 1 THEN 1 ELSE 0 END)", "totals"),
        (
            "sum(CASE WHEN shop < 2 THEN price WHEN region = 3 THEN 0 END)",
            "totals",
        ),
        ("sum(CASE WHEN shop > 40 THEN 2 END)", "sale_super"),
        (
            "sum(CASE WHEN shop > 40 THEN price ELSE region END)",
            "sale_super",
        ),
        ("sum(price) FILTER (WHERE amount > 5)", "sale_super"),
        ("count(*) FILTER (WHERE random() < 2)", "sale_super"),
    ] {
        for clauses in ["GROUP BY region ORDER BY region", "WHERE shop > 50"] {
            let query_of = |sales: &str| {
                format!("SELECT {call} FROM {sales} JOIN buyer ON buyer.id = shop {clauses}")
            };
            let query = query_of("sale");
            let reference = query_of("(SELECT * FROM sale TABLESAMPLE BERNOULLI (100)) s");
            assert_plan_has(&client, &query, &format!("Scan {projection} ")).await;
            assert_same_rows(&client, &query, &reference).await;
        }
    }
}

async fn assert_same_rows(client: &Client, query: &str, reference: &str) {
    let found = rows(client, query).await;
    let expected = rows(client, reference).await;
    assert_eq!(found, expected, "{query}");
}

/// Returns how many bytes a query read. It must have run just once.
async fn bytes_read_by(client: &Client, query: &str) -> u64 {
    let sql = format!(
        "SELECT bytes_read_from_depot + bytes_read_from_communal FROM query_requests
        WHERE success AND request = '{query}'"
    );
    value(client, &sql).await.parse().unwrap()
}

#[tokio::test]
async fn sort_order_and_partitions_spare_work() {
    let (_cluster, client) = start(1, &["--shards", "2"]).await;
    let create = "CREATE TABLE t (k int, v int) ORDER BY k SEGMENTED BY HASH(k) ALL NODES";
    run(&client, create).await;
    let fill = "INSERT INTO t SELECT g / 2, g FROM generate_series(0, 399999) g";
    run(&client, fill).await;
    run(&client, "INSERT INTO t VALUES (5, 0), (NULL, 1)").await;
    let top = "SELECT k FROM t ORDER BY k DESC LIMIT 3";
    assert_eq!(rows(&client, top).await, ["NULL", "199999", "199999"]);
    let grouped = "SELECT count(*), max(n) FROM (SELECT count(*) n FROM t GROUP BY k) g";
    assert_plan_has(&client, grouped, "Streaming Aggregate by k").await;
    assert_eq!(value(&client, grouped).await, "200001|3");

    let all = "SELECT sum(v) FROM t WHERE v >= 0";
    let range = "SELECT sum(v) FROM t WHERE k BETWEEN 9 AND 19";
    run(&client, &format!("{all}; {range}")).await;
    let all_bytes = bytes_read_by(&client, all).await;
    let range_bytes = bytes_read_by(&client, range).await;
    assert!(range_bytes > 0);
    assert!(range_bytes < all_bytes / 2, "{range_bytes} of {all_bytes}");
    let top_bytes = bytes_read_by(&client, top).await;
    assert!(top_bytes < all_bytes / 2, "{top_bytes} of {all_bytes}");

    let partitioned = "CREATE TABLE p AS SELECT g AS k FROM generate_series(1, 5000) g;
        ALTER TABLE p PARTITION BY k % 5";
    run(&client, partitioned).await;
    let one_partition = "SELECT * FROM p WHERE k % 5 = 2";
    assert_plan_has(&client, one_partition, "containers: 2 of 10").await;

    run(&client, "SET covey.force_distributed = on").await;
    let joined = "SELECT count(a.v + b.v) FROM t a JOIN t b USING (k) WHERE a.v < 100";
    assert_plan_has(&client, joined, "Merge Join").await;
    assert_eq!(value(&client, joined).await, "205");
}

/// Checks that each of [`PROJECTIONS`] gives the same answer as the superprojection.
async fn assert_projections_agree(client: &Client) {
    // A sample is always read from the superprojection.
    let full_sample = "(SELECT * FROM t TABLESAMPLE BERNOULLI (100)) t";
    for (projection, template) in [
        ("by_v", "SELECT id FROM {} WHERE v < 20 ORDER BY id"),
        (
            "totals",
            "SELECT k, sum(v), min(v), count(*) FROM {} GROUP BY k ORDER BY k",
        ),
        (
            "best",
            "SELECT id FROM {} ORDER BY id LIMIT 2 OVER (PARTITION BY k ORDER BY id DESC)",
        ),
    ] {
        let query = template.replace("{}", "t");
        let reference = template.replace("{}", full_sample);
        assert_plan_has(client, &query, &format!("Scan {projection} ")).await;
        assert_plan_has(client, &reference, "Scan t_super").await;
        assert_same_rows(client, &query, &reference).await;
    }
}

/// Changes `t` through one of three nodes, at least ten times and until `is_done`.
///
/// Each node's writer has rows of its own, in groups that all share. So no transaction may fail.
async fn keep_writing(cluster: &Cluster, node: usize, is_done: &Cell<bool>) {
    let client = cluster.connect(node).await.unwrap();
    let mut rng = StdRng::seed_from_u64(node as u64);
    let mut round = 0;
    while round < 10 || !is_done.get() {
        let old_id = rng.random_range(0..2000) * 3 + node;
        let change = if round % 3 == 0 {
            format!("DELETE FROM t WHERE id = {old_id}")
        } else {
            let group = round % 7;
            format!("UPDATE t SET v = v / 2, k = {group} WHERE id = {old_id}")
        };
        let new_id = (2000 + round) * 3 + node;
        let insert = format!("INSERT INTO t VALUES ({new_id}, {}, 1)", round % 6);
        run(&client, &format!("BEGIN; {change}; {insert}; COMMIT")).await;
        round += 1;
    }
}

#[tokio::test]
async fn projections_are_made_and_refreshed_while_writers_go_on() {
    let (cluster, client) = start(3, &[]).await;
    let fill = "CREATE TABLE t AS
        SELECT g AS id, g % 5 AS k, g % 101 AS v FROM generate_series(0, 5999) g";
    run(&client, fill).await;
    let is_done = Cell::new(false);
    let write = |node| keep_writing(&cluster, node, &is_done);
    let make_projections = async {
        run(&client, PROJECTIONS).await;
        run(&client, "SELECT start_refresh()").await;
        eventually(&client, ALL_UP_TO_DATE, "t").await;
        let merge = "SELECT make_ahm_now(); SELECT do_tm_task('mergeout')";
        run(&client, merge).await;
        is_done.set(true);
    };
    tokio::join!(write(0), write(1), write(2), make_projections);
    assert_projections_agree(&client).await;

    wait_for_warm_depots(&client).await;
    let without_shard = "SELECT count(*)
        FROM storage_containers JOIN depot_files d USING (storage_id) WHERE d.shard_name IS NULL";
    assert_eq!(value(&client, without_shard).await, "0");
}

#[tokio::test]
async fn a_refresh_that_crashed_can_be_run_again() {
    let (mut cluster, client) = start(1, &[]).await;
    let fill = "CREATE TABLE t AS
        SELECT g AS id, g % 5 AS k, g % 101 AS v FROM generate_series(1, 200000) g";
    run(&client, fill).await;
    run(&client, PROJECTIONS).await;
    run(&client, "SELECT start_refresh()").await;
    let is_refreshing = "SELECT bool_or(is_refreshing) FROM projections";
    eventually(&client, is_refreshing, "t").await;
    cluster.kill([0]).await.unwrap();
    cluster.restart(0).await.unwrap();

    let client = cluster.connect(0).await.unwrap();
    assert_eq!(value(&client, ALL_UP_TO_DATE).await, "f");
    let changes = "DELETE FROM t WHERE id % 1000 = 0; INSERT INTO t VALUES (0, 9, 0)";
    run(&client, changes).await;
    run(&client, "SELECT refresh('t')").await;
    assert_projections_agree(&client).await;
}

#[tokio::test]
async fn a_projection_filled_in_a_transaction_is_not_read_after_another_commit() {
    let (cluster, client) = start(1, &[]).await;
    let fill = "CREATE TABLE t AS SELECT g AS v FROM generate_series(1, 100) g";
    run(&client, fill).await;
    let uncommitted = "BEGIN; CREATE PROJECTION total AS SELECT sum(v) FROM t; SELECT refresh('t')";
    run(&client, uncommitted).await;
    let other = cluster.connect(0).await.unwrap();
    run(&other, "INSERT INTO t VALUES (1000)").await;
    assert_eq!(outcome(&client, "SELECT sum(v) FROM t").await, "40001");
}

#[tokio::test]
async fn the_rows_of_many_small_commits_are_summed_up_again() {
    let (_cluster, client) = start(1, &[]).await;
    let setup = "CREATE TABLE t (k int, v int);
        CREATE PROJECTION totals AS SELECT k, sum(v) FROM t GROUP BY k";
    run(&client, setup).await;
    let insert = "INSERT INTO t SELECT g, 1 FROM generate_series(1, 100) g";
    for _ in 0..30 {
        run(&client, insert).await;
    }
    let is_small = "SELECT row_count < 1500 FROM projections WHERE projection_name = 'totals'";
    assert_eq!(value(&client, is_small).await, "t");
    let totals = value(&client, "SELECT count(*), sum(v) FROM t").await;
    assert_eq!(totals, "3000|3000");
}

#[tokio::test]
async fn an_exported_design_makes_the_same_design() {
    let (_cluster, client) = start(1, &[]).await;
    let tables = r#"CREATE SCHEMA s;
        CREATE TABLE s.kind (id serial PRIMARY KEY, "Odd ""name" text ENCODING RLE DEFAULT 'it''s')
            UNSEGMENTED ALL NODES;
        CREATE TABLE s.t (id int GENERATED ALWAYS AS IDENTITY, k int REFERENCES s.kind,
            v int CHECK (v > 0)) PARTITION BY v % 3;
        CREATE VIEW s.v AS SELECT k FROM s.t;
        SET search_path = s"#;
    let design =
        format!("{tables}; {PROJECTIONS}; CREATE PROJECTION twice AS SELECT v * 2 AS w FROM t");
    run(&client, &design).await;
    let changes = "DROP PROJECTION t_super; ALTER TABLE t RENAME v TO value; RESET search_path";
    run(&client, changes).await;
    let describe = "SELECT p::text FROM projections p
        UNION ALL SELECT c::text FROM projection_columns c ORDER BY 1";
    let script = value(&client, "SELECT export_objects('', '')").await;
    let description = rows(&client, describe).await;

    run(&client, "DROP SCHEMA s CASCADE").await;
    run(&client, &script).await;
    let schema_script = value(&client, "SELECT export_objects('', 's')").await;
    assert_eq!(schema_script, script);
    assert_eq!(rows(&client, describe).await, description);
    let projection_script = value(&client, "SELECT export_objects('', 's.totals')").await;
    assert!(projection_script.starts_with("CREATE PROJECTION s.totals"));
}

#[tokio::test]
async fn the_designer_speeds_the_recorded_workload() {
    let (cluster, client) = start(3, &[]).await;
    run(&client, SALES).await;
    let unused = "CREATE PROJECTION idle AS SELECT amount FROM sale; SELECT refresh()";
    run(&client, unused).await;
    let skewed = "CREATE TABLE lopsided AS SELECT 1 AS k FROM generate_series(1, 2000)";
    run(&client, skewed).await;
    let other = cluster.connect(1).await.unwrap();
    run(&other, "SELECT shop, avg(amount) FROM sale GROUP BY shop").await;
    let with_parameter = "SELECT max(id + buyer) FROM sale WHERE day = date '2020-01-01' + $1::int";
    other.query(with_parameter, &[&5]).await.unwrap();

    let kinds = "SELECT DISTINCT kind FROM designer_propose() ORDER BY 1";
    assert_eq!(rows(&client, kinds).await, ["projection", "skew", "unused"]);
    let is_within_budget = "SELECT coalesce(sum(estimated_bytes), 0) <= 5000
        FROM designer_propose('', '5kB') WHERE kind = 'projection'";
    assert_eq!(value(&client, is_within_budget).await, "t");
    let for_no_query = "SELECT designer_propose('DELETE FROM sale')";
    assert_eq!(outcome(&client, for_no_query).await, "22023");

    run(&client, "SELECT designer_deploy()").await;
    for query in [
        "SELECT avg(amount) FROM sale WHERE shop < 9",
        "SELECT max(id + buyer) FROM sale WHERE day = '2021-02-03'",
    ] {
        let plan = plan(&client, query).await;
        assert!(!plan.contains("Scan sale_super"), "{query}");
    }
    let still_proposed = "SELECT count(*) FROM designer_propose() WHERE kind = 'projection'";
    assert_eq!(value(&client, still_proposed).await, "0");
}

/// In the guide, a block of SQL may be followed by a block of text. Each line of that text must be
/// among what the SQL gave.
#[tokio::test]
async fn the_guides_examples_run() {
    let (_cluster, client) = start(3, &[]).await;
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/design.md");
    let guide = std::fs::read_to_string(path).unwrap();
    let fenced_blocks = guide.split("```").skip(1).step_by(2);
    let mut output = String::new();
    let mut checked_count = 0;
    for block in fenced_blocks {
        let Some((language, text)) = block.split_once('\n') else {
            continue;
        };
        if language == "sql" {
            output.clear();
            for statement in text.split_terminator(";\n") {
                output += &value(&client, statement).await;
            }
        } else {
            for line in text.lines() {
                assert!(output.contains(line.trim()), "{line} is not in {output}");
                checked_count += 1;
            }
        }
    }
    assert!(checked_count > 0);
}
