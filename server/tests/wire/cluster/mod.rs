//! Nodes that share shards, and that fail, return, join and leave.

mod chaos;
mod depot;
mod elasticity;
mod failure;
mod jsonb_paths;
mod minio;
mod proxy;
mod recovery;
mod s3;
mod sharing;

use covey_slt::Cluster;
use tokio_postgres::Client;

use self::proxy::{Link, Proxy};
use crate::{COVEY, run, value};

/// This query lists the subscriptions that serve the session which runs it.
const PARTICIPATING: &str =
    "SELECT node_name, shard_name FROM session_subscriptions WHERE is_participating ORDER BY 1, 2";
const DOWN: &str = "SELECT node_name FROM nodes WHERE node_state = 'DOWN' ORDER BY 1";
const NOT_ACTIVE: &str =
    "SELECT node_name, shard_name FROM node_subscriptions WHERE subscription_state <> 'ACTIVE'";
const FILL: &str = "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 10000) g";
const TOTAL: &str = "SELECT count(*), sum(id) FROM t";
/// This is the answer to [`TOTAL`] after [`FILL`].
const FILLED: &str = "10000|50005000";

/// Returns the name that the database gives to a node, which the tests count from 0.
fn name(node: usize) -> String {
    format!("v_covey_node{:04}", node + 1)
}

fn removal(node: usize) -> String {
    format!("SELECT remove_node('{}')", name(node))
}

/// Returns a statement that makes a table which compresses to about 20 bytes for each row.
fn bulky(table: &str, row_count: usize) -> String {
    format!(
        "CREATE TABLE {table} AS
        SELECT g AS id, md5(g || '{table}') AS note FROM generate_series(1, {row_count}) g"
    )
}

/// Returns the distinct states of a node's subscriptions.
async fn states_of(client: &Client, node: usize) -> String {
    value(client, &states_query(node)).await
}

fn states_query(node: usize) -> String {
    format!(
        "SELECT DISTINCT subscription_state FROM node_subscriptions WHERE node_name = '{}'
        ORDER BY 1",
        name(node)
    )
}

/// Starts a cluster in which the other nodes reach each node through a proxy of its own.
async fn start_behind_proxies(node_count: usize, flags: &[&str]) -> (Cluster, Vec<Proxy>, Client) {
    // While a proxy holds its port at one loopback address, no other test takes it at another.
    let node_address = |proxy_port| format!("127.0.0.2:{proxy_port}");
    let mut cluster = Cluster::new(COVEY, flags).unwrap();
    let mut proxies = Vec::new();
    for _ in 0..node_count {
        let proxy = Proxy::start(node_address).await;
        let listen = node_address(proxy.port);
        let advertise = format!("127.0.0.1:{}", proxy.port);
        let node_flags = ["--cluster-listen", &listen, "--advertise", &advertise];
        cluster.add_node(&node_flags).await.unwrap();
        proxies.push(proxy);
    }
    let client = cluster.connect(0).await.unwrap();
    run(&client, "SELECT rebalance_shards()").await;
    (cluster, proxies, client)
}

fn set_links(proxies: &[Proxy], link: Link) {
    for proxy in proxies {
        proxy.set(link);
    }
}
