//! What a user may do, once logged in.

use crate::login::refused_log_in;
use crate::{log_in, outcome, run, start, value};

const SETUP: &str = "CREATE USER ann PASSWORD 'a'; CREATE USER bob PASSWORD 'b';
    CREATE ROLE readers;
    CREATE SCHEMA hr; CREATE TABLE hr.pay (n int);
    CREATE TABLE t (id int, n int); INSERT INTO t VALUES (1, 1);
    CREATE VIEW v AS SELECT id FROM t; CREATE SEQUENCE s;
    CREATE TABLE own (id int); ALTER TABLE own OWNER TO ann";

/// After [`SETUP`], Ann has the right to run none of these statements.
const FORBIDDEN: &[&str] = &[
    "SELECT * FROM t",
    "SELECT count(*) FROM v",
    "SELECT 1 FROM t WHERE false",
    "EXPLAIN SELECT * FROM t",
    "SELECT (SELECT max(n) FROM t)",
    "WITH w AS (TABLE t) TABLE w",
    "SELECT * FROM hr.pay",
    "COPY t TO STDOUT",
    "COPY t FROM STDIN",
    "INSERT INTO t VALUES (1)",
    "INSERT INTO own SELECT id FROM t",
    "UPDATE t SET n = 1",
    "DELETE FROM t",
    "DELETE FROM own USING t WHERE own.id = t.id",
    "TRUNCATE t",
    "CREATE TEMP TABLE c AS TABLE t",
    "MERGE INTO t USING own ON true WHEN MATCHED THEN DELETE",
    "DECLARE c CURSOR WITH HOLD FOR TABLE t",
    "SELECT nextval('s')",
    "SELECT setval('s', 5)",
    "TABLE s",
    "DROP TABLE t CASCADE",
    "DROP VIEW v",
    "DROP SEQUENCE s",
    "DROP SCHEMA hr CASCADE",
    "DROP DATABASE other",
    "ALTER TABLE t ADD c int",
    "ALTER TABLE t RENAME TO u",
    "ALTER TABLE t OWNER TO ann",
    "ALTER TABLE own OWNER TO bob",
    "ALTER TABLE own SET SCHEMA hr",
    "ALTER SEQUENCE s RESTART",
    "ALTER SCHEMA hr RENAME TO x",
    "CREATE OR REPLACE VIEW v AS SELECT 1 AS id",
    "CREATE INDEX ON t (id)",
    "COMMENT ON TABLE t IS 'x'",
    "CREATE TABLE public.x ()",
    "CREATE TABLE hr.x ()",
    "CREATE SCHEMA x",
    "CREATE DATABASE x",
    "CREATE ROLE x",
    "DROP ROLE bob",
    "ALTER ROLE bob PASSWORD 'x'",
    "ALTER ROLE ann SUPERUSER",
    "ALTER ROLE ann CREATEDB",
    "GRANT SELECT ON t TO ann",
    "GRANT readers TO ann",
    "GRANT pg_read_server_files TO ann",
    "SET ROLE bob",
    "SET SESSION AUTHORIZATION dbadmin",
    "SELECT set_config('role', 'dbadmin', false)",
    "DROP OWNED BY bob",
    "REASSIGN OWNED BY bob TO ann",
    "TABLE pg_authid",
    "TABLE pg_shadow",
    "SELECT rebalance_shards()",
    "SELECT clear_data_depot()",
    "SELECT do_tm_task('mergeout')",
    "SELECT set_config_parameter('MaxClientSessions', 9)",
    "COPY own FROM 's3://bucket/key'",
    "COPY own TO 's3://bucket/key'",
];

#[tokio::test]
async fn each_forbidden_action_is_refused() {
    let (cluster, admin) = start(2, &[]).await;
    run(&admin, SETUP).await;
    run(&admin, "CREATE DATABASE other").await;
    let ann = log_in(&cluster, 1, "ann", "a").await.unwrap();
    let file = cluster.storage().with_file_name("export");
    let export = format!("COPY own TO '{}'", file.display());
    let load = format!("COPY own FROM '{}'", file.display());
    let mut statements = FORBIDDEN.to_vec();
    statements.extend([export.as_str(), load.as_str()]);
    let mut not_refused = Vec::new();
    for sql in statements {
        let state = outcome(&ann, sql).await;
        if state != "42501" {
            not_refused.push(format!("{state} {sql}"));
        }
    }
    assert!(not_refused.is_empty(), "{not_refused:#?}");

    let allow_files = "GRANT pg_read_server_files, pg_write_server_files TO ann";
    run(&admin, allow_files).await;
    run(&ann, &format!("{export};{load}")).await;
    run(&admin, "REVOKE CONNECT ON DATABASE covey FROM PUBLIC").await;
    assert_eq!(refused_log_in(&cluster, 1, "bob", "b").await, "42501");
}

#[tokio::test]
async fn a_revoke_on_one_node_holds_on_all_for_what_is_already_prepared() {
    let (cluster, admin) = start(3, &[]).await;
    run(&admin, SETUP).await;
    for (node, revoke) in [
        (0, "REVOKE ALL ON t FROM readers"),
        (1, "REVOKE readers FROM ann"),
        (2, "REVOKE ALL ON t FROM readers"),
    ] {
        run(&admin, "GRANT SELECT ON t TO readers; GRANT readers TO ann").await;
        let ann = log_in(&cluster, node, "ann", "a").await.unwrap();
        let statement = ann.prepare("SELECT n FROM t WHERE id = $1").await.unwrap();
        run(&ann, "PREPARE p AS TABLE t; EXECUTE p; TABLE t").await;
        assert_eq!(ann.query(&statement, &[&1]).await.unwrap().len(), 1);
        run(&ann, "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t").await;

        run(&admin, revoke).await;
        assert_eq!(outcome(&ann, "TABLE t").await, "42501");
        run(&ann, "ROLLBACK").await;
        let failure = ann.query(&statement, &[&1]).await.unwrap_err();
        assert_eq!(failure.code().unwrap().code(), "42501");
        assert_eq!(outcome(&ann, "EXECUTE p").await, "42501");
        assert_eq!(outcome(&ann, "TABLE t").await, "42501");
    }
}

#[tokio::test]
async fn system_tables_hide_what_is_other_users() {
    let (cluster, admin) = start(2, &[]).await;
    run(&admin, SETUP).await;
    let ann = log_in(&cluster, 0, "ann", "a").await.unwrap();
    let bob = log_in(&cluster, 1, "bob", "b").await.unwrap();
    let bobs_query = "SELECT pg_backend_pid() /* private */";
    let pid = value(&bob, bobs_query).await;
    let activity = format!("SELECT query FROM pg_stat_activity WHERE pid = {pid}");
    assert_eq!(value(&admin, &activity).await, bobs_query);
    assert_eq!(value(&ann, &activity).await, "<insufficient privilege>");
    for function in ["pg_cancel_backend", "pg_terminate_backend"] {
        let call = format!("SELECT {function}({pid})");
        assert_eq!(outcome(&ann, &call).await, "42501");
    }
    for (sql, expected) in [
        ("SELECT DISTINCT user_name FROM sessions", "ann"),
        ("SELECT anchor_table_name FROM projections", "own"),
        ("SELECT count(*) FROM storage_containers", "0"),
        (
            "SELECT table_name FROM information_schema.tables
            WHERE table_schema IN ('public', 'hr')",
            "own",
        ),
    ] {
        assert_eq!(value(&ann, sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn no_side_door_gives_a_right() {
    let (cluster, admin) = start(2, &[]).await;
    run(&admin, SETUP).await;
    let grants = "GRANT SELECT ON t TO readers; GRANT readers TO ann GRANTED BY dbadmin;
        ALTER ROLE bob CREATEROLE";
    run(&admin, grants).await;
    let ann = log_in(&cluster, 1, "ann", "a").await.unwrap();
    let bob = log_in(&cluster, 1, "bob", "b").await.unwrap();

    // Ann's own changes to her role are newer than the revoke, but do not include it.
    let change = "ALTER ROLE ann SET application_name = 'x'";
    let uncommitted = format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {change}; {change}; TABLE t");
    run(&ann, &uncommitted).await;
    run(&admin, "REVOKE readers FROM ann").await;
    assert_eq!(outcome(&ann, "TABLE t").await, "42501");

    // A call in a LIMIT does not change the sequence when its statement is only defined.
    let definitions = "ROLLBACK; PREPARE p AS SELECT 1 LIMIT setval('s', 7);
        CREATE TEMP VIEW w AS SELECT 1 LIMIT nextval('s')";
    run(&ann, definitions).await;
    assert_eq!(value(&admin, "SELECT nextval('s')").await, "1");

    // CREATEROLE gives Bob no hold on a role that may write the server's files.
    let allow_files = "GRANT pg_write_server_files TO readers; GRANT readers TO ann";
    run(&admin, allow_files).await;
    for sql in ["GRANT readers TO bob", "ALTER ROLE ann PASSWORD 'known'"] {
        assert_eq!(outcome(&bob, sql).await, "42501", "{sql}");
    }
}

#[tokio::test]
async fn roles_stay_sound_as_they_come_and_go() {
    let (cluster, admin) = start(2, &[]).await;
    let setup = "CREATE ROLE a; CREATE ROLE b; CREATE USER c IN ROLE a; ALTER ROLE c SET role = a";
    run(&admin, setup).await;
    run(&admin, "BEGIN; GRANT a TO b").await;
    let other = cluster.connect(1).await.unwrap();
    run(&other, "GRANT b TO a").await;
    assert_eq!(outcome(&admin, "COMMIT").await, "40001");

    let role_after_log_in = async || {
        let client = log_in(&cluster, 1, "c", "").await.unwrap();
        value(&client, "SELECT current_user").await
    };
    assert_eq!(role_after_log_in().await, "a");
    run(&admin, "DROP ROLE a").await;
    assert_eq!(role_after_log_in().await, "c");
}
