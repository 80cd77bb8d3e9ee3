//! The certificate and key that a node shows to clients and browsers.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use covey_engine::cluster::crypto_provider;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(crate) struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// The certificate's file, which SCRAM's channel binding needs.
    pub(super) certificate_pem: Vec<u8>,
}

impl Tls {
    pub(crate) fn load(certificate_file: &Path, key_file: &Path) -> Result<Self> {
        let certificate_pem = read(certificate_file)?;
        let key_pem = read(key_file)?;
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&certificate_pem)
            .collect::<Result<_, _>>()
            .unwrap_or_default();
        if chain.is_empty() {
            let file = certificate_file.display();
            bail!("\"{file}\" has no certificate in PEM form");
        }
        // The library's own error may quote the key.
        let Ok(key) = PrivateKeyDer::from_pem_slice(&key_pem) else {
            let file = key_file.display();
            bail!("\"{file}\" has no unencrypted key in PEM form");
        };
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(|cause| anyhow!("cannot use --tls-cert with --tls-key: {cause}"))?;
        Ok(Self {
            acceptor: Arc::new(config).into(),
            certificate_pem,
        })
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|cause| anyhow!("cannot read \"{}\": {cause}", path.display()))
}
