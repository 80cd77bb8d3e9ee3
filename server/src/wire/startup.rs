//! The first packets of a connection, which have no type byte: a request for TLS, a cancel request,
//! or the start of a session.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use covey_storage::catalog::Parameter;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::connection::Connection;
use super::login::log_in;
use super::socket::{MAX_LOGIN_BYTES, Socket, Stream};
use super::{ConnectionInfo, Server};

/// A packet starts with its length and its code.
const HEADER_BYTES: usize = 8;
const CANCEL_REQUEST: u32 = 80_877_102;
const TLS_REQUEST: u32 = 80_877_103;
const GSSAPI_REQUEST: u32 = 80_877_104;
const ENCRYPTION_ACCEPTED: u8 = b'S';
const ENCRYPTION_REFUSED: u8 = b'N';
const IN_PROCESS_BUFFER_BYTES: usize = 64 << 10;

struct Packet {
    /// A kind of request, or else the version of the protocol.
    code: u32,
    body: Vec<u8>,
}

/// A client that has sent its first packet, on its way to the runtime for queries.
struct NewClient {
    /// A socket belongs to the runtime that registered it, so it moves unregistered.
    stream: std::net::TcpStream,
    first_packet: Packet,
    info: ConnectionInfo,
    login_deadline: Instant,
    login_permit: OwnedSemaphorePermit,
}

/// Answers a cancel request here, where no query can hold it up. Hands any other client to the
/// runtime for queries. `login_permit` is held until the client has logged in.
pub(super) async fn greet(
    mut stream: TcpStream,
    server: Arc<Server>,
    is_loopback: bool,
    login_permit: OwnedSemaphorePermit,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let login_deadline = Instant::now() + authentication_timeout(&server);
    let offers_tls = server.tls.is_some();
    let first_packet = timeout_at(login_deadline, read_packet(&mut stream, offers_tls)).await??;
    if first_packet.code == CANCEL_REQUEST {
        return timeout_at(login_deadline, cancel(&server, &first_packet.body)).await?;
    }
    let info = ConnectionInfo {
        client_address: stream.peer_addr()?,
        server_address: stream.local_addr()?,
        is_loopback,
        is_encrypted: first_packet.code == TLS_REQUEST,
        is_console: false,
    };
    let client = NewClient {
        stream: stream.into_std()?,
        first_packet,
        info,
        login_deadline,
        login_permit,
    };
    spawn_session(&server, serve_client(server.clone(), client));
    Ok(())
}

/// Gives a client's end of a connection that never leaves this process.
pub(crate) fn connect_in_process(server: Arc<Server>, info: ConnectionInfo) -> DuplexStream {
    let (client_end, server_end) = tokio::io::duplex(IN_PROCESS_BUFFER_BYTES);
    spawn_session(&server, serve_in_process(server.clone(), server_end, info));
    client_end
}

fn authentication_timeout(server: &Server) -> Duration {
    let catalog = server.log.cached();
    let seconds = catalog.parameter(Parameter::AuthenticationTimeout);
    Duration::from_secs(seconds.unsigned_abs())
}

fn spawn_session(server: &Server, session: impl Future<Output = io::Result<()>> + Send + 'static) {
    server.sessions.spawn_on(session, &server.queries);
}

async fn serve_client(server: Arc<Server>, client: NewClient) -> io::Result<()> {
    let stream = TcpStream::from_std(client.stream)?;
    let opened = open_connection(stream, &server, client.first_packet, client.info);
    let connection = timeout_at(client.login_deadline, opened).await??;
    drop(client.login_permit);
    match connection {
        Some(connection) => connection.serve(server.draining.clone()).await,
        None => Ok(()),
    }
}

async fn serve_in_process(
    server: Arc<Server>,
    mut stream: DuplexStream,
    info: ConnectionInfo,
) -> io::Result<()> {
    let packet = read_packet(&mut stream, false).await?;
    let socket = Socket::new(stream);
    match log_in(socket, &server, packet.code, &packet.body, info).await? {
        Some(connection) => connection.serve(server.draining.clone()).await,
        None => Ok(()),
    }
}

/// Starts TLS if the client has asked for it, and logs the client in. Gives `None` if the client
/// only cancels, or has been turned away.
async fn open_connection(
    mut stream: TcpStream,
    server: &Server,
    mut packet: Packet,
    info: ConnectionInfo,
) -> io::Result<Option<Connection>> {
    let socket = match &server.tls {
        Some(tls) if info.is_encrypted => {
            stream.write_u8(ENCRYPTION_ACCEPTED).await?;
            let mut stream = tls.acceptor.accept(stream).await?;
            packet = read_packet(&mut stream, false).await?;
            if packet.code == CANCEL_REQUEST {
                cancel(server, &packet.body).await?;
                stream.shutdown().await?;
                return Ok(None);
            }
            Socket::new(stream)
        }
        _ => Socket::new(stream),
    };
    log_in(socket, server, packet.code, &packet.body, info).await
}

/// Reads the next packet, after refusing any requests for encryption that is not on offer.
async fn read_packet(stream: &mut impl Stream, offers_tls: bool) -> io::Result<Packet> {
    loop {
        let length = stream.read_u32().await? as usize;
        if !(HEADER_BYTES..=MAX_LOGIN_BYTES).contains(&length) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let code = stream.read_u32().await?;
        let mut body = vec![0; length - HEADER_BYTES];
        stream.read_exact(&mut body).await?;
        let is_refused = code == GSSAPI_REQUEST || (code == TLS_REQUEST && !offers_tls);
        if !is_refused {
            return Ok(Packet { code, body });
        }
        stream.write_u8(ENCRYPTION_REFUSED).await?;
    }
}

/// Returns only once the cancel has reached its session, since the client waits until this
/// connection ends, and may then send its next statement.
async fn cancel(server: &Server, mut body: &[u8]) -> io::Result<()> {
    let process_id = body.try_get_i32()?;
    let secret = body.try_get_i32()?;
    let passed_on = server.engine.clone().cancel(process_id, secret);
    let outcome = server.queries.spawn(passed_on).await?;
    outcome.map_err(io::Error::other)
}
