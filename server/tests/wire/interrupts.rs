//! A statement that is cancelled, timed out or left stops on every node.

use std::time::Duration;

use covey_slt::Cluster;
use tokio::io::AsyncReadExt;
use tokio::time::sleep;
use tokio_postgres::{Client, NoTls};

use crate::raw::{Wire, query};
use crate::{eventually, outcome, run, start, value};

/// The first two queries give no row for hours, and the last gives rows for as long.
const ENDLESS: [&str; 3] = [
    "SELECT count(*) FROM t a JOIN t b ON a.id % 1 = b.id % 1
        JOIN t c ON c.id % 1 = a.id % 1 AND a.id + b.id + c.id < 0",
    "SELECT count(*) FROM t a, t b, t c WHERE a.id + b.id + c.id < 0",
    "SELECT a.id FROM t a, t b, t c WHERE (a.id + b.id + c.id) % 5000 = 0",
];
const FROM_RUNNING: &str =
    "FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid()";

async fn start_filled() -> (Cluster, Client) {
    let (cluster, client) = start(3, &[]).await;
    let fill = "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 20000) g";
    run(&client, fill).await;
    (cluster, client)
}

/// Returns the CPU time that a node has used, in hundredths of a second.
fn cpu_ticks(cluster: &Cluster, node: usize) -> u64 {
    let pid = cluster.pid(node).unwrap();
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields: Vec<_> = stat.split(' ').collect();
    let user_ticks: u64 = fields[13].parse().unwrap();
    let system_ticks: u64 = fields[14].parse().unwrap();
    user_ticks + system_ticks
}

/// Waits for a half second in which no node uses a tenth of a core.
async fn until_idle(cluster: &Cluster) {
    for _ in 0..120 {
        let before = [0, 1, 2].map(|node| cpu_ticks(cluster, node));
        sleep(Duration::from_millis(500)).await;
        if (0..3).all(|node| cpu_ticks(cluster, node) - before[node] < 5) {
            return;
        }
    }
    panic!("a node still works");
}

/// Waits until another session's statement has begun, and has had time to reach every node.
async fn until_under_way(watcher: &Client) {
    eventually(watcher, &format!("SELECT count(*) {FROM_RUNNING}"), "1").await;
    sleep(Duration::from_millis(500)).await;
}

enum CancelBy {
    Request,
    Function,
}

#[tokio::test]
async fn a_cancel_or_a_timeout_leaves_every_node_idle_and_the_session_usable() {
    let (cluster, watcher) = start_filled().await;
    let client = cluster.connect(1).await.unwrap();
    let cancel_running = format!("SELECT pg_cancel_backend(pid) {FROM_RUNNING}");
    for sql in ENDLESS {
        for method in [CancelBy::Request, CancelBy::Function] {
            let cancel = async {
                until_under_way(&watcher).await;
                match method {
                    CancelBy::Request => client.cancel_token().cancel_query(NoTls).await.unwrap(),
                    CancelBy::Function => assert_eq!(value(&watcher, &cancel_running).await, "t"),
                }
            };
            let (state, ()) = tokio::join!(outcome(&client, sql), cancel);
            assert_eq!(state, "57014");
            until_idle(&cluster).await;
        }
        let with_timeout = format!("SET statement_timeout = 500; {sql}");
        assert_eq!(outcome(&client, &with_timeout).await, "57014");
        until_idle(&cluster).await;
        assert_eq!(value(&client, "SELECT count(*) FROM t").await, "20000");
    }
}

#[tokio::test]
async fn a_closed_socket_or_a_terminated_session_leaves_every_node_idle() {
    let (cluster, watcher) = start_filled().await;
    let terminate_running = format!("SELECT pg_terminate_backend(pid) {FROM_RUNNING}");
    for sql in ENDLESS {
        for is_terminated in [false, true] {
            let mut wire = Wire::connect(cluster.port(2)).await;
            wire.send(&[query(sql)]).await;
            until_under_way(&watcher).await;
            if is_terminated {
                assert_eq!(value(&watcher, &terminate_running).await, "t");
                let mut reply = Vec::new();
                wire.stream.read_to_end(&mut reply).await.unwrap();
                assert!(reply.windows(6).any(|field| field == b"C57P01"));
            }
            drop(wire);
            eventually(&watcher, "SELECT count(*) FROM pg_stat_activity", "1").await;
            until_idle(&cluster).await;
        }
    }
}

/// Each of these spends minutes on one batch.
const SLOW_BATCHES: [&str; 4] = [
    "SELECT length(array_fill(1e131071, ARRAY[1000])::text)",
    "SELECT count(*) FROM t WHERE regexp_count(repeat('ab', 100000), '(a|b|' || id || ')') = 0",
    "SELECT count(*) FROM t, (SELECT jsonb_agg(id) AS ids FROM t WHERE id < 400) s
        WHERE jsonb_path_exists(ids, '$[*] ? (exists($[*] ? (exists($[*] ? (@ < -$n)))))',
            jsonb_build_object('n', id))",
    "SELECT count(ids) FROM (SELECT jsonb_agg(id) OVER (ORDER BY id) AS ids FROM t WHERE id < 9000) s",
];

#[tokio::test]
async fn a_timeout_stops_a_statement_in_the_middle_of_a_batch_on_every_node() {
    let (cluster, client) = start_filled().await;
    run(&client, "SET statement_timeout = '500ms'").await;
    for sql in SLOW_BATCHES {
        assert_eq!(outcome(&client, sql).await, "57014", "{sql}");
        until_idle(&cluster).await;
    }
}
