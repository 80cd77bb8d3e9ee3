//! Makes a message of the bytes that a client sent.

use bytes::{Buf, BytesMut};
use covey_sql::error::Error;
use covey_sql::types::text_from_bytes;
use pgwire::messages::{DecodeContext, PgWireFrontendMessage, ProtocolVersion};

use super::socket::protocol_violation;

/// A message starts with its type and its length.
pub(super) const HEADER_BYTES: usize = 5;

/// The type byte of each message that a client may send once it has logged in.
pub(super) mod message_type {
    pub(in crate::wire) const BIND: u8 = b'B';
    pub(in crate::wire) const CLOSE: u8 = b'C';
    pub(in crate::wire) const COPY_DATA: u8 = b'd';
    pub(in crate::wire) const COPY_DONE: u8 = b'c';
    pub(in crate::wire) const COPY_FAIL: u8 = b'f';
    pub(in crate::wire) const DESCRIBE: u8 = b'D';
    pub(in crate::wire) const EXECUTE: u8 = b'E';
    pub(in crate::wire) const FLUSH: u8 = b'H';
    pub(in crate::wire) const FUNCTION_CALL: u8 = b'F';
    pub(in crate::wire) const PARSE: u8 = b'P';
    pub(in crate::wire) const QUERY: u8 = b'Q';
    pub(in crate::wire) const SYNC: u8 = b'S';
    pub(in crate::wire) const TERMINATE: u8 = b'X';

    pub(in crate::wire) const ALL: [u8; 13] = [
        BIND,
        CLOSE,
        COPY_DATA,
        COPY_DONE,
        COPY_FAIL,
        DESCRIBE,
        EXECUTE,
        FLUSH,
        FUNCTION_CALL,
        PARSE,
        QUERY,
        SYNC,
        TERMINATE,
    ];
}

/// Decodes one whole message, with its header.
pub(super) fn decode(mut frame: BytesMut) -> Result<PgWireFrontendMessage, Error> {
    let kind = frame[0];
    let body = &frame[HEADER_BYTES..];
    if kind == message_type::FUNCTION_CALL {
        return Err(Error::unsupported("the function call message"));
    }
    check_encoding(kind, body)?;
    let invalid = || protocol_violation("invalid message format");
    // `pgwire` panics if a message is shorter than its own counts say.
    if !has_all_fields(kind, body) {
        return Err(invalid());
    }
    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    context.awaiting_frontend_ssl = false;
    context.awaiting_frontend_startup = false;
    match PgWireFrontendMessage::decode(&mut frame, &context) {
        Ok(Some(message)) => Ok(message),
        Ok(None) | Err(_) => Err(invalid()),
    }
}

/// Refuses bad bytes in a statement or its name. `pgwire` would replace them, and so change the
/// statement's meaning.
fn check_encoding(kind: u8, body: &[u8]) -> Result<(), Error> {
    let text_count = match kind {
        message_type::QUERY => 1,
        message_type::PARSE => 2,
        _ => 0,
    };
    for text in body.split(|&byte| byte == 0).take(text_count) {
        text_from_bytes(text)?;
    }
    Ok(())
}

/// The shape of one field of a message.
#[derive(Clone, Copy)]
enum Field {
    /// Text that ends with a zero byte.
    Text,
    /// So many bytes.
    Fixed(usize),
    /// A count, and then items of so many bytes each.
    List(usize),
    /// A count, and then values that each start with their length, which is -1 for NULL.
    Values,
}

fn has_all_fields(kind: u8, body: &[u8]) -> bool {
    use Field::{Fixed, List, Text, Values};
    let fields: &[Field] = match kind {
        message_type::BIND => &[Text, Text, List(2), Values, List(2)],
        message_type::CLOSE | message_type::DESCRIBE => &[Fixed(1), Text],
        message_type::EXECUTE => &[Text, Fixed(4)],
        message_type::PARSE => &[Text, Text, List(4)],
        message_type::QUERY | message_type::COPY_FAIL => &[Text],
        _ => return true,
    };
    let mut rest = body;
    for field in fields {
        match field.skip(rest) {
            Some(after) => rest = after,
            None => return false,
        }
    }
    rest.is_empty()
}

impl Field {
    /// Gives what follows this field at the start of `bytes`, or `None` if it is not all there.
    fn skip(self, mut bytes: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Text => {
                let end = bytes.iter().position(|&byte| byte == 0)?;
                bytes.get(end + 1..)
            }
            Self::Fixed(size_bytes) => bytes.get(size_bytes..),
            Self::List(item_bytes) => {
                let count = usize::from(bytes.try_get_u16().ok()?);
                bytes.get(count * item_bytes..)
            }
            Self::Values => {
                let count = bytes.try_get_u16().ok()?;
                for _ in 0..count {
                    let length = bytes.try_get_i32().ok()?;
                    if length != -1 {
                        bytes = bytes.get(usize::try_from(length).ok()?..)?;
                    }
                }
                Some(bytes)
            }
        }
    }
}
