//! Reads PostgreSQL's binary format. A row's number stands for its line.

use std::sync::Arc;

use bytes::{Buf, BytesMut};
use covey_sql::error::{Error, Result};

use super::collector::Collector;
use super::format::{BINARY_NULL, BINARY_SIGNATURE, BINARY_TRAILER};
use super::layout::{Layout, bad_format};
use super::records::{MAX_RECORD_BYTES, PIECE_BYTES, Piece, Record, Splitter, row_too_long};

/// A reader must refuse a file whose header has one of these flags that it does not know.
const CRITICAL_FLAGS: u32 = 0xffff_0000;

pub(super) struct RowSplitter {
    layout: Arc<Layout>,
    buffer: BytesMut,
    /// How much the buffer must hold before it is searched again.
    wanted_bytes: usize,
    has_read_header: bool,
    /// The number of the next row.
    line: u64,
}

/// What the next bytes hold.
enum Next {
    Row { length: usize },
    PartOfRow,
    Trailer,
}

impl RowSplitter {
    pub(super) fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            buffer: BytesMut::new(),
            wanted_bytes: PIECE_BYTES,
            has_read_header: false,
            line: 1,
        }
    }

    fn at_current_line(&self, error: Error) -> Error {
        self.layout.at_line(error, self.line)
    }

    /// Takes all the whole rows out of the buffer.
    fn take_whole_rows(&mut self, is_last: bool) -> Result<Piece> {
        let mut start = 0;
        if !self.has_read_header {
            start = header_length(&self.buffer)?;
            self.has_read_header = true;
        }
        let mut records = Vec::new();
        loop {
            let rest = &self.buffer[start..];
            let length = match next_row(rest, self.layout.field_count())? {
                Next::Row { length } => length,
                Next::PartOfRow if is_last && !rest.is_empty() => {
                    return Err(bad_format("unexpected EOF in COPY data"));
                }
                Next::PartOfRow | Next::Trailer => break,
            };
            records.push(Record {
                range: start..start + length,
                line: self.line,
                is_header: false,
            });
            start += length;
            self.line += 1;
        }
        Ok(Piece {
            bytes: self.buffer.split_to(start).freeze(),
            records,
            likely_header_line: None,
        })
    }
}

impl Splitter for RowSplitter {
    fn push(&mut self, bytes: Option<&[u8]>) -> Result<Option<Piece>> {
        let is_last = bytes.is_none();
        self.buffer.extend_from_slice(bytes.unwrap_or_default());
        if !is_last && self.buffer.len() < self.wanted_bytes {
            return Ok(None);
        }
        let piece = self
            .take_whole_rows(is_last)
            .map_err(|error| self.at_current_line(error))?;
        // Waiting for twice as much keeps the rescanning of one long row linear.
        self.wanted_bytes = (2 * self.buffer.len()).max(PIECE_BYTES);
        Ok(Some(piece))
    }
}

/// The header has the signature, the flags, the length of an extension, and that extension.
fn header_length(bytes: &[u8]) -> Result<usize> {
    let Some(mut rest) = bytes.strip_prefix(BINARY_SIGNATURE) else {
        return Err(bad_format("COPY file signature not recognized"));
    };
    let invalid = || bad_format("invalid COPY file header");
    let flags = rest.try_get_u32().map_err(|_| invalid())?;
    if flags & CRITICAL_FLAGS != 0 {
        return Err(bad_format(
            "unrecognized critical flags in COPY file header",
        ));
    }
    let extension_bytes = rest.try_get_u32().map_err(|_| invalid())? as usize;
    let after_header = rest.get(extension_bytes..).ok_or_else(invalid)?;
    Ok(bytes.len() - after_header.len())
}

/// A row has its count of fields, and then each field's length and bytes.
fn next_row(bytes: &[u8], field_count: usize) -> Result<Next> {
    let mut rest = bytes;
    match rest.try_get_i16() {
        Err(_) => return Ok(Next::PartOfRow),
        Ok(BINARY_TRAILER) if rest.is_empty() => return Ok(Next::Trailer),
        Ok(BINARY_TRAILER) => return Err(bad_format("received copy data after EOF marker")),
        Ok(count) if count as usize != field_count => {
            return Err(bad_format(format!(
                "row field count is {count}, expected {field_count}"
            )));
        }
        Ok(_) => {}
    }
    for _ in 0..field_count {
        let length = match rest.try_get_i32() {
            Err(_) => return Ok(Next::PartOfRow),
            Ok(BINARY_NULL) => continue,
            Ok(..0) => return Err(bad_format("invalid field size")),
            Ok(length) => length as usize,
        };
        if bytes.len() - rest.len() + length > MAX_RECORD_BYTES {
            return Err(row_too_long());
        }
        if length > rest.len() {
            return Ok(Next::PartOfRow);
        }
        rest.advance(length);
    }
    Ok(Next::Row {
        length: bytes.len() - rest.len(),
    })
}

pub(super) fn read_piece(layout: &Layout, piece: &Piece, collector: &mut Collector) -> Result<()> {
    for record in &piece.records {
        collector.add_row(record.line, |collector| {
            read_row(layout, record.line, piece.bytes_of(record), collector)
        })?;
    }
    Ok(())
}

/// Reads a row whose lengths the splitter has checked.
fn read_row(layout: &Layout, line: u64, bytes: &[u8], collector: &mut Collector) -> Result<()> {
    let mut rest = &bytes[size_of::<i16>()..];
    for column in layout.copied_columns() {
        let pushed = match rest.get_i32() {
            BINARY_NULL => collector.push(column, None),
            length => {
                let (value, after) = rest.split_at(length as usize);
                rest = after;
                collector.push_binary(value)
            }
        };
        pushed.map_err(|error| layout.at_field(error, line, column, None))?;
    }
    Ok(())
}
