//! The certificate that a node makes for its console when it is given none.
//!
//! No authority vouches for it, so it is kept in the node's folder: a browser that was told to
//! trust it still does after a restart.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{CertificateParams, DnType, KeyPair};

use crate::wire::Tls;

const CERTIFICATE_FILE: &str = "console.crt";
const KEY_FILE: &str = "console.key";
const PEM_LINE_BYTES: usize = 48;

/// Loads the node's own certificate, or makes one for a console that is served at `address`.
pub(crate) fn self_signed_certificate(node_dir: &Path, address: SocketAddr) -> Result<Tls> {
    let certificate_file = node_dir.join(CERTIFICATE_FILE);
    let key_file = node_dir.join(KEY_FILE);
    // Like all else in a node's folder, the files may be missing or damaged.
    if let Ok(kept) = Tls::load(&certificate_file, &key_file) {
        return Ok(kept);
    }
    let key = KeyPair::generate()?;
    let mut parameters = CertificateParams::new(host_names(address))?;
    parameters
        .distinguished_name
        .push(DnType::CommonName, "covey console");
    let certificate = parameters.self_signed(&key)?;
    write_pem(&key_file, "PRIVATE KEY", &key.serialize_der(), 0o600)?;
    write_pem(&certificate_file, "CERTIFICATE", certificate.der(), 0o644)?;
    Tls::load(&certificate_file, &key_file)
}

fn host_names(address: SocketAddr) -> Vec<String> {
    let mut names = vec!["localhost".into(), "127.0.0.1".into(), "::1".into()];
    if let Some(machine_name) = sysinfo::System::host_name()
        && machine_name.is_ascii()
    {
        names.push(machine_name);
    }
    if !address.ip().is_unspecified() {
        names.push(address.ip().to_string());
    }
    names.sort();
    names.dedup();
    names
}

fn write_pem(path: &Path, label: &str, der: &[u8], mode: u32) -> Result<()> {
    let mut text = format!("-----BEGIN {label}-----\n");
    for line in der.chunks(PEM_LINE_BYTES) {
        BASE64_STANDARD.encode_string(line, &mut text);
        text.push('\n');
    }
    text += &format!("-----END {label}-----\n");
    replace_file(path, &text, mode).with_context(|| format!("cannot write \"{}\"", path.display()))
}

fn replace_file(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    // A file that is there already would keep its mode. If it cannot be removed, creating it fails.
    fs::remove_file(path).ok();
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)?;
    file.write_all(text.as_bytes())
}
