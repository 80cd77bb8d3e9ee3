//! The command line that runs sqllogictest files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use covey_slt::{Cluster, Report, Target, run_file};
use tokio_postgres::Config;

/// Runs sqllogictest files against a running server, or each on a cluster of its own.
#[derive(Parser)]
struct Options {
    /// A running server, such as "host=127.0.0.1 port=5433 user=dbadmin dbname=covey"
    #[arg(
        long,
        value_name = "CONNECTION",
        required_unless_present = "covey",
        conflicts_with = "covey"
    )]
    connect: Option<Config>,
    /// The covey binary with which to start a new cluster for each file
    #[arg(long, value_name = "PATH")]
    covey: Option<PathBuf>,
    /// How many nodes that cluster has
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    nodes: u8,
    /// Send even tiny tables through the distributed path
    #[arg(long)]
    force_distributed: bool,
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let mut has_failures = false;
    for file in &options.files {
        let report = run(&options, file).await?;
        for failure in &report.failures {
            println!("{failure}");
        }
        println!(
            "{}: {} passed, {} failed",
            file.display(),
            report.passed,
            report.failures.len()
        );
        has_failures |= !report.failures.is_empty();
    }
    Ok(if has_failures {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Runs one file, on the server that was named or on a cluster that lasts as long as the run.
async fn run(options: &Options, file: &Path) -> Result<Report> {
    let mut target = Target {
        servers: Vec::new(),
        is_forced: options.force_distributed,
    };
    if let Some(server) = &options.connect {
        target.servers.push(server.clone());
    }
    let Some(binary) = &options.covey else {
        return run_file(&target, file).await;
    };
    let node_count = usize::from(options.nodes);
    let cluster = Cluster::start(binary, node_count, &[]).await?;
    for node in 0..node_count {
        target.servers.push(cluster.config(node));
    }
    run_file(&target, file).await
}
