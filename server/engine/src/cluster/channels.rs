//! The gRPC channels that a node keeps open to the others.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use covey_sql::error::{Error, Result};
use covey_storage::ids::Incarnation;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::{Credentials, Purpose};

// HTTP/2's defaults suit small messages, not batches of rows.
pub(crate) const WINDOW_BYTES: u32 = 4 << 20;
pub(crate) const FRAME_BYTES: u32 = 1 << 20;
/// A connection's window is as large as can be, so that a stream that nobody reads yet cannot hold
/// up the others.
pub(crate) const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;

/// One channel to each address, for the incarnation that was last asked for there.
#[derive(Clone)]
pub(crate) struct Channels {
    credentials: Credentials,
    by_address: Arc<Mutex<HashMap<String, OpenChannel>>>,
}

struct OpenChannel {
    incarnation: Incarnation,
    channel: Channel,
}

impl Channels {
    pub(crate) fn new(credentials: Credentials) -> Self {
        Self {
            credentials,
            by_address: Arc::default(),
        }
    }

    /// Drops the channel to a node. A connection over a link that was cut may never answer again,
    /// even once a new one would.
    pub(crate) fn close(&self, node: Incarnation) {
        let mut by_address = self.by_address.lock();
        by_address.retain(|_, open| open.incarnation != node);
    }

    /// Gives the channel for a node's URL, whose path is the node's incarnation.
    pub(crate) fn to(&self, url: &Url) -> Result<Channel> {
        let address = url.authority();
        let path = url.path().trim_start_matches('/');
        let incarnation = Incarnation(path.parse().map_err(Error::bug)?);
        let mut by_address = self.by_address.lock();
        if let Some(open) = by_address.get(address)
            && open.incarnation == incarnation
        {
            return Ok(open.channel.clone());
        }
        let channel = self.new_channel(address, incarnation)?;
        let open = OpenChannel {
            incarnation,
            channel: channel.clone(),
        };
        by_address.insert(address.to_owned(), open);
        Ok(channel)
    }

    /// Makes a channel, which connects when it is first used.
    fn new_channel(&self, address: &str, incarnation: Incarnation) -> Result<Channel> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(Error::bug)?
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let credentials = self.credentials.clone();
        let address = address.to_owned();
        let connector =
            tower::service_fn(move |_| connect(credentials.clone(), address.clone(), incarnation));
        Ok(endpoint.connect_with_connector_lazy(connector))
    }
}

async fn connect(
    credentials: Credentials,
    address: String,
    incarnation: Incarnation,
) -> io::Result<TokioIo<TlsStream<TcpStream>>> {
    let stream = credentials
        .connect(&address, incarnation, Purpose::Calls)
        .await?;
    Ok(TokioIo::new(stream))
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(
        &self,
        url: &Url,
    ) -> datafusion::error::Result<Box<dyn WorkerChannel>> {
        let channel = BoxCloneSyncChannel::new(self.to(url)?);
        Ok(create_worker_client(channel))
    }
}
