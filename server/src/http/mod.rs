//! A node's web server: its health, its metrics and the console.
//!
//! This file takes the connections, and `routes.rs` lists the URLs. The accept loop is our own,
//! since it bounds the connections and serves HTTP and HTTPS on one port.

mod certificate;
mod console;
mod monitor;
mod reply;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

pub(crate) use self::certificate::self_signed_certificate;
use crate::listener::Listener;
use crate::wire::{ConnectionInfo, Server};

pub(crate) const MAX_CONNECTIONS: usize = 256;
/// How long a client may take over each of its first byte, its TLS handshake, a request's headers
/// and a request's body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// The first byte of a TLS handshake, with which no HTTP request starts.
const TLS_HANDSHAKE: u8 = 0x16;

pub(crate) async fn serve(listener: Listener, tls: TlsAcceptor, server: Arc<Server>) -> Result<()> {
    let router = routes::router(server);
    loop {
        let (stream, permit) = listener.accept().await?;
        let served = serve_connection(stream, listener.is_loopback(), tls.clone(), router.clone());
        tokio::spawn(async move {
            if let Err(error) = served.await {
                tracing::debug!("an HTTP connection has failed: {error}");
            }
            drop(permit);
        });
    }
}

/// Serves HTTP or HTTPS, whichever the client starts with.
async fn serve_connection(
    stream: TcpStream,
    is_loopback: bool,
    tls: TlsAcceptor,
    router: Router,
) -> Result<()> {
    let mut first_byte = [0];
    timeout(READ_TIMEOUT, stream.peek(&mut first_byte)).await??;
    let info = ConnectionInfo {
        client_address: stream.peer_addr()?,
        server_address: stream.local_addr()?,
        is_loopback,
        is_encrypted: first_byte == [TLS_HANDSHAKE],
        is_console: true,
    };
    let router = router.layer(Extension(info));
    if info.is_encrypted {
        let stream = timeout(READ_TIMEOUT, tls.accept(stream)).await??;
        serve_requests(stream, router).await
    } else {
        serve_requests(stream, router).await
    }
}

async fn serve_requests(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) -> Result<()> {
    http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIMEOUT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await?;
    Ok(())
}
