//! Who gets in: clients, and other nodes.

use std::process::Command;
use std::sync::Arc;

use covey_engine::cluster::crypto_provider;
use covey_slt::Cluster;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::{
    self, ClientConfig, ConfigBuilder, DigitallySignedStruct, SignatureScheme, WantsVerifier,
};

use crate::postgresql::program;
use crate::startup::{PURPOSE_CALLS, PURPOSE_HEARTBEATS};
use crate::{COVEY, PASSWORD, error, eventually, log_in, log_of, run, start, start_guarded, value};

/// Makes a certificate and its key in `folder`, and returns the flags that name them.
pub(crate) fn tls_flags(folder: &TempDir) -> [String; 2] {
    let arguments = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key -out cert";
    let output = Command::new("openssl")
        .args(arguments.split(' '))
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    ["cert", "key"].map(|name| format!("--tls-{name}={}", folder.path().join(name).display()))
}

pub(crate) fn tls_client_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
}

/// Tries a log-in that must fail, and returns its SQLSTATE.
pub(crate) async fn refused_log_in(
    cluster: &Cluster,
    node: usize,
    user: &str,
    password: &str,
) -> String {
    log_in(cluster, node, user, password).await.unwrap_err()
}

#[tokio::test]
async fn a_password_must_be_given_on_every_node_and_shows_nowhere() {
    let (cluster, admin) = start_guarded(2, &[]).await;
    let roles = "CREATE USER ann PASSWORD 'hunter2'; CREATE ROLE staff PASSWORD 'hunter2'";
    run(&admin, roles).await;
    let expired = "CREATE USER old PASSWORD 'hunter2' VALID UNTIL '2020-01-01'";
    run(&admin, expired).await;
    for (user, password, expected) in [
        ("dbadmin", PASSWORD, "ok"),
        ("dbadmin", "", "28P01"),
        ("ann", "hunter2", "ok"),
        ("ann", "hunter22", "28P01"),
        ("nobody", "hunter2", "28P01"),
        ("old", "hunter2", "28P01"),
        ("staff", "hunter2", "28000"),
    ] {
        let state = match log_in(&cluster, 1, user, password).await {
            Ok(_) => "ok".into(),
            Err(state) => state,
        };
        assert_eq!(state, expected, "{user}");
    }

    let ann = log_in(&cluster, 1, "ann", "hunter2").await.unwrap();
    let mut shown = String::new();
    for sql in [
        "ALTER USER ann PASSWORD 'hunter3' LOGIN LOGIN",
        "ALTER USER ann PASWORD 'hunter3'",
        "ALTER USER ann SET PASSWORD 'hunter3'",
        "ALTER USER ann PASSWORD 'hunter3",
    ] {
        shown += &format!("{:?}", error(&ann, sql).await);
        shown += &value(&admin, "TABLE pg_stat_activity; TABLE sessions").await;
    }
    run(&ann, "ALTER USER ann PASSWORD 'hunter3'").await;
    assert_eq!(refused_log_in(&cluster, 0, "ann", "hunter2").await, "28P01");
    log_in(&cluster, 0, "ann", "hunter3").await.unwrap();
    let system_tables = "TABLE pg_stat_activity; TABLE sessions; TABLE pg_authid; TABLE pg_shadow";
    shown += &value(&admin, system_tables).await;
    shown += &log_of(&cluster);
    assert!(shown.contains("password authentication failed"));
    for secret in ["hunter", PASSWORD, "SCRAM-SHA-256$"] {
        assert!(!shown.contains(secret), "{shown}");
    }
}

#[tokio::test]
async fn beyond_loopback_nobody_gets_in_without_a_password() {
    let (mut cluster, admin) = start_guarded(1, &[]).await;
    run(&admin, "CREATE USER open").await;
    cluster.add_node(&["--listen", "0.0.0.0:0"]).await.unwrap();
    log_in(&cluster, 0, "open", "").await.unwrap();
    log_in(&cluster, 1, "dbadmin", PASSWORD).await.unwrap();
    assert_eq!(refused_log_in(&cluster, 1, "open", "").await, "28P01");
}

#[tokio::test]
async fn sessions_and_the_time_to_log_in_are_limited() {
    let (cluster, admin) = start(1, &[]).await;
    let users = "CREATE USER ann; CREATE USER bob CONNECTION LIMIT 0";
    run(&admin, users).await;
    assert_eq!(refused_log_in(&cluster, 0, "bob", "").await, "53300");
    let limit_sessions = "SELECT set_config_parameter('MaxClientSessions', 2)";
    run(&admin, limit_sessions).await;
    eventually(&admin, "SELECT count(*) FROM sessions", "1").await;
    let _last_allowed = log_in(&cluster, 0, "ann", "").await.unwrap();
    assert_eq!(refused_log_in(&cluster, 0, "ann", "").await, "53300");
    // The superuser gets in all the same.
    cluster.connect(0).await.unwrap();

    let limit_time = "SELECT set_config_parameter('AuthenticationTimeout', 1)";
    run(&admin, limit_time).await;
    let address = ("127.0.0.1", cluster.port(0));
    // One client says nothing, and one claims that 2 GB will come.
    for opening in [&b""[..], b"\x7f\xff\xff\xff"] {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(opening).await.unwrap();
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
    }
}

#[tokio::test]
#[ignore = "needs psql and openssl"]
async fn tls_can_be_required_and_binds_the_password_to_the_certificate() {
    let folder = TempDir::new().unwrap();
    let [certificate, key] = tls_flags(&folder);
    let mut cluster = Cluster::new(COVEY, &[&certificate, &key, "--require-tls"]).unwrap();
    cluster.environment = vec![("COVEY_PASSWORD", PASSWORD.into())];
    cluster.add_node(&[]).await.unwrap();
    let without_tls = refused_log_in(&cluster, 0, "dbadmin", PASSWORD).await;
    assert_eq!(without_tls, "28000");

    let port = cluster.port(0);
    let connection_string = format!(
        "host=127.0.0.1 port={port} user=dbadmin dbname=covey \
         sslmode=verify-full sslrootcert=cert channel_binding=require"
    );
    let output = Command::new(program("psql"))
        .arg(connection_string)
        .args(["-XAtc", "SELECT ssl FROM pg_stat_ssl"])
        .env("PGPASSWORD", PASSWORD)
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"t\n", "{output:?}");
}

/// A verifier that takes any server for a node, so that it is the node that refuses.
#[derive(Debug)]
struct Trusting;

impl ServerCertVerifier for Trusting {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}

/// Returns TLS clients that lack the database's key: one has no certificate, and one has its own.
fn strangers() -> [TlsConnector; 2] {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let parameters = rcgen::CertificateParams::new(["run1.covey".into()]).unwrap();
    let certificate = parameters.self_signed(&key).unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let builder = tls_client_builder()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Trusting));
    let anonymous = builder.clone().with_no_client_auth();
    let self_signed = builder
        .with_client_auth_cert(vec![certificate.into()], key)
        .unwrap();
    [anonymous, self_signed].map(|config| TlsConnector::from(Arc::new(config)))
}

/// Connects to a node as another node would, up to the point where TLS begins.
async fn connect_as_node(address: &str, purpose: u8) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_u8(purpose).await.unwrap();
    let version = stream.read_u16().await.unwrap();
    stream.write_u16(version).await.unwrap();
    stream
}

#[tokio::test]
async fn a_node_refuses_a_caller_that_lacks_the_databases_key() {
    const HTTP2_GREETING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    const TLS_ALERT: u8 = 21;
    let (_cluster, client) = start(2, &[]).await;
    let address = value(&client, "SELECT min(node_address) FROM nodes").await;
    let strangers = strangers();
    for purpose in [PURPOSE_HEARTBEATS, PURPOSE_CALLS] {
        let mut plain = connect_as_node(&address, purpose).await;
        plain.write_all(HTTP2_GREETING).await.unwrap();
        assert_eq!(plain.read_u8().await.unwrap(), TLS_ALERT);
        for stranger in &strangers {
            let stream = connect_as_node(&address, purpose).await;
            let server_name = "node".try_into().unwrap();
            let mut encrypted = stranger.connect(server_name, stream).await.unwrap();
            let refusal = encrypted.read_u8().await.unwrap_err().to_string();
            assert!(refusal.contains("fatal alert"), "{refusal}");
        }
    }
    let states = value(&client, "SELECT DISTINCT node_state FROM nodes").await;
    assert_eq!(states, "UP");
}
