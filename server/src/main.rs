//! The `covey` binary: a node, a local cluster of them, or a backup.

mod backup;
mod cli;
mod http;
mod listener;
mod local;
mod machine;
mod node;
mod wire;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use tracing_subscriber::EnvFilter;

use crate::cli::{Cli, Command, LogFormat};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.log_format);
    let outcome = match cli.command {
        Command::Serve(options) => node::serve(options),
        Command::Local(options) => local::run(options, cli.log_format),
        Command::Backup(options) => backup::run(options),
        Command::Completions { shell } => print_completions(shell),
        Command::TpchQueries { scale_factor } => print_tpch_queries(scale_factor),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("covey: {}", error.to_string().replace('\n', " "));
            ExitCode::FAILURE
        }
    }
}

fn start_logging(format: LogFormat) {
    let filter =
        EnvFilter::try_from_env("COVEY_LOG").unwrap_or_else(|_| EnvFilter::new("covey=info"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

fn print_completions(shell: Shell) -> Result<()> {
    // The generator would panic if it wrote to a closed pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "covey", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(())
}

fn print_tpch_queries(scale_factor: f64) -> Result<()> {
    for query in local::sample::queries(scale_factor) {
        writeln!(std::io::stdout(), "{query};")?;
    }
    Ok(())
}
