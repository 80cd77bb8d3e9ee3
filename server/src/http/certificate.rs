//! The certificate that a node makes for its console when it is given none.
//!
//! No authority vouches for it, so it is kept in the node's folder: a browser that was told to trust it still does
//! after a restart.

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

/// `address` is where the console is served.
pub(crate) fn own_certificate(node_dir: &Path, address: SocketAddr) -> Result<Tls> {
    let certificate_file = node_dir.join(CERTIFICATE_FILE);
    let key_file = node_dir.join(KEY_FILE);
    // Like all else in a node's folder, it may be missing or damaged.
    if let Ok(kept) = Tls::load(&certificate_file, &key_file, false) {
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
    Tls::load(&certificate_file, &key_file, false)
}

fn host_names(address: SocketAddr) -> Vec<String> {
    let mut names: Vec<_> = ["localhost", "127.0.0.1", "::1"].map(String::from).into();
    names.extend(sysinfo::System::host_name().filter(|name| name.is_ascii()));
    if !address.ip().is_unspecified() {
        names.push(address.ip().to_string());
    }
    names.sort();
    names.dedup();
    names
}

fn write_pem(path: &Path, label: &str, bytes: &[u8], mode: u32) -> Result<()> {
    let lines: Vec<_> = bytes
        .chunks(PEM_LINE_BYTES)
        .map(|line| BASE64_STANDARD.encode(line))
        .collect();
    let text = format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        lines.join("\n")
    );
    // A file that is there already would keep its mode.
    _ = fs::remove_file(path);
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write \"{}\"", path.display()))
}
