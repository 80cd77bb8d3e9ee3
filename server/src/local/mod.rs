//! `covey local`: a cluster of real `serve` processes on this machine.

pub(crate) mod sample;

use std::net::SocketAddr;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use covey_storage::catalog::SUPERUSER;
use covey_storage::log::CommitLog;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_postgres::{Client, NoTls};

use crate::cli::{Local, LogFormat};
use crate::node::machine::memory_limit_bytes;
use crate::node::{CONSOLE, READY};
use crate::wire::superuser_has_password;

const CONSOLE_PORT_OFFSET: u16 = 3000;

struct Process {
    child: Child,
    /// The node stops when this closes, however this process ends.
    _stdin: Option<ChildStdin>,
    /// Passes the node's log on to ours.
    log: JoinHandle<std::io::Result<u64>>,
    name: String,
    address: SocketAddr,
    console: String,
}

pub(crate) fn run(options: Local, log_format: LogFormat) -> Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let (mut interrupt, mut terminate) = (
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            );
            let mut nodes = Vec::new();
            let outcome = tokio::select! {
                outcome = run_cluster(&options, log_format, &mut nodes) => outcome,
                _ = interrupt.recv() => Ok(()),
                _ = terminate.recv() => Ok(()),
            };
            // Every acknowledged commit is durable, and the nodes' reports of losing each other would only alarm.
            nodes.iter().for_each(|node| node.log.abort());
            nodes
                .iter_mut()
                .for_each(|node| drop(node.child.start_kill()));
            for node in &mut nodes {
                node.child.wait().await?;
            }
            outcome
        })
}

async fn run_cluster(
    options: &Local,
    log_format: LogFormat,
    nodes: &mut Vec<Process>,
) -> Result<()> {
    nodes.push(start_node(options, log_format, 0).await?);
    let store = covey_storage::communal::open(&options.shared.storage).await?;
    let catalog = CommitLog::open(store, covey_storage::system_clock())
        .await?
        .cached()
        .as_ref()
        .clone();
    let (database, member_count) = (&catalog.database().name, catalog.cluster().nodes().len());
    // Shards that only the other members subscribe to could not be read without them.
    for position in 1..options.nodes.max(member_count.try_into()?) {
        nodes.push(start_node(options, log_format, position).await?);
    }

    let (first, password) = (nodes[0].address, options.shared.password()?);
    if password.is_some() || !superuser_has_password(&catalog) {
        let client = connect(first, database, password).await.map_err(describe)?;
        client
            .batch_execute("SELECT rebalance_shards()")
            .await
            .map_err(describe)?;
        if options.sample {
            sample::load(&client).await.map_err(describe)?;
        }
    } else if options.sample || nodes.len() > member_count {
        bail!(
            "{SUPERUSER} has a password, which new nodes and --sample need: use --password-file or COVEY_PASSWORD"
        );
    }

    for node in nodes.iter() {
        println!("{}{READY}{}", node.name, node.address);
    }
    println!(
        "\nConnect with:\n\n    psql -h {} -p {} -U {SUPERUSER} {database}\n",
        first.ip(),
        first.port()
    );
    println!("The console is at {}\n", nodes[0].console);
    println!(
        "Press Ctrl-C to stop. The data stays in {}.",
        options.shared.storage.display()
    );
    // The others go on without a node that has stopped, as they would in production.
    let watch = nodes.iter_mut().map(async |node| {
        node.child
            .wait()
            .await
            .map(|status| eprintln!("covey: {} has stopped ({status})", node.name))
    });
    futures::future::try_join_all(watch).await?;
    bail!("every node has stopped")
}

/// Port 0 takes any that is free, for each node.
fn nth_port(first: u16, position: u16) -> Result<u16> {
    if first == 0 {
        Ok(0)
    } else {
        first
            .checked_add(position)
            .with_context(|| format!("port {first} is too high for that many nodes"))
    }
}

fn console_address(options: &Local, position: u16) -> Result<SocketAddr> {
    if let Some(first) = options.http_listen {
        return Ok(SocketAddr::new(
            first.ip(),
            nth_port(first.port(), position)?,
        ));
    }
    let on_loopback = |port| SocketAddr::from(([127, 0, 0, 1], port));
    let usual = nth_port(options.port, position + CONSOLE_PORT_OFFSET).map(on_loopback);
    Ok(usual
        .ok()
        .filter(|&usual| std::net::TcpListener::bind(usual).is_ok())
        .unwrap_or(on_loopback(0)))
}

async fn start_node(options: &Local, log_format: LogFormat, position: u16) -> Result<Process> {
    let port = nth_port(options.port, position)?;
    let shared = &options.shared;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["serve", "--stop-with-stdin"])
        .env("COVEY_LISTEN", format!("127.0.0.1:{port}"));
    command.env("COVEY_STORAGE", &shared.storage).env(
        "COVEY_NODE_DIR",
        options.nodes_dir.join(format!("node{}", position + 1)),
    );
    command
        .env("COVEY_SHARDS", shared.shards.to_string())
        .env("COVEY_DATABASE", &shared.database);
    let memory_bytes = memory_limit_bytes(shared.memory_limit, options.nodes.into())?;
    command
        .env("COVEY_MEMORY_LIMIT", memory_bytes.to_string())
        .env("COVEY_LOG_FORMAT", format!("{log_format:?}").to_lowercase());
    command.env(
        "COVEY_HTTP_LISTEN",
        console_address(options, position)?.to_string(),
    );
    command.envs(
        shared
            .depot_size
            .map(|size| ("COVEY_DEPOT_SIZE", size.as_u64().to_string())),
    );
    command
        .envs(
            shared
                .password_file
                .iter()
                .map(|file| ("COVEY_PASSWORD_FILE", file)),
        )
        .env_remove("COVEY_REQUIRE_TLS");
    command
        .env_remove("COVEY_NODE")
        .env_remove("COVEY_CLUSTER_LISTEN")
        .env_remove("COVEY_ADVERTISE");
    // In a group of its own, a node does not see Ctrl-C, and is not reported as having stopped unasked.
    let mut child = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;

    let (stdout, mut stderr) = child
        .stdout
        .take()
        .zip(child.stderr.take())
        .context("a node has no output")?;
    let mut lines = BufReader::new(stdout).lines();
    let line = lines.next_line().await?.unwrap_or_default();
    let Some((name, address)) = line.split_once(READY) else {
        let reason = BufReader::new(stderr)
            .lines()
            .next_line()
            .await?
            .unwrap_or_else(|| "a node stopped as it started".into());
        bail!("{}", reason.trim_start_matches("covey: "));
    };
    let console = lines
        .next_line()
        .await?
        .and_then(|line| Some(line.split_once(CONSOLE)?.1.into()))
        .context("a node has no console")?;
    let log =
        tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::stderr()).await });
    Ok(Process {
        log,
        _stdin: child.stdin.take(),
        child,
        name: name.into(),
        address: address.parse()?,
        console,
    })
}

async fn connect(
    address: SocketAddr,
    database: &str,
    password: Option<String>,
) -> Result<Client, tokio_postgres::Error> {
    let mut config = tokio_postgres::Config::new();
    config.password(password.unwrap_or_default());
    let (client, connection) = config
        .hostaddr(address.ip())
        .port(address.port())
        .user(SUPERUSER)
        .dbname(database)
        .connect(NoTls)
        .await?;
    tokio::spawn(connection);
    Ok(client)
}

fn describe(error: tokio_postgres::Error) -> anyhow::Error {
    anyhow::Error::msg(crate::wire::message_of(&error))
}
