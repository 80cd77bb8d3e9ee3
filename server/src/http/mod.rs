//! A node's web server: its health, its metrics and the console.

mod certificate;
mod console;
mod monitor;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use certificate::own_certificate;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::listener::Listener;
use crate::wire::{Approach, Door};

type Response = hyper::Response<Full<Bytes>>;

pub(crate) const MAX_CONNECTIONS: usize = 256;
/// For a client to say what it wants.
const PATIENCE: Duration = Duration::from_secs(10);
const HTTP_PORT: u16 = 80;
const TLS_HANDSHAKE: u8 = 0x16;
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const JSON: &str = "application/json";
/// The page can load nothing from another site, run nothing that is written in it, and be framed by no other.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub(crate) async fn serve(
    listener: Listener,
    tls: TlsAcceptor,
    door: Arc<Door>,
) -> anyhow::Result<()> {
    loop {
        let (stream, place) = listener.accept().await?;
        let greeted = greet(
            stream,
            tls.clone(),
            door.clone(),
            listener.address.ip().is_loopback(),
        );
        tokio::spawn(async move {
            if let Err(error) = greeted.await {
                tracing::debug!("an HTTP connection has failed: {error}");
            }
            drop(place);
        });
    }
}

/// One port takes both HTTP and HTTPS, as the clients' takes connections with and without TLS.
async fn greet(
    stream: TcpStream,
    tls: TlsAcceptor,
    door: Arc<Door>,
    is_loopback: bool,
) -> anyhow::Result<()> {
    let (client, server, mut first) = (stream.peer_addr()?, stream.local_addr()?, [0]);
    timeout(PATIENCE, stream.peek(&mut first)).await??;
    let is_encrypted = first == [TLS_HANDSHAKE];
    let approach = Approach {
        client,
        server,
        is_loopback,
        is_encrypted,
        is_console: true,
    };
    match is_encrypted {
        true => {
            converse(
                timeout(PATIENCE, tls.accept(stream)).await??,
                &door,
                approach,
            )
            .await
        }
        false => converse(stream, &door, approach).await,
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    door: &Arc<Door>,
    approach: Approach,
) -> anyhow::Result<()> {
    let service = service_fn(|request| {
        let door = door.clone();
        async move { Ok::<_, Infallible>(answer(request, door, approach).await) }
    });
    let mut server = http1::Builder::new();
    Ok(server
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .serve_connection(TokioIo::new(stream), service)
        .await?)
}

async fn answer(request: Request<Incoming>, door: Arc<Door>, approach: Approach) -> Response {
    // A password must not cross a network in the clear, so there the page that asks for one is not served either.
    let is_exposed = !approach.is_loopback && !approach.is_encrypted;
    match (request.method(), request.uri().path()) {
        (&Method::POST, "/console") if is_exposed => console::refusal(
            StatusCode::FORBIDDEN,
            "beyond loopback, the console takes a log-in only over HTTPS",
        ),
        (&Method::POST, "/console") => console::answer(request, door, approach).await,
        (&Method::GET | &Method::HEAD, "/health" | "/health/ready") => monitor::health(&door, true),
        (&Method::GET | &Method::HEAD, "/health/live") => monitor::health(&door, false),
        (&Method::GET | &Method::HEAD, "/metrics") => monitor::metrics(&door),
        (&Method::GET | &Method::HEAD, path) => match console::file(path) {
            Some(_) if is_exposed => redirect_to_https(&request, approach),
            Some((kind, text)) => respond(StatusCode::OK, kind, text),
            None => respond(
                StatusCode::NOT_FOUND,
                PLAIN_TEXT,
                "There is no such page.\n",
            ),
        },
        _ => respond(StatusCode::METHOD_NOT_ALLOWED, PLAIN_TEXT, "Use GET.\n"),
    }
}

/// The port is the same.
fn redirect_to_https(request: &Request<Incoming>, approach: Approach) -> Response {
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = match host {
        Some(host) => format!("{}:{}", host.host(), host.port_u16().unwrap_or(HTTP_PORT)),
        None => approach.server.to_string(),
    };
    let mut response = respond(StatusCode::TEMPORARY_REDIRECT, PLAIN_TEXT, "Use HTTPS.\n");
    if let Ok(location) = HeaderValue::try_from(format!("https://{host}{}", request.uri().path())) {
        response.headers_mut().insert(header::LOCATION, location);
    }
    response
}

fn respond(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    *response.status_mut() = status;
    response
}
