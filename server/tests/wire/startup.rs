//! What stops a node from starting is said in one line.

use std::process::Stdio;

use tokio::process::Command;

use crate::start;

pub(crate) async fn refusal(command: &mut Command) -> String {
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let _keeps_it_running = child.stdin.take();
    let output = child.wait_with_output().await.unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
    message
}

#[tokio::test]
async fn a_node_refuses_to_start_where_it_cannot_work() {
    let (mut cluster, _) = start(1, &[]).await;
    let busy = format!("127.0.0.1:{}", cluster.port(0));
    let file = cluster.node_dir(0).join("identity");
    for (node, flags, expected) in [
        (1, ["--listen", &busy], format!("cannot listen on {busy}: Address already in use")),
        (1, ["--listen", "0.0.0.0:0"], "only a loopback address".into()),
        (1, ["--storage", file.to_str().unwrap()], format!("cannot use \"{}\"", file.display())),
        (1, ["--node", "v_covey_node0001"], "node v_covey_node0001 is already running".into()),
        (0, ["--shards", "4"], "another node is running in it".into()),
    ] {
        let message = refusal(cluster.command(node).args(flags)).await;
        assert!(message.contains(&expected), "{message}");
    }

    cluster.kill([0]).await.unwrap();
    let entry = cluster.storage().join("log/00000000000000000001");
    std::fs::write(&entry, std::fs::read_to_string(&entry).unwrap().replace("covey-log 1", "covey-log 99")).unwrap();
    let message = refusal(&mut cluster.command(0)).await;
    assert!(message.contains("has format version 99, and this build reads up to 1"), "{message}");
}
