//! The README's first command starts a cluster that answers TPC-H.

use std::path::Path;
use std::process::Stdio;

use covey_slt::connect;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_postgres::{Client, Config};

use crate::{COVEY, rows, value};

/// Each line has DuckDB's answer to one query at scale factor 0.1: its count of rows, and its first
/// row, with numbers rounded to two decimals.
const ANSWERS: &str = include_str!("tpch_answers.txt");

async fn connect_to_port(port: u16) -> Client {
    let mut config = Config::new();
    config.host("127.0.0.1").port(port);
    config.user("dbadmin").dbname("covey");
    connect(&config).await.unwrap()
}

/// Runs `covey local` with its sample data, and connects to each node that it starts.
async fn start_local(folder: &Path, node_count: &str) -> (Child, Vec<Client>) {
    let mut child = Command::new(COVEY)
        .args(["local", "--nodes", node_count, "--sample", "--port", "0"])
        .current_dir(folder)
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    let mut clients = Vec::new();
    loop {
        let line = lines.next_line().await.unwrap().unwrap();
        if line.contains("Ctrl-C") {
            return (child, clients);
        }
        if let Some((_, port)) = line.split_once("is ready on 127.0.0.1:") {
            clients.push(connect_to_port(port.parse().unwrap()).await);
        }
    }
}

async fn tpch_queries() -> String {
    let output = Command::new(COVEY)
        .args(["tpch-queries", "0.1"])
        .output()
        .await
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Rounds a number with a fraction to two decimals, and trims any other field.
fn normalize(field: &str) -> String {
    match field.parse::<f64>() {
        Ok(number) if field.contains('.') => format!("{number:.2}"),
        _ => field.trim().to_owned(),
    }
}

/// Writes an answer as a line of [`ANSWERS`].
fn summarize(answer: &[String]) -> String {
    let first_row: Vec<_> = answer[0].split('|').map(normalize).collect();
    format!("{} {}", answer.len(), first_row.join("|"))
}

#[tokio::test]
async fn the_sample_answers_tpch_and_outlives_ctrl_c() {
    let folder = tempfile::tempdir().unwrap();
    let (mut local, clients) = start_local(folder.path(), "3").await;
    let queries = tpch_queries().await;
    assert_eq!(ANSWERS.lines().count(), 22);
    for (index, (sql, expected)) in queries.split(';').zip(ANSWERS.lines()).enumerate() {
        let number = index + 1;
        let answer = rows(&clients[number % 3], sql).await;
        assert_eq!(summarize(&answer), expected, "Q{number}");
    }

    let pid = Pid::from_raw(local.id().unwrap().cast_signed()).unwrap();
    kill_process(pid, Signal::INT).unwrap();
    assert!(local.wait().await.unwrap().success());
    assert!(
        clients[1].simple_query("SELECT 1").await.is_err(),
        "the nodes have stopped"
    );

    let (_local, clients) = start_local(folder.path(), "1").await;
    assert_eq!(clients.len(), 3, "every member runs");
    let row_count = value(&clients[0], "SELECT count(*) FROM lineitem").await;
    assert_eq!(row_count, "600572");
}
