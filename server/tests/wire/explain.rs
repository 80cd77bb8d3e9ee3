//! `EXPLAIN` prints expressions as SQL, and has PostgreSQL's options and formats.

use serde_json::{Value, json};
use tokio_postgres::Client;
use tokio_postgres::types::Type;

use crate::{outcome, rows, run, start, value};

const TABLE: &str = r#"
    CREATE TABLE t (id int, n bigint, price numeric(10, 2), ratio float8, day date, at timestamptz,
        clock time, span interval, key uuid, word text, doc jsonb, list int[], "Odd name" int);
    INSERT INTO t (id, n) SELECT g, g % 10 FROM generate_series(1, 20000) g"#;

async fn json_plan(client: &Client, options: &str, query: &str) -> Value {
    let text = value(client, &format!("EXPLAIN (FORMAT JSON, {options}) {query}")).await;
    let mut queries: Value = serde_json::from_str(&text).unwrap();
    queries[0].take()
}

/// Finds the first node of this type, from the top.
fn find<'p>(node: &'p Value, node_type: &str) -> Option<&'p Value> {
    if node["Node Type"] == node_type {
        return Some(node);
    }
    let inputs = node["Plans"].as_array()?;
    inputs.iter().find_map(|input| find(input, node_type))
}

async fn printed(client: &Client, expression: &str) -> Value {
    let query = format!("SELECT {expression} FROM t");
    json_plan(client, "VERBOSE", &query).await["Plan"]["Output"][0].take()
}

#[tokio::test]
async fn expressions_are_printed_as_sql() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, TABLE).await;
    for expression in [
        "id + n * 2",
        "(id + n) * 2",
        "id - (id - 1)",
        "-(id + 1)",
        "ceil(price)",
        "price * (1 - price) > 0.05",
        "(id = 1 OR n <> 2) AND word IS NULL",
        "id = 0 OR 10 / id > 1",
        "ratio < 1.5",
        "day >= '2024-02-29'::date",
        "at < '2024-01-01 00:00:00+00'::timestamp with time zone",
        "clock = '10:30:00'::time without time zone",
        "span > '1 day'::interval",
        "key = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid",
        "word NOT IN ('it''s', E'two\\nlines', 'c', 'd')",
        "word LIKE '%needle%'",
        "word NOT LIKE 'a_'",
        "word ~ '^a'",
        "upper(word) || 'x'",
        "word::integer",
        "(id + 1)::text",
        "price::numeric(5,1)",
        "EXTRACT(year FROM day)",
        "date_trunc('month', at)",
        "CASE WHEN id > 1 THEN 'a' ELSE 'b' END",
        "COALESCE(word, upper(word), 'none')",
        "doc -> 'a' ->> 'b'",
        "list[1]",
        "list[1:2]",
        "list[:id]",
        "list[2:]",
        "list = ARRAY[id]",
        "word LIKE word ESCAPE '#'",
        "list @> '{1,2}'::integer[]",
        "doc @> '[1, true]'::jsonb",
        "CASE WHEN id > 1 THEN '[]'::jsonb ELSE doc END",
        "\"Odd name\" IS NOT NULL",
        "count(*)",
        "sum(price)",
        "max(ratio)",
        "stddev(ratio)",
        "stddev(ratio) OVER (ORDER BY id)",
        "sum(span)",
        "max(span)",
        "min(list)",
        "array_agg(id)",
        "array_agg(id) OVER (ORDER BY id)",
        "string_agg(word, ',' ORDER BY id)",
        "string_agg(word, ',') FILTER (WHERE id > 1)",
        "array_agg(DISTINCT id ORDER BY id DESC)",
        "mode() WITHIN GROUP (ORDER BY id NULLS FIRST)",
        "json_object_agg(word, id)",
        "percentile_cont(0.5) WITHIN GROUP (ORDER BY ratio)",
        "rank() OVER (ORDER BY list)",
        "row_number() OVER (PARTITION BY n ORDER BY id DESC NULLS LAST)",
        "sum(id) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)",
        "sum(ratio) OVER (ORDER BY id GROUPS BETWEEN 1 PRECEDING AND 1 FOLLOWING EXCLUDE TIES)",
    ] {
        assert_eq!(printed(&client, expression).await, expression);
    }

    let lateral = "EXPLAIN SELECT * FROM t a,
        LATERAL (SELECT id FROM t WHERE id > a.n ORDER BY id LIMIT 3) b";
    let plan = value(&client, lateral).await;
    let filter = "Filter row_number() OVER (PARTITION BY n ORDER BY id) <= 3";
    assert!(plan.contains(filter), "{plan}");
}

#[tokio::test]
async fn internal_calls_are_printed_as_sql() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, TABLE).await;
    let records = "SELECT x.* FROM t, jsonb_to_recordset(doc) x(a int)";
    let fields = "SELECT (r).f2, r IS NULL FROM (SELECT ROW(id, n) r FROM t OFFSET 1) x";
    for (query, shown) in [
        ("SELECT stddev(ratio) FROM t", "Calls: stddev(ratio)"),
        ("SELECT var_pop(price) FROM t", "Calls: var_pop(price)"),
        ("SELECT regr_r2(ratio, id) FROM t", "Calls: regr_r2(ratio, "),
        ("SELECT sum(span) FROM t", "Calls: sum(span)"),
        ("SELECT id FROM t ORDER BY doc", "Sort by doc"),
        ("SELECT id < ANY (list) FROM t", "max(x) FROM unnest(list)"),
        (records, "Calls: jsonb_to_recordset(doc)"),
        (records, "(value).f1"),
        (fields, "(ROW(id, n)).f2"),
        (fields, "ROW(id, n) IS NULL"),
    ] {
        let plan = value(&client, &format!("EXPLAIN VERBOSE {query}")).await;
        assert!(plan.contains(shown), "{query}: {plan}");
    }
}

#[tokio::test]
async fn a_filter_that_is_always_false_gives_no_rows() {
    let (_cluster, client) = start(2, &[]).await;
    run(&client, TABLE).await;
    let query = "SELECT id FROM t WHERE false";
    let plan = rows(&client, &format!("EXPLAIN {query}")).await;
    assert_eq!(plan[1..], ["-> No Rows (rows=0)"]);

    let explained = json_plan(&client, "ANALYZE", query).await;
    assert_eq!(explained["Plan"]["Node Type"], "Result");
    assert_eq!(explained["Plan"]["Plan Rows"], 0);
    assert_eq!(explained["Plan"]["Actual Rows"], 0);
}

#[tokio::test]
async fn a_negated_predicate_is_expected_to_pass_the_other_rows() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, TABLE).await;
    for (predicate, expected_rows) in [
        ("word LIKE 'a_b'", 2000),
        ("word NOT LIKE 'a_b'", 18000),
        ("id + n IN (1, 2, 3, 4, 5)", 5000),
        ("id + n NOT IN (1, 2, 3, 4, 5)", 15000),
    ] {
        let query = format!("SELECT id FROM t WHERE {predicate}");
        let explained = json_plan(&client, "COSTS", &query).await;
        assert_eq!(explained["Plan"]["Plan Rows"], expected_rows, "{predicate}");
    }
}

#[tokio::test]
async fn every_operator_has_an_estimate_unless_costs_are_off() {
    let (_cluster, client) = start(2, &[]).await;
    run(&client, TABLE).await;
    let query = "SELECT a.n, count(*) FROM t a JOIN t b ON a.id = b.n WHERE a.id <= 5000
        GROUP BY 1 ORDER BY 2 LIMIT 3";
    let plan = rows(&client, &format!("EXPLAIN {query}")).await;
    assert!(plan[1].ends_with("Limit (rows=3)"), "{plan:#?}");
    for line in plan.iter().filter(|line| line.contains("->")) {
        assert!(line.contains("(rows="), "{plan:#?}");
    }
    let is_filtered_scan = |line: &String| line.contains("Scan") && line.ends_with("(rows=5000)");
    assert!(plan.iter().any(is_filtered_scan), "{plan:#?}");

    let plan = value(&client, &format!("EXPLAIN (COSTS OFF) {query}")).await;
    assert!(!plan.contains("rows="), "{plan}");
}

#[tokio::test]
async fn a_limit_may_come_from_a_subquery_that_has_not_run() {
    let (_cluster, client) = start(1, &[]).await;
    run(
        &client,
        "CREATE TABLE t AS SELECT generate_series(1, 9) AS id",
    )
    .await;
    let query = "SELECT id FROM t ORDER BY id LIMIT (SELECT min(id) FROM t) OFFSET (SELECT 1)";
    let plan = rows(&client, &format!("EXPLAIN {query}")).await;
    assert!(plan.iter().any(|line| line.contains("Sort")), "{plan:?}");
    assert_eq!(rows(&client, query).await, ["2"]);
}

#[tokio::test]
async fn json_has_postgresqls_shape() {
    let (_cluster, client) = start(2, &[]).await;
    run(&client, TABLE).await;
    run(&client, "SET work_mem = '5MB'").await;
    let query = "SELECT n, count(*) FROM t WHERE id > (SELECT 10000) GROUP BY n ORDER BY n DESC";
    let explained = json_plan(&client, "ANALYZE, BUFFERS, SETTINGS, WAL", query).await;
    assert!(explained["Planning Time"].is_f64(), "{explained:#}");
    assert!(explained["Execution Time"].is_f64(), "{explained:#}");
    assert_eq!(explained["Settings"], json!({ "work_mem": "5MB" }));

    let root = &explained["Plan"];
    assert_eq!(root["Node Type"], "Sort");
    assert_eq!(root["Sort Key"], json!(["n DESC"]));
    assert_eq!(root["Plan Rows"], 10);
    assert_eq!(root["Actual Rows"], 10);
    assert_eq!(root["Plans"][0]["Parent Relationship"], "InitPlan");
    let gather = find(root, "Gather").unwrap();
    assert_eq!(gather["Tasks"].as_array().unwrap().len(), 2);
    let scan = find(root, "Seq Scan").unwrap();
    assert_eq!(scan["Filter"], "id > 10000");
    assert_eq!(scan["Actual Rows"], 10000);
    let bytes_from = |key: &str| scan[key].as_u64().unwrap();
    assert!(bytes_from("Depot Read Bytes") + bytes_from("Communal Read Bytes") > 0);
    assert!(root["Actual Total Time"].as_f64() >= scan["Actual Total Time"].as_f64());

    let values = json_plan(&client, "ANALYZE", "VALUES (1), (2), (3)").await;
    assert_eq!(values["Plan"]["Actual Rows"], 3);

    let statement = client.prepare("EXPLAIN (FORMAT JSON) SELECT 1").await;
    let statement = statement.unwrap();
    assert_eq!(statement.columns()[0].name(), "QUERY PLAN");
    assert_eq!(*statement.columns()[0].type_(), Type::JSON);
}

#[tokio::test]
async fn each_format_escapes_the_users_text() {
    let (_cluster, client) = start(1, &[]).await;
    let query = r#"SELECT '<a & "b"> \'"#;
    let plan = json_plan(&client, "VERBOSE", query).await;
    assert_eq!(plan["Plan"]["Output"], json!([r#"'<a & "b"> \'"#]));

    let yaml = format!("EXPLAIN (FORMAT YAML, VERBOSE, COSTS OFF) {query}");
    let expected = r#"- Plan:
    Node Type: "Result"
    Output:
      - "'<a & \"b\"> \\'"
  Initiator: "v_covey_node0001""#;
    assert_eq!(rows(&client, &yaml).await, [expected]);

    let xml = format!("EXPLAIN (FORMAT XML, VERBOSE, COSTS OFF) {query}");
    let expected = r#"<explain xmlns="http://www.postgresql.org/2009/explain">
  <Query>
    <Plan>
      <Node-Type>Result</Node-Type>
      <Output>
        <Item>'&lt;a &amp; "b"&gt; \'</Item>
      </Output>
    </Plan>
    <Initiator>v_covey_node0001</Initiator>
  </Query>
</explain>"#;
    assert_eq!(rows(&client, &xml).await, [expected]);
}

#[tokio::test]
async fn options_choose_what_is_shown() {
    let (_cluster, client) = start(1, &[]).await;
    run(&client, TABLE).await;
    run(&client, "SET TimeZone = 'Europe/Oslo'").await;
    for (options, shown, left_out) in [
        ("COSTS", "(rows=20000)", "Time"),
        ("SUMMARY", "Planning Time: ", "Execution Time"),
        ("ANALYZE", "Execution Time: ", "Bytes read"),
        ("ANALYZE, BUFFERS", "Bytes read: ", "Output"),
        ("TIMING OFF, ANALYZE", "(actual rows=20000)", "time="),
        ("ANALYZE, SUMMARY OFF", " time=", "Time"),
        ("VERBOSE true", "Output: id + 1", "actual"),
        ("SETTINGS", "Settings: TimeZone = 'Europe/Oslo'", "work_mem"),
    ] {
        let plan = value(
            &client,
            &format!("EXPLAIN ({options}) SELECT id + 1 FROM t"),
        )
        .await;
        assert!(plan.contains(shown), "{options}: {plan}");
        assert!(!plan.contains(left_out), "{options}: {plan}");
    }
    for (options, sqlstate) in [
        ("WAL", "22023"),
        ("TIMING", "22023"),
        ("FORMAT html", "22023"),
        ("COSTS maybe", "42601"),
        ("COLOURS", "42601"),
    ] {
        let explain = format!("EXPLAIN ({options}) SELECT 1");
        assert_eq!(outcome(&client, &explain).await, sqlstate, "{options}");
    }
}
