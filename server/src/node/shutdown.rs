//! How a node stops: at once on SIGINT, and after draining its work on SIGTERM.

use std::io;
use std::time::Duration;

use covey_storage::catalog::Cluster;
use covey_storage::{Storage, system_clock};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::wire::Server;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Starts the drain on SIGTERM, and returns when the node must stop whatever it is doing.
    pub(super) async fn wait_for_stop(mut self, draining: &CancellationToken) {
        tokio::select! {
            _ = self.interrupt.recv() => return,
            _ = self.terminate.recv() => draining.cancel(),
            () = draining.cancelled() => {}
        }
        // Another signal cuts the drain short.
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            () = tokio::time::sleep(DRAIN_TIMEOUT) => {}
        }
    }
}

pub(super) async fn wait_for_end_of_stdin() {
    if let Err(error) = tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await {
        tracing::debug!("cannot read standard input: {error}");
    }
}

/// Waits for the drain to start, tells the other nodes to stop using this one, and then waits for
/// the work that it has.
pub(super) async fn drain_when_asked(storage: &Storage, server: &Server) {
    server.draining.cancelled().await;
    let leave = |cluster: &mut Cluster| {
        cluster.mark_down(storage.incarnation, system_clock()());
        Ok(())
    };
    if let Err(error) = storage.change_cluster(leave).await {
        tracing::warn!("cannot tell the other nodes that this one is stopping: {error}");
    }
    server.sessions.close();
    server.sessions.wait().await;
    server.engine.finish_peer_calls().await;
}
