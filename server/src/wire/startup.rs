//! The first packets of a connection, which have no type byte.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Buf;
use covey_planner::types::text_from_bytes;
use covey_planner::{Engine, Error, Session, SqlState};
use pgwire::messages::startup::NegotiateProtocolVersion;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use super::Sessions;
use super::cancel::{Registration, Registry};
use super::connection::Connection;
use super::socket::{Socket, protocol_violation};

const PATIENCE: Duration = Duration::from_secs(60);
const PACKET_BYTES: std::ops::RangeInclusive<usize> = 8..=10_000;
const VERSION_3_0: u32 = 3 << 16;
const CANCEL_REQUEST: u32 = 80_877_102;
/// For TLS and for GSSAPI.
const ENCRYPTION_REQUESTS: [u32; 2] = [80_877_103, 80_877_104];

/// Answers a cancel request here, where no query can hold it up. Hands any other client to `queries`.
pub(super) async fn greet(
    mut stream: TcpStream,
    engine: Arc<Engine>,
    cancels: Arc<Registry>,
    queries: Handle,
    sessions: Sessions,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (version, body) = tokio::time::timeout(PATIENCE, read_request(&mut stream)).await??;
    if version == CANCEL_REQUEST {
        let mut key = &body[..];
        cancels.cancel((key.try_get_i32()?, key.try_get_i32()?));
        return Ok(());
    }
    let stream = stream.into_std()?;
    let Sessions { running, draining } = sessions;
    queries.spawn(running.track_future(async move {
        let mut socket = Socket::new(TcpStream::from_std(stream)?);
        let session = match draining.is_cancelled() {
            true => Err(SqlState::CANNOT_CONNECT_NOW.error("the database system is shutting down")),
            false => open_session(&mut socket, engine, version, &body).await,
        };
        match session {
            Ok(session) => Connection::new(socket, session, Registration::new(cancels)).serve(draining).await,
            Err(error) => {
                socket.send_error("FATAL", &error);
                socket.flush().await
            }
        }
    }));
    Ok(())
}

async fn read_request(stream: &mut TcpStream) -> io::Result<(u32, Vec<u8>)> {
    loop {
        let length = stream.read_u32().await? as usize;
        if !PACKET_BYTES.contains(&length) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (code, mut body) = (stream.read_u32().await?, vec![0; length - PACKET_BYTES.start()]);
        stream.read_exact(&mut body).await?;
        if !ENCRYPTION_REQUESTS.contains(&code) {
            return Ok((code, body));
        }
        stream.write_u8(b'N').await?;
    }
}

async fn open_session(socket: &mut Socket, engine: Arc<Engine>, version: u32, body: &[u8]) -> Result<Session, Error> {
    if version >> 16 != VERSION_3_0 >> 16 {
        return Err(Error::unsupported(format_args!("frontend protocol {}.{}", version >> 16, version & 0xffff)));
    }
    let texts: Vec<_> = body.split(|&byte| byte == 0).map(text_from_bytes).collect::<Result<_, _>>()?;
    let (mut user, mut database, mut settings, mut extensions) = (None, None, Vec::new(), Vec::new());
    for &[name, value] in texts.as_chunks().0.iter().take_while(|[name, _]| !name.is_empty()) {
        match name {
            "user" => user = Some(value),
            "database" => database = Some(value).filter(|name| !name.is_empty()),
            "options" => settings.extend(command_line_settings(value)?),
            _ if name.starts_with("_pq_.") => extensions.push(name.to_owned()),
            _ => settings.push((name.to_owned(), value.to_owned())),
        }
    }
    if version != VERSION_3_0 || !extensions.is_empty() {
        socket.send(NegotiateProtocolVersion::new(VERSION_3_0.cast_signed(), extensions));
    }
    let user = user.ok_or_else(|| {
        SqlState::INVALID_AUTHORIZATION_SPECIFICATION.error("no user name specified in startup packet")
    })?;
    Session::new(engine, user, database.unwrap_or(user), &settings).await
}

/// Reads `-c name=value` and `--name=value`. A backslash keeps a space within a value.
fn command_line_settings(options: &str) -> Result<Vec<(String, String)>, Error> {
    let options = options.replace("\\ ", "\0");
    let setting = |word: &str| {
        let pair = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word).split_once('=');
        let (name, value) = pair
            .ok_or_else(|| protocol_violation(format!("invalid command-line argument for server process: {word}")))?;
        Ok((name.replace('-', "_"), value.replace('\0', " ")))
    };
    options.split_whitespace().filter(|&word| word != "-c").map(setting).collect()
}
