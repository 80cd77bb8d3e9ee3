//! The README's first command, and TPC-H on what it starts.

use std::path::Path;
use std::process::Stdio;

use covey_slt::connect;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_postgres::{Client, Config};

use crate::{COVEY, rows, value};

/// For each query at scale factor 0.1, DuckDB's count of rows and its first row, with numbers to two places.
const ANSWERS: &str = include_str!("tpch_answers.txt");

async fn start_local(folder: &Path, node_count: &str) -> (Child, Vec<Client>) {
    let mut command = Command::new(COVEY);
    command
        .args(["local", "--nodes", node_count, "--sample", "--port", "0"])
        .current_dir(folder);
    let mut child = command
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let (mut lines, mut clients) = (
        BufReader::new(child.stdout.as_mut().unwrap()).lines(),
        Vec::new(),
    );
    while let Some(line) =
        Some(lines.next_line().await.unwrap().unwrap()).filter(|line| !line.contains("Ctrl-C"))
    {
        if let Some((_, port)) = line.split_once("is ready on 127.0.0.1:") {
            clients.push(
                connect(
                    Config::new()
                        .host("127.0.0.1")
                        .port(port.parse().unwrap())
                        .user("dbadmin")
                        .dbname("covey"),
                )
                .await
                .unwrap(),
            );
        }
    }
    (child, clients)
}

fn to_two_places(row: &str) -> String {
    let field = |text: &str| {
        text.parse::<f64>()
            .ok()
            .filter(|_| text.contains('.'))
            .map_or(text.trim().to_owned(), |number| format!("{number:.2}"))
    };
    row.split('|').map(field).collect::<Vec<_>>().join("|")
}

#[tokio::test]
async fn the_sample_answers_tpch_and_outlives_ctrl_c() {
    let folder = tempfile::tempdir().unwrap();
    let (mut local, clients) = start_local(folder.path(), "3").await;
    let queries = String::from_utf8(
        Command::new(COVEY)
            .args(["tpch-queries", "0.1"])
            .output()
            .await
            .unwrap()
            .stdout,
    )
    .unwrap();
    assert_eq!(ANSWERS.lines().count(), 22);
    for (number, (sql, expected)) in (1..).zip(queries.split(';').zip(ANSWERS.lines())) {
        let answer = rows(&clients[number % 3], sql).await;
        assert_eq!(
            format!("{} {}", answer.len(), to_two_places(&answer[0])),
            expected,
            "Q{number}"
        );
    }

    kill_process(
        Pid::from_raw(local.id().unwrap().cast_signed()).unwrap(),
        Signal::INT,
    )
    .unwrap();
    assert!(local.wait().await.unwrap().success());
    assert!(
        clients[1].simple_query("SELECT 1").await.is_err(),
        "the nodes have stopped"
    );

    let (_local, clients) = start_local(folder.path(), "1").await;
    assert_eq!(clients.len(), 3, "every member runs");
    assert_eq!(
        value(&clients[0], "SELECT count(*) FROM lineitem").await,
        "600572"
    );
}
