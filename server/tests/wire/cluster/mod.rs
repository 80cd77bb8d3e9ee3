//! Nodes that share shards, and that fail, return, join and leave.

mod chaos;
mod depot;
mod elasticity;
mod failure;
mod minio;
mod proxy;
mod recovery;
mod s3;
mod sharing;

use covey_slt::Cluster;
use proxy::Proxy;
use tokio_postgres::Client;

use crate::{COVEY, run, value};

const PARTICIPATING: &str =
    "SELECT node_name, shard_name FROM session_subscriptions WHERE is_participating ORDER BY 1, 2";
const DOWN: &str = "SELECT node_name FROM nodes WHERE node_state = 'DOWN' ORDER BY 1";
const NOT_ACTIVE: &str =
    "SELECT node_name, shard_name FROM node_subscriptions WHERE subscription_state <> 'ACTIVE'";
const FILL: &str = "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 10000) g";
const TOTAL: &str = "SELECT count(*), sum(id) FROM t";
const FILLED: &str = "10000|50005000";

fn name(node: usize) -> String {
    format!("v_covey_node{:04}", node + 1)
}

/// A table that compresses to about 20 bytes for each row.
fn bulky(table: &str, row_count: usize) -> String {
    format!(
        "CREATE TABLE {table} AS SELECT g AS id, md5(g || '{table}') AS note FROM generate_series(1, {row_count}) g"
    )
}

async fn states_of(client: &Client, node: usize) -> String {
    value(client, &states_query(node)).await
}

fn states_query(node: usize) -> String {
    format!(
        "SELECT DISTINCT subscription_state FROM node_subscriptions WHERE node_name = '{}' ORDER BY 1",
        name(node)
    )
}

/// Each node is reached through a proxy of its own.
async fn start_behind_proxies(node_count: usize, flags: &[&str]) -> (Cluster, Vec<Proxy>, Client) {
    let (mut cluster, mut proxies) = (Cluster::new(COVEY, flags).unwrap(), Vec::new());
    for _ in 0..node_count {
        // While the proxy holds this port at one loopback address, no other test takes it at another.
        let proxy = Proxy::start(|own_port| format!("127.0.0.2:{own_port}")).await;
        let (inner, outer) = (
            format!("127.0.0.2:{}", proxy.port),
            format!("127.0.0.1:{}", proxy.port),
        );
        cluster
            .add_node(&["--cluster-listen", &inner, "--advertise", &outer])
            .await
            .unwrap();
        proxies.push(proxy);
    }
    let client = cluster.connect(0).await.unwrap();
    run(&client, "SELECT rebalance_shards()").await;
    (cluster, proxies, client)
}
