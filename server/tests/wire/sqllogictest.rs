//! Runs the sqllogictest files of `slt/`, each on a new cluster.

use std::path::{Path, PathBuf};

use covey_slt::{Target, run_file};

use crate::start;

/// Lists the files in one folder of `slt/`.
pub(crate) fn files(folder: &str) -> Vec<PathBuf> {
    let slt = Path::new(env!("CARGO_MANIFEST_DIR")).join("../slt");
    let entries = slt.join(folder).read_dir().unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    files
}

pub(crate) async fn assert_passes(target: &Target, file: &Path) {
    let report = run_file(target, file).await.unwrap();
    assert!(report.failures.is_empty(), "{}", report.failures.join("\n"));
    assert!(report.passed > 0, "{} checks nothing", file.display());
}

/// The planner either chooses which queries to distribute, or is made to distribute them all.
#[derive(Clone, Copy, PartialEq)]
enum Distribution {
    Planned,
    Forced,
}

async fn run_all(node_count: usize, distribution: Distribution, flags: &[&str]) {
    for file in [files("standard"), files("covey")].concat() {
        let (cluster, _) = start(node_count, flags).await;
        let target = Target {
            servers: (0..node_count).map(|node| cluster.config(node)).collect(),
            is_forced: distribution == Distribution::Forced,
        };
        assert_passes(&target, &file).await;
    }
}

#[tokio::test]
async fn on_one_node() {
    run_all(1, Distribution::Planned, &[]).await;
}

#[tokio::test]
async fn on_one_node_with_no_depot() {
    run_all(1, Distribution::Planned, &["--depot-size", "0"]).await;
}

#[tokio::test]
async fn on_three_nodes() {
    run_all(3, Distribution::Planned, &[]).await;
}

#[tokio::test]
async fn on_three_nodes_through_the_distributed_path() {
    run_all(3, Distribution::Forced, &[]).await;
}
