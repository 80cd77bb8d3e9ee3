//! The first packets of a connection, which have no type byte.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use covey_engine::Session;
use covey_engine::session::Login;
use covey_sql::error::{Error, SqlState};
use covey_sql::types::text_from_bytes;
use covey_storage::catalog::Parameter;
use covey_storage::log::CommitLog;
use pgwire::messages::startup::NegotiateProtocolVersion;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::authentication::{LoginCatalog, authenticate};
use super::connection::Connection;
use super::socket::{Failure, MAX_LOGIN_BYTES, Result, Socket, Stream, protocol_violation};
use super::{Approach, Door};

const HEADER_BYTES: usize = 8;
const VERSION_3_0: u32 = 3 << 16;
const CANCEL_REQUEST: u32 = 80_877_102;
const TLS_REQUEST: u32 = 80_877_103;
const GSSAPI_REQUEST: u32 = 80_877_104;

/// The version of the protocol or a kind of request, and the rest of the packet.
type Request = (u32, Vec<u8>);

/// Answers a cancel request here, where no query can hold it up. Hands any other client to the runtime for queries.
/// `place` is held until the client has logged in.
pub(super) async fn greet(
    mut stream: TcpStream,
    door: Arc<Door>,
    is_loopback: bool,
    place: OwnedSemaphorePermit,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let patience = Duration::from_secs(
        door.log
            .cached()
            .parameter(Parameter::AuthenticationTimeout)
            .unsigned_abs(),
    );
    let deadline = Instant::now() + patience;
    let request = timeout_at(deadline, read_request(&mut stream, door.tls.is_some())).await??;
    if request.0 == CANCEL_REQUEST {
        return timeout_at(deadline, cancel(&door, &request.1)).await?;
    }
    let (client, server, is_encrypted) = (
        stream.peer_addr()?,
        stream.local_addr()?,
        request.0 == TLS_REQUEST,
    );
    let (stream, approach) = (
        stream.into_std()?,
        Approach {
            client,
            server,
            is_loopback,
            is_encrypted,
            is_console: false,
        },
    );
    door.queries
        .clone()
        .spawn(door.sessions.clone().track_future(async move {
            let connection = timeout_at(
                deadline,
                log_in(TcpStream::from_std(stream)?, &door, request, approach),
            )
            .await??;
            drop(place);
            if let Some(connection) = connection {
                connection.serve(door.draining.clone()).await
            } else {
                Ok(())
            }
        }));
    Ok(())
}

/// A client's end of a connection that never leaves this process.
pub(crate) fn connect_within(door: Arc<Door>, approach: Approach) -> DuplexStream {
    let (client_end, mut stream) = tokio::io::duplex(64 << 10);
    door.queries
        .clone()
        .spawn(door.sessions.clone().track_future(async move {
            let request = read_request(&mut stream, false).await?;
            let connection = admit(Socket::new(stream), &door, request, approach).await?;
            if let Some(connection) = connection {
                connection.serve(door.draining.clone()).await
            } else {
                Ok(())
            }
        }));
    client_end
}

async fn read_request(stream: &mut impl Stream, offers_tls: bool) -> io::Result<Request> {
    loop {
        let length = stream.read_u32().await? as usize;
        if !(HEADER_BYTES..=MAX_LOGIN_BYTES).contains(&length) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (code, mut body) = (stream.read_u32().await?, vec![0; length - HEADER_BYTES]);
        stream.read_exact(&mut body).await?;
        if code != GSSAPI_REQUEST && (code != TLS_REQUEST || offers_tls) {
            return Ok((code, body));
        }
        stream.write_u8(b'N').await?;
    }
}

/// The client waits until this connection ends, and may then send its next statement.
async fn cancel(door: &Door, mut key: &[u8]) -> io::Result<()> {
    let passed_on = door
        .engine
        .clone()
        .cancel(key.try_get_i32()?, key.try_get_i32()?);
    door.queries
        .spawn(passed_on)
        .await?
        .map_err(io::Error::other)
}

/// `None` if the client only cancels, or has been turned away.
async fn log_in(
    mut stream: TcpStream,
    door: &Door,
    mut request: Request,
    approach: Approach,
) -> io::Result<Option<Connection>> {
    let socket = match door.tls.as_ref().filter(|_| approach.is_encrypted) {
        Some(tls) => {
            stream.write_u8(b'S').await?;
            let mut stream = tls.acceptor.accept(stream).await?;
            request = read_request(&mut stream, false).await?;
            if request.0 == CANCEL_REQUEST {
                cancel(door, &request.1).await?;
                return stream.shutdown().await.map(|()| None);
            }
            Socket::new(stream)
        }
        None => Socket::new(stream),
    };
    admit(socket, door, request, approach).await
}

async fn admit(
    mut socket: Socket,
    door: &Door,
    request: Request,
    approach: Approach,
) -> io::Result<Option<Connection>> {
    match open_session(&mut socket, door, request, approach).await {
        Ok((session, damaged_log)) => Ok(Some(Connection::new(socket, session, damaged_log))),
        Err(Failure::Statement(error) | Failure::Fatal(error)) => {
            socket.end_with(&error).await.map(|()| None)
        }
        Err(Failure::Gone(error)) => Err(error),
    }
}

/// Also gives the log, if it is damaged.
async fn open_session(
    socket: &mut Socket,
    door: &Door,
    (version, body): Request,
    approach: Approach,
) -> Result<(Session, Option<Arc<CommitLog>>)> {
    let Approach {
        client,
        server,
        is_encrypted,
        is_console,
        ..
    } = approach;
    if door.draining.is_cancelled() {
        return Err(SqlState::CANNOT_CONNECT_NOW
            .error("the database system is shutting down")
            .into());
    } else if door.tls.as_ref().is_some_and(|tls| tls.is_required) && !is_encrypted {
        let error = SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            .error("this server takes only connections with TLS (SSL)");
        return Err(error.with_hint("Connect with sslmode=require.").into());
    }
    if version >> 16 != VERSION_3_0 >> 16 {
        return Err(Error::unsupported(format_args!(
            "frontend protocol {}.{}",
            version >> 16,
            version & 0xffff
        ))
        .into());
    }
    let texts: Vec<_> = body
        .split(|&byte| byte == 0)
        .map(text_from_bytes)
        .collect::<Result<_, _>>()?;
    let (mut user, mut database, mut settings, mut extensions) =
        (None, None, Vec::new(), Vec::new());
    for &[name, value] in texts
        .as_chunks()
        .0
        .iter()
        .take_while(|[name, _]| !name.is_empty())
    {
        match name {
            "user" => user = Some(value),
            "database" => database = Some(value).filter(|name| !name.is_empty()),
            "options" => settings.extend(command_line_settings(value)?),
            "replication" if ["false", "off", "no", "0"].contains(&value) => {}
            "replication" => return Err(Error::unsupported("replication").into()),
            _ if name.starts_with("_pq_.") => extensions.push(name.to_owned()),
            _ => settings.push((name.to_owned(), value.to_owned())),
        }
    }
    if version != VERSION_3_0 || !extensions.is_empty() {
        socket.send(NegotiateProtocolVersion::new(
            VERSION_3_0.cast_signed(),
            extensions,
        ));
    }
    let user = user.ok_or_else(|| {
        SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            .error("no user name specified in startup packet")
    })?;
    let (
        role,
        LoginCatalog {
            catalog,
            damaged_log,
        },
    ) = authenticate(socket, door, user, approach).await?;
    let login = Login {
        role,
        database: database.unwrap_or(user).into(),
        settings,
        client,
        server,
        is_encrypted,
        is_monitor: is_console,
    };
    Ok((
        Session::new(door.engine.clone(), &catalog, login)?,
        damaged_log,
    ))
}

/// Reads `-c name=value` and `--name=value`. A backslash keeps a space within a value.
fn command_line_settings(options: &str) -> Result<Vec<(String, String)>, Error> {
    let options = options.replace("\\ ", "\0");
    let setting = |word: &str| {
        let pair = word
            .strip_prefix("--")
            .or(word.strip_prefix("-c"))
            .unwrap_or(word)
            .split_once('=');
        let (name, value) = pair.ok_or_else(|| {
            protocol_violation(format!(
                "invalid command-line argument for server process: {word}"
            ))
        })?;
        Ok((name.replace('-', "_"), value.replace('\0', " ")))
    };
    options
        .split_whitespace()
        .filter(|&word| word != "-c")
        .map(setting)
        .collect()
}
