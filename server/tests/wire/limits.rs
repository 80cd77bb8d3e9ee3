//! Statements as large as tools write work, and larger ones are refused. Neither stops the node.

use crate::{outcome, run, start, value};

/// Joins the items that `item` makes for the numbers from 0 to `count`, which is left out.
fn repeated(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// Puts `inner` between `depth` openings and as many closings.
fn nested(depth: usize, opening: &str, inner: &str, closing: &str) -> String {
    format!("{}{inner}{}", opening.repeat(depth), closing.repeat(depth))
}

#[tokio::test]
async fn long_statements_work_across_nodes() {
    let (_cluster, client) = start(2, &[]).await;
    let fill = "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 1000) g";
    run(&client, fill).await;
    let list = repeated(100_000, ", ", |n| (n * 2).to_string());
    let disjunction = repeated(10_000, " OR ", |n| format!("id = {}", n * 4));
    let union = repeated(1000, " UNION ALL ", |n| format!("SELECT {n}"));
    let calls = nested(60, "lower(", "id::text", ")");
    let sum = repeated(300, " + ", |_| "id".into());
    let joins = repeated(63, " ", |n| format!("JOIN t t{n} ON t{n}.id = t.id"));
    for (sql, expected) in [
        (
            format!("SELECT count(*) FROM t WHERE id IN ({list})"),
            "500",
        ),
        (format!("SELECT count(*) FROM t WHERE {disjunction}"), "250"),
        (format!("SELECT count(*) FROM ({union}) u"), "1000"),
        (format!("SELECT max({calls}) FROM t"), "999"),
        (format!("SELECT max({sum}) FROM t"), "300000"),
        (format!("SELECT count(*) FROM t {joins}"), "1000"),
    ] {
        assert_eq!(value(&client, &sql).await, expected, "{sql:.60}");
    }
}

#[tokio::test]
async fn statements_past_the_limits_are_refused() {
    let (_cluster, client) = start(1, &[]).await;
    let symmetric = nested(30, "(", "g", " BETWEEN SYMMETRIC 1 AND 2)::int");
    let nullifs = nested(60, "nullif(", "g", ", 0)");
    let doubling = repeated(40, ", ", |n| {
        let next = n + 1;
        format!("w{next} AS (SELECT * FROM w{n} UNION ALL SELECT * FROM w{n})")
    });
    for sql in [
        format!("SELECT {}", nested(5000, "(", "1", ")")),
        format!("SELECT {}", repeated(90_000, " + ", |_| "1".into())),
        format!("SELECT {}", repeated(300_000, " + ", |_| "1".into())),
        format!("SELECT {}true", "NOT ".repeat(5000)),
        format!("SELECT {symmetric} FROM generate_series(1, 2) g"),
        repeated(9000, " EXCEPT ", |_| "SELECT 1".into()),
        format!("SELECT {nullifs} FROM generate_series(1, 2) g"),
        format!("WITH w0 AS (SELECT * FROM nodes), {doubling} SELECT * FROM w40"),
    ] {
        assert_eq!(outcome(&client, &sql).await, "54001", "{sql:.60}");
    }
    let too_long = format!("SELECT '{}'", "x".repeat(16 << 20));
    assert_eq!(outcome(&client, &too_long).await, "54000");
    assert_eq!(value(&client, "SELECT 1").await, "1");
}
