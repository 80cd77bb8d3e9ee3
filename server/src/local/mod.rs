//! `covey local`: a cluster of real `serve` processes on this machine.

mod process;
pub(crate) mod sample;

use std::net::SocketAddr;

use anyhow::{Result, anyhow, bail};
use covey_storage::catalog::SUPERUSER;
use covey_storage::log::CommitLog;
use tokio::signal::unix::{SignalKind, signal};
use tokio_postgres::{Client, Config, NoTls};

use self::process::NodeProcess;
use crate::cli::{Local, LogFormat};
use crate::node::READY;
use crate::wire::{message_of, superuser_has_password};

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(options: Local, log_format: LogFormat) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut nodes = Vec::new();
    let outcome = tokio::select! {
        outcome = run_cluster(&options, log_format, &mut nodes) => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    // Every acknowledged commit is durable, so the nodes need no chance to finish.
    process::kill_all(&mut nodes).await?;
    outcome
}

/// Starts the cluster and runs until its last node has stopped. The nodes are kept in `nodes`, so
/// that the caller can stop them whenever this ends.
async fn run_cluster(
    options: &Local,
    log_format: LogFormat,
    nodes: &mut Vec<NodeProcess>,
) -> Result<()> {
    nodes.push(NodeProcess::start(options, log_format, 0).await?);
    let store = covey_storage::communal::open(&options.shared.storage).await?;
    let catalog = CommitLog::open(store, covey_storage::system_clock())
        .await?
        .cached()
        .as_ref()
        .clone();
    let database = &catalog.database().name;
    let member_count = catalog.cluster().nodes().len();
    // Shards that only the other members subscribe to could not be read without them.
    let node_count = options.nodes.max(member_count.try_into()?);
    for position in 1..node_count {
        nodes.push(NodeProcess::start(options, log_format, position).await?);
    }

    let password = options.shared.password()?;
    let can_log_in = password.is_some() || !superuser_has_password(&catalog);
    if can_log_in {
        prepare_database(options, nodes[0].address, database, password)
            .await
            .map_err(|error| anyhow!(message_of(&error)))?;
    } else if options.sample || nodes.len() > member_count {
        bail!(
            "{SUPERUSER} has a password, which new nodes and --sample need: \
            use --password-file or COVEY_PASSWORD"
        );
    }
    print_instructions(options, nodes, database);

    // The others go on without a node that has stopped, as they would in production.
    futures::future::try_join_all(nodes.iter_mut().map(NodeProcess::report_exit)).await?;
    bail!("every node has stopped")
}

/// Spreads the shards over the nodes, and loads the sample if that was asked for.
async fn prepare_database(
    options: &Local,
    address: SocketAddr,
    database: &str,
    password: Option<String>,
) -> Result<(), tokio_postgres::Error> {
    let client = connect(address, database, password).await?;
    client.batch_execute("SELECT rebalance_shards()").await?;
    if options.sample {
        sample::load(&client).await?;
    }
    Ok(())
}

async fn connect(
    address: SocketAddr,
    database: &str,
    password: Option<String>,
) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = Config::new()
        .hostaddr(address.ip())
        .port(address.port())
        .user(SUPERUSER)
        .password(password.unwrap_or_default())
        .dbname(database)
        .connect(NoTls)
        .await?;
    tokio::spawn(connection);
    Ok(client)
}

fn print_instructions(options: &Local, nodes: &[NodeProcess], database: &str) {
    for node in nodes {
        println!("{}{READY}{}", node.name, node.address);
    }
    let first = &nodes[0];
    println!(
        "\nConnect with:\n\n    psql -h {} -p {} -U {SUPERUSER} {database}\n",
        first.address.ip(),
        first.address.port()
    );
    println!("The console is at {}\n", first.console_url);
    println!(
        "Press Ctrl-C to stop. The data stays in {}.",
        options.shared.storage.display()
    );
}
