//! What an operator can watch: health, metrics, the log, and the console's one call.
//!
//! `../clients/browse_console.py` tests the console's page.

use covey_slt::Cluster;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{
    COVEY, PASSWORD, eventually, keep_log, log_of, outcome, rows, run, start, start_guarded, value,
};

const HTTP_FLAGS: [&str; 2] = ["--http-listen", "127.0.0.1:0"];
/// The console's own page sends these headers.
const PAGE_HEADERS: &str = "Host: localhost\r\nContent-Type: application/json";

struct Reply<Body> {
    status: u16,
    body: Body,
}

async fn request(port: u16, method_and_path: &str, headers: &str, body: &str) -> Reply<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let text = format!(
        "{method_and_path} HTTP/1.1\r\n{headers}\r\n\
         Connection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(text.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    Reply {
        status: head.split(' ').nth(1).unwrap().parse().unwrap(),
        body: body.into(),
    }
}

async fn get(port: u16, path: &str) -> Reply<String> {
    request(port, &format!("GET {path}"), "Host: localhost", "").await
}

/// Returns the value of one series of a node's `/metrics`.
pub(crate) async fn metric(port: u16, series: &str) -> f64 {
    let text = get(port, "/metrics").await.body;
    text.lines()
        .find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
        .unwrap_or_else(|| panic!("no {series} in {text}"))
}

/// Asks the console to run the statements that it has under these names.
async fn call(
    port: u16,
    headers: &str,
    user: &str,
    password: &str,
    statements: &[&str],
) -> Reply<Value> {
    let body = json!({
        "user": user,
        "password": password,
        "database": "",
        "run": statements,
        "argument": "'; SELECT 1 / 0; --",
    });
    let reply = request(port, "POST /console", headers, &body.to_string()).await;
    Reply {
        status: reply.status,
        body: serde_json::from_str(&reply.body).unwrap(),
    }
}

#[tokio::test]
async fn a_node_that_has_lost_its_majority_is_alive_but_not_ready() {
    let (mut cluster, client) = start(2, &HTTP_FLAGS).await;
    let port = cluster.http_port(0).await.unwrap();
    assert_eq!(get(port, "/health").await.status, 200);
    assert_eq!(get(port, "/health/ready").await.status, 200);
    assert_eq!(get(port, "/nothing").await.status, 404);

    cluster.kill([1]).await.unwrap();
    eventually(&client, "SELECT node_down_count FROM system", "1").await;
    let Reply { status, body } = get(port, "/health/ready").await;
    assert_eq!(status, 503);
    assert!(body.contains("only 1 of 2 nodes"), "{body}");
    assert_eq!(get(port, "/health/live").await.status, 200);
    assert_eq!(metric(port, "covey_nodes{state=\"down\"}").await, 1.0);
}

#[tokio::test]
async fn metrics_and_the_log_count_statements_and_keep_users_text_as_text() {
    let flags = [HTTP_FLAGS, ["--log-format", "json"]].concat();
    let mut cluster = Cluster::new(COVEY, &flags).unwrap();
    keep_log(&mut cluster, "covey=info");
    cluster.grow(1).await.unwrap();
    let client = cluster.connect(0).await.unwrap();
    let port = cluster.http_port(0).await.unwrap();
    run(&client, "CREATE RESOURCE POOL \"a\"\"}\nb\"").await;
    assert_eq!(outcome(&client, "SELECT 'one\ntwo'::int").await, "22P02");
    let failures = "covey_statements_total{outcome=\"error\"}";
    assert_eq!(metric(port, failures).await, 1.0);
    let queued = r#"covey_pool_queued_statements{pool="a\"}\nb"}"#;
    assert_eq!(metric(port, queued).await, 0.0);

    let lines: Vec<Value> = log_of(&cluster)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let logged_failure = lines
        .iter()
        .find(|line| line["sqlstate"] == "22P02")
        .unwrap();
    let failed_id = "SELECT query_id FROM query_requests WHERE NOT success";
    assert_eq!(logged_failure["query_id"], value(&client, failed_id).await);
}

#[tokio::test]
async fn stages_and_loads_are_listed_with_their_rows_on_each_node() {
    let (cluster, client) = start(2, &[]).await;
    let load_and_read =
        "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 5000) g; SELECT id FROM t";
    run(&client, load_and_read).await;
    let other = cluster.connect(1).await.unwrap();
    let stages = "SELECT stage_number, exchange, count(DISTINCT s.node_name), sum(row_count),
            bool_and(duration_ms > 0)
        FROM query_stages s JOIN query_requests USING (query_id)
        WHERE request = 'SELECT id FROM t' GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(
        rows(&other, stages).await,
        ["0|NULL|1|5000|t", "1|Gather|2|5000|t"]
    );
    let loads = "SELECT table_name, accepted_row_count, is_executing FROM load_streams";
    assert_eq!(value(&other, loads).await, "t|5000|f");
}

/// Returns how many rows a statement of a console call gave, or `None` if it failed.
fn row_count(reply: &Reply<Value>, statement: &str) -> Option<usize> {
    reply.body[statement]["rows"].as_array().map(Vec::len)
}

#[tokio::test]
async fn the_console_has_the_users_own_rights_and_no_more() {
    let (mut cluster, client) = start_guarded(1, &HTTP_FLAGS).await;
    let port = cluster.http_port(0).await.unwrap();
    let setup = "CREATE USER ann PASSWORD 'hers'; CREATE TABLE secret AS SELECT 1 AS one";
    run(&client, setup).await;
    for (user, password) in [("dbadmin", ""), ("dbadmin", "hers"), ("nobody", "hers")] {
        let reply = call(port, PAGE_HEADERS, user, password, &["nodes"]).await;
        assert_eq!(reply.status, 401);
    }

    let statements = ["projections", "queries", "stages", "start_rebalance"];
    let for_ann = call(port, PAGE_HEADERS, "ann", "hers", &statements).await;
    assert_eq!(row_count(&for_ann, "projections"), Some(0));
    assert_eq!(row_count(&for_ann, "queries"), Some(0));
    assert_eq!(row_count(&for_ann, "stages"), Some(0));
    assert_eq!(row_count(&for_ann, "start_rebalance"), None);

    let for_admin = call(port, PAGE_HEADERS, "dbadmin", PASSWORD, &statements).await;
    assert_eq!(row_count(&for_admin, "projections"), Some(1));
    assert_eq!(row_count(&for_admin, "queries"), Some(4));
    assert_eq!(row_count(&for_admin, "stages"), Some(0));
    assert_eq!(row_count(&for_admin, "start_rebalance"), Some(1));

    let free_sql = ["DROP TABLE secret"];
    let reply = call(port, PAGE_HEADERS, "dbadmin", PASSWORD, &free_sql).await;
    assert_eq!(reply.status, 400);
}

#[tokio::test]
async fn another_site_cannot_use_the_console_of_a_database_with_no_password() {
    let (mut cluster, _) = start(1, &HTTP_FLAGS).await;
    let port = cluster.http_port(0).await.unwrap();
    for (headers, status) in [
        (format!("{PAGE_HEADERS}\r\nOrigin: http://localhost"), 200),
        (format!("{PAGE_HEADERS}\r\nOrigin: http://example.com"), 403),
        (PAGE_HEADERS.replace("application/json", "text/plain"), 403),
        (
            PAGE_HEADERS.replace("localhost", "example.com\r\nOrigin: http://example.com"),
            401,
        ),
    ] {
        let reply = call(port, &headers, "dbadmin", "", &["start_rebalance"]).await;
        assert_eq!(reply.status, status, "{headers}");
    }
}
