//! Connections between nodes.
//!
//! One byte says what a connection is for, then each end gives its protocol version, and the rest
//! is TLS 1.3. Both ends show a certificate with the database's own key. The one who is called also
//! shows which run of a node it is, so that a later user of its port is not taken for it.

use std::io;
use std::sync::Arc;

use covey_sql::error::{Error, Result};
use covey_storage::catalog::Database;
use covey_storage::ids::Incarnation;
use rcgen::{CertificateParams, KeyPair};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, client};

use super::PeerStream;

/// Raise this with any change to what nodes send each other, plans included.
const PROTOCOL_VERSION: u16 = 2;

/// The bytes that come before an Ed25519 seed in PKCS #8.
const PKCS8_ED25519_PREFIX: [u8; 16] = [
    0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20,
];

/// What a connection is for, as its first byte says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Heartbeats = 1,
    Calls = 2,
}

impl Purpose {
    /// Reads the purpose of a connection that has just been accepted.
    pub async fn read(stream: &mut TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let first_byte = stream.read_u8().await?;
        [Self::Heartbeats, Self::Calls]
            .into_iter()
            .find(|&purpose| purpose as u8 == first_byte)
            .ok_or(io::ErrorKind::InvalidData.into())
    }
}

#[expect(
    deprecated,
    reason = "it has no post-quantum key exchange, but S3's client builds it already"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// The means by which a node proves that it is of the database, and checks that others are.
#[derive(Clone)]
pub struct Credentials {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
}

impl Credentials {
    pub fn new(database: &Database, incarnation: Incarnation) -> Result<Self> {
        let identity = Identity::new(database, incarnation)?;
        Ok(Self {
            connector: Arc::new(identity.client_config()?).into(),
            acceptor: Arc::new(identity.server_config()?).into(),
        })
    }

    /// Connects to the run of a node that is `called`, at its address.
    pub async fn connect(
        &self,
        address: &str,
        called: Incarnation,
        purpose: Purpose,
    ) -> io::Result<client::TlsStream<TcpStream>> {
        let server_name = ServerName::try_from(host_name(called)).map_err(io::Error::other)?;
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        stream.write_u8(purpose as u8).await?;
        compare_versions(&mut stream).await?;
        self.connector.connect(server_name, stream).await
    }

    /// Authenticates the caller on a connection whose purpose has been read.
    pub async fn accept(&self, mut stream: TcpStream) -> io::Result<PeerStream> {
        compare_versions(&mut stream).await?;
        let tls = self.acceptor.accept(stream).await?;
        Ok(PeerStream { tls })
    }
}

/// Fails with the kind `Unsupported` if the other end speaks another version.
async fn compare_versions(stream: &mut TcpStream) -> io::Result<()> {
    stream.write_u16(PROTOCOL_VERSION).await?;
    let other_version = stream.read_u16().await?;
    if other_version != PROTOCOL_VERSION {
        let message = format!(
            "it speaks protocol version {other_version}, and this node {PROTOCOL_VERSION}: \
            stop every node, and start them all on one build"
        );
        return Err(io::Error::new(io::ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// The name in the certificate of one run of a node.
fn host_name(incarnation: Incarnation) -> String {
    format!("run{incarnation}.covey")
}

/// One run of a node, as TLS knows it.
struct Identity {
    key: PrivateKeyDer<'static>,
    certificate: CertificateDer<'static>,
}

impl Identity {
    fn new(database: &Database, incarnation: Incarnation) -> Result<Self> {
        let seed = Sha256::digest(database.cluster_key);
        let key = PrivateKeyDer::Pkcs8([&PKCS8_ED25519_PREFIX[..], &seed].concat().into());
        let signer = KeyPair::try_from(&key).map_err(Error::bug)?;
        let parameters = CertificateParams::new([host_name(incarnation)]).map_err(Error::bug)?;
        let certificate = parameters.self_signed(&signer).map_err(Error::bug)?;
        Ok(Self {
            key,
            certificate: certificate.der().clone(),
        })
    }

    /// Every node's certificate has the same subject and key, so this one vouches for all of them.
    fn trusted_roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone()).map_err(Error::bug)?;
        Ok(roots)
    }

    fn server_config(&self) -> Result<ServerConfig> {
        let roots = Arc::new(self.trusted_roots()?);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, crypto_provider())
            .build()
            .map_err(Error::bug)?;
        ServerConfig::builder_with_provider(crypto_provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::bug)?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![self.certificate.clone()], self.key.clone_key())
            .map_err(Error::bug)
    }

    fn client_config(&self) -> Result<ClientConfig> {
        ClientConfig::builder_with_provider(crypto_provider())
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::bug)?
            .with_root_certificates(self.trusted_roots()?)
            .with_client_auth_cert(vec![self.certificate.clone()], self.key.clone_key())
            .map_err(Error::bug)
    }
}
