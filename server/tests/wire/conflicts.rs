//! Sessions on different nodes want the same rows, keys or names.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use covey_slt::{Cluster, connect};
use futures::future::{join_all, try_join_all};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::sleep;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config};

use crate::{error, rows, run, start, value};

const CONFLICT: &SqlState = &SqlState::T_R_SERIALIZATION_FAILURE;
const DUPLICATE: &SqlState = &SqlState::UNIQUE_VIOLATION;

/// Starts two nodes, runs `setup`, and returns a session on each.
async fn two_sessions(setup: &str) -> (Cluster, Client, Client) {
    let (cluster, one) = start(2, &[]).await;
    run(&one, setup).await;
    let other = cluster.connect(1).await.unwrap();
    (cluster, one, other)
}

/// The state that is shared by sessions which transfer money between accounts.
#[derive(Default)]
struct Bank {
    /// A node's entry changes when it restarts, since it gets a new port.
    servers: RefCell<[Config; 3]>,
    next_id: Cell<usize>,
    acknowledged: RefCell<BTreeSet<usize>>,
    refused: RefCell<BTreeSet<usize>>,
    is_closed: Cell<bool>,
}

impl Bank {
    async fn transfer_until_closed(&self, session: usize) {
        let mut rng = StdRng::seed_from_u64(session as u64);
        while !self.is_closed.get() {
            let server = self.servers.borrow()[session % 3].clone();
            match connect(&server).await {
                Ok(client) => self.transfer(&client, &mut rng).await,
                Err(_) => sleep(Duration::from_millis(20)).await,
            }
        }
    }

    /// Makes one transfer, records how it ended, and checks that no money is missing.
    async fn transfer(&self, client: &Client, rng: &mut StdRng) {
        let id = self.next_id.get();
        self.next_id.set(id + 1);
        let source = rng.random_range(0..12);
        let target = rng.random_range(0..12);
        let changes = format!(
            "BEGIN; UPDATE account SET balance = balance - 1 WHERE id = {source};
            INSERT INTO transfer VALUES ({id}, {source}, {target});
            UPDATE account SET balance = balance + 1 WHERE id = {target}"
        );
        if client.batch_execute(&changes).await.is_err() {
            self.refused.borrow_mut().insert(id);
            return;
        }
        match client.batch_execute("COMMIT").await {
            Ok(()) => {
                self.acknowledged.borrow_mut().insert(id);
            }
            Err(error) if error.code() == Some(CONFLICT) => {
                self.refused.borrow_mut().insert(id);
            }
            // The connection was lost, so the transfer may or may not have landed.
            Err(error) => assert!(error.code().is_none(), "{error:?}"),
        }
        let totals = "SELECT sum(balance), count(*) FROM account";
        if let Ok(row) = client.query_one(totals, &[]).await {
            assert_eq!(row.get::<_, i64>(0), 200_000);
            assert_eq!(row.get::<_, i64>(1), 2000);
        }
    }

    async fn wait_for_more_transfers(&self, count: usize) {
        let enough = self.acknowledged.borrow().len() + count;
        while self.acknowledged.borrow().len() < enough {
            sleep(Duration::from_millis(5)).await;
        }
    }
}

#[tokio::test]
async fn transfers_from_three_nodes_land_exactly_once_while_one_is_killed_again_and_again() {
    const KILL_COUNT: usize = 6;
    let (mut cluster, client) = start(3, &[]).await;
    let create = "CREATE TABLE account (id int PRIMARY KEY, balance int);
        CREATE TABLE transfer (id int, source int, target int)";
    run(&client, create).await;
    let fill = "INSERT INTO account SELECT g, 100 FROM generate_series(0, 1999) g";
    run(&client, fill).await;

    let bank = Bank {
        servers: RefCell::new([0, 1, 2].map(|node| cluster.config(node))),
        ..Bank::default()
    };
    let transfers = join_all((0..6).map(|session| bank.transfer_until_closed(session)));
    let kill_again_and_again = async {
        for _ in 0..KILL_COUNT {
            bank.wait_for_more_transfers(12).await;
            cluster.kill([2]).await.unwrap();
            cluster.restart(2).await.unwrap();
            bank.servers.borrow_mut()[2] = cluster.config(2);
        }
        bank.is_closed.set(true);
    };
    tokio::join!(transfers, kill_again_and_again);

    let client = cluster.connect(2).await.unwrap();
    let ids = rows(&client, "SELECT id FROM transfer").await;
    let stored: BTreeSet<usize> = ids.iter().map(|id| id.parse().unwrap()).collect();
    let row_count = value(&client, "SELECT count(*) FROM transfer").await;
    assert_eq!(row_count, stored.len().to_string());
    let acknowledged = bank.acknowledged.into_inner();
    let refused = bank.refused.into_inner();
    assert!(stored.is_superset(&acknowledged));
    assert!(stored.is_disjoint(&refused));
    assert!(!refused.is_empty());
    let unexplained = "SELECT * FROM account a WHERE balance <> 100
        + (SELECT count(*) FROM transfer WHERE target = a.id)
        - (SELECT count(*) FROM transfer WHERE source = a.id)";
    assert_eq!(value(&client, unexplained).await, "");
}

/// Adds to counters and draws from a sequence ten times, and returns the values that it gave to
/// counter 0.
async fn count_ten_times(client: &Client) -> Vec<i32> {
    let isolate = "SET default_transaction_isolation = 'repeatable read'";
    run(client, isolate).await;
    run(client, "CREATE TABLE IF NOT EXISTS drawn (n bigint)").await;
    let mut counts = Vec::new();
    for key in 1..=10 {
        let upsert = format!(
            "INSERT INTO counter VALUES ({key}, 1) ON CONFLICT (id) DO UPDATE SET n = counter.n + 1"
        );
        run(client, &upsert).await;
        run(client, "INSERT INTO drawn VALUES (nextval('s'))").await;
        let increment = "UPDATE counter SET n = n + $1 WHERE id = 0 RETURNING n";
        let row = client.query_one(increment, &[&1]).await.unwrap();
        counts.push(row.get(0));
    }
    counts
}

#[tokio::test]
async fn lone_statements_are_retried_and_lose_no_update() {
    let (cluster, client) = start(3, &[]).await;
    let setup = "CREATE TABLE counter (id int PRIMARY KEY, n int);
        INSERT INTO counter VALUES (0, 0); CREATE SEQUENCE s";
    run(&client, setup).await;
    let connections = (0..6).map(|session| cluster.connect(session % 3));
    let clients = try_join_all(connections).await.unwrap();
    let counts = join_all(clients.iter().map(count_ten_times)).await.concat();
    assert_eq!(BTreeSet::from_iter(counts), (1..=60).collect());
    let upserted = "SELECT count(*), min(n), max(n) FROM counter WHERE id > 0";
    assert_eq!(value(&client, upserted).await, "10|6|6");
    let drawn = "SELECT count(DISTINCT n), max(n) FROM drawn";
    assert_eq!(value(&client, drawn).await, "60|60");
}

#[tokio::test]
async fn of_two_transactions_that_get_in_each_others_way_the_later_is_refused() {
    let (_cluster, one, other) = two_sessions("SELECT 1").await;
    let reset = "DROP TABLE IF EXISTS t CASCADE; CREATE TABLE t (id int PRIMARY KEY, n int);
        INSERT INTO t VALUES (1, 1)";
    let many = "INSERT INTO t SELECT g, 0 FROM generate_series(10, 3000) g";
    for (slow, quick, expected) in [
        ("UPDATE t SET n = 5", "UPDATE t SET n = 6", CONFLICT),
        ("DELETE FROM t", "TRUNCATE t", CONFLICT),
        ("TRUNCATE t", "INSERT INTO t VALUES (2, 0)", CONFLICT),
        ("DROP TABLE t", "INSERT INTO t VALUES (2, 0)", CONFLICT),
        (
            "INSERT INTO t VALUES (20, 0)",
            "INSERT INTO t VALUES (20, 1)",
            DUPLICATE,
        ),
        ("INSERT INTO t VALUES (20, 0)", many, DUPLICATE),
        (many, "UPDATE t SET id = 2000", DUPLICATE),
        (
            "INSERT INTO t VALUES (20, 0) ON CONFLICT DO NOTHING",
            "INSERT INTO t VALUES (20, 1)",
            CONFLICT,
        ),
        (
            "SELECT * FROM t FOR UPDATE; INSERT INTO t VALUES (2, 0)",
            "UPDATE t SET n = 6",
            CONFLICT,
        ),
        (
            "INSERT INTO t VALUES (2, NULL)",
            "ALTER TABLE t ALTER n SET NOT NULL",
            CONFLICT,
        ),
        (
            "ALTER TABLE t ADD CHECK (n > 0)",
            "INSERT INTO t VALUES (2, 0)",
            CONFLICT,
        ),
        (
            "ALTER TABLE t ADD UNIQUE (n)",
            "INSERT INTO t VALUES (2, 1)",
            CONFLICT,
        ),
        (many, "ALTER TABLE t ALTER id TYPE text", CONFLICT),
        (
            "ALTER TABLE t ALTER n TYPE text",
            "INSERT INTO t VALUES (2, 0)",
            CONFLICT,
        ),
        (
            "ALTER TABLE t ADD a int",
            "ALTER TABLE t ADD b int",
            CONFLICT,
        ),
        (
            "CREATE VIEW v AS SELECT n FROM t",
            "ALTER TABLE t DROP n",
            CONFLICT,
        ),
        ("DROP TABLE t", "CREATE VIEW v AS SELECT n FROM t", CONFLICT),
        (
            "INSERT INTO t VALUES (2, 0)",
            "DROP TABLE t; CREATE TABLE t (name text)",
            &SqlState::UNDEFINED_TABLE,
        ),
    ] {
        run(&one, reset).await;
        run(&one, &format!("BEGIN; {slow}")).await;
        run(&other, quick).await;
        let after_quick = rows(&other, "SELECT * FROM t ORDER BY 1").await;
        let failure = error(&one, "COMMIT").await;
        assert_eq!(failure.code(), expected, "{slow} against {quick}");
        assert_eq!(rows(&one, "SELECT * FROM t ORDER BY 1").await, after_quick);
    }
}

#[tokio::test]
async fn no_statement_sees_a_key_twice_when_a_rival_has_taken_it() {
    let (_cluster, one, other) = two_sessions("CREATE TABLE t (id int PRIMARY KEY, n int)").await;
    for (id, clause, expected) in [(1, "", DUPLICATE), (2, "ON CONFLICT DO NOTHING", CONFLICT)] {
        let uncommitted = format!("BEGIN; INSERT INTO t VALUES ({id}, 1) {clause}");
        run(&one, &uncommitted).await;
        run(&other, &format!("INSERT INTO t VALUES ({id}, 2)")).await;
        let failure = error(&one, "UPDATE t SET n = n + 10").await;
        assert_eq!(failure.code(), expected);
        run(&one, "COMMIT").await;
    }
    let stored = rows(&one, "SELECT * FROM t ORDER BY 1").await;
    assert_eq!(stored, ["1|2", "2|2"]);
}

#[tokio::test]
async fn rows_that_race_a_new_or_renamed_column_land_in_the_right_places() {
    let (_cluster, one, other) = two_sessions("CREATE TABLE t (id int, gone int, n int)").await;
    let uncommitted = "BEGIN; INSERT INTO t SELECT g, 1, 2 FROM generate_series(1, 2000) g;
        INSERT INTO t VALUES (0, 1, 2)";
    run(&one, uncommitted).await;
    let alter =
        "ALTER TABLE t DROP gone, ADD added int NOT NULL DEFAULT 3; ALTER TABLE t RENAME n TO gone";
    run(&other, alter).await;
    run(&one, "COMMIT").await;
    let groups = "SELECT gone, added, count(*) FROM t GROUP BY 1, 2";
    assert_eq!(value(&other, groups).await, "2|3|2001");
}

#[tokio::test]
async fn a_delete_that_races_mergeouts_stays_deleted() {
    let setup =
        "CREATE TABLE t AS SELECT g FROM generate_series(1, 2000) g; INSERT INTO t VALUES (2001)";
    let (_cluster, one, other) = two_sessions(setup).await;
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
    let left = value(&other, "SELECT count(*), max(g % 2) FROM t").await;
    assert_eq!(left, "800|0");
}
