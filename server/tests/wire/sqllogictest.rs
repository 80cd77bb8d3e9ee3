use std::path::{Path, PathBuf};

use covey_slt::{Target, run_file};

use crate::start;

pub(crate) fn files(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../slt")
        .join(folder);
    let files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    files
}

pub(crate) async fn assert_passes(target: &Target, file: &Path) {
    let report = run_file(target, file).await.unwrap();
    assert!(
        report.failures.is_empty() && report.passed > 0,
        "{}",
        report.failures.join("\n")
    );
}

async fn run_all(node_count: usize, is_forced: bool, flags: &[&str]) {
    for file in [files("standard"), files("covey")].concat() {
        let (cluster, _) = start(node_count, flags).await;
        assert_passes(
            &Target {
                servers: (0..node_count).map(|node| cluster.config(node)).collect(),
                is_forced,
            },
            &file,
        )
        .await;
    }
}

#[tokio::test]
async fn on_one_node() {
    run_all(1, false, &[]).await;
}

#[tokio::test]
async fn on_one_node_with_no_depot() {
    run_all(1, false, &["--depot-size", "0"]).await;
}

#[tokio::test]
async fn on_three_nodes() {
    run_all(3, false, &[]).await;
}

#[tokio::test]
async fn on_three_nodes_through_the_distributed_path() {
    run_all(3, true, &[]).await;
}
