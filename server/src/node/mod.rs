//! A node's life: it joins the cluster, serves clients and other nodes, and keeps up with the log.
//!
//! Queries have runtimes of their own. Accepting, cancelling and heartbeats stay on another,
//! so that a busy node does not look dead.

mod heartbeat;
pub(crate) mod machine;
mod membership;
mod password;
mod peers;
mod upkeep;
mod verdicts;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use covey_engine::Engine;
use covey_engine::cluster::Credentials;
use covey_exec::workload::Resources;
use covey_storage::catalog::{Cluster, Node};
use covey_storage::container::{Budget, Containers};
use covey_storage::depot::{NodeDir, Passes, Warmer};
use covey_storage::log::CommitLog;
use covey_storage::upkeep::TupleMover;
use covey_storage::{Storage, system_clock};
use futures::future::OptionFuture;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::cli::Serve;
use crate::listener::Listener;
use crate::{http, wire};

/// How often an idle node looks for other nodes' commits.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
const DRAIN_PATIENCE: Duration = Duration::from_secs(30);

/// The lines that a node prints once it takes connections. `covey local` reads them.
pub(crate) const READY: &str = " is ready on ";
pub(crate) const CONSOLE: &str = " has its console at ";

pub(crate) fn serve(options: Serve) -> Result<()> {
    // The usual soft limit is lower than the connections that a node takes.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    );
    let queries = machine::query_runtime(0)?;
    let lower: Vec<_> = machine::LOWER_NICENESS
        .into_iter()
        .map(machine::query_runtime)
        .collect::<Result<_, _>>()?;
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
            outcome = run(&options, queries.handle(), &lower, &draining) => outcome,
            _ = interrupt.recv() => Ok(()),
            () = drain_is_cut_short => Ok(()),
            _ = tokio::io::copy(&mut stdin, &mut nowhere), if options.stop_with_stdin => Ok(()),
        }
    });
    lower
        .into_iter()
        .chain([queries, sockets])
        .for_each(Runtime::shutdown_background);
    outcome
}

async fn run(
    options: &Serve,
    queries: &Handle,
    lower: &[Runtime],
    draining: &CancellationToken,
) -> Result<()> {
    let tls = options.tls_cert.as_ref().zip(options.tls_key.as_ref());
    let tls = tls
        .map(|(certificate, key)| wire::Tls::load(certificate, key, options.require_tls))
        .transpose()?;
    let clients = Listener::bind(&options.listen, wire::MAX_LOGGING_IN).await?;
    let peers = Listener::bind(&options.cluster_listen, peers::MAX_UNPROVEN).await?;
    let browsers = options
        .http_listen
        .as_deref()
        .map(|address| Listener::bind(address, http::MAX_CONNECTIONS));
    let browsers = OptionFuture::from(browsers).await.transpose()?;
    let console = browsers.as_ref().map(|own| own.address);
    let exposed = [clients.address, peers.address]
        .into_iter()
        .chain(console)
        .find(|own| !own.ip().is_loopback());
    if peers.address.ip().is_unspecified() && options.advertise.is_none() {
        bail!(
            "--cluster-listen {} is no address that other nodes can call: add --advertise",
            options.cluster_listen
        );
    }
    let store = covey_storage::communal::open(&options.shared.storage).await?;
    let log = CommitLog::open(store.clone(), system_clock()).await?;
    covey_sql::types::datetime::set_clock(log.corrected_clock());
    let node_dir = NodeDir::open(&options.node_dir)?;
    let console_tls = match (&tls, console) {
        (Some(given), _) => Some(given.acceptor.clone()),
        (None, Some(address)) => Some(http::own_certificate(&options.node_dir, address)?.acceptor),
        (None, None) => None,
    };
    let depot = node_dir.depot(options.shared.depot_size.map(|size| size.as_u64()))?;
    let resources = Resources {
        parallelism: std::thread::available_parallelism()?.get(),
        memory_limit_bytes: machine::memory_limit_bytes(options.shared.memory_limit, 1)?,
        spill_folder: node_dir.empty_spill_folder()?,
        lower_runtimes: lower
            .iter()
            .map(|runtime| runtime.handle().clone())
            .collect(),
    };
    machine::choose_page_size(resources.memory_limit_bytes);
    let address = options
        .advertise
        .clone()
        .unwrap_or(peers.address.to_string());
    let me = membership::join(&log, &node_dir, options, address, exposed).await?;

    let storage = Storage::new(
        &me,
        log.clone(),
        Containers::new(store, depot, Budget::within(resources.memory_limit_bytes)),
    );
    let (tuple_mover, passes) = (
        Arc::new(TupleMover::new(storage.clone())),
        Arc::new(Passes::default()),
    );
    let credentials = Credentials::new(log.cached().database(), me.incarnation)?;
    let engine = Engine::new(
        &me,
        storage.clone(),
        tuple_mover.clone(),
        passes.clone(),
        credentials.clone(),
        resources,
    )?;
    let (calls, incoming) = mpsc::unbounded_channel();
    let calls_served = queries.spawn(
        engine
            .clone()
            .serve_peers(UnboundedReceiverStream::new(incoming)),
    );
    tokio::spawn(peers::accept(
        peers,
        credentials.clone(),
        engine.liveness().clone(),
        queries.clone(),
        calls,
    ));

    let mut watcher = heartbeat::Watcher::new(engine.clone(), credentials, me.incarnation);
    watcher.follow(&log.cached()).await;
    engine.adopt_bundled_time_zones().await?;
    let warmer = Warmer::new(storage.clone(), engine.clone(), passes);
    let upkeep = queries.spawn(upkeep::run(
        engine.clone(),
        storage.clone(),
        tuple_mover,
        warmer,
        draining.clone(),
    ));
    let is_console_exposed = console.is_some_and(|address| !address.ip().is_loopback());
    let scheme = if tls.is_some() || is_console_exposed {
        "https"
    } else {
        "http"
    };
    let console = console
        .map(|address| format!("\n{}{CONSOLE}{scheme}://{address}/", me.name))
        .unwrap_or_default();
    // In one write, since a reader may leave after the first line.
    std::io::stdout()
        .write_all(format!("{}{READY}{}{console}\n", me.name, clients.address).as_bytes())?;
    let door = Arc::new(wire::Door {
        engine,
        log: log.clone(),
        tls,
        queries: queries.clone(),
        sessions: TaskTracker::new(),
        draining: draining.clone(),
    });
    tokio::select! {
        outcome = wire::accept_clients(clients, door.clone()) => outcome,
        Some(outcome) = OptionFuture::from(browsers.zip(console_tls).map(|(own, tls)| http::serve(own, tls, door.clone()))) => outcome,
        () = drain(&storage, &door) => Ok(()),
        outcome = calls_served => Ok(outcome??),
        outcome = upkeep => Ok(outcome??),
        outcome = follow_log(&me, &log, watcher, queries, draining) => outcome,
    }
}

/// Once it is asked to, tells the other nodes to stop using this one, and waits for the work that it has.
async fn drain(storage: &Storage, door: &wire::Door) {
    door.draining.cancelled().await;
    let leave = |cluster: &mut Cluster| {
        cluster.mark_down(storage.incarnation, system_clock()());
        Ok(())
    };
    if let Err(error) = storage.change_cluster(leave).await {
        tracing::warn!("cannot tell the other nodes that this one is stopping: {error}");
    }
    door.sessions.close();
    door.sessions.wait().await;
    door.engine.finish_peer_calls().await;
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
        match queries.spawn(async move { log.follow().await }).await? {
            Ok(catalog) if catalog.cluster().node(me.id).is_none() => {
                if !draining.is_cancelled() {
                    tracing::warn!("{} has been removed, and stops", me.name);
                }
                draining.cancel();
            }
            Ok(catalog)
                if catalog
                    .cluster()
                    .node(me.id)
                    .is_some_and(|node| node.incarnation != me.incarnation) =>
            {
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
