use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use covey_slt::{Cluster, Target, run_file};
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
    let (options, mut has_failures) = (Options::parse(), false);
    for file in &options.files {
        let cluster = match &options.covey {
            Some(binary) => Some(Cluster::start(binary, options.nodes.into(), &[]).await?),
            None => None,
        };
        let started = cluster
            .iter()
            .flat_map(|cluster| (0..options.nodes.into()).map(|node| cluster.config(node)));
        let target = Target {
            servers: started.chain(options.connect.clone()).collect(),
            is_forced: options.force_distributed,
        };
        let report = run_file(&target, file).await?;
        report
            .failures
            .iter()
            .for_each(|failure| println!("{failure}"));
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
