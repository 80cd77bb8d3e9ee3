use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use covey_engine::cluster::crypto_provider;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// TLS for clients.
pub(crate) struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// As its file has it.
    pub(super) certificate: Vec<u8>,
    pub(super) is_required: bool,
}

impl Tls {
    pub(crate) fn load(
        certificate_file: &Path,
        key_file: &Path,
        is_required: bool,
    ) -> Result<Self> {
        let read = |path: &Path| {
            std::fs::read(path)
                .map_err(|cause| anyhow!("cannot read \"{}\": {cause}", path.display()))
        };
        let (certificate, key) = (read(certificate_file)?, read(key_file)?);
        let chain = CertificateDer::pem_slice_iter(&certificate)
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| {
            anyhow!(
                "\"{}\" has no certificate in PEM form",
                certificate_file.display()
            )
        })?;
        // The library's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| {
            anyhow!(
                "\"{}\" has no unencrypted key in PEM form",
                key_file.display()
            )
        })?;
        let versions = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?;
        let config = versions.with_no_client_auth().with_single_cert(chain, key);
        let config =
            config.map_err(|cause| anyhow!("cannot use --tls-cert with --tls-key: {cause}"))?;
        Ok(Self {
            acceptor: Arc::new(config).into(),
            certificate,
            is_required,
        })
    }
}
