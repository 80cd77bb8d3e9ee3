//! The command line says in one line what stops a node from starting, and completes its flags.

use std::process::Stdio;

use covey_slt::Cluster;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::{COVEY, keep_log, log_of, start, until};

/// A connection between nodes opens with one byte that gives its purpose.
pub(crate) const PURPOSE_HEARTBEATS: u8 = 1;
pub(crate) const PURPOSE_CALLS: u8 = 2;

/// Starts a node that must refuse to run, and returns the one line that says why.
pub(crate) async fn refusal(command: &mut Command) -> String {
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    // Waiting would close the node's input, and so stop it before it has refused.
    let _input = child.stdin.take();
    let output = child.wait_with_output().await.unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert_eq!(message.lines().count(), 1, "{message}");
    message
}

#[tokio::test]
async fn a_node_refuses_to_start_where_it_cannot_work() {
    let (mut cluster, _) = start(1, &[]).await;
    let busy_address = format!("127.0.0.1:{}", cluster.port(0));
    let file = cluster.node_dir(0).join("identity");
    for (node, flags, expected) in [
        (
            1,
            ["--listen", &busy_address],
            format!("cannot listen on {busy_address}: Address already in use"),
        ),
        (
            1,
            ["--listen", "0.0.0.0:0"],
            "only a loopback address".into(),
        ),
        (
            1,
            ["--http-listen", "0.0.0.0:0"],
            "only a loopback address".into(),
        ),
        (
            1,
            ["--storage", file.to_str().unwrap()],
            format!("cannot use \"{}\"", file.display()),
        ),
        (
            1,
            ["--node", "v_covey_node0001"],
            "node v_covey_node0001 is already running".into(),
        ),
        (0, ["--shards", "4"], "another node is running in it".into()),
    ] {
        let message = refusal(cluster.command(node).args(flags)).await;
        assert!(message.contains(&expected), "{message}");
    }

    cluster.kill([0]).await.unwrap();
    let entry_path = cluster.storage().join("log/00000000000000000001");
    let entry = std::fs::read_to_string(&entry_path).unwrap();
    std::fs::write(&entry_path, entry.replace("covey-log 2", "covey-log 99")).unwrap();
    let message = refusal(&mut cluster.command(0)).await;
    let expected = "has format version 99, and this build reads up to 2";
    assert!(message.contains(expected), "{message}");
}

#[tokio::test]
async fn nodes_of_unlike_protocol_versions_refuse_each_other() {
    const OTHER_VERSION: u16 = 999;
    // The first node advertises an address where another build answers.
    let other_build = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = other_build.local_addr().unwrap().port();
    let advertised = format!("127.0.0.1:{port}");
    let real_address = format!("127.0.0.2:{port}");
    let mut cluster = Cluster::new(COVEY, &[]).unwrap();
    keep_log(&mut cluster, "covey=warn");
    let flags = [
        "--cluster-listen",
        &real_address,
        "--advertise",
        &advertised,
    ];
    cluster.add_node(&flags).await.unwrap();

    let answer_as_other_build = async {
        let (mut caller, _) = other_build.accept().await.unwrap();
        caller.write_u16(OTHER_VERSION).await.unwrap();
        caller
    };
    let mut second_node = cluster.command(1);
    let (message, _caller) = tokio::join!(refusal(&mut second_node), answer_as_other_build);
    let expected = "cannot join node v_covey_node0001: it speaks protocol version 999";
    assert!(message.contains(expected), "{message}");

    let mut greeting = vec![PURPOSE_HEARTBEATS];
    greeting.extend(OTHER_VERSION.to_be_bytes());
    let mut first_node = TcpStream::connect(real_address).await.unwrap();
    first_node.write_all(&greeting).await.unwrap();
    until(|| log_of(&cluster).contains("refused a node: it speaks protocol version 999")).await;
}

#[tokio::test]
async fn each_shells_completions_have_the_commands_and_flags() {
    for shell in ["bash", "fish", "zsh"] {
        let output = Command::new(COVEY)
            .args(["completions", shell])
            .output()
            .await
            .unwrap();
        let script = String::from_utf8(output.stdout).unwrap();
        for word in ["backup", "memory-limit", "http-listen"] {
            assert!(script.contains(word), "{shell} lacks {word}");
        }
    }
}
