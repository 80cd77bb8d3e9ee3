//! A statement that is cancelled, timed out or left stops on every node.

use std::time::Duration;

use covey_slt::Cluster;
use tokio::io::AsyncReadExt;
use tokio_postgres::{Client, NoTls};

use crate::raw::Wire;
use crate::{eventually, outcome, run, start, value};

/// Two give no row for hours, and the last gives rows for as long.
const ENDLESS: [&str; 3] = [
    "SELECT count(*) FROM t a JOIN t b ON a.id % 1 = b.id % 1 JOIN t c ON c.id % 1 = a.id % 1 AND a.id + b.id + c.id < 0",
    "SELECT count(*) FROM t a, t b, t c WHERE a.id + b.id + c.id < 0",
    "SELECT a.id FROM t a, t b, t c WHERE (a.id + b.id + c.id) % 5000 = 0",
];
const RUNNING: &str = "FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid()";

async fn start_filled() -> (Cluster, Client) {
    let (cluster, client) = start(3, &[]).await;
    run(
        &client,
        "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 20000) g",
    )
    .await;
    (cluster, client)
}

/// Waits for a half second in which no node uses a tenth of a core.
async fn until_idle(cluster: &Cluster) {
    let ticks = |node| {
        let stat =
            std::fs::read_to_string(format!("/proc/{}/stat", cluster.pid(node).unwrap())).unwrap();
        stat.split(' ')
            .skip(13)
            .take(2)
            .map(|field| field.parse::<u64>().unwrap())
            .sum::<u64>()
    };
    for _ in 0..120 {
        let before = [0, 1, 2].map(ticks);
        tokio::time::sleep(Duration::from_millis(500)).await;
        if (0..3).all(|node| ticks(node) - before[node] < 5) {
            return;
        }
    }
    panic!("a node still works");
}

#[tokio::test]
async fn a_cancel_or_a_timeout_leaves_every_node_idle_and_the_session_usable() {
    let (cluster, watcher) = start_filled().await;
    let client = cluster.connect(1).await.unwrap();
    for sql in ENDLESS {
        for by_function in [false, true] {
            let cancel = async {
                eventually(&watcher, &format!("SELECT count(*) {RUNNING}"), "1").await;
                tokio::time::sleep(Duration::from_millis(500)).await;
                match by_function {
                    true => assert_eq!(
                        value(
                            &watcher,
                            &format!("SELECT pg_cancel_backend(pid) {RUNNING}")
                        )
                        .await,
                        "t"
                    ),
                    false => client.cancel_token().cancel_query(NoTls).await.unwrap(),
                }
            };
            assert_eq!(tokio::join!(outcome(&client, sql), cancel).0, "57014");
            until_idle(&cluster).await;
        }
        assert_eq!(
            outcome(&client, &format!("SET statement_timeout = 500; {sql}")).await,
            "57014"
        );
        until_idle(&cluster).await;
        assert_eq!(value(&client, "SELECT count(*) FROM t").await, "20000");
    }
}

#[tokio::test]
async fn a_closed_socket_or_a_terminated_session_leaves_every_node_idle() {
    let (cluster, watcher) = start_filled().await;
    for (sql, is_terminated) in ENDLESS
        .into_iter()
        .flat_map(|sql| [(sql, false), (sql, true)])
    {
        let mut wire = Wire::connect(cluster.port(2)).await;
        wire.send(&[(b'Q', format!("{sql}\0").into())]).await;
        eventually(&watcher, &format!("SELECT count(*) {RUNNING}"), "1").await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        if is_terminated {
            assert_eq!(
                value(
                    &watcher,
                    &format!("SELECT pg_terminate_backend(pid) {RUNNING}")
                )
                .await,
                "t"
            );
            let mut reply = Vec::new();
            wire.0.read_to_end(&mut reply).await.unwrap();
            assert!(reply.windows(6).any(|field| field == b"C57P01"));
        }
        drop(wire);
        eventually(&watcher, "SELECT count(*) FROM pg_stat_activity", "1").await;
        until_idle(&cluster).await;
    }
}
