//! A client's connection, as messages in and out.

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use covey_engine::session::Client;
use covey_sql::error::{Error, Report, SqlState};
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::{Message, PgWireFrontendMessage};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::decode::{HEADER_BYTES, decode, message_type};

const MAX_MESSAGE_BYTES: usize = 128 << 20;
/// The longest message that a client may send before it has logged in.
pub(super) const MAX_LOGIN_BYTES: usize = 10_000;
const READ_BYTES: usize = 64 << 10;
/// Rows are sent on once this much is waiting.
const WRITE_BYTES: usize = 128 << 10;
const LENGTH_BYTES: usize = size_of::<i32>();
const SASL_RESPONSE: u8 = b'p';

/// Why a step of the protocol did not finish.
pub(super) enum Failure {
    /// The statement failed, and the connection goes on.
    Statement(Error),
    /// The client is told, and the connection ends.
    Fatal(Error),
    /// The client cannot be reached any more.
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

/// A whole message from the client.
pub(super) struct Received {
    /// The message's type byte.
    pub(super) kind: u8,
    /// The message, or why it is not well formed. The next one can be read in either case.
    pub(super) message: Result<PgWireFrontendMessage, Error>,
}

struct Header {
    kind: u8,
    /// The length of the whole message, with its header.
    message_bytes: usize,
}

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

    /// Reads until the input holds `length` bytes. Nothing is lost if it is dropped while it waits.
    async fn fill(&mut self, length: usize) -> io::Result<()> {
        while self.input.len() < length {
            self.input.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(())
    }

    /// Gives the header of the message at `offset` in the input, and leaves it there.
    async fn peek_header(&mut self, offset: usize) -> io::Result<Header> {
        self.fill(offset + HEADER_BYTES).await?;
        let mut header = &self.input[offset..];
        let kind = header.get_u8();
        // The length counts itself, but not the type byte.
        let message_bytes = header.get_u32() as usize + 1;
        Ok(Header {
            kind,
            message_bytes,
        })
    }

    pub(super) async fn receive(&mut self) -> Result<Received> {
        let Header {
            kind,
            message_bytes,
        } = self.peek_header(0).await?;
        if !message_type::ALL.contains(&kind) || message_bytes < HEADER_BYTES {
            let error = protocol_violation(format!("invalid frontend message of type {kind}"));
            return Err(Failure::Fatal(error));
        }
        if message_bytes > MAX_MESSAGE_BYTES {
            let message = format!("a message may be at most {} MB", MAX_MESSAGE_BYTES >> 20);
            let error = SqlState::PROGRAM_LIMIT_EXCEEDED.error(message);
            return Err(Failure::Fatal(error));
        }
        self.fill(message_bytes).await?;
        let message = decode(self.input.split_to(message_bytes));
        Ok(Received { kind, message })
    }

    /// Sends what is waiting, and gives the body of the client's answer to it.
    pub(super) async fn receive_sasl_response(&mut self) -> Result<BytesMut> {
        self.flush().await?;
        let header = self.peek_header(0).await?;
        let has_valid_length = (HEADER_BYTES..=MAX_LOGIN_BYTES).contains(&header.message_bytes);
        if header.kind != SASL_RESPONSE || !has_valid_length {
            let error = protocol_violation("expected a SASL response");
            return Err(Failure::Fatal(error));
        }
        self.fill(header.message_bytes).await?;
        let mut message = self.input.split_to(header.message_bytes);
        Ok(message.split_off(HEADER_BYTES))
    }

    /// Whether a Sync comes before anything else is run. It looks past any Close.
    pub(super) async fn is_at_sync(&mut self) -> io::Result<bool> {
        let mut offset = 0;
        while offset < READ_BYTES {
            let header = self.peek_header(offset).await?;
            if header.kind != message_type::CLOSE {
                return Ok(header.kind == message_type::SYNC);
            }
            offset += header.message_bytes;
        }
        Ok(false)
    }

    pub(super) fn send(&mut self, message: impl Message) {
        if let Err(error) = message.encode(&mut self.output) {
            tracing::error!("cannot encode a message: {error}");
        }
    }

    /// Writes a message straight into the output, which for rows saves a copy. Nothing of it is
    /// kept if `write_body` fails.
    pub(super) fn send_with(
        &mut self,
        kind: u8,
        write_body: impl FnOnce(&mut BytesMut) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = self.output.len();
        self.output.put_u8(kind);
        let outcome = write_with_length(&mut self.output, LENGTH_BYTES, write_body);
        if outcome.is_err() {
            self.output.truncate(start);
        }
        outcome
    }

    pub(super) fn send_error(&mut self, severity: &str, report: &Report) {
        self.send(ErrorResponse::new(report_fields(severity, report)));
    }

    pub(super) fn send_notice(&mut self, severity: &str, report: &Report) {
        self.send(NoticeResponse::new(report_fields(severity, report)));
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

    pub(super) async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.output.len() >= WRITE_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    /// Tells the client why its connection ends.
    pub(super) async fn end_with(&mut self, error: &Error) -> io::Result<()> {
        self.send_error("FATAL", error);
        self.flush().await
    }
}

impl Client for Socket {
    type Failure = Failure;

    /// Whatever the client sends while this waits is kept, up to a point.
    async fn gone(&mut self) -> Failure {
        match self.fill(READ_BYTES).await {
            Ok(()) => std::future::pending().await,
            Err(error) => Failure::Gone(error),
        }
    }
}

/// Writes a body after its length, to which `extra_bytes` are added. A message's length counts
/// itself, and a value's does not.
pub(super) fn write_with_length(
    out: &mut BytesMut,
    extra_bytes: usize,
    write_body: impl FnOnce(&mut BytesMut) -> Result<(), Error>,
) -> Result<(), Error> {
    out.put_i32(0);
    let start = out.len();
    write_body(out)?;
    let length = i32::try_from(out.len() - start + extra_bytes)
        .map_err(|_| SqlState::PROGRAM_LIMIT_EXCEEDED.error("a row is too large to send"))?;
    out[start - LENGTH_BYTES..start].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

/// Gives the fields of an error or a notice, each after its type byte.
fn report_fields(severity: &str, report: &Report) -> Vec<(u8, String)> {
    let position = report.position.map(|position| position.to_string());
    let texts = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(report.state.code())),
        (b'M', Some(&*report.message)),
        (b'D', report.detail.as_deref()),
        (b'H', report.hint.as_deref()),
        (b'P', position.as_deref()),
        (b'W', report.context.as_deref()),
    ];
    let mut fields = Vec::new();
    for (kind, text) in texts {
        if let Some(text) = text {
            // A zero byte would end the field.
            fields.push((kind, text.replace('\0', " ")));
        }
    }
    fields
}
