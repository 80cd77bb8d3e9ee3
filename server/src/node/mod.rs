//! A node's life: it joins the cluster, serves clients and other nodes, and keeps up with the log.
//!
//! Queries have a runtime of their own. Accepting, cancelling and heartbeats stay on another,
//! so that a busy node does not look dead.

mod heartbeat;
mod membership;
mod upkeep;
mod verdicts;

use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use covey_planner::Engine;
use covey_planner::cluster::{Greeting, Liveness, Purpose};
use covey_storage::catalog::{Cluster, Node};
use covey_storage::container::Containers;
use covey_storage::depot::{NodeDir, Passes, Warmer};
use covey_storage::log::CommitLog;
use covey_storage::upkeep::TupleMover;
use covey_storage::{Storage, system_clock};
use futures::StreamExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cli::Serve;
use crate::wire;

/// The deepest statement that the parser's limits let through needs this much. Little of it is ever touched.
const STACK_BYTES: usize = 256 << 20;
/// For verified blocks of containers.
const CACHE_BYTES: u64 = 1 << 30;
/// How often an idle node looks for other nodes' commits.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
const GREETING_PATIENCE: Duration = Duration::from_secs(10);
const DRAIN_PATIENCE: Duration = Duration::from_secs(30);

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
        let draining = CancellationToken::new();
        let drain_is_cut_short = async {
            tokio::select! { _ = terminate.recv() => draining.cancel(), () = draining.cancelled() => {} }
            _ = tokio::time::timeout(DRAIN_PATIENCE, terminate.recv()).await;
        };
        // Every acknowledged commit is durable, so a node may stop at any point.
        tokio::select! {
            outcome = run(&options, queries.handle(), parallelism, &draining) => outcome,
            _ = interrupt.recv() => Ok(()),
            () = drain_is_cut_short => Ok(()),
            _ = tokio::io::copy(&mut stdin, &mut nowhere), if options.stop_with_stdin => Ok(()),
        }
    });
    queries.shutdown_background();
    sockets.shutdown_background();
    outcome
}

async fn run(options: &Serve, queries: &Handle, parallelism: usize, draining: &CancellationToken) -> Result<()> {
    let (clients, peers) =
        (listen("--listen", &options.listen).await?, listen("--cluster-listen", &options.cluster_listen).await?);
    let store = covey_storage::communal::open(&options.shared.storage).await?;
    let log = CommitLog::open(store.clone(), system_clock()).await?;
    let node_dir = NodeDir::open(&options.node_dir)?;
    let depot = node_dir.depot(options.shared.depot_size.map(|size| size.as_u64()))?;
    let address = options.advertise.clone().unwrap_or(peers.local_addr()?.to_string());
    let me = membership::join(&log, &node_dir, options, address).await?;

    let storage = Storage::new(&me, log.clone(), Containers::new(store, depot, CACHE_BYTES));
    let (tuple_mover, passes) = (Arc::new(TupleMover::new(storage.clone())), Arc::new(Passes::default()));
    let engine = Engine::new(&me, storage.clone(), tuple_mover.clone(), passes.clone(), parallelism)?;
    let (calls, incoming) = mpsc::unbounded_channel();
    let incoming = UnboundedReceiverStream::new(incoming).filter_map(async |stream| TcpStream::from_std(stream).ok());
    let calls_served = queries.spawn(engine.clone().serve_peers(incoming));
    let greeting = Greeting { cluster_key: log.cached().database().cluster_key, incarnation: me.incarnation };
    tokio::spawn(accept_peers(peers, greeting, engine.liveness().clone(), calls));

    let mut watcher = heartbeat::Watcher::new(engine.clone(), me.incarnation);
    watcher.follow(&log.cached()).await;
    let warmer = Warmer::new(storage.clone(), engine.clone(), passes);
    let upkeep = queries.spawn(upkeep::run(engine.clone(), storage.clone(), tuple_mover, warmer, draining.clone()));
    println!("{}{READY}{}", me.name, clients.local_addr()?);
    let sessions = wire::Sessions { running: TaskTracker::new(), draining: draining.clone() };
    tokio::select! {
        () = wire::accept_clients(clients, engine.clone(), queries, sessions.clone()) => Ok(()),
        () = drain(&engine, &storage, &sessions) => Ok(()),
        outcome = calls_served => Ok(outcome??),
        outcome = upkeep => Ok(outcome??),
        outcome = follow_log(&me, &log, watcher, queries, draining) => outcome,
    }
}

/// Once it is asked to, tells the other nodes to stop using this one, and waits for the work that it has.
async fn drain(engine: &Engine, storage: &Storage, sessions: &wire::Sessions) {
    sessions.draining.cancelled().await;
    let leave = |cluster: &mut Cluster| {
        cluster.mark_down(storage.incarnation, system_clock()());
        Ok(())
    };
    if let Err(error) = storage.change_cluster(leave).await {
        tracing::warn!("cannot tell the other nodes that this one is stopping: {error}");
    }
    sessions.running.close();
    sessions.running.wait().await;
    engine.finish_peer_calls().await;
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

async fn accept_peers(
    listener: TcpListener,
    greeting: Greeting,
    liveness: Liveness,
    calls: mpsc::UnboundedSender<std::net::TcpStream>,
) {
    loop {
        let (mut stream, liveness, calls) = (accept(&listener).await, liveness.clone(), calls.clone());
        tokio::spawn(async move {
            match tokio::time::timeout(GREETING_PATIENCE, greeting.expect(&mut stream)).await?? {
                Some(Purpose::Heartbeats) => heartbeat::send(stream, liveness).await?,
                Some(Purpose::Calls) => calls.send(stream.into_std()?)?,
                None => {}
            }
            anyhow::Ok(())
        });
    }
}

/// Ends only if another process has taken this node's place. A node that has been removed starts to drain.
async fn follow_log(
    me: &Node,
    log: &Arc<CommitLog>,
    mut watcher: heartbeat::Watcher,
    queries: &Handle,
    draining: &CancellationToken,
) -> Result<()> {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        let log = log.clone();
        match queries.spawn(async move { log.latest().await }).await? {
            Ok(catalog) if catalog.cluster().node(me.id).is_none() => {
                if !draining.is_cancelled() {
                    tracing::warn!("{} has been removed, and stops", me.name);
                }
                draining.cancel();
            }
            Ok(catalog) if catalog.cluster().node(me.id).is_some_and(|node| node.incarnation != me.incarnation) => {
                bail!("{}: {}", me.name, covey_storage::Error::Fenced)
            }
            Ok(catalog) => {
                has_warned = false;
                _ = watcher.follow(&catalog);
            }
            Err(error) if !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!("cannot read the commit log: {error}")
            }
            Err(_) => {}
        }
    }
}
