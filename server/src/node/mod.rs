//! A node's life: it joins the cluster, serves clients and other nodes, and keeps up with the log.
//!
//! Queries have a runtime of their own. Accepting, cancelling and heartbeats stay on another,
//! so that a busy node does not look dead.

mod heartbeat;
mod membership;
mod upkeep;

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use covey_planner::Engine;
use covey_planner::cluster::{Greeting, Purpose};
use covey_storage::catalog::Node;
use covey_storage::container::Containers;
use covey_storage::depot::NodeDir;
use covey_storage::log::CommitLog;
use covey_storage::upkeep::TupleMover;
use covey_storage::{Storage, system_clock};
use futures::StreamExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::cli::Serve;
use crate::wire;

/// The deepest statement that the parser's limits let through needs this much. Little of it is ever touched.
const STACK_BYTES: usize = 256 << 20;
/// For verified blocks of containers.
const CACHE_BYTES: u64 = 1 << 30;
/// How often an idle node looks for other nodes' commits.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
const GREETING_PATIENCE: Duration = Duration::from_secs(10);

/// The line that a node prints once it takes connections. `covey local` reads it.
pub(crate) const READY: &str = " is ready on ";

pub(crate) fn serve(options: Serve) -> Result<()> {
    let parallelism = std::thread::available_parallelism()?.get();
    let queries =
        Builder::new_multi_thread().enable_all().thread_name("query").thread_stack_size(STACK_BYTES).build()?;
    let sockets = Builder::new_current_thread().enable_all().build()?;
    let outcome = sockets.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (mut stdin, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
        // Every acknowledged commit is durable, so stopping needs no ceremony.
        tokio::select! {
            outcome = run(&options, queries.handle(), parallelism) => outcome,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = tokio::io::copy(&mut stdin, &mut nowhere), if options.stop_with_stdin => Ok(()),
        }
    });
    queries.shutdown_background();
    sockets.shutdown_background();
    outcome
}

async fn run(options: &Serve, queries: &Handle, parallelism: usize) -> Result<()> {
    if options.shared.storage.to_string_lossy().contains("://") {
        bail!("--storage {}: only a folder is supported", options.shared.storage.display());
    }
    let (clients, peers) =
        (listen("--listen", &options.listen).await?, listen("--cluster-listen", &options.cluster_listen).await?);
    let store = covey_storage::communal::open_folder(&options.shared.storage).await?;
    let log = CommitLog::open(store.clone(), system_clock()).await?;
    let node_dir = NodeDir::open(&options.node_dir)?;
    let depot = node_dir.depot(options.shared.depot_size.map(|size| size.as_u64()))?;
    let address = options.advertise.clone().unwrap_or(peers.local_addr()?.to_string());
    let me = membership::join(&log, &node_dir, options, address).await?;

    let storage = Storage::new(&me, log.clone(), Containers::new(store, depot, CACHE_BYTES));
    let tuple_mover = Arc::new(TupleMover::new(storage.clone()));
    let engine = Engine::new(&me, storage.clone(), tuple_mover.clone(), parallelism)?;
    let (calls, incoming) = mpsc::unbounded_channel();
    let incoming = UnboundedReceiverStream::new(incoming).filter_map(async |stream| TcpStream::from_std(stream).ok());
    let calls_served = queries.spawn(engine.clone().serve_peers(incoming));
    let greeting = Greeting { cluster_key: log.cached().database().cluster_key, incarnation: me.incarnation };
    tokio::spawn(accept_peers(peers, greeting, calls));

    let mut watcher = heartbeat::Watcher::new(engine.liveness().clone(), me.incarnation);
    watcher.follow(&log.cached()).await;
    let upkeep = queries.spawn(upkeep::run(storage, tuple_mover, engine.liveness().clone()));
    println!("{}{READY}{}", me.name, clients.local_addr()?);
    tokio::select! {
        () = wire::accept_clients(clients, engine, queries) => Ok(()),
        outcome = calls_served => Ok(outcome??),
        outcome = upkeep => Ok(outcome??),
        outcome = follow_log(&me, &log, watcher, queries) => outcome,
    }
}

async fn listen(flag: &str, address: &str) -> Result<TcpListener> {
    let failed = |cause| anyhow!("cannot listen on {address}: {cause}");
    let addresses: Vec<_> = address.to_socket_addrs().map_err(failed)?.collect();
    if addresses.iter().any(|address| !address.ip().is_loopback()) {
        bail!("{flag} {address}: there are no passwords, so only a loopback address is allowed");
    }
    TcpListener::bind(&addresses[..]).await.map_err(failed)
}

/// Waits out a failure to accept, such as having too many open files.
pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn accept_peers(listener: TcpListener, greeting: Greeting, calls: mpsc::UnboundedSender<std::net::TcpStream>) {
    loop {
        let (mut stream, calls) = (accept(&listener).await, calls.clone());
        tokio::spawn(async move {
            match tokio::time::timeout(GREETING_PATIENCE, greeting.expect(&mut stream)).await?? {
                Some(Purpose::Heartbeats) => heartbeat::send(stream).await?,
                Some(Purpose::Calls) => calls.send(stream.into_std()?)?,
                None => {}
            }
            anyhow::Ok(())
        });
    }
}

/// Ends only if another process has taken this node's place.
async fn follow_log(me: &Node, log: &Arc<CommitLog>, mut watcher: heartbeat::Watcher, queries: &Handle) -> Result<()> {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        let log = log.clone();
        match queries.spawn(async move { log.latest().await }).await? {
            Ok(catalog) if catalog.cluster().node(me.id) != Some(me) => {
                bail!("{}: {}", me.name, covey_storage::Error::Fenced)
            }
            Ok(catalog) => {
                has_warned = false;
                watcher.follow(&catalog).await;
            }
            Err(error) if !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!("cannot read the commit log: {error}")
            }
            Err(_) => {}
        }
    }
}
