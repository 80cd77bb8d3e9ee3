//! What stops a node from starting is said in one line.

use std::process::Stdio;

use covey_slt::Cluster;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::{COVEY, log_of, start, until};

pub(crate) async fn refusal(command: &mut Command) -> String {
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let _keeps_it_running = child.stdin.take();
    let output = child.wait_with_output().await.unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(
        (output.status.code(), message.lines().count()),
        (Some(1), 1),
        "{message}"
    );
    message
}

#[tokio::test]
async fn a_node_refuses_to_start_where_it_cannot_work() {
    let (mut cluster, _) = start(1, &[]).await;
    let busy = format!("127.0.0.1:{}", cluster.port(0));
    let file = cluster.node_dir(0).join("identity");
    for (node, flags, expected) in [
        (
            1,
            ["--listen", &busy],
            format!("cannot listen on {busy}: Address already in use"),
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
    let entry = cluster.storage().join("log/00000000000000000001");
    std::fs::write(
        &entry,
        std::fs::read_to_string(&entry)
            .unwrap()
            .replace("covey-log 2", "covey-log 99"),
    )
    .unwrap();
    let message = refusal(&mut cluster.command(0)).await;
    assert!(
        message.contains("has format version 99, and this build reads up to 2"),
        "{message}"
    );
}

#[tokio::test]
async fn nodes_of_unlike_protocol_versions_refuse_each_other() {
    // The first node is called at this address, where another build answers.
    let other_build = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (advertised, own) = (
        other_build.local_addr().unwrap(),
        format!("127.0.0.2:{}", other_build.local_addr().unwrap().port()),
    );
    let mut cluster = Cluster::new(COVEY, &[]).unwrap();
    (cluster.environment, cluster.log) = (
        vec![("COVEY_LOG", "covey=warn".into())],
        Some(cluster.storage().with_file_name("log")),
    );
    cluster
        .add_node(&[
            "--cluster-listen",
            &own,
            "--advertise",
            &advertised.to_string(),
        ])
        .await
        .unwrap();
    let answer = async {
        let (mut caller, _) = other_build.accept().await.unwrap();
        caller.write_u16(999).await.map(|()| caller).unwrap()
    };
    let mut second = cluster.command(1);
    let (message, _caller) = tokio::join!(refusal(&mut second), answer);
    assert!(
        message.contains("cannot join node v_covey_node0001: it speaks protocol version 999"),
        "{message}"
    );

    let mut called = TcpStream::connect(own).await.unwrap();
    called
        .write_all(&[&[1][..], &999_u16.to_be_bytes()].concat())
        .await
        .unwrap();
    until(|| log_of(&cluster).contains("refused a node: it speaks protocol version 999")).await;
}

#[tokio::test]
async fn each_shells_completions_have_the_commands_and_flags() {
    for shell in ["bash", "fish", "zsh"] {
        let script = String::from_utf8(
            Command::new(COVEY)
                .args(["completions", shell])
                .output()
                .await
                .unwrap()
                .stdout,
        )
        .unwrap();
        assert!(
            ["backup", "memory-limit", "http-listen"]
                .iter()
                .all(|word| script.contains(word)),
            "{shell}"
        );
    }
}
