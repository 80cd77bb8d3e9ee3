//! How resource pools admit and limit statements. `slt/covey/pools.slt` tests their definitions.

use covey_slt::Cluster;
use tokio::task::JoinHandle;
use tokio_postgres::Client;

use crate::{eventually, log_in, outcome, run, start, value};

const SLEEP: &str = "SELECT pg_sleep(600)";

/// Starts a statement in a session of its own. The task gives its SQLSTATE, or "ok".
async fn begin(cluster: &Cluster, node: usize, pool: &str, sql: &str) -> JoinHandle<String> {
    let client = cluster.connect(node).await.unwrap();
    run(&client, &format!("SET SESSION RESOURCE_POOL = {pool}")).await;
    let sql = sql.to_owned();
    tokio::spawn(async move { outcome(&client, &sql).await })
}

/// Waits until a pool's counts of running and of queued statements make the given row.
async fn wait_for(client: &Client, pool: &str, running_and_queued: &str) {
    let counts = format!(
        "SELECT sum(running_query_count), sum(queued_query_count) FROM resource_pool_status
        WHERE pool_name = '{pool}'"
    );
    eventually(client, &counts, running_and_queued).await;
}

async fn cancel(client: &Client, statement: &str) {
    let sql = format!(
        "SELECT pg_cancel_backend(session_id::int) FROM sessions
        WHERE current_statement = '{statement}'"
    );
    run(client, &sql).await;
}

#[tokio::test]
async fn a_full_pool_queues_until_there_is_room_or_its_timeout_and_an_administrator_can_still_look()
{
    let (cluster, admin) = start(1, &[]).await;
    run(&admin, "ALTER RESOURCE POOL general MAXCONCURRENCY 1").await;
    let sleeper = begin(&cluster, 0, "general", SLEEP).await;
    wait_for(&admin, "general", "1|0").await;
    let patient = begin(&cluster, 0, "general", "SELECT 1").await;
    let cancelled = begin(&cluster, 0, "general", "SELECT 2").await;
    wait_for(&admin, "general", "1|2").await;
    cancel(&admin, "SELECT 2").await;
    assert_eq!(cancelled.await.unwrap(), "57014");
    run(&admin, "ALTER RESOURCE POOL general MAXCONCURRENCY 2").await;
    assert_eq!(patient.await.unwrap(), "ok");

    let set_timeout = "ALTER RESOURCE POOL general MAXCONCURRENCY 1 QUEUETIMEOUT '100 ms'";
    run(&admin, set_timeout).await;
    assert_eq!(outcome(&admin, "SELECT 3").await, "53000");
    cancel(&admin, SLEEP).await;
    assert_eq!(sleeper.await.unwrap(), "57014");
    wait_for(&admin, "general", "0|0").await;
    // A session with an open cursor does not wait for itself.
    let beside_cursor = "BEGIN; DECLARE c CURSOR FOR SELECT 1; FETCH c; SELECT 4; COMMIT";
    assert_eq!(outcome(&admin, beside_cursor).await, "ok");
}

#[tokio::test]
async fn a_full_node_admits_the_highest_priority_first() {
    // With this much memory, a node runs four statements at once.
    let (cluster, admin) = start(1, &["--memory-limit", "128MB"]).await;
    let setup = "CREATE RESOURCE POOL low PRIORITY -5; CREATE RESOURCE POOL high PRIORITY 5";
    run(&admin, setup).await;
    for sleep in [SLEEP, SLEEP, SLEEP, "SELECT pg_sleep(601)"] {
        begin(&cluster, 0, "general", sleep).await;
    }
    wait_for(&admin, "general", "4|0").await;
    for pool in ["low", "high"] {
        begin(&cluster, 0, pool, SLEEP).await;
        wait_for(&admin, pool, "0|1").await;
    }
    cancel(&admin, "SELECT pg_sleep(601)").await;
    wait_for(&admin, "high", "1|0").await;
    wait_for(&admin, "low", "0|1").await;
}

#[tokio::test]
async fn distributed_queries_from_every_node_pass_through_one_place_each() {
    let (cluster, admin) = start(3, &[]).await;
    let fill = "CREATE TABLE t AS SELECT g AS id, g % 100 AS kind FROM generate_series(1, 5000) g";
    run(&admin, fill).await;
    let pool = "CREATE RESOURCE POOL narrow MAXCONCURRENCY 1 PRIORITY -1 EXECUTIONPARALLELISM 1";
    run(&admin, pool).await;
    // A wrong count makes the query divide by zero.
    let join = "SELECT 1 / (count(*) = 4950)::int FROM t a JOIN t b ON a.kind = b.id";
    let mut queries = Vec::new();
    for number in 0..12 {
        queries.push(begin(&cluster, number % 3, "narrow", join).await);
    }
    for query in queries {
        assert_eq!(query.await.unwrap(), "ok");
    }
    let node_count = "SELECT count(*) FROM resource_pool_status WHERE pool_name = 'narrow'";
    assert_eq!(value(&admin, node_count).await, "3");
}

#[tokio::test]
async fn a_user_runs_in_their_own_pool_or_one_that_was_granted() {
    const SLEEP_PAST_CAP: &str = "SELECT pg_sleep(2.2)";
    let (cluster, admin) = start(1, &[]).await;
    // The cap leaves a busy machine time to refuse a statement for its want of rights.
    let setup = "CREATE RESOURCE POOL brief RUNTIMECAP '2 seconds'; CREATE RESOURCE POOL other;
        CREATE USER ann RESOURCE POOL brief";
    run(&admin, setup).await;
    let ann = log_in(&cluster, 0, "ann", "").await.unwrap();
    assert_eq!(value(&ann, "SHOW resource_pool").await, "brief");
    assert_eq!(outcome(&ann, SLEEP).await, "57014");
    for refused in [
        "SET SESSION RESOURCE_POOL = other",
        "SET RESOURCE_POOL = sysquery",
        "ALTER USER ann RESOURCE POOL other",
        "ALTER RESOURCE POOL brief RUNTIMECAP NONE",
        "SELECT set_config('resource_pool', 'other', false)",
    ] {
        assert_eq!(outcome(&ann, refused).await, "42501", "{refused}");
    }

    run(&admin, "GRANT USAGE ON RESOURCE POOL other TO ann").await;
    let in_other_pool = format!("SET SESSION RESOURCE_POOL = other; {SLEEP_PAST_CAP}");
    assert_eq!(outcome(&ann, &in_other_pool).await, "ok");
    run(&admin, "REVOKE USAGE ON RESOURCE POOL other FROM ann").await;
    assert_eq!(outcome(&ann, SLEEP).await, "57014");
    run(&admin, "DROP RESOURCE POOL brief").await;
    assert_eq!(outcome(&ann, SLEEP_PAST_CAP).await, "ok");
}

#[tokio::test]
async fn the_cap_holds_for_a_portals_later_batches_and_for_a_held_cursor() {
    const ENDLESS: &str = "SELECT g FROM generate_series(1, 100000000000) g WHERE g <= 100000";
    let (_cluster, mut client) = start(1, &[]).await;
    let setup = "CREATE RESOURCE POOL brief RUNTIMECAP '1 second'; SET RESOURCE_POOL = brief";
    run(&client, setup).await;
    let declare = format!("DECLARE c CURSOR WITH HOLD FOR {ENDLESS}");
    assert_eq!(outcome(&client, &declare).await, "57014");

    let transaction = client.transaction().await.unwrap();
    let portal = transaction.bind(ENDLESS, &[]).await.unwrap();
    assert_eq!(transaction.query_portal(&portal, 1).await.unwrap().len(), 1);
    let failure = transaction.query_portal(&portal, 0).await.unwrap_err();
    assert_eq!(failure.code().unwrap().code(), "57014");
}

#[tokio::test]
async fn naming_a_system_table_does_not_lift_a_users_memory_limit() {
    let (cluster, admin) = start(1, &[]).await;
    let setup =
        "CREATE RESOURCE POOL small MAXMEMORYSIZE '2M'; CREATE USER ann RESOURCE POOL small";
    run(&admin, setup).await;
    let ann = log_in(&cluster, 0, "ann", "").await.unwrap();
    let cannot_spill = "SELECT max(n)
        FROM (SELECT ntile(3) OVER () n FROM generate_series(1, 100000) g, pg_database) w";
    assert_eq!(outcome(&ann, cannot_spill).await, "53200");
}
