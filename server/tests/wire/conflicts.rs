//! Sessions on different nodes that want the same rows, keys or names.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use covey_slt::{Cluster, connect};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;

use crate::{error, rows, run, start, value};

async fn two_sessions(setup: &str) -> (Cluster, Client, Client) {
    let (cluster, one) = start(2, &[]).await;
    run(&one, setup).await;
    let other = cluster.connect(1).await.unwrap();
    (cluster, one, other)
}

#[tokio::test]
async fn transfers_from_three_nodes_land_exactly_once_while_one_is_killed_again_and_again() {
    const KILLS: usize = 6;
    let (mut cluster, client) = start(3, &[]).await;
    run(&client, "CREATE TABLE account (id int PRIMARY KEY, balance int); CREATE TABLE transfer (id int, source int, target int)").await;
    run(
        &client,
        "INSERT INTO account SELECT g, 100 FROM generate_series(0, 1999) g",
    )
    .await;
    let (servers, kills, next_id) = (
        Mutex::new([0, 1, 2].map(|node| cluster.config(node))),
        AtomicUsize::new(0),
        AtomicUsize::new(0),
    );
    let (acknowledged, refused) = (Mutex::new(BTreeSet::new()), Mutex::new(BTreeSet::new()));

    let transfer_until_done = async |session: usize| {
        let mut rng = StdRng::seed_from_u64(session as u64);
        while kills.load(Ordering::SeqCst) < KILLS {
            let server = servers.lock()[session % 3].clone();
            let Ok(client) = connect(&server).await else {
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            };
            let (id, source, target) = (
                next_id.fetch_add(1, Ordering::SeqCst),
                rng.random_range(0..12),
                rng.random_range(0..12),
            );
            let changes = format!(
                "BEGIN; UPDATE account SET balance = balance - 1 WHERE id = {source}; INSERT INTO transfer VALUES ({id}, {source}, {target});
                 UPDATE account SET balance = balance + 1 WHERE id = {target}"
            );
            if client.batch_execute(&changes).await.is_err() {
                refused.lock().insert(id);
                continue;
            }
            match client.batch_execute("COMMIT").await {
                Ok(()) => _ = acknowledged.lock().insert(id),
                Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {
                    _ = refused.lock().insert(id)
                }
                Err(error) => assert!(error.code().is_none(), "{error:?}"),
            }
            if let Ok(total) = client
                .query_one("SELECT sum(balance), count(*) FROM account", &[])
                .await
            {
                assert_eq!(
                    (total.get::<_, i64>(0), total.get::<_, i64>(1)),
                    (200_000, 2000)
                );
            }
        }
    };
    let kill_again_and_again = async {
        while kills.load(Ordering::SeqCst) < KILLS {
            let enough = acknowledged.lock().len() + 12;
            while acknowledged.lock().len() < enough {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            cluster.kill([2]).await.unwrap();
            cluster.restart(2).await.unwrap();
            servers.lock()[2] = cluster.config(2);
            kills.fetch_add(1, Ordering::SeqCst);
        }
    };
    tokio::join!(
        join_all((0..6).map(transfer_until_done)),
        kill_again_and_again
    );

    let client = cluster.connect(2).await.unwrap();
    let stored: BTreeSet<usize> = rows(&client, "SELECT id FROM transfer")
        .await
        .iter()
        .map(|id| id.parse().unwrap())
        .collect();
    assert_eq!(
        value(&client, "SELECT count(*) FROM transfer").await,
        stored.len().to_string()
    );
    assert!(
        stored.is_superset(&acknowledged.lock())
            && stored.is_disjoint(&refused.lock())
            && !refused.lock().is_empty()
    );
    let unexplained = "SELECT * FROM account a WHERE balance <> 100
        + (SELECT count(*) FROM transfer WHERE target = a.id) - (SELECT count(*) FROM transfer WHERE source = a.id)";
    assert_eq!(value(&client, unexplained).await, "");
}

#[tokio::test]
async fn lone_statements_are_retried_and_lose_no_update() {
    let (cluster, client) = start(3, &[]).await;
    run(
        &client,
        "CREATE TABLE counter (id int PRIMARY KEY, n int); INSERT INTO counter VALUES (0, 0); CREATE SEQUENCE s",
    )
    .await;
    let clients = try_join_all((0..6).map(|session| cluster.connect(session % 3)))
        .await
        .unwrap();
    let count = async |client: &Client| {
        let mut seen = Vec::new();
        run(
            client,
            "SET default_transaction_isolation = 'repeatable read'",
        )
        .await;
        run(client, "CREATE TABLE IF NOT EXISTS drawn (n bigint)").await;
        for key in 1..=10 {
            run(
                client,
                &format!("INSERT INTO counter VALUES ({key}, 1) ON CONFLICT (id) DO UPDATE SET n = counter.n + 1"),
            )
            .await;
            run(client, "INSERT INTO drawn VALUES (nextval('s'))").await;
            seen.push(
                client
                    .query_one(
                        "UPDATE counter SET n = n + $1 WHERE id = 0 RETURNING n",
                        &[&1],
                    )
                    .await
                    .unwrap()
                    .get::<_, i32>(0),
            );
        }
        seen
    };
    assert_eq!(
        BTreeSet::from_iter(join_all(clients.iter().map(count)).await.concat()),
        (1..=60).collect()
    );
    assert_eq!(
        value(
            &client,
            "SELECT count(*), min(n), max(n) FROM counter WHERE id > 0"
        )
        .await,
        "10|6|6"
    );
    assert_eq!(
        value(&client, "SELECT count(DISTINCT n), max(n) FROM drawn").await,
        "60|60"
    );
}

#[tokio::test]
async fn of_two_transactions_that_get_in_each_others_way_the_later_is_refused() {
    let (_cluster, one, other) = two_sessions("SELECT 1").await;
    let many = "INSERT INTO t SELECT g, 0 FROM generate_series(10, 3000) g";
    let (conflict, repeat) = (
        SqlState::T_R_SERIALIZATION_FAILURE,
        SqlState::UNIQUE_VIOLATION,
    );
    for (slow, quick, expected) in [
        ("UPDATE t SET n = 5", "UPDATE t SET n = 6", &conflict),
        ("DELETE FROM t", "TRUNCATE t", &conflict),
        ("TRUNCATE t", "INSERT INTO t VALUES (2, 0)", &conflict),
        ("DROP TABLE t", "INSERT INTO t VALUES (2, 0)", &conflict),
        (
            "INSERT INTO t VALUES (20, 0)",
            "INSERT INTO t VALUES (20, 1)",
            &repeat,
        ),
        ("INSERT INTO t VALUES (20, 0)", many, &repeat),
        (many, "UPDATE t SET id = 2000", &repeat),
        (
            "INSERT INTO t VALUES (20, 0) ON CONFLICT DO NOTHING",
            "INSERT INTO t VALUES (20, 1)",
            &conflict,
        ),
        (
            "SELECT * FROM t FOR UPDATE; INSERT INTO t VALUES (2, 0)",
            "UPDATE t SET n = 6",
            &conflict,
        ),
        (
            "INSERT INTO t VALUES (2, NULL)",
            "ALTER TABLE t ALTER n SET NOT NULL",
            &conflict,
        ),
        (
            "ALTER TABLE t ADD CHECK (n > 0)",
            "INSERT INTO t VALUES (2, 0)",
            &conflict,
        ),
        (
            "ALTER TABLE t ADD UNIQUE (n)",
            "INSERT INTO t VALUES (2, 1)",
            &conflict,
        ),
        (many, "ALTER TABLE t ALTER id TYPE text", &conflict),
        (
            "ALTER TABLE t ALTER n TYPE text",
            "INSERT INTO t VALUES (2, 0)",
            &conflict,
        ),
        (
            "ALTER TABLE t ADD a int",
            "ALTER TABLE t ADD b int",
            &conflict,
        ),
        (
            "CREATE VIEW v AS SELECT n FROM t",
            "ALTER TABLE t DROP n",
            &conflict,
        ),
        (
            "DROP TABLE t",
            "CREATE VIEW v AS SELECT n FROM t",
            &conflict,
        ),
        (
            "INSERT INTO t VALUES (2, 0)",
            "DROP TABLE t; CREATE TABLE t (name text)",
            &SqlState::UNDEFINED_TABLE,
        ),
    ] {
        run(
            &one,
            "DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)",
        )
        .await;
        run(&one, &format!("BEGIN; {slow}")).await;
        run(&other, quick).await;
        let after_quick = rows(&other, "SELECT * FROM t ORDER BY 1").await;
        assert_eq!(
            error(&one, "COMMIT").await.code(),
            expected,
            "{slow} against {quick}"
        );
        assert_eq!(rows(&one, "SELECT * FROM t ORDER BY 1").await, after_quick);
    }
}

#[tokio::test]
async fn no_statement_sees_a_key_twice_when_a_rival_has_taken_it() {
    let (_cluster, one, other) = two_sessions("CREATE TABLE t (id int PRIMARY KEY, n int)").await;
    for (id, clause, expected) in [
        (1, "", SqlState::UNIQUE_VIOLATION),
        (
            2,
            "ON CONFLICT DO NOTHING",
            SqlState::T_R_SERIALIZATION_FAILURE,
        ),
    ] {
        run(
            &one,
            &format!("BEGIN; INSERT INTO t VALUES ({id}, 1) {clause}"),
        )
        .await;
        run(&other, &format!("INSERT INTO t VALUES ({id}, 2)")).await;
        assert_eq!(
            error(&one, "UPDATE t SET n = n + 10").await.code(),
            &expected
        );
        run(&one, "COMMIT").await;
    }
    assert_eq!(
        rows(&one, "SELECT * FROM t ORDER BY 1").await,
        ["1|2", "2|2"]
    );
}

#[tokio::test]
async fn rows_that_race_a_new_or_renamed_column_land_in_the_right_places() {
    let (_cluster, one, other) = two_sessions("CREATE TABLE t (id int, gone int, n int)").await;
    run(&one, "BEGIN; INSERT INTO t SELECT g, 1, 2 FROM generate_series(1, 2000) g; INSERT INTO t VALUES (0, 1, 2)")
        .await;
    run(
        &other,
        "ALTER TABLE t DROP gone, ADD added int NOT NULL DEFAULT 3; ALTER TABLE t RENAME n TO gone",
    )
    .await;
    run(&one, "COMMIT").await;
    assert_eq!(
        value(&other, "SELECT gone, added, count(*) FROM t GROUP BY 1, 2").await,
        "2|3|2001"
    );
}

#[tokio::test]
async fn a_delete_that_races_mergeouts_stays_deleted() {
    let (_cluster, one, other) = two_sessions(
        "CREATE TABLE t AS SELECT g FROM generate_series(1, 2000) g; INSERT INTO t VALUES (2001)",
    )
    .await;
    run(&one, "BEGIN; DELETE FROM t WHERE g % 2 = 1").await;
    for sql in [
        "SELECT do_tm_task('mergeout')",
        "DELETE FROM t WHERE g % 10 = 0",
        "SELECT make_ahm_now()",
        "SELECT purge()",
    ] {
        run(&other, sql).await;
    }
    run(&one, "COMMIT").await;
    assert_eq!(
        value(&other, "SELECT count(*), max(g % 2) FROM t").await,
        "800|0"
    );
}
