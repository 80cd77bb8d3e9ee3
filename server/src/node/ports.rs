//! The ports that a node listens on, and how it announces them.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Result, bail};

use super::peers;
use crate::cli::Serve;
use crate::listener::Listener;
use crate::{http, wire};

/// What stands between a node's name and its address, in the line that it prints once it takes
/// connections. `covey local` reads that line.
pub(crate) const READY: &str = " is ready on ";
/// What stands between a node's name and its console's URL, in the line after that.
pub(crate) const CONSOLE: &str = " has its console at ";

pub(super) struct Ports {
    pub(super) clients: Listener,
    pub(super) peers: Listener,
    pub(super) http: Option<Listener>,
    /// The address that other nodes are told to call.
    pub(super) advertised_address: String,
}

impl Ports {
    pub(super) async fn bind(options: &Serve) -> Result<Self> {
        let clients = Listener::bind(&options.listen, wire::MAX_LOGGING_IN).await?;
        let peers = Listener::bind(&options.cluster_listen, peers::MAX_UNAUTHENTICATED).await?;
        let http = match &options.http_listen {
            Some(address) => Some(Listener::bind(address, http::MAX_CONNECTIONS).await?),
            None => None,
        };
        let advertised_address = match &options.advertise {
            Some(address) => address.clone(),
            None if peers.address.ip().is_unspecified() => bail!(
                "--cluster-listen {} is no address that other nodes can call: add --advertise",
                options.cluster_listen
            ),
            None => peers.address.to_string(),
        };
        Ok(Self {
            clients,
            peers,
            http,
            advertised_address,
        })
    }

    /// Gives the first address on which the node listens beyond loopback.
    pub(super) fn exposed_address(&self) -> Option<SocketAddr> {
        let listeners = [Some(&self.clients), Some(&self.peers), self.http.as_ref()];
        listeners
            .into_iter()
            .flatten()
            .find(|listener| !listener.is_loopback())
            .map(|listener| listener.address)
    }

    /// Gives the lines that tell where clients and browsers find the node.
    pub(super) fn announcement(&self, node_name: &str, has_certificate: bool) -> String {
        let mut lines = format!("{node_name}{READY}{}\n", self.clients.address);
        if let Some(http) = &self.http {
            let scheme = if has_certificate || !http.is_loopback() {
                "https"
            } else {
                "http"
            };
            lines += &format!("{node_name}{CONSOLE}{scheme}://{}/\n", http.address);
        }
        lines
    }
}

/// Prints the lines in one write, since a reader may leave after the first.
pub(super) fn announce(lines: &str) -> std::io::Result<()> {
    std::io::stdout().write_all(lines.as_bytes())
}
