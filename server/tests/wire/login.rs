//! Who gets in: clients, and other nodes.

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
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, SignatureScheme};

use crate::postgresql::program;
use crate::{COVEY, PASSWORD, error, eventually, log_in, log_of, run, start, start_guarded, value};

/// A certificate and its key, in `folder`. Gives the flags that name them.
pub(crate) fn tls_flags(folder: &TempDir) -> [String; 2] {
    let request =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key -out cert".split(' ');
    let made = std::process::Command::new("openssl")
        .args(request)
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    ["cert", "key"].map(|name| format!("--tls-{name}={}", folder.path().join(name).display()))
}

#[tokio::test]
async fn a_password_must_be_given_on_every_node_and_shows_nowhere() {
    let (cluster, admin) = start_guarded(2, &[]).await;
    run(
        &admin,
        "CREATE USER ann PASSWORD 'hunter2'; CREATE ROLE staff PASSWORD 'hunter2'",
    )
    .await;
    run(
        &admin,
        "CREATE USER old PASSWORD 'hunter2' VALID UNTIL '2020-01-01'",
    )
    .await;
    for (user, password, expected) in [
        ("dbadmin", PASSWORD, "ok"),
        ("dbadmin", "", "28P01"),
        ("ann", "hunter2", "ok"),
        ("ann", "hunter22", "28P01"),
        ("nobody", "hunter2", "28P01"),
        ("old", "hunter2", "28P01"),
        ("staff", "hunter2", "28000"),
    ] {
        assert_eq!(
            log_in(&cluster, 1, user, password)
                .await
                .err()
                .unwrap_or("ok".into()),
            expected,
            "{user}"
        );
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
    assert_eq!(
        log_in(&cluster, 0, "ann", "hunter2").await.unwrap_err(),
        "28P01"
    );
    log_in(&cluster, 0, "ann", "hunter3").await.unwrap();
    shown += &value(
        &admin,
        "TABLE pg_stat_activity; TABLE sessions; TABLE pg_authid; TABLE pg_shadow",
    )
    .await;
    shown += &log_of(&cluster);
    assert!(shown.contains("password authentication failed"));
    assert!(
        !["hunter", PASSWORD, "SCRAM-SHA-256$"]
            .iter()
            .any(|secret| shown.contains(secret)),
        "{shown}"
    );
}

#[tokio::test]
async fn beyond_loopback_nobody_gets_in_without_a_password() {
    let (mut cluster, admin) = start_guarded(1, &[]).await;
    run(&admin, "CREATE USER open").await;
    cluster.add_node(&["--listen", "0.0.0.0:0"]).await.unwrap();
    log_in(&cluster, 0, "open", "").await.unwrap();
    log_in(&cluster, 1, "dbadmin", PASSWORD).await.unwrap();
    assert_eq!(log_in(&cluster, 1, "open", "").await.unwrap_err(), "28P01");
}

#[tokio::test]
async fn sessions_and_the_time_to_log_in_are_limited() {
    let (cluster, admin) = start(1, &[]).await;
    run(
        &admin,
        "CREATE USER ann; CREATE USER bob CONNECTION LIMIT 0",
    )
    .await;
    assert_eq!(log_in(&cluster, 0, "bob", "").await.unwrap_err(), "53300");
    run(
        &admin,
        "SELECT set_config_parameter('MaxClientSessions', 2)",
    )
    .await;
    eventually(&admin, "SELECT count(*) FROM sessions", "1").await;
    let _last = log_in(&cluster, 0, "ann", "").await.unwrap();
    assert_eq!(log_in(&cluster, 0, "ann", "").await.unwrap_err(), "53300");
    cluster.connect(0).await.unwrap();

    run(
        &admin,
        "SELECT set_config_parameter('AuthenticationTimeout', 1)",
    )
    .await;
    // One client says nothing, and one claims that 2 GB will come.
    for start in [&b""[..], b"\x7f\xff\xff\xff"] {
        let mut stream = TcpStream::connect(("127.0.0.1", cluster.port(0)))
            .await
            .unwrap();
        stream.write_all(start).await.unwrap();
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
    assert_eq!(
        log_in(&cluster, 0, "dbadmin", PASSWORD).await.unwrap_err(),
        "28000"
    );

    let target = format!(
        "host=127.0.0.1 port={} user=dbadmin dbname=covey",
        cluster.port(0)
    );
    let mut psql = std::process::Command::new(program("psql"));
    psql.arg(format!(
        "{target} sslmode=verify-full sslrootcert=cert channel_binding=require"
    ))
    .current_dir(&folder);
    let output = psql
        .args(["-XAtc", "SELECT ssl FROM pg_stat_ssl"])
        .env("PGPASSWORD", PASSWORD)
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"t\n", "{output:?}");
}

/// Takes any server for a node, so that it is the node that refuses.
#[derive(Debug)]
struct Trusting;

type Checked<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for Trusting {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Checked<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }
}

#[tokio::test]
async fn a_node_refuses_a_caller_that_lacks_the_databases_key() {
    const HTTP2_GREETING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    const TLS_ALERT: u8 = 21;
    let (_cluster, client) = start(2, &[]).await;
    let address = value(&client, "SELECT min(node_address) FROM nodes").await;
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let certificate = rcgen::CertificateParams::new(["run1.covey".into()])
        .unwrap()
        .self_signed(&key)
        .unwrap();
    let builder = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Trusting));
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let strangers = [
        builder.clone().with_no_client_auth(),
        builder
            .with_client_auth_cert(vec![certificate.into()], key)
            .unwrap(),
    ];
    // Heartbeats, and then calls.
    for purpose in [1, 2] {
        let open = async || {
            let mut stream = TcpStream::connect(&address).await.unwrap();
            stream.write_u8(purpose).await.unwrap();
            let version = stream.read_u16().await.unwrap();
            stream.write_u16(version).await.map(|()| stream).unwrap()
        };
        let mut plain = open().await;
        plain.write_all(HTTP2_GREETING).await.unwrap();
        assert_eq!(plain.read_u8().await.unwrap(), TLS_ALERT);
        for stranger in strangers.clone() {
            let connector = TlsConnector::from(Arc::new(stranger));
            let mut stream = connector
                .connect("node".try_into().unwrap(), open().await)
                .await
                .unwrap();
            let refusal = stream.read_u8().await.unwrap_err().to_string();
            assert!(refusal.contains("fatal alert"), "{refusal}");
        }
    }
    assert_eq!(
        value(&client, "SELECT DISTINCT node_state FROM nodes").await,
        "UP"
    );
}
