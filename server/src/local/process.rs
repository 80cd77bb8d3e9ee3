//! Starts and stops the `covey serve` processes of a local cluster.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, Command};
use tokio::task::JoinHandle;

use crate::cli::{Local, LogFormat};
use crate::machine::memory_limit_bytes;
use crate::node::{CONSOLE, READY};

/// How far above a node's port its console's is, by default.
const CONSOLE_PORT_OFFSET: u16 = 3000;
/// The settings of `serve` that would be wrong for these nodes, if they were inherited.
const UNINHERITED_VARIABLES: [&str; 4] = [
    "COVEY_REQUIRE_TLS",
    "COVEY_NODE",
    "COVEY_CLUSTER_LISTEN",
    "COVEY_ADVERTISE",
];

pub(super) struct NodeProcess {
    child: Child,
    /// The node stops when its standard input closes, however this process ends.
    _stdin: Option<ChildStdin>,
    /// The task that passes the node's log on to ours.
    log_forwarder: JoinHandle<io::Result<u64>>,
    pub(super) name: String,
    pub(super) address: SocketAddr,
    pub(super) console_url: String,
}

impl NodeProcess {
    /// Starts the node at `position`, counted from 0, and waits until it takes connections.
    pub(super) async fn start(
        options: &Local,
        log_format: LogFormat,
        position: u16,
    ) -> Result<Self> {
        // In a process group of its own, a node does not see Ctrl-C, and is not reported as having
        // stopped unasked.
        let mut child = serve_command(options, log_format, position)?
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let stdout = child.stdout.take().context("a node has no output")?;
        let stderr = child.stderr.take().context("a node has no output")?;

        let mut lines = BufReader::new(stdout).lines();
        let ready_line = lines.next_line().await?.unwrap_or_default();
        let Some((name, address)) = ready_line.split_once(READY) else {
            bail!("{}", reason_for_failure(stderr).await?);
        };
        let console_line = lines.next_line().await?.unwrap_or_default();
        let Some((_, console_url)) = console_line.split_once(CONSOLE) else {
            bail!("a node has no console");
        };
        Ok(Self {
            log_forwarder: tokio::spawn(forward_log(stderr)),
            _stdin: child.stdin.take(),
            child,
            name: name.into(),
            address: address.parse()?,
            console_url: console_url.into(),
        })
    }

    /// Waits until the node stops, and says that it has.
    pub(super) async fn report_exit(&mut self) -> io::Result<()> {
        let status = self.child.wait().await?;
        eprintln!("covey: {} has stopped ({status})", self.name);
        Ok(())
    }
}

pub(super) async fn kill_all(nodes: &mut [NodeProcess]) -> io::Result<()> {
    // The nodes' reports of losing each other would only alarm.
    for node in nodes.iter() {
        node.log_forwarder.abort();
    }
    for node in nodes.iter_mut() {
        if let Err(error) = node.child.start_kill() {
            tracing::debug!("cannot kill {}: {error}", node.name);
        }
    }
    for node in nodes {
        node.child.wait().await?;
    }
    Ok(())
}

async fn forward_log(mut stderr: ChildStderr) -> io::Result<u64> {
    tokio::io::copy(&mut stderr, &mut tokio::io::stderr()).await
}

async fn reason_for_failure(stderr: ChildStderr) -> io::Result<String> {
    let first_line = BufReader::new(stderr).lines().next_line().await?;
    Ok(match first_line {
        Some(line) => line.trim_start_matches("covey: ").into(),
        None => "a node stopped as it started".into(),
    })
}

fn serve_command(options: &Local, log_format: LogFormat, position: u16) -> Result<Command> {
    let shared = &options.shared;
    let port = nth_port(options.port, position)?;
    let node_dir = options.nodes_dir.join(format!("node{}", position + 1));
    let memory_limit_bytes = memory_limit_bytes(shared.memory_limit, options.nodes.into())?;
    let console_address = console_address(options, position)?;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["serve", "--stop-with-stdin"])
        .env("COVEY_LISTEN", format!("127.0.0.1:{port}"))
        .env("COVEY_HTTP_LISTEN", console_address.to_string())
        .env("COVEY_STORAGE", &shared.storage)
        .env("COVEY_NODE_DIR", node_dir)
        .env("COVEY_SHARDS", shared.shards.to_string())
        .env("COVEY_DATABASE", &shared.database)
        .env("COVEY_MEMORY_LIMIT", memory_limit_bytes.to_string())
        .env("COVEY_LOG_FORMAT", format!("{log_format:?}").to_lowercase());
    if let Some(size) = shared.depot_size {
        command.env("COVEY_DEPOT_SIZE", size.as_u64().to_string());
    }
    if let Some(file) = &shared.password_file {
        command.env("COVEY_PASSWORD_FILE", file);
    }
    for variable in UNINHERITED_VARIABLES {
        command.env_remove(variable);
    }
    Ok(command)
}

/// Gives the port that is `offset` above the first. Port 0 stays 0, and takes any that is free.
fn nth_port(first: u16, offset: u16) -> Result<u16> {
    if first == 0 {
        return Ok(0);
    }
    first
        .checked_add(offset)
        .with_context(|| format!("port {first} is too high for that many nodes"))
}

fn console_address(options: &Local, position: u16) -> Result<SocketAddr> {
    if let Some(first) = options.http_listen {
        let port = nth_port(first.port(), position)?;
        return Ok(SocketAddr::new(first.ip(), port));
    }
    let port = match nth_port(options.port, position + CONSOLE_PORT_OFFSET) {
        Ok(port) if is_free(port) => port,
        _ => 0,
    };
    Ok(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
}

fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
