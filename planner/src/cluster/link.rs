//! Connections between nodes. Each opens with a greeting, so that a process answers only nodes of
//! its own database that mean to reach this very run of it, and not an earlier user of its port.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use covey_storage::catalog::Node;
use covey_storage::ids::Incarnation;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic::transport::{Channel, Endpoint};
use url::Url;
use uuid::Uuid;

use crate::error::{Error, Result};

/// HTTP/2's defaults suit small messages, not batches of rows.
pub(crate) const WINDOW_BYTES: u32 = 4 << 20;
pub(crate) const FRAME_BYTES: u32 = 1 << 20;
/// As large as can be, so that a stream that nobody reads yet cannot hold up the others.
pub(crate) const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Heartbeats = 1,
    Calls = 2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Greeting {
    pub cluster_key: Uuid,
    /// Of the node that is called.
    pub incarnation: Incarnation,
}

impl Greeting {
    fn bytes(self, purpose: Purpose) -> Vec<u8> {
        [&[purpose as u8][..], self.cluster_key.as_bytes(), &self.incarnation.0.to_be_bytes()].concat()
    }

    pub async fn connect(self, address: &str, purpose: Purpose) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&self.bytes(purpose)).await?;
        Ok(stream)
    }

    /// Reads a caller's greeting. `None` if it is not this one.
    pub async fn expect(self, stream: &mut TcpStream) -> io::Result<Option<Purpose>> {
        let mut received = self.bytes(Purpose::Calls);
        stream.set_nodelay(true)?;
        stream.read_exact(&mut received).await?;
        Ok([Purpose::Heartbeats, Purpose::Calls].into_iter().find(|&purpose| self.bytes(purpose) == received))
    }
}

/// One run of a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Peer {
    pub(crate) name: String,
    pub(crate) incarnation: Incarnation,
    address: String,
}

impl Peer {
    pub(crate) fn of(node: &Node) -> Self {
        Self { name: node.name.clone(), incarnation: node.incarnation, address: node.address.clone() }
    }

    pub(crate) fn url(&self) -> Result<Url> {
        Url::parse(&format!("covey://{}/{}", self.address, self.incarnation)).map_err(Error::bug)
    }
}

/// One gRPC channel to each address, for the incarnation that was last asked for there.
#[derive(Clone)]
pub(crate) struct Channels {
    cluster_key: Uuid,
    open: Arc<Mutex<HashMap<String, (Incarnation, Channel)>>>,
}

impl Channels {
    pub(crate) fn new(cluster_key: Uuid) -> Self {
        Self { cluster_key, open: Arc::default() }
    }

    /// A connection over a link that was cut may never answer again, even once a new one would.
    pub(crate) fn close(&self, node: Incarnation) {
        self.open.lock().retain(|_, (known, _)| *known != node);
    }

    pub(crate) fn to(&self, url: &Url) -> Result<Channel> {
        let (address, incarnation) =
            (url.authority().to_owned(), Incarnation(url.path().trim_start_matches('/').parse().map_err(Error::bug)?));
        let mut open = self.open.lock();
        if let Some((_, channel)) = open.get(&address).filter(|(known, _)| *known == incarnation) {
            return Ok(channel.clone());
        }
        let (greeting, target) = (Greeting { cluster_key: self.cluster_key, incarnation }, address.clone());
        let connector = tower::service_fn(move |_| {
            let target = target.clone();
            async move { greeting.connect(&target, Purpose::Calls).await.map(TokioIo::new) }
        });
        let channel = (Endpoint::from_shared(format!("http://{address}")).map_err(Error::bug)?)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES)
            .connect_with_connector_lazy(connector);
        open.insert(address, (incarnation, channel.clone()));
        Ok(channel)
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> datafusion::error::Result<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(self.to(url)?)))
    }
}
