//! Health, metrics, the log, and the console's one call. `../clients/browse_console.py` has the page.

use covey_slt::Cluster;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{COVEY, PASSWORD, eventually, log_of, outcome, rows, run, start, start_guarded, value};

const HTTP: [&str; 2] = ["--http-listen", "127.0.0.1:0"];
const FROM_PAGE: &str = "Host: localhost\r\nContent-Type: application/json";

/// The status, and the body.
async fn request(port: u16, line: &str, headers: &str, body: &str) -> (u16, String) {
    let (mut stream, mut reply) = (
        TcpStream::connect(("127.0.0.1", port)).await.unwrap(),
        String::new(),
    );
    let text = format!(
        "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(text.as_bytes()).await.unwrap();
    stream.read_to_string(&mut reply).await.unwrap();
    (
        reply[9..12].parse().unwrap(),
        reply.split_once("\r\n\r\n").unwrap().1.into(),
    )
}

async fn get(port: u16, path: &str) -> (u16, String) {
    request(port, &format!("GET {path}"), "Host: localhost", "").await
}

pub(crate) async fn metric(port: u16, series: &str) -> f64 {
    let (_, text) = get(port, "/metrics").await;
    text.lines()
        .find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
        .unwrap_or_else(|| panic!("no {series} in {text}"))
}

async fn call(port: u16, headers: &str, [user, password]: [&str; 2], run: &[&str]) -> (u16, Value) {
    let body = json!({ "user": user, "password": password, "database": "", "run": run, "argument": "'; SELECT 1 / 0; --" });
    let (status, text) = request(port, "POST /console", headers, &body.to_string()).await;
    (status, serde_json::from_str(&text).unwrap())
}

#[tokio::test]
async fn a_node_that_has_lost_its_majority_is_alive_but_not_ready() {
    let (mut cluster, client) = start(2, &HTTP).await;
    let port = cluster.http_port(0).await.unwrap();
    assert_eq!(
        [
            get(port, "/health").await.0,
            get(port, "/health/ready").await.0,
            get(port, "/nothing").await.0
        ],
        [200, 200, 404]
    );
    cluster.kill([1]).await.unwrap();
    eventually(&client, "SELECT node_down_count FROM system", "1").await;
    let (status, body) = get(port, "/health/ready").await;
    assert_eq!(
        (
            status,
            body.contains("only 1 of 2 nodes"),
            get(port, "/health/live").await.0
        ),
        (503, true, 200)
    );
    assert_eq!(metric(port, "covey_nodes{state=\"down\"}").await, 1.0);
}

#[tokio::test]
async fn metrics_and_the_log_count_statements_and_keep_users_text_as_text() {
    let mut cluster = Cluster::new(COVEY, &[HTTP, ["--log-format", "json"]].concat()).unwrap();
    (cluster.environment, cluster.log) = (
        vec![("COVEY_LOG", "covey=info".into())],
        Some(cluster.storage().with_file_name("log")),
    );
    cluster.grow(1).await.unwrap();
    let (client, port) = (
        cluster.connect(0).await.unwrap(),
        cluster.http_port(0).await.unwrap(),
    );
    run(&client, "CREATE RESOURCE POOL \"a\"\"}\nb\"").await;
    assert_eq!(outcome(&client, "SELECT 'one\ntwo'::int").await, "22P02");
    assert_eq!(
        metric(port, "covey_statements_total{outcome=\"error\"}").await,
        1.0
    );
    assert_eq!(
        metric(port, r#"covey_pool_queued_statements{pool="a\"}\nb"}"#).await,
        0.0
    );

    let lines: Vec<Value> = log_of(&cluster)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let failed = lines
        .iter()
        .find(|line| line["sqlstate"] == "22P02")
        .unwrap();
    assert_eq!(
        failed["query_id"],
        value(
            &client,
            "SELECT query_id FROM query_requests WHERE NOT success"
        )
        .await
    );
}

#[tokio::test]
async fn stages_and_loads_are_listed_with_their_rows_on_each_node() {
    let (cluster, client) = start(2, &[]).await;
    run(
        &client,
        "CREATE TABLE t AS SELECT g AS id FROM generate_series(1, 5000) g; SELECT id FROM t",
    )
    .await;
    let other = cluster.connect(1).await.unwrap();
    let stages = "SELECT stage_number, exchange, count(DISTINCT s.node_name), sum(row_count), bool_and(duration_ms > 0)
        FROM query_stages s JOIN query_requests USING (query_id) WHERE request = 'SELECT id FROM t' GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(
        rows(&other, stages).await,
        ["0|NULL|1|5000|t", "1|Gather|2|5000|t"]
    );
    assert_eq!(
        value(
            &other,
            "SELECT table_name, accepted_row_count, is_executing FROM load_streams"
        )
        .await,
        "t|5000|f"
    );
}

#[tokio::test]
async fn the_console_has_the_users_own_rights_and_no_more() {
    let (mut cluster, client) = start_guarded(1, &HTTP).await;
    let port = cluster.http_port(0).await.unwrap();
    run(
        &client,
        "CREATE USER ann PASSWORD 'hers'; CREATE TABLE secret AS SELECT 1 AS one",
    )
    .await;
    for login in [["dbadmin", ""], ["dbadmin", "hers"], ["nobody", "hers"]] {
        assert_eq!(call(port, FROM_PAGE, login, &["nodes"]).await.0, 401);
    }
    let statements = ["projections", "queries", "stages", "start_rebalance"];
    let counts =
        |answers: &Value| statements.map(|name| answers[name]["rows"].as_array().map(Vec::len));
    assert_eq!(
        counts(&call(port, FROM_PAGE, ["ann", "hers"], &statements).await.1),
        [Some(0), Some(0), Some(0), None]
    );
    assert_eq!(
        counts(
            &call(port, FROM_PAGE, ["dbadmin", PASSWORD], &statements)
                .await
                .1
        ),
        [Some(1), Some(4), Some(0), Some(1)]
    );
    assert_eq!(
        call(
            port,
            FROM_PAGE,
            ["dbadmin", PASSWORD],
            &["DROP TABLE secret"]
        )
        .await
        .0,
        400
    );
}

#[tokio::test]
async fn another_site_cannot_use_the_console_of_a_database_with_no_password() {
    let (mut cluster, _) = start(1, &HTTP).await;
    let port = cluster.http_port(0).await.unwrap();
    for (headers, status) in [
        (format!("{FROM_PAGE}\r\nOrigin: http://localhost"), 200),
        (format!("{FROM_PAGE}\r\nOrigin: http://example.com"), 403),
        (FROM_PAGE.replace("application/json", "text/plain"), 403),
        (
            FROM_PAGE.replace("localhost", "example.com\r\nOrigin: http://example.com"),
            401,
        ),
    ] {
        assert_eq!(
            call(port, &headers, ["dbadmin", ""], &["start_rebalance"])
                .await
                .0,
            status,
            "{headers}"
        );
    }
}
