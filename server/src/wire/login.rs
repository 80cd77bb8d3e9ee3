//! Opens a session with what a client's startup packet asks for.

use std::io;
use std::sync::Arc;

use covey_engine::Session;
use covey_engine::session::Login;
use covey_sql::error::{Error, SqlState};
use covey_sql::types::text_from_bytes;
use covey_storage::log::CommitLog;
use pgwire::messages::startup::NegotiateProtocolVersion;

use super::authentication::authenticate;
use super::connection::Connection;
use super::socket::{Failure, Result, Socket, protocol_violation};
use super::{ConnectionInfo, Server};

/// A version of the protocol has its major number in the high half, and its minor one in the low.
const VERSION_3_0: u32 = 3 << 16;

/// Logs a client in. Gives `None` if it has been turned away, and told why.
pub(super) async fn log_in(
    mut socket: Socket,
    server: &Server,
    version: u32,
    packet_body: &[u8],
    info: ConnectionInfo,
) -> io::Result<Option<Connection>> {
    match open_session(&mut socket, server, version, packet_body, info).await {
        Ok(OpenedSession {
            session,
            damaged_log,
        }) => Ok(Some(Connection::new(socket, session, damaged_log))),
        Err(Failure::Statement(error) | Failure::Fatal(error)) => {
            socket.end_with(&error).await?;
            Ok(None)
        }
        Err(Failure::Gone(error)) => Err(error),
    }
}

struct OpenedSession {
    session: Session,
    /// The log, if it was damaged when the client logged in.
    damaged_log: Option<Arc<CommitLog>>,
}

async fn open_session(
    socket: &mut Socket,
    server: &Server,
    version: u32,
    packet_body: &[u8],
    info: ConnectionInfo,
) -> Result<OpenedSession> {
    check_accepting(server, info)?;
    check_major_version(version)?;
    let parameters = StartupParameters::parse(packet_body)?;
    if version != VERSION_3_0 || !parameters.extensions.is_empty() {
        socket.send(NegotiateProtocolVersion::new(
            VERSION_3_0.cast_signed(),
            parameters.extensions,
        ));
    }
    let Some(user) = parameters.user else {
        let error = SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            .error("no user name specified in startup packet");
        return Err(error.into());
    };
    let (role, checked) = authenticate(socket, server, user, info).await?;
    let login = Login {
        role,
        database: parameters.database.unwrap_or(user).into(),
        settings: parameters.settings,
        client: info.client_address,
        server: info.server_address,
        is_encrypted: info.is_encrypted,
        is_monitor: info.is_console,
    };
    Ok(OpenedSession {
        session: Session::new(server.engine.clone(), &checked.catalog, login)?,
        damaged_log: checked.damaged_log,
    })
}

fn check_accepting(server: &Server, info: ConnectionInfo) -> Result<(), Error> {
    if server.draining.is_cancelled() {
        return Err(SqlState::CANNOT_CONNECT_NOW.error("the database system is shutting down"));
    }
    if server.requires_tls && !info.is_encrypted {
        return Err(SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            .error("this server takes only connections with TLS (SSL)")
            .with_hint("Connect with sslmode=require."));
    }
    Ok(())
}

fn check_major_version(version: u32) -> Result<(), Error> {
    let major = version >> 16;
    let minor = version & 0xffff;
    if major != 3 {
        return Err(Error::unsupported(format_args!(
            "frontend protocol {major}.{minor}"
        )));
    }
    Ok(())
}

#[derive(Default)]
struct StartupParameters<'a> {
    user: Option<&'a str>,
    database: Option<&'a str>,
    /// The name and the value of each setting.
    settings: Vec<(String, String)>,
    /// The extensions of the protocol that the client asks for. None is supported.
    extensions: Vec<String>,
}

impl<'a> StartupParameters<'a> {
    /// The body has names and values in turn, each ended by a zero byte, up to an empty name.
    fn parse(body: &'a [u8]) -> Result<Self, Error> {
        let texts: Vec<_> = body
            .split(|&byte| byte == 0)
            .map(text_from_bytes)
            .collect::<Result<_, _>>()?;
        let (pairs, _) = texts.as_chunks();
        let mut parameters = Self::default();
        for &[name, value] in pairs {
            match name {
                "" => break,
                "user" => parameters.user = Some(value),
                "database" if value.is_empty() => parameters.database = None,
                "database" => parameters.database = Some(value),
                "options" => parameters.settings.extend(command_line_settings(value)?),
                "replication" if matches!(value, "false" | "off" | "no" | "0") => {}
                "replication" => return Err(Error::unsupported("replication")),
                _ if name.starts_with("_pq_.") => parameters.extensions.push(name.into()),
                _ => parameters.settings.push((name.into(), value.into())),
            }
        }
        Ok(parameters)
    }
}

/// Reads `-c name=value` and `--name=value`. A backslash keeps a space within a value.
fn command_line_settings(options: &str) -> Result<Vec<(String, String)>, Error> {
    // The text cannot have a zero byte, so that stands in for such a space.
    let options = options.replace("\\ ", "\0");
    let mut settings = Vec::new();
    for word in options.split_whitespace().filter(|&word| word != "-c") {
        let assignment = word
            .strip_prefix("--")
            .or(word.strip_prefix("-c"))
            .unwrap_or(word);
        let Some((name, value)) = assignment.split_once('=') else {
            return Err(protocol_violation(format!(
                "invalid command-line argument for server process: {word}"
            )));
        };
        settings.push((name.replace('-', "_"), value.replace('\0', " ")));
    }
    Ok(settings)
}
