//! A port that takes only so many connections at a time. Further callers wait to be accepted.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub(crate) struct Listener {
    socket: TcpListener,
    permits: Arc<Semaphore>,
    pub(crate) address: SocketAddr,
}

impl Listener {
    pub(crate) async fn bind(address: &str, max_connections: usize) -> Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .map_err(|cause| anyhow!("cannot listen on {address}: {cause}"))?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            permits: Arc::new(Semaphore::new(max_connections)),
        })
    }

    /// Whether only this machine can reach the port.
    pub(crate) fn is_loopback(&self) -> bool {
        self.address.ip().is_loopback()
    }

    /// Accepts a connection, which counts against the limit until its permit is dropped.
    /// A failure, such as too many open files, is waited out.
    pub(crate) async fn accept(&self) -> Result<(TcpStream, OwnedSemaphorePermit)> {
        let permit = self.permits.clone().acquire_owned().await?;
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => return Ok((stream, permit)),
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}
