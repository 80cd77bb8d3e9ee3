//! PostgreSQL's wire protocol.
//!
//! `pgwire` encodes and decodes the messages, and the loop around them is ours.

mod authentication;
mod connection;
mod copy;
mod decode;
mod extended;
mod login;
mod rows;
mod socket;
mod startup;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;

use covey_engine::Engine;
use covey_storage::log::CommitLog;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::authentication::{matches_password, superuser_has_password};
pub(crate) use self::startup::connect_in_process;
pub(crate) use self::tls::Tls;
use crate::listener::Listener;

/// How many clients may be between connecting and having logged in.
pub(crate) const MAX_LOGGING_IN: usize = 1024;

/// What all of a node's client connections share.
pub(crate) struct Server {
    pub(crate) engine: Arc<Engine>,
    pub(crate) log: Arc<CommitLog>,
    pub(crate) tls: Option<Tls>,
    pub(crate) requires_tls: bool,
    /// The runtime on which sessions run.
    pub(crate) queries: Handle,
    pub(crate) sessions: TaskTracker,
    /// Once this is cancelled, no session starts, and each ends when it is between transactions.
    pub(crate) draining: CancellationToken,
}

/// How a client has reached the server.
#[derive(Clone, Copy)]
pub(crate) struct ConnectionInfo {
    pub(crate) client_address: SocketAddr,
    pub(crate) server_address: SocketAddr,
    /// Whether the client must be on this machine. Otherwise every user needs a password.
    pub(crate) is_loopback: bool,
    pub(crate) is_encrypted: bool,
    /// Whether the client is the console, which connects within this process.
    pub(crate) is_console: bool,
}

/// Reads each client's first packet on this runtime, and then serves it on the one for queries.
pub(crate) async fn accept_clients(listener: Listener, server: Arc<Server>) -> anyhow::Result<()> {
    loop {
        let (stream, permit) = listener.accept().await?;
        let greeted = startup::greet(stream, server.clone(), listener.is_loopback(), permit);
        tokio::spawn(async {
            if let Err(error) = greeted.await {
                tracing::debug!("a client left while connecting: {error}");
            }
        });
    }
}

/// Gives the message of an error that one of our own clients has met. The client library's text
/// for a server's error is just "db error".
pub(crate) fn message_of(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(server_error) => server_error.message().into(),
        None => error.to_string(),
    }
}
