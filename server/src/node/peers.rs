//! Takes other nodes' connections, once they have proved that they are of this database.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use covey_engine::Engine;
use covey_engine::cluster::{Credentials, Liveness, PeerStream, Purpose};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::heartbeat;
use crate::listener::Listener;

pub(super) const MAX_UNAUTHENTICATED: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Starts to serve other nodes: their heartbeats on this runtime, and their calls on the one for
/// queries. Gives the task that serves the calls.
pub(super) fn serve(
    listener: Listener,
    engine: &Arc<Engine>,
    credentials: Credentials,
    queries: &Handle,
) -> JoinHandle<covey_sql::error::Result<()>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let acceptor = Arc::new(Acceptor {
        credentials,
        liveness: engine.liveness().clone(),
        queries: queries.clone(),
        call_streams: sender,
    });
    tokio::spawn(acceptor.accept_all(listener));
    let call_streams = UnboundedReceiverStream::new(receiver);
    queries.spawn(engine.clone().serve_peers(call_streams))
}

struct Acceptor {
    credentials: Credentials,
    liveness: Liveness,
    queries: Handle,
    /// Hands connections for calls to the engine.
    call_streams: mpsc::UnboundedSender<PeerStream>,
}

impl Acceptor {
    async fn accept_all(self: Arc<Self>, listener: Listener) {
        while let Ok((stream, permit)) = listener.accept().await {
            tokio::spawn(self.clone().serve_connection(stream, permit));
        }
    }

    async fn serve_connection(
        self: Arc<Self>,
        mut stream: TcpStream,
        permit: OwnedSemaphorePermit,
    ) -> Result<()> {
        let deadline = Instant::now() + HANDSHAKE_TIMEOUT;
        match timeout_at(deadline, Purpose::read(&mut stream)).await?? {
            Purpose::Heartbeats => {
                let stream = self.authenticate(stream, deadline, permit).await?;
                heartbeat::send(stream, self.liveness.clone()).await?;
            }
            Purpose::Calls => {
                // A socket belongs to the runtime that registered it, so it moves unregistered.
                let stream = stream.into_std()?;
                let handed_over = self.clone().hand_to_engine(stream, deadline, permit);
                self.queries.spawn(handed_over);
            }
        }
        Ok(())
    }

    async fn hand_to_engine(
        self: Arc<Self>,
        stream: std::net::TcpStream,
        deadline: Instant,
        permit: OwnedSemaphorePermit,
    ) -> Result<()> {
        let stream = TcpStream::from_std(stream)?;
        let stream = self.authenticate(stream, deadline, permit).await?;
        self.call_streams.send(stream)?;
        Ok(())
    }

    /// Checks the caller's version and certificate. It holds its permit only until then.
    async fn authenticate(
        &self,
        stream: TcpStream,
        deadline: Instant,
        _permit: OwnedSemaphorePermit,
    ) -> io::Result<PeerStream> {
        let outcome = timeout_at(deadline, self.credentials.accept(stream)).await?;
        if let Err(error) = &outcome
            && error.kind() == io::ErrorKind::Unsupported
        {
            tracing::warn!("refused a node: {error}");
        }
        outcome
    }
}
