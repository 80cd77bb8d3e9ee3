//! A client's connection, as messages in and out.

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use covey_engine::session::Client;
use covey_sql::error::{Error, Report, SqlState};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{Message, PgWireFrontendMessage};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::decode::decode;

const MAX_MESSAGE_BYTES: usize = 128 << 20;
pub(super) const MAX_LOGIN_BYTES: usize = 10_000;
const READ_BYTES: usize = 64 << 10;
/// Rows are sent on once this much is waiting.
const WRITE_BYTES: usize = 128 << 10;
pub(super) const HEADER_BYTES: usize = 5;

/// Why a step of the protocol did not finish.
pub(super) enum Failure {
    /// The statement failed, and the connection goes on.
    Statement(Error),
    /// The client is told, and the connection ends.
    Fatal(Error),
    Gone(io::Error),
}

pub(super) type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Statement(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Gone(error)
    }
}

pub(super) fn protocol_violation(message: impl Into<String>) -> Error {
    SqlState::PROTOCOL_VIOLATION.error(message)
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

pub(super) struct Socket {
    stream: Box<dyn Stream>,
    /// Once this is cancelled, a client that does not read is not waited for.
    pub(super) terminated: CancellationToken,
    input: BytesMut,
    output: BytesMut,
}

impl Socket {
    pub(super) fn new(stream: impl Stream + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            terminated: CancellationToken::new(),
            input: BytesMut::new(),
            output: BytesMut::new(),
        }
    }

    /// Nothing is lost if this is dropped while it waits.
    async fn fill(&mut self, length: usize) -> io::Result<()> {
        while self.input.len() < length {
            self.input.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    /// The type of the next message, and the message if it is well formed.
    pub(super) async fn receive(&mut self) -> Result<(u8, Result<PgWireFrontendMessage, Error>)> {
        self.fill(HEADER_BYTES).await?;
        let (kind, length) = (self.input[0], (&self.input[1..]).get_u32() as usize + 1);
        if !b"BCDEFHPQSXcdf".contains(&kind) || length < HEADER_BYTES {
            return Err(Failure::Fatal(protocol_violation(format!(
                "invalid frontend message of type {kind}"
            ))));
        } else if length > MAX_MESSAGE_BYTES {
            return Err(Failure::Fatal(SqlState::PROGRAM_LIMIT_EXCEEDED.error(
                format!("a message may be at most {} MB", MAX_MESSAGE_BYTES >> 20),
            )));
        }
        self.fill(length).await?;
        Ok((kind, decode(self.input.split_to(length))))
    }

    /// Sends what is waiting, and gives the body of the client's answer to it.
    pub(super) async fn exchange_secret(&mut self) -> Result<BytesMut> {
        self.flush().await?;
        self.fill(HEADER_BYTES).await?;
        let length = (&self.input[1..]).get_u32() as usize + 1;
        if self.input[0] != b'p' || !(HEADER_BYTES..=MAX_LOGIN_BYTES).contains(&length) {
            return Err(Failure::Fatal(protocol_violation(
                "expected a SASL response",
            )));
        }
        self.fill(length).await?;
        Ok(self.input.split_to(length).split_off(HEADER_BYTES))
    }

    /// Whether a Sync comes before anything else is run.
    pub(super) async fn is_at_sync(&mut self) -> io::Result<bool> {
        let mut start = 0;
        while start < READ_BYTES {
            self.fill(start + HEADER_BYTES).await?;
            match self.input[start] {
                b'C' => start += (&self.input[start + 1..]).get_u32() as usize + 1,
                kind => return Ok(kind == b'S'),
            }
        }
        Ok(false)
    }

    /// Waits until the client has closed its end. Whatever it sends meanwhile is kept, up to a point.
    pub(super) async fn closed(&mut self) -> io::Error {
        match self.fill(READ_BYTES).await {
            Ok(()) => std::future::pending().await,
            Err(error) => error,
        }
    }

    pub(super) fn send(&mut self, message: impl Message) {
        if let Err(error) = message.encode(&mut self.output) {
            tracing::error!("cannot encode a message: {error}");
        }
    }

    /// Writes a message in place, which for rows saves a copy. Nothing of it is kept if `body` fails.
    pub(super) fn send_with(
        &mut self,
        kind: u8,
        body: impl FnOnce(&mut BytesMut) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = self.output.len();
        self.output.put_u8(kind);
        with_length(&mut self.output, 4, body).inspect_err(|_| self.output.truncate(start))
    }

    pub(super) fn send_error(&mut self, severity: &str, report: &Report) {
        self.send(ErrorResponse::new(fields(severity, report)));
    }

    pub(super) fn send_notice(&mut self, severity: &str, report: &Report) {
        self.send(NoticeResponse::new(fields(severity, report)));
    }

    pub(super) async fn flush(&mut self) -> io::Result<()> {
        let written = async {
            self.stream.write_all_buf(&mut self.output).await?;
            self.stream.flush().await
        };
        tokio::select! {
            biased;
            outcome = written => outcome,
            () = self.terminated.cancelled() => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    pub(super) async fn end_with(&mut self, error: &Error) -> io::Result<()> {
        self.send_error("FATAL", error);
        self.flush().await
    }

    pub(super) async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.output.len() >= WRITE_BYTES {
            self.flush().await
        } else {
            Ok(())
        }
    }
}

/// Writes `body` after its length, which counts `own_bytes` of itself.
pub(super) fn with_length(
    out: &mut BytesMut,
    own_bytes: usize,
    body: impl FnOnce(&mut BytesMut) -> Result<(), Error>,
) -> Result<(), Error> {
    out.put_i32(0);
    let start = out.len();
    body(out)?;
    let length = i32::try_from(out.len() - start + own_bytes)
        .map_err(|_| SqlState::PROGRAM_LIMIT_EXCEEDED.error("a row is too large to send"))?;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

fn fields(severity: &str, report: &Report) -> Vec<(u8, String)> {
    let always = [
        (b'S', severity),
        (b'V', severity),
        (b'C', report.state.code()),
        (b'M', &report.message),
    ];
    let position = report.position.map(|position| position.to_string());
    let optional = [
        (b'D', &report.detail),
        (b'H', &report.hint),
        (b'P', &position),
        (b'W', &report.context),
    ];
    let optional = optional
        .into_iter()
        .filter_map(|(kind, text)| Some((kind, text.as_deref()?)));
    always
        .into_iter()
        .chain(optional)
        .map(|(kind, text)| (kind, text.replace('\0', " ")))
        .collect()
}

impl Client for Socket {
    type Failure = Failure;

    async fn gone(&mut self) -> Failure {
        self.closed().await.into()
    }
}
