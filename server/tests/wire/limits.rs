//! Statements as large as tools write work, and larger ones are refused. Neither takes the node down.

use crate::{error, run, start, value};

fn repeated(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[tokio::test]
async fn long_statements_work_across_nodes() {
    let (_cluster, client) = start(2, &[]).await;
    run(
        &client,
        "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 1000) g",
    )
    .await;
    for (sql, expected) in [
        (
            format!(
                "SELECT count(*) FROM t WHERE id IN ({})",
                repeated(100_000, ", ", |n| (n * 2).to_string())
            ),
            "500",
        ),
        (
            format!(
                "SELECT count(*) FROM t WHERE {}",
                repeated(10_000, " OR ", |n| format!("id = {}", n * 4))
            ),
            "250",
        ),
        (
            format!(
                "SELECT count(*) FROM ({}) u",
                repeated(1000, " UNION ALL ", |n| format!("SELECT {n}"))
            ),
            "1000",
        ),
        (
            format!(
                "SELECT max({}id::text{}) FROM t",
                "lower(".repeat(60),
                ")".repeat(60)
            ),
            "999",
        ),
        (
            format!(
                "SELECT max({}) FROM t",
                repeated(300, " + ", |_| "id".into())
            ),
            "300000",
        ),
        (
            format!(
                "SELECT count(*) FROM t {}",
                repeated(63, " ", |n| format!("JOIN t t{n} ON t{n}.id = t.id"))
            ),
            "1000",
        ),
    ] {
        assert_eq!(value(&client, &sql).await, expected, "{sql:.60}");
    }
}

#[tokio::test]
async fn statements_past_the_limits_are_refused() {
    let (_cluster, client) = start(1, &[]).await;
    let doubling = repeated(40, ", ", |n| {
        format!(
            "w{} AS (SELECT * FROM w{n} UNION ALL SELECT * FROM w{n})",
            n + 1
        )
    });
    for sql in [
        format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)),
        format!("SELECT {}", repeated(90_000, " + ", |_| "1".into())),
        format!("SELECT {}", repeated(300_000, " + ", |_| "1".into())),
        format!("SELECT {}true", "NOT ".repeat(5000)),
        format!("SELECT {}1 +{}", "floor(".repeat(60), ")".repeat(60)),
        repeated(9000, " EXCEPT ", |_| "SELECT 1".into()),
        format!(
            "SELECT {}g{} FROM generate_series(1, 2) g",
            "nullif(".repeat(60),
            ", 0)".repeat(60)
        ),
        format!("WITH w0 AS (SELECT * FROM nodes), {doubling} SELECT * FROM w40"),
    ] {
        assert_eq!(
            error(&client, &sql).await.code().code(),
            "54001",
            "{sql:.60}"
        );
    }
    assert_eq!(
        error(&client, &format!("SELECT '{}'", "x".repeat(16 << 20)))
            .await
            .code()
            .code(),
        "54000"
    );
    assert_eq!(value(&client, "SELECT 1").await, "1");
}
