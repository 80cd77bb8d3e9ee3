//! Reads PostgreSQL's binary format. A row's number stands for its line.

use std::sync::Arc;

use bytes::{Buf, BytesMut};
use covey_sql::error::{Error, Result, SqlState};

use super::collect::{Collector, Layout};
use super::records::{MAX_RECORD_BYTES, PIECE_BYTES, Piece, Record, bad_format};

pub(super) const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// It stands where a row's count of fields would.
pub(super) const TRAILER: i16 = -1;

pub(super) struct Splitter {
    layout: Arc<Layout>,
    buffer: BytesMut,
    wanted_bytes: usize,
    /// 0 until the header has been read.
    line: u64,
}

/// What the next bytes hold.
enum Next {
    /// With its length.
    Whole(usize),
    Part,
    End,
}

fn too_long() -> Error {
    SqlState::PROGRAM_LIMIT_EXCEEDED.error(format!(
        "a row is longer than {} MB",
        MAX_RECORD_BYTES >> 20
    ))
}

fn header(bytes: &[u8]) -> Result<Next> {
    let mut rest = bytes
        .strip_prefix(SIGNATURE)
        .ok_or_else(|| bad_format("COPY file signature not recognized"))?;
    match (rest.try_get_u32(), rest.try_get_u32()) {
        (Ok(0x1_0000..), _) => Err(bad_format(
            "unrecognized critical flags in COPY file header",
        )),
        (_, Ok(extension)) if extension as usize <= rest.len() => {
            Ok(Next::Whole(bytes.len() - rest.len() + extension as usize))
        }
        _ => Err(bad_format("invalid COPY file header")),
    }
}

fn row(bytes: &[u8], wanted: usize) -> Result<Next> {
    let mut rest = bytes;
    match rest.try_get_i16() {
        Err(_) => return Ok(Next::Part),
        Ok(TRAILER) if rest.is_empty() => return Ok(Next::End),
        Ok(TRAILER) => return Err(bad_format("received copy data after EOF marker")),
        Ok(count) if count as usize != wanted => {
            return Err(bad_format(format!(
                "row field count is {count}, expected {wanted}"
            )));
        }
        Ok(_) => {}
    }
    for _ in 0..wanted {
        match rest.try_get_i32() {
            Ok(-1) => {}
            Ok(..0) => return Err(bad_format("invalid field size")),
            Ok(length) if bytes.len() - rest.len() + length as usize > MAX_RECORD_BYTES => {
                return Err(too_long());
            }
            Ok(length) if length as usize <= rest.len() => rest.advance(length as usize),
            _ => return Ok(Next::Part),
        }
    }
    Ok(Next::Whole(bytes.len() - rest.len()))
}

impl Splitter {
    pub(super) fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            buffer: BytesMut::new(),
            wanted_bytes: PIECE_BYTES,
            line: 0,
        }
    }

    /// Takes more bytes, or `None` at the end of them. Gives a piece when enough have come.
    pub(super) fn push(&mut self, bytes: Option<&[u8]>) -> Result<Option<Piece>> {
        self.buffer.extend_from_slice(bytes.unwrap_or_default());
        if bytes.is_some() && self.buffer.len() < self.wanted_bytes {
            return Ok(None);
        }
        let (mut start, mut records) = (0, Vec::new());
        loop {
            let (rest, located) = (&self.buffer[start..], |error| {
                self.layout.locate(error, self.line.max(1), None, None)
            });
            match if self.line == 0 {
                header(rest)
            } else {
                row(rest, self.layout.places.len())
            }
            .map_err(located)?
            {
                Next::Whole(length) => {
                    records.extend((self.line > 0).then_some(Record {
                        range: start..start + length,
                        line: self.line,
                        is_header: false,
                    }));
                    (start, self.line) = (start + length, self.line + 1);
                }
                Next::Part if bytes.is_none() && !rest.is_empty() => {
                    return Err(located(bad_format("unexpected EOF in COPY data")));
                }
                Next::Part | Next::End => break,
            }
        }
        let piece = Piece {
            bytes: self.buffer.split_to(start).freeze(),
            records,
            header_line: None,
        };
        self.wanted_bytes = (2 * self.buffer.len()).max(PIECE_BYTES);
        Ok(Some(piece))
    }
}

/// Its lengths have been checked.
pub(super) fn read_row(
    layout: &Layout,
    line: u64,
    bytes: &[u8],
    rows: &mut Collector,
) -> Result<()> {
    let mut rest = &bytes[size_of::<i16>()..];
    layout.copied().try_for_each(|column| {
        match usize::try_from(rest.get_i32())
            .ok()
            .and_then(|length| rest.split_off(..length))
        {
            Some(value) => rows.push_binary(value),
            None => rows.push(column, None),
        }
        .map_err(|error| layout.locate(error, line, Some(column), None))
    })
}
