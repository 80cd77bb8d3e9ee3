//! A port that takes only so many connections at a time. Further callers wait to be accepted.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Listener {
    socket: TcpListener,
    places: Arc<Semaphore>,
    pub(crate) address: SocketAddr,
}

impl Listener {
    pub(crate) async fn bind(address: &str, place_count: usize) -> Result<Self> {
        let socket = TcpListener::bind(address)
            .await
            .map_err(|cause| anyhow!("cannot listen on {address}: {cause}"))?;
        Ok(Self {
            address: socket.local_addr()?,
            socket,
            places: Arc::new(Semaphore::new(place_count)),
        })
    }

    /// The connection keeps its place until the permit is dropped. Waits out a failure, such as too many open files.
    pub(crate) async fn accept(&self) -> Result<(TcpStream, OwnedSemaphorePermit)> {
        let place = self.places.clone().acquire_owned().await?;
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => return Ok((stream, place)),
                Err(error) => tracing::warn!("cannot accept a connection: {error}"),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
