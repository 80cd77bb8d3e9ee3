//! How the superuser's password is given to a node, and how a user's reaches the console.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use covey_engine::cluster::crypto_provider;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::startup::refusal;
use crate::{PASSWORD, log_in, run, start, start_guarded, value};

#[tokio::test]
async fn a_given_password_is_set_if_there_is_none_and_must_match_if_there_is_one() {
    let (mut cluster, admin) = start(1, &[]).await;
    run(&admin, "ALTER USER dbadmin SET work_mem = '7MB'").await;
    cluster.environment = vec![("COVEY_PASSWORD", PASSWORD.into())];
    cluster.add_node(&["--listen", "0.0.0.0:0"]).await.unwrap();
    assert_eq!(
        log_in(&cluster, 0, "dbadmin", "").await.unwrap_err(),
        "28P01"
    );
    let admin = log_in(&cluster, 0, "dbadmin", PASSWORD).await.unwrap();
    assert_eq!(value(&admin, "SHOW work_mem").await, "7MB");
    cluster.add_node(&[]).await.unwrap();

    let file = cluster.storage().with_file_name("password");
    std::fs::write(&file, "hunter2\n").unwrap();
    let message = refusal(cluster.command(3).arg("--password-file").arg(&file)).await;
    assert!(
        message.contains("dbadmin has another password") && !message.contains("hunter2"),
        "{message}"
    );
    refusal(cluster.command(3).env("COVEY_PASSWORD", "hunter2")).await;
    assert_eq!(value(&admin, "SELECT count(*) FROM nodes").await, "3");
    log_in(&cluster, 0, "dbadmin", PASSWORD).await.unwrap();
}

/// The whole reply.
async fn request(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    line: &str,
    body: &str,
) -> String {
    let headers = "Host: localhost:8433\r\nContent-Type: application/json\r\nConnection: close";
    let text = format!(
        "{line} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(text.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    reply
}

#[tokio::test]
async fn beyond_loopback_the_console_takes_a_password_only_over_tls() {
    let (mut cluster, _) = start_guarded(1, &["--http-listen", "0.0.0.0:0"]).await;
    let certificate =
        CertificateDer::from_pem_file(cluster.node_dir(0).join("console.crt")).unwrap();
    let key_mode = cluster
        .node_dir(0)
        .join("console.key")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(key_mode & 0o077, 0);
    // What was trusted before a restart still is.
    cluster.kill([0]).await.unwrap();
    cluster.restart(0).await.unwrap();

    let port = cluster.http_port(0).await.unwrap();
    let connect = async || TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let call = json!({ "user": "dbadmin", "password": PASSWORD, "database": "", "run": ["nodes"] })
        .to_string();
    assert!(
        request(connect().await, "POST /console", &call)
            .await
            .starts_with("HTTP/1.1 403")
    );
    let page = request(connect().await, "GET /", "").await;
    assert!(
        page.starts_with("HTTP/1.1 307") && page.contains("location: https://localhost:8433/\r\n"),
        "{page}"
    );
    for path in ["GET /health/live", "GET /metrics"] {
        assert!(
            request(connect().await, path, "")
                .await
                .starts_with("HTTP/1.1 200")
        );
    }

    let mut roots = RootCertStore::empty();
    roots.add(certificate).unwrap();
    let builder = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let connector = TlsConnector::from(Arc::new(
        builder.with_root_certificates(roots).with_no_client_auth(),
    ));
    let encrypted = connector
        .connect("localhost".try_into().unwrap(), connect().await)
        .await
        .unwrap();
    let reply = request(encrypted, "POST /console", &call).await;
    assert!(
        reply.starts_with("HTTP/1.1 200") && reply.contains("v_covey_node0001"),
        "{reply}"
    );
}
