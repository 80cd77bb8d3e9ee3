//! A node's life: it joins the cluster, serves clients and other nodes, and keeps up with the log.
//!
//! Queries have runtimes of their own. Accepting, cancelling and heartbeats stay on another,
//! so that a busy node does not look dead.

mod heartbeat;
mod membership;
mod password;
mod peers;
mod ports;
mod shutdown;
mod upkeep;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use covey_engine::Engine;
use covey_engine::cluster::Credentials;
use covey_exec::workload::Resources;
use covey_sql::types::STORED_TEXT;
use covey_storage::catalog::Node;
use covey_storage::container::{Budget, Containers};
use covey_storage::depot::NodeDir;
use covey_storage::log::CommitLog;
use covey_storage::upkeep::{Passes, TupleMover, Warmer};
use covey_storage::{Storage, system_clock};
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::heartbeat::Watcher;
use self::ports::Ports;
pub(crate) use self::ports::{CONSOLE, READY};
use crate::cli::Serve;
use crate::listener::Listener;
use crate::wire::{Server, Tls};
use crate::{http, machine, wire};

/// How often an idle node looks for other nodes' commits.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

/// Runs a node until it fails or is asked to stop.
pub(crate) fn serve(options: Serve) -> Result<()> {
    machine::raise_open_file_limit();
    let runtimes = Runtimes::start()?;
    let draining = CancellationToken::new();
    let outcome = runtimes.sockets.block_on(async {
        // The signal handlers are in place before the node does anything.
        let signals = shutdown::Signals::listen()?;
        // Every acknowledged commit is durable, so a node may stop at any point.
        tokio::select! {
            outcome = run(&options, &runtimes, &draining) => outcome,
            () = signals.wait_for_stop(&draining) => Ok(()),
            () = shutdown::wait_for_end_of_stdin(), if options.stop_with_stdin => Ok(()),
        }
    });
    runtimes.shut_down();
    outcome
}

struct Runtimes {
    queries: Runtime,
    /// The runtimes for the resource pools below the highest priority.
    lower_priority_queries: Vec<Runtime>,
    sockets: Runtime,
}

impl Runtimes {
    fn start() -> Result<Self> {
        let queries = machine::query_runtime(0)?;
        let mut lower_priority_queries = Vec::new();
        for niceness in machine::LOWER_PRIORITY_NICENESS {
            lower_priority_queries.push(machine::query_runtime(niceness)?);
        }
        Ok(Self {
            queries,
            lower_priority_queries,
            sockets: Builder::new_current_thread().enable_all().build()?,
        })
    }

    /// Ends the runtimes without waiting for their work.
    fn shut_down(self) {
        for runtime in self.lower_priority_queries {
            runtime.shutdown_background();
        }
        self.queries.shutdown_background();
        self.sockets.shutdown_background();
    }
}

async fn run(options: &Serve, runtimes: &Runtimes, draining: &CancellationToken) -> Result<()> {
    let queries = runtimes.queries.handle();

    // Whatever is wrong with the flags or the machine shows before the node joins the cluster.
    let tls = load_tls(options)?;
    let ports = Ports::bind(options).await?;
    let store = covey_storage::communal::open(&options.shared.storage).await?;
    let log = CommitLog::open(store.clone(), system_clock()).await?;
    covey_sql::types::datetime::set_clock(log.corrected_clock());
    let node_dir = NodeDir::open(&options.node_dir)?;
    let console_tls = console_tls(options, tls.as_ref(), &ports)?;
    let depot = node_dir.depot(options.shared.depot_size.map(|size| size.as_u64()))?;
    let resources = resources(options, &node_dir, runtimes)?;
    machine::choose_page_size(resources.memory_limit_bytes);

    let me = membership::join(&log, &node_dir, options, &ports).await?;
    let announcement = ports.announcement(&me.name, tls.is_some());

    let budget = Budget::within(resources.memory_limit_bytes);
    let containers = Containers::new(store, depot, budget, STORED_TEXT);
    let storage = Storage::new(&me, log.clone(), containers);
    let tuple_mover = Arc::new(TupleMover::new(storage.clone()));
    let passes = Arc::new(Passes::default());
    let credentials = Credentials::new(log.cached().database(), me.incarnation)?;
    let engine = Engine::new(
        &me,
        storage.clone(),
        tuple_mover.clone(),
        passes.clone(),
        credentials.clone(),
        resources,
        covey_engine::function_registry().clone(),
    )?;

    let peer_calls = peers::serve(ports.peers, &engine, credentials.clone(), queries);
    let mut watcher = Watcher::new(engine.clone(), credentials, me.incarnation);
    let first_contacts = watcher.follow(&log.cached());
    futures::future::join_all(first_contacts).await;
    // Reading the rules takes a while, and this thread must go on sending heartbeats.
    let adopter = engine.clone();
    queries
        .spawn(async move {
            let functions = covey_engine::function_registry();
            adopter.upgrade_from_format_1(functions).await?;
            adopter.adopt_bundled_time_zones().await
        })
        .await??;
    let warmer = Warmer::new(storage.clone(), engine.clone(), passes);
    let upkeep = queries.spawn(upkeep::run(
        engine.clone(),
        storage.clone(),
        tuple_mover,
        warmer,
        draining.clone(),
    ));

    ports::announce(&announcement)?;
    let server = Arc::new(Server {
        engine,
        log,
        tls,
        requires_tls: options.require_tls,
        queries: queries.clone(),
        sessions: TaskTracker::new(),
        draining: draining.clone(),
    });
    tokio::select! {
        outcome = wire::accept_clients(ports.clients, server.clone()) => outcome,
        outcome = serve_http(ports.http, console_tls, server.clone()) => outcome,
        () = shutdown::drain_when_asked(&storage, &server) => Ok(()),
        outcome = peer_calls => Ok(outcome??),
        outcome = upkeep => Ok(outcome??),
        outcome = follow_log(&me, &server, watcher) => outcome,
    }
}

fn load_tls(options: &Serve) -> Result<Option<Tls>> {
    match (&options.tls_cert, &options.tls_key) {
        (Some(certificate_file), Some(key_file)) => Tls::load(certificate_file, key_file).map(Some),
        _ => Ok(None),
    }
}

/// The console, if there is one, shows the certificate that was given, or else the node's own.
fn console_tls(options: &Serve, given: Option<&Tls>, ports: &Ports) -> Result<Option<TlsAcceptor>> {
    let Some(listener) = &ports.http else {
        return Ok(None);
    };
    let acceptor = match given {
        Some(tls) => tls.acceptor.clone(),
        None => http::self_signed_certificate(&options.node_dir, listener.address)?.acceptor,
    };
    Ok(Some(acceptor))
}

fn resources(options: &Serve, node_dir: &NodeDir, runtimes: &Runtimes) -> Result<Resources> {
    let lower_runtimes = runtimes.lower_priority_queries.iter().map(Runtime::handle);
    Ok(Resources {
        parallelism: std::thread::available_parallelism()?.get(),
        memory_limit_bytes: machine::memory_limit_bytes(options.shared.memory_limit, 1)?,
        spill_folder: node_dir.empty_spill_folder()?,
        lower_runtimes: lower_runtimes.cloned().collect(),
    })
}

/// Serves HTTP, or waits for ever if the node has no port for it.
async fn serve_http(
    listener: Option<Listener>,
    tls: Option<TlsAcceptor>,
    server: Arc<Server>,
) -> Result<()> {
    match listener.zip(tls) {
        Some((listener, tls)) => http::serve(listener, tls, server).await,
        None => std::future::pending().await,
    }
}

/// Keeps up with other nodes' commits, and ends only if another process has replaced this node.
/// A node that has been removed starts to drain.
async fn follow_log(me: &Node, server: &Server, mut watcher: Watcher) -> Result<()> {
    let mut has_warned = false;
    loop {
        tokio::time::sleep(FOLLOW_INTERVAL).await;
        let log = server.log.clone();
        let followed = server.queries.spawn(async move { log.follow().await });
        let catalog = match followed.await? {
            Ok(catalog) => catalog,
            Err(error) => {
                if !has_warned {
                    tracing::warn!("cannot read the commit log: {error}");
                    has_warned = true;
                }
                continue;
            }
        };
        match catalog.cluster().node(me.id) {
            None if server.draining.is_cancelled() => {}
            None => {
                tracing::warn!("{} has been removed, and stops", me.name);
                server.draining.cancel();
            }
            Some(member) if member.incarnation != me.incarnation => {
                bail!("{}: {}", me.name, covey_storage::Error::Fenced)
            }
            Some(_) => {
                has_warned = false;
                watcher.follow(&catalog);
            }
        }
    }
}
