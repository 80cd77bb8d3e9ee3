//! Projections through the wire: which one a plan reads, refreshes among writers, exported designs and the designer.

use std::path::Path;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_postgres::Client;

use crate::{eventually, outcome, rows, run, start, value};

const SALES: &str = "
    CREATE TABLE sale AS SELECT g AS id, g % 50 AS shop, g % 7001 AS buyer, date '2020-01-01' + g % 1000 AS day, g % 97 AS amount
        FROM generate_series(1, 40000) g;
    CREATE TABLE buyer AS SELECT g AS id, g % 5 AS region FROM generate_series(0, 7000) g";

async fn plan(client: &Client, query: &str) -> String {
    value(client, &format!("EXPLAIN {query}")).await
}

#[tokio::test]
async fn the_planner_reads_the_projection_that_suits_the_query() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, SALES).await;
    let cases = [
        ("SELECT * FROM sale WHERE id = 7", "sale_super"),
        (
            "SELECT sum(id) FROM sale WHERE day BETWEEN '2020-03-01' AND '2020-03-05'",
            "by_day",
        ),
        ("SELECT day FROM sale ORDER BY day DESC LIMIT 3", "by_day"),
        (
            "SELECT sum(s.id) FROM sale s JOIN buyer b ON b.id = s.buyer",
            "by_buyer",
        ),
        (
            "SELECT shop, avg(amount), max(id) FROM sale WHERE day > '2021-01-01' GROUP BY 1 ORDER BY 1",
            "totals",
        ),
        (
            "SELECT region, sum(amount) FROM sale JOIN buyer ON buyer.id = shop GROUP BY 1 ORDER BY 1",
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
    assert!(
        plan(&client, cases[1].0).await.contains("Scan sale_super"),
        "one that is out of date is not read"
    );
    let before = value(&client, "SELECT get_current_epoch() - 1").await;
    run(&client, "SELECT refresh()").await;
    for ((query, projection), answer) in cases.into_iter().zip(answers) {
        let plan = plan(&client, query).await;
        assert!(
            plan.contains(&format!("Scan {projection} ")),
            "{query}\n{plan}"
        );
        assert_eq!(value(&client, query).await, answer, "{query}");
    }
    let plan_of_join = plan(&client, cases[3].0).await;
    assert!(
        !plan_of_join.contains("Shuffle") && !plan_of_join.contains("Broadcast"),
        "{plan_of_join}"
    );
    assert!(
        plan(&client, &format!("AT EPOCH {before} {}", cases[1].0))
            .await
            .contains("Scan sale_super")
    );
}

#[tokio::test]
async fn a_join_still_guides_the_choice_when_its_other_side_reads_a_projection() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, SALES).await;
    run(
        &client,
        "CREATE TABLE calendar AS SELECT date '2000-01-01' + g AS day, g / 7 AS week FROM generate_series(0, 29999) g;
        CREATE PROJECTION by_week AS SELECT * FROM calendar ORDER BY week;
        CREATE PROJECTION by_day AS SELECT * FROM sale ORDER BY day;
        CREATE PROJECTION by_amount AS SELECT * FROM sale ORDER BY amount;
        SELECT refresh()",
    )
    .await;
    for tables in ["calendar JOIN sale", "sale JOIN calendar"] {
        let plan = plan(
            &client,
            &format!("SELECT sum(id) FROM {tables} USING (day) WHERE week = 1100 AND amount < 60"),
        )
        .await;
        assert!(
            plan.contains("Scan by_week ") && plan.contains("Scan by_day "),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn an_aggregate_projection_serves_totals_that_test_its_keys() {
    let (_cluster, client) = start(3, &[]).await;
    run(&client, SALES).await;
    run(
        &client,
        "ALTER TABLE sale ADD price numeric(7, 2); UPDATE sale SET price = id / 4.0 WHERE shop > 1",
    )
    .await;
    let totals =
        "SELECT shop, sum(amount), sum(price), count(price), count(*) FROM sale GROUP BY shop";
    run(
        &client,
        &format!("CREATE PROJECTION totals AS {totals}; SELECT refresh()"),
    )
    .await;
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
        for rest in ["GROUP BY region ORDER BY region", "WHERE shop > 50"] {
            let over =
                |sales| format!("SELECT {call} FROM {sales} JOIN buyer ON buyer.id = shop {rest}");
            let (query, reference) = (
                over("sale"),
                over("(SELECT * FROM sale TABLESAMPLE BERNOULLI (100)) s"),
            );
            assert!(
                plan(&client, &query)
                    .await
                    .contains(&format!("Scan {projection} ")),
                "{query}"
            );
            assert_eq!(
                rows(&client, &query).await,
                rows(&client, &reference).await,
                "{query}"
            );
        }
    }
}

#[tokio::test]
async fn sort_order_and_partitions_spare_work() {
    let (_cluster, client) = start(1, &["--shards", "2"]).await;
    run(
        &client,
        "CREATE TABLE t (k int, v int) ORDER BY k SEGMENTED BY HASH(k) ALL NODES",
    )
    .await;
    run(
        &client,
        "INSERT INTO t SELECT g / 2, g FROM generate_series(0, 399999) g",
    )
    .await;
    run(&client, "INSERT INTO t VALUES (5, 0), (NULL, 1)").await;
    let last = "SELECT k FROM t ORDER BY k DESC LIMIT 3";
    assert_eq!(rows(&client, last).await, ["NULL", "199999", "199999"]);
    let grouped = "SELECT count(*), max(n) FROM (SELECT count(*) n FROM t GROUP BY k) g";
    assert!(
        plan(&client, grouped)
            .await
            .contains("Streaming Aggregate by k")
    );
    assert_eq!(value(&client, grouped).await, "200001|3");

    run(
        &client,
        "SELECT sum(v) FROM t WHERE v >= 0; SELECT sum(v) FROM t WHERE k BETWEEN 9 AND 19",
    )
    .await;
    let bytes = async |text: &str| -> u64 {
        let read = "SELECT bytes_read_from_depot + bytes_read_from_communal FROM query_requests WHERE success AND request =";
        value(&client, &format!("{read} '{text}'"))
            .await
            .parse()
            .unwrap()
    };
    let (all, range) = (
        bytes("SELECT sum(v) FROM t WHERE v >= 0").await,
        bytes("SELECT sum(v) FROM t WHERE k BETWEEN 9 AND 19").await,
    );
    assert!(
        range > 0 && range < all / 2 && bytes(last).await < all / 2,
        "{range} of {all}"
    );

    run(&client, "CREATE TABLE p AS SELECT g AS k FROM generate_series(1, 5000) g; ALTER TABLE p PARTITION BY k % 5")
        .await;
    assert!(
        plan(&client, "SELECT * FROM p WHERE k % 5 = 2")
            .await
            .contains("containers: 2 of 10")
    );

    run(&client, "SET covey.force_distributed = on").await;
    let joined = "SELECT count(a.v + b.v) FROM t a JOIN t b USING (k) WHERE a.v < 100";
    assert!(plan(&client, joined).await.contains("Merge Join"));
    assert_eq!(value(&client, joined).await, "205");
}

const PROJECTIONS: &str = "
    CREATE PROJECTION by_v AS SELECT * FROM t ORDER BY v SEGMENTED BY HASH(v) ALL NODES;
    CREATE PROJECTION totals AS SELECT k, sum(v), min(v), count(*) FROM t GROUP BY k;
    CREATE PROJECTION best AS SELECT k, id FROM t LIMIT 2 OVER (PARTITION BY k ORDER BY id DESC)";

/// A sample is always read from the superprojection.
async fn assert_projections_agree(client: &Client) {
    let plain = "(SELECT * FROM t TABLESAMPLE BERNOULLI (100)) t";
    for (projection, query) in [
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
        let (own, reference) = (query.replace("{}", "t"), query.replace("{}", plain));
        assert!(
            plan(client, &own)
                .await
                .contains(&format!("Scan {projection} ")),
            "{own}"
        );
        assert!(
            plan(client, &reference).await.contains("Scan t_super"),
            "{reference}"
        );
        assert_eq!(
            rows(client, &own).await,
            rows(client, &reference).await,
            "{own}"
        );
    }
}

/// Each writer has rows of its own, in groups that all share. So no transaction may fail.
#[tokio::test]
async fn projections_are_made_and_refreshed_while_writers_go_on() {
    let (cluster, client) = start(3, &[]).await;
    run(&client, "CREATE TABLE t AS SELECT g AS id, g % 5 AS k, g % 101 AS v FROM generate_series(0, 5999) g").await;
    let is_done = std::cell::Cell::new(false);
    let write = async |writer: usize| {
        let (client, mut rng) = (
            cluster.connect(writer).await.unwrap(),
            StdRng::seed_from_u64(writer as u64),
        );
        for round in (0..).take_while(|&round| round < 10 || !is_done.get()) {
            let (old, new) = (
                rng.random_range(0..2000) * 3 + writer,
                (2000 + round) * 3 + writer,
            );
            let change = match round % 3 {
                0 => format!("DELETE FROM t WHERE id = {old}"),
                _ => format!("UPDATE t SET v = v / 2, k = {} WHERE id = {old}", round % 7),
            };
            run(
                &client,
                &format!(
                    "BEGIN; {change}; INSERT INTO t VALUES ({new}, {}, 1); COMMIT",
                    round % 6
                ),
            )
            .await;
        }
    };
    let design = async {
        run(&client, PROJECTIONS).await;
        run(&client, "SELECT start_refresh()").await;
        eventually(
            &client,
            "SELECT bool_and(is_up_to_date) FROM projections",
            "t",
        )
        .await;
        run(
            &client,
            "SELECT make_ahm_now(); SELECT do_tm_task('mergeout')",
        )
        .await;
        is_done.set(true);
    };
    tokio::join!(write(0), write(1), write(2), design);
    assert_projections_agree(&client).await;
    let unplaced = "SELECT count(*) FROM storage_containers JOIN depot_files d USING (storage_id) WHERE d.shard_name IS NULL";
    crate::wait_for_warm_depots(&client).await;
    assert_eq!(value(&client, unplaced).await, "0");
}

#[tokio::test]
async fn a_refresh_that_crashed_can_be_run_again() {
    let (mut cluster, client) = start(1, &[]).await;
    run(&client, "CREATE TABLE t AS SELECT g AS id, g % 5 AS k, g % 101 AS v FROM generate_series(1, 200000) g").await;
    run(&client, PROJECTIONS).await;
    run(&client, "SELECT start_refresh()").await;
    eventually(
        &client,
        "SELECT bool_or(is_refreshing) FROM projections",
        "t",
    )
    .await;
    cluster.kill([0]).await.unwrap();
    cluster.restart(0).await.unwrap();

    let client = cluster.connect(0).await.unwrap();
    assert_eq!(
        value(&client, "SELECT bool_and(is_up_to_date) FROM projections").await,
        "f"
    );
    run(
        &client,
        "DELETE FROM t WHERE id % 1000 = 0; INSERT INTO t VALUES (0, 9, 0)",
    )
    .await;
    run(&client, "SELECT refresh('t')").await;
    assert_projections_agree(&client).await;
}

#[tokio::test]
async fn a_projection_filled_in_a_transaction_is_not_read_after_another_commit() {
    let (cluster, client) = start(1, &[]).await;
    run(
        &client,
        "CREATE TABLE t AS SELECT g AS v FROM generate_series(1, 100) g",
    )
    .await;
    run(
        &client,
        "BEGIN; CREATE PROJECTION total AS SELECT sum(v) FROM t; SELECT refresh('t')",
    )
    .await;
    run(
        &cluster.connect(0).await.unwrap(),
        "INSERT INTO t VALUES (1000)",
    )
    .await;
    assert_eq!(outcome(&client, "SELECT sum(v) FROM t").await, "40001");
}

#[tokio::test]
async fn the_rows_of_many_small_commits_are_summed_up_again() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, "CREATE TABLE t (k int, v int); CREATE PROJECTION totals AS SELECT k, sum(v) FROM t GROUP BY k").await;
    for _ in 0..30 {
        run(
            &client,
            "INSERT INTO t SELECT g, 1 FROM generate_series(1, 100) g",
        )
        .await;
    }
    assert_eq!(
        value(
            &client,
            "SELECT row_count < 1500 FROM projections WHERE projection_name = 'totals'"
        )
        .await,
        "t"
    );
    assert_eq!(
        value(&client, "SELECT count(*), sum(v) FROM t").await,
        "3000|3000"
    );
}

#[tokio::test]
async fn an_exported_design_makes_the_same_design() {
    let (_cluster, client) = start(1, &[]).await;
    let design = r#"CREATE SCHEMA s;
        CREATE TABLE s.kind (id serial PRIMARY KEY, "Odd ""name" text ENCODING RLE DEFAULT 'it''s') UNSEGMENTED ALL NODES;
        CREATE TABLE s.t (id int GENERATED ALWAYS AS IDENTITY, k int REFERENCES s.kind, v int CHECK (v > 0)) PARTITION BY v % 3;
        CREATE VIEW s.v AS SELECT k FROM s.t;
        SET search_path = s"#;
    run(
        &client,
        &format!("{design}; {PROJECTIONS}; CREATE PROJECTION twice AS SELECT v * 2 AS w FROM t"),
    )
    .await;
    run(
        &client,
        "DROP PROJECTION t_super; ALTER TABLE t RENAME v TO value; RESET search_path",
    )
    .await;
    let described = "SELECT p::text FROM projections p UNION ALL SELECT c::text FROM projection_columns c ORDER BY 1";
    let (script, before) = (
        value(&client, "SELECT export_objects('', '')").await,
        rows(&client, described).await,
    );
    run(&client, "DROP SCHEMA s CASCADE").await;
    run(&client, &script).await;
    assert_eq!(
        (
            value(&client, "SELECT export_objects('', 's')").await,
            rows(&client, described).await
        ),
        (script, before)
    );
    assert!(
        value(&client, "SELECT export_objects('', 's.totals')")
            .await
            .starts_with("CREATE PROJECTION s.totals")
    );
}

#[tokio::test]
async fn the_designer_speeds_the_recorded_workload() {
    let (cluster, client) = start(3, &[]).await;
    run(&client, SALES).await;
    run(
        &client,
        "CREATE PROJECTION idle AS SELECT amount FROM sale; SELECT refresh()",
    )
    .await;
    run(
        &client,
        "CREATE TABLE lopsided AS SELECT 1 AS k FROM generate_series(1, 2000)",
    )
    .await;
    let other = cluster.connect(1).await.unwrap();
    run(&other, "SELECT shop, avg(amount) FROM sale GROUP BY shop").await;
    other
        .query(
            "SELECT max(id + buyer) FROM sale WHERE day = date '2020-01-01' + $1::int",
            &[&5],
        )
        .await
        .unwrap();

    let kinds = rows(
        &client,
        "SELECT DISTINCT kind FROM designer_propose() ORDER BY 1",
    )
    .await;
    assert_eq!(kinds, ["projection", "skew", "unused"]);
    let within = "SELECT coalesce(sum(estimated_bytes), 0) <= 5000 FROM designer_propose('', '5kB') WHERE kind = 'projection'";
    assert_eq!(value(&client, within).await, "t");
    assert_eq!(
        outcome(&client, "SELECT designer_propose('DELETE FROM sale')").await,
        "22023"
    );
    run(&client, "SELECT designer_deploy()").await;
    for query in [
        "SELECT avg(amount) FROM sale WHERE shop < 9",
        "SELECT max(id + buyer) FROM sale WHERE day = '2021-02-03'",
    ] {
        assert!(
            !plan(&client, query).await.contains("Scan sale_super"),
            "{query}"
        );
    }
    assert_eq!(
        value(
            &client,
            "SELECT count(*) FROM designer_propose() WHERE kind = 'projection'"
        )
        .await,
        "0"
    );
}

/// A block of SQL may be followed by a block of text, each line of which must be among what the SQL gave.
#[tokio::test]
async fn the_guides_examples_run() {
    let (_cluster, client) = start(3, &[]).await;
    let guide =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/design.md"))
            .unwrap();
    let (mut given, mut checked_count) = (String::new(), 0);
    for (language, text) in guide
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
    {
        if language == "sql" {
            given.clear();
            for statement in text.split_terminator(";\n") {
                given += &rows(&client, statement).await.join("\n");
            }
            continue;
        }
        for line in text.lines() {
            assert!(given.contains(line.trim()), "{line} is not in {given}");
            checked_count += 1;
        }
    }
    assert!(checked_count > 0);
}
