//! What is said about statements and storage shows no value of a row that its reader may not read.

use crate::{error, log_in, outcome, run, start, value};

/// The hidden values begin with these digits, and so do the values that are one more.
const SECRET: &str = "98765";

#[tokio::test]
async fn plans_show_no_value_of_a_hidden_subquery() {
    let (cluster, admin) = start(2, &[]).await;
    let setup = "CREATE USER ann; CREATE USER watcher IN ROLE pg_read_all_stats;
        CREATE TABLE secret AS SELECT 987654 AS pay, 'x987654' AS word;
        CREATE TABLE open AS SELECT g AS id, g::text AS name FROM generate_series(1, 5000) g;
        CREATE SEQUENCE counter START 987654; GRANT SELECT ON open TO ann";
    run(&admin, setup).await;
    let ann = log_in(&cluster, 1, "ann", "").await.unwrap();
    let queries = [
        "SELECT id FROM open WHERE id < PAY + 1",
        "SELECT id FROM open, counter WHERE id < last_value",
        "SELECT id % 2 FROM open GROUP BY 1 HAVING count(*) < PAY",
        "SELECT count(*) FROM open GROUP BY id % PAY",
        "SELECT id FROM open ORDER BY id % PAY LIMIT 3",
        "SELECT a.id FROM open a JOIN open b ON a.id % PAY = b.id AND a.id + b.id < PAY",
        "SELECT count(*) OVER (PARTITION BY id % PAY) FROM open",
        "SELECT id FROM open WHERE name NOT LIKE (SELECT word FROM secret) || '%'",
        "SELECT id FROM open
            WHERE CASE WHEN id < 0 THEN (SELECT word::int FROM secret) ELSE id END > 1",
        "SELECT id FROM open
            WHERE id IN (SELECT pay FROM secret) OR id = ANY (ARRAY(SELECT pay FROM secret))",
    ];
    for (number, query) in queries.iter().enumerate() {
        let query = query.replace("PAY", "(SELECT max(pay) FROM secret)");
        let share_and_run =
            format!("CREATE VIEW v{number} AS {query}; GRANT SELECT ON v{number} TO ann; {query}");
        run(&admin, &share_and_run).await;
        run(&ann, &format!("TABLE v{number}")).await;
        for options in [
            "VERBOSE",
            "ANALYZE, VERBOSE, BUFFERS",
            "ANALYZE, VERBOSE, BUFFERS, FORMAT JSON",
        ] {
            let plan = value(&ann, &format!("EXPLAIN ({options}) TABLE v{number}")).await;
            assert!(plan.contains("open_super"), "{plan}");
            for secret in [SECRET, "ontainers", "Bytes", "(rows=", "Plan Rows"] {
                assert!(!plan.contains(secret), "{secret} in {plan}");
            }
        }
    }

    let watcher = log_in(&cluster, 0, "watcher", "").await.unwrap();
    for reader in [&ann, &watcher] {
        let stages = value(reader, "SELECT exchange, operators FROM query_stages").await;
        assert!(stages.contains("Scan open"), "{stages}");
        assert!(!stages.contains(SECRET), "{stages}");
    }
    let admins_plan = value(&admin, "EXPLAIN ANALYZE TABLE v2").await;
    assert!(admins_plan.contains(SECRET), "{admins_plan}");
    // Ann needs no rights on a view's tables to make a view of it.
    run(&ann, "CREATE TEMP VIEW hers AS TABLE v0").await;
}

#[tokio::test]
async fn a_user_who_only_writes_sees_neither_partitions_nor_keys() {
    let (cluster, admin) = start(1, &[]).await;
    let setup = "CREATE USER ann;
        CREATE TABLE t (id int, pay int NOT NULL, UNIQUE (id, pay)) PARTITION BY pay;
        INSERT INTO t VALUES (1, 987654); GRANT INSERT, UPDATE ON t TO ann";
    run(&admin, setup).await;
    let ann = log_in(&cluster, 0, "ann", "").await.unwrap();
    let keys = value(&ann, "SELECT partition_key FROM partitions").await;
    assert_eq!(keys, "");

    run(&ann, "BEGIN; UPDATE t SET id = 2").await;
    run(&admin, "INSERT INTO t VALUES (2, 987654)").await;
    let conflict = error(&ann, "COMMIT").await;
    assert_eq!(conflict.code().code(), "23505");
    assert_eq!(conflict.detail(), None);

    run(&admin, "GRANT SELECT ON t TO ann").await;
    let keys = value(&ann, "SELECT DISTINCT partition_key FROM partitions").await;
    assert_eq!(keys, "987654");
    assert_eq!(outcome(&ann, "TABLE pg_largeobject").await, "42501");
}
