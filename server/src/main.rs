//! The `covey` binary: a node, or a local cluster of them.

mod cli;
mod local;
mod node;
mod wire;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::Parser;
use cli::Command;
use tracing_subscriber::EnvFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let filter = EnvFilter::try_from_env("COVEY_LOG").unwrap_or_else(|_| EnvFilter::new("covey=info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();

    let outcome = match Command::parse() {
        Command::Serve(options) => node::serve(options),
        Command::Local(options) => local::run(options),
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
