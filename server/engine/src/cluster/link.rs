//! Connections between nodes. One byte says what each is for, then each end gives its protocol version, and the rest
//! is TLS 1.3.
//!
//! Both ends show a certificate with the database's own key. The one who is called also shows which run of a node it is,
//! so that a later user of its port is not taken for it.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::Database;
use covey_storage::ids::Incarnation;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, WorkerChannel};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, client};
use tonic::transport::{Channel, Endpoint};
use url::Url;

use super::Proven;

/// Raise it with any change to what nodes send each other, plans included.
const PROTOCOL_VERSION: u16 = 2;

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

impl Purpose {
    pub async fn of(stream: &mut TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let first = stream.read_u8().await?;
        [Self::Heartbeats, Self::Calls]
            .into_iter()
            .find(|&purpose| purpose as u8 == first)
            .ok_or(io::ErrorKind::InvalidData.into())
    }
}

/// The error for another version is of the kind `Unsupported`.
async fn compare_versions(stream: &mut TcpStream) -> io::Result<()> {
    stream.write_u16(PROTOCOL_VERSION).await?;
    match stream.read_u16().await? {
        PROTOCOL_VERSION => Ok(()),
        other => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!(
                "it speaks protocol version {other}, and this node {PROTOCOL_VERSION}: stop every node, and start them all on one build"
            ),
        )),
    }
}

/// What comes before an Ed25519 seed in PKCS #8.
const KEY_PREFIX: [u8; 16] = [
    0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20,
];

#[derive(Clone)]
pub struct Credentials {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

#[expect(
    deprecated,
    reason = "it has no post-quantum key exchange, but S3's client builds it already"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn host_name(incarnation: Incarnation) -> String {
    format!("run{incarnation}.covey")
}

impl Credentials {
    pub fn new(database: &Database, incarnation: Incarnation) -> Result<Self> {
        let key = PrivateKeyDer::Pkcs8(
            [&KEY_PREFIX[..], &Sha256::digest(database.cluster_key)]
                .concat()
                .into(),
        );
        let signer = KeyPair::try_from(&key).map_err(Error::bug)?;
        let signed = CertificateParams::new([host_name(incarnation)])
            .and_then(|names| names.self_signed(&signer));
        let certificate = signed.map_err(Error::bug)?.der().clone();
        // Every node's has the same subject and key, so its own vouches for all of them.
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).map_err(Error::bug)?;
        let provider = crypto_provider();
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider.clone())
                .build();
        let server =
            ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13]);
        let server = (server
            .map_err(Error::bug)?
            .with_client_cert_verifier(verifier.map_err(Error::bug)?))
        .with_single_cert(vec![certificate.clone()], key.clone_key());
        let client =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13]);
        let client = client
            .map_err(Error::bug)?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate], key);
        let (client, server) = (
            Arc::new(client.map_err(Error::bug)?),
            Arc::new(server.map_err(Error::bug)?),
        );
        Ok(Self {
            connector: client.into(),
            acceptor: server.into(),
        })
    }

    pub async fn connect(
        &self,
        address: &str,
        called: Incarnation,
        purpose: Purpose,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_u8(purpose as u8).await?;
        compare_versions(&mut stream).await?;
        self.connector
            .connect(
                host_name(called).try_into().map_err(io::Error::other)?,
                stream,
            )
            .await
    }

    /// Its purpose has been read.
    pub async fn accept(&self, mut stream: TcpStream) -> io::Result<Proven> {
        compare_versions(&mut stream).await?;
        self.acceptor.accept(stream).await.map(Proven)
    }
}

/// One gRPC channel to each address, for the incarnation that was last asked for there.
#[derive(Clone)]
pub(crate) struct Channels {
    credentials: Credentials,
    open: Arc<Mutex<HashMap<String, (Incarnation, Channel)>>>,
}

impl Channels {
    pub(crate) fn new(credentials: Credentials) -> Self {
        Self {
            credentials,
            open: Arc::default(),
        }
    }

    /// A connection over a link that was cut may never answer again, even once a new one would.
    pub(crate) fn close(&self, node: Incarnation) {
        self.open.lock().retain(|_, (known, _)| *known != node);
    }

    pub(crate) fn to(&self, url: &Url) -> Result<Channel> {
        let (address, incarnation) = (
            url.authority().to_owned(),
            Incarnation(
                url.path()
                    .trim_start_matches('/')
                    .parse()
                    .map_err(Error::bug)?,
            ),
        );
        let mut open = self.open.lock();
        if let Some((_, channel)) = open
            .get(&address)
            .filter(|(known, _)| *known == incarnation)
        {
            return Ok(channel.clone());
        }
        let (credentials, target) = (self.credentials.clone(), address.clone());
        let connector = tower::service_fn(move |_| {
            let (credentials, target) = (credentials.clone(), target.clone());
            async move {
                credentials
                    .connect(&target, incarnation, Purpose::Calls)
                    .await
                    .map(TokioIo::new)
            }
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
    async fn get_worker_client_for_url(
        &self,
        url: &Url,
    ) -> datafusion::error::Result<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(
            self.to(url)?,
        )))
    }
}
