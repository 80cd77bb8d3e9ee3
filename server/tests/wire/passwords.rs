//! How the superuser's password is given to a node, and how a user's reaches the console.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::login::{refused_log_in, tls_client_builder};
use crate::startup::refusal;
use crate::{PASSWORD, log_in, run, start, start_guarded, value};

#[tokio::test]
async fn a_given_password_is_set_if_there_is_none_and_must_match_if_there_is_one() {
    let (mut cluster, admin) = start(1, &[]).await;
    run(&admin, "ALTER USER dbadmin SET work_mem = '7MB'").await;
    cluster.environment = vec![("COVEY_PASSWORD", PASSWORD.into())];
    cluster.add_node(&["--listen", "0.0.0.0:0"]).await.unwrap();
    assert_eq!(refused_log_in(&cluster, 0, "dbadmin", "").await, "28P01");
    let admin = log_in(&cluster, 0, "dbadmin", PASSWORD).await.unwrap();
    assert_eq!(value(&admin, "SHOW work_mem").await, "7MB");
    cluster.add_node(&[]).await.unwrap();

    let file = cluster.storage().with_file_name("password");
    std::fs::write(&file, "hunter2\n").unwrap();
    let message = refusal(cluster.command(3).arg("--password-file").arg(&file)).await;
    assert!(
        message.contains("dbadmin has another password"),
        "{message}"
    );
    assert!(!message.contains("hunter2"), "{message}");
    refusal(cluster.command(3).env("COVEY_PASSWORD", "hunter2")).await;
    assert_eq!(value(&admin, "SELECT count(*) FROM nodes").await, "3");
    log_in(&cluster, 0, "dbadmin", PASSWORD).await.unwrap();
}

/// Sends an HTTP request, and returns the whole reply.
async fn request(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    method_and_path: &str,
    body: &str,
) -> String {
    let headers = "Host: localhost:8433\r\nContent-Type: application/json\r\nConnection: close";
    let text = format!(
        "{method_and_path} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(text.as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    reply
}

async fn connect_plain(port: u16) -> TcpStream {
    TcpStream::connect(("127.0.0.1", port)).await.unwrap()
}

async fn connect_tls(port: u16, trusted: CertificateDer<'_>) -> TlsStream<TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted).unwrap();
    let config = tls_client_builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(config));
    let server_name = "localhost".try_into().unwrap();
    let stream = connect_plain(port).await;
    connector.connect(server_name, stream).await.unwrap()
}

#[tokio::test]
async fn beyond_loopback_the_console_takes_a_password_only_over_tls() {
    let (mut cluster, _) = start_guarded(1, &["--http-listen", "0.0.0.0:0"]).await;
    let node_dir = cluster.node_dir(0);
    let certificate = CertificateDer::from_pem_file(node_dir.join("console.crt")).unwrap();
    let key_metadata = node_dir.join("console.key").metadata().unwrap();
    assert_eq!(key_metadata.permissions().mode() & 0o077, 0);
    // A certificate that was trusted before a restart still is.
    cluster.kill([0]).await.unwrap();
    cluster.restart(0).await.unwrap();

    let port = cluster.http_port(0).await.unwrap();
    let call = json!({ "user": "dbadmin", "password": PASSWORD, "database": "", "run": ["nodes"] });
    let call = call.to_string();
    let reply = request(connect_plain(port).await, "POST /console", &call).await;
    assert!(reply.starts_with("HTTP/1.1 403"), "{reply}");

    let page = request(connect_plain(port).await, "GET /", "").await;
    assert!(page.starts_with("HTTP/1.1 307"), "{page}");
    let redirect = "location: https://localhost:8433/\r\n";
    assert!(page.contains(redirect), "{page}");
    for method_and_path in ["GET /health/live", "GET /metrics"] {
        let reply = request(connect_plain(port).await, method_and_path, "").await;
        assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    }

    let encrypted = connect_tls(port, certificate).await;
    let reply = request(encrypted, "POST /console", &call).await;
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    assert!(reply.contains("v_covey_node0001"), "{reply}");
}
