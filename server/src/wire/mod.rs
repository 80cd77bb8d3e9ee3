//! PostgreSQL's wire protocol. `pgwire` encodes and decodes the messages, and the loop around them is ours.

mod authentication;
mod connection;
mod copy;
mod decode;
mod extended;
mod rows;
mod socket;
mod startup;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;

pub(crate) use authentication::{is_password, superuser_has_password};
use covey_engine::Engine;
use covey_storage::log::CommitLog;
pub(crate) use startup::connect_within;
pub(crate) use tls::Tls;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::listener::Listener;

pub(crate) const MAX_LOGGING_IN: usize = 1024;

/// What every client of a node meets.
pub(crate) struct Door {
    pub(crate) engine: Arc<Engine>,
    pub(crate) log: Arc<CommitLog>,
    pub(crate) tls: Option<Tls>,
    pub(crate) queries: Handle,
    pub(crate) sessions: TaskTracker,
    /// Once this is cancelled, no session starts, and each ends when it is between transactions.
    pub(crate) draining: CancellationToken,
}

/// How a client has come to the door.
#[derive(Clone, Copy)]
pub(crate) struct Approach {
    pub(crate) client: SocketAddr,
    pub(crate) server: SocketAddr,
    /// If not, every user needs a password.
    pub(crate) is_loopback: bool,
    pub(crate) is_encrypted: bool,
    /// If so, it is the console, within this process.
    pub(crate) is_console: bool,
}

/// Greets clients on this runtime, and then serves each on the one for queries.
pub(crate) async fn accept_clients(listener: Listener, door: Arc<Door>) -> anyhow::Result<()> {
    loop {
        let (stream, place) = listener.accept().await?;
        let greeted = startup::greet(
            stream,
            door.clone(),
            listener.address.ip().is_loopback(),
            place,
        );
        tokio::spawn(async {
            if let Err(error) = greeted.await {
                tracing::debug!("a client left while connecting: {error}");
            }
        });
    }
}

/// For our own clients. The client library's text for a server's error is just "db error".
pub(crate) fn message_of(error: &tokio_postgres::Error) -> String {
    error
        .as_db_error()
        .map_or_else(|| error.to_string(), |error| error.message().into())
}
