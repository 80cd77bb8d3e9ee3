//! The `covey` binary: a node, a local cluster of them, or a backup.

mod backup;
mod cli;
mod http;
mod listener;
mod local;
mod node;
mod wire;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use cli::{Cli, Command, LogFormat};
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Cli {
        command,
        log_format,
    } = Cli::parse();
    let filter =
        EnvFilter::try_from_env("COVEY_LOG").unwrap_or_else(|_| EnvFilter::new("covey=info"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match log_format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }

    let outcome = match command {
        Command::Serve(options) => node::serve(options),
        Command::Local(options) => local::run(options, log_format),
        Command::Backup(options) => backup::run(options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "covey", &mut script);
            std::io::stdout().write_all(&script).map_err(Into::into)
        }
        Command::TpchQueries { scale_factor } => local::sample::queries(scale_factor)
            .iter()
            .try_for_each(|query| Ok(writeln!(std::io::stdout(), "{query};")?)),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("covey: {}", error.to_string().replace('\n', " "));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
