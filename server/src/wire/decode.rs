//! Makes a message of the bytes that a client sent.

use bytes::{Buf, BytesMut};
use covey_sql::error::Error;
use covey_sql::types::text_from_bytes;
use pgwire::messages::{DecodeContext, PgWireFrontendMessage, ProtocolVersion};

use super::socket::{HEADER_BYTES, protocol_violation};

pub(super) fn decode(mut frame: BytesMut) -> Result<PgWireFrontendMessage, Error> {
    // `pgwire` would replace bad bytes in a statement, and so change its meaning.
    let text_count = match frame[0] {
        b'Q' => 1,
        b'P' => 2,
        b'F' => return Err(Error::unsupported("the function call message")),
        _ => 0,
    };
    frame[HEADER_BYTES..]
        .split(|&byte| byte == 0)
        .take(text_count)
        .try_for_each(|text| text_from_bytes(text).map(drop))?;

    let mut context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    (
        context.awaiting_frontend_ssl,
        context.awaiting_frontend_startup,
    ) = (false, false);
    let is_whole = has_all_fields(frame[0], &frame[HEADER_BYTES..]).is_some();
    let message = is_whole.then(|| {
        PgWireFrontendMessage::decode(&mut frame, &context)
            .ok()
            .flatten()
    });
    message
        .flatten()
        .ok_or_else(|| protocol_violation("invalid message format"))
}

/// `pgwire` panics if a message is shorter than its own counts say.
fn has_all_fields(kind: u8, mut body: &[u8]) -> Option<()> {
    enum Field {
        Text,
        Bytes(usize),
        /// A count, and items of this size.
        List(usize),
        Values,
    }
    use Field::{Bytes, List, Text, Values};
    let fields: &[Field] = match kind {
        b'B' => &[Text, Text, List(2), Values, List(2)],
        b'C' | b'D' => &[Bytes(1), Text],
        b'E' => &[Text, Bytes(4)],
        b'P' => &[Text, Text, List(4)],
        b'Q' | b'f' => &[Text],
        _ => return Some(()),
    };
    for field in fields {
        let length = match field {
            Text => body.iter().position(|&byte| byte == 0)? + 1,
            Bytes(length) => *length,
            List(size) => usize::from(body.try_get_u16().ok()?) * size,
            Values => (0..body.try_get_u16().ok()?).try_fold(0, |_, _| {
                let length = body.try_get_i32().ok().filter(|&length| length >= -1)?;
                body = body.get(length.max(0) as usize..)?;
                Some(0)
            })?,
        };
        body = body.get(length..)?;
    }
    body.is_empty().then_some(())
}
