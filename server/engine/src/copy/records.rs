//! Cuts incoming bytes into records. This is the only part of reading that cannot run in parallel.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::encoding::Transcoder;

use super::advice;
use super::format::{Header, Kind};
use super::layout::{Layout, bad_format};

pub(super) const PIECE_BYTES: usize = 2 << 20;
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;
/// How many bytes at the start of the data are enough to tell its format and its encoding.
const SNIFFED_BYTES: usize = 16;
const END_MARKER: &[u8] = b"\\.";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Record {
    /// Where the record is in its piece, without its line ending.
    pub(super) range: Range<usize>,
    /// The line on which the record starts.
    pub(super) line: u64,
    pub(super) is_header: bool,
}

/// Whole records, to be parsed together.
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    pub(super) records: Vec<Record>,
    /// The line where the header seems to be, if it is below a title.
    pub(super) likely_header_line: Option<u64>,
}

impl Piece {
    pub(super) fn bytes_of(&self, record: &Record) -> &[u8] {
        &self.bytes[record.range.clone()]
    }
}

/// Cuts the data of one format into pieces.
pub(super) trait Splitter: Send {
    /// Takes more bytes, or `None` at the end of them. Gives a piece when enough have come.
    fn push(&mut self, bytes: Option<&[u8]>) -> Result<Option<Piece>>;
}

pub(super) fn row_too_long() -> Error {
    SqlState::PROGRAM_LIMIT_EXCEEDED.error(format!(
        "a row is longer than {} MB",
        MAX_RECORD_BYTES >> 20
    ))
}

/// How far one record reaches.
struct Extent {
    /// The record's length, without its line ending.
    length: usize,
    line_ending: &'static [u8],
    /// How many line breaks are within the record's quotes.
    inner_line_count: u64,
}

/// The splitter for the formats with a record on each line: text, CSV and JSON.
pub(super) struct LineSplitter {
    layout: Arc<Layout>,
    transcoder: Transcoder,
    /// The start of the data, before transcoding. It is `None` once it has been checked.
    first_bytes: Option<Vec<u8>>,
    buffer: BytesMut,
    /// How much the buffer must hold before it is searched again.
    wanted_bytes: usize,
    /// The line on which the next record starts.
    line: u64,
    likely_header_line: Option<u64>,
    /// A lone carriage return ends a line only if it ended the first.
    first_line_ending: Option<&'static [u8]>,
    /// Once there has been a line after which only blank ones may come, this is the error if
    /// another does.
    error_if_more_data: Option<Error>,
}

impl Splitter for LineSplitter {
    fn push(&mut self, bytes: Option<&[u8]>) -> Result<Option<Piece>> {
        let is_last = bytes.is_none();
        let bytes = bytes.unwrap_or_default();
        if let Some(first_bytes) = &mut self.first_bytes {
            let missing_count = SNIFFED_BYTES - first_bytes.len();
            first_bytes.extend(bytes.iter().take(missing_count));
        }
        let transcoded = self.transcoder.decode(bytes, is_last);
        self.buffer.extend_from_slice(&transcoded);
        if !is_last && self.buffer.len() < self.wanted_bytes {
            return Ok(None);
        }
        if let Some(first_bytes) = self.first_bytes.take() {
            self.check_start(&first_bytes)?;
        }
        let piece = self.take_whole_records(is_last)?;
        if self.buffer.len() > MAX_RECORD_BYTES {
            let error = row_too_long().with_hint("A quote may not be closed.");
            return Err(self.at_current_line(error));
        }
        // Waiting for twice as much keeps the rescanning of one long record linear.
        self.wanted_bytes = (2 * self.buffer.len()).clamp(PIECE_BYTES, MAX_RECORD_BYTES + 1);
        Ok(Some(piece))
    }
}

impl LineSplitter {
    pub(super) fn new(layout: Arc<Layout>) -> Self {
        Self {
            transcoder: layout.format.encoding.transcoder(),
            layout,
            first_bytes: Some(Vec::new()),
            buffer: BytesMut::new(),
            wanted_bytes: PIECE_BYTES,
            line: 1,
            likely_header_line: None,
            first_line_ending: None,
            error_if_more_data: None,
        }
    }

    fn at_current_line(&self, error: Error) -> Error {
        let error = advice::for_title(error, self.line, self.likely_header_line);
        self.layout.at_line(error, self.line)
    }

    /// Refuses data of another format, skips a byte order mark, and looks for a title.
    fn check_start(&mut self, first_bytes: &[u8]) -> Result<()> {
        advice::check_start(&self.layout, first_bytes)?;
        if self.buffer.starts_with(BYTE_ORDER_MARK) {
            self.buffer.advance(BYTE_ORDER_MARK.len());
        }
        let top = &self.buffer[..self.buffer.len().min(PIECE_BYTES)];
        self.likely_header_line = advice::header_below_title(&self.layout, top);
        let expects_header_first = matches!(
            self.layout.format.header,
            Header::Present | Header::Matching
        );
        match self.likely_header_line {
            Some(line) if expects_header_first => Err(advice::title_error(&self.layout, line)),
            _ => Ok(()),
        }
    }

    /// Takes all the whole records out of the buffer.
    fn take_whole_records(&mut self, is_last: bool) -> Result<Piece> {
        let mut records = Vec::new();
        let mut start = 0;
        while let Some(extent) = self.first_record(&self.buffer[start..], is_last)? {
            self.first_line_ending.get_or_insert(extent.line_ending);
            let range = start..start + extent.length;
            start = range.end + extent.line_ending.len();
            let is_header = self.line <= self.layout.format.header_line_count();
            if is_header || self.is_row(range.clone())? {
                records.push(Record {
                    range,
                    line: self.line,
                    is_header,
                });
            }
            self.line += 1 + extent.inner_line_count;
        }
        Ok(Piece {
            bytes: self.buffer.split_to(start).freeze(),
            records,
            likely_header_line: self.likely_header_line,
        })
    }

    /// Whether a record is a row. Blank lines at the end are not. Anywhere else one may be a row
    /// that has lost its values, so it is an error once more data follows it.
    fn is_row(&mut self, range: Range<usize>) -> Result<bool> {
        let format = &self.layout.format;
        let record = &self.buffer[range];
        if format.kind == Kind::Json {
            return Ok(!record.trim_ascii().is_empty());
        }
        if let Some(error) = &self.error_if_more_data {
            return match record {
                b"" | END_MARKER => Ok(false),
                _ => Err(error.clone()),
            };
        }
        let error = match record {
            END_MARKER => bad_format("data follows the end-of-copy marker \\."),
            // With one column, an empty line is a row.
            b"" if self.layout.field_count() == 1 => return Ok(true),
            b"" if format.reject_limit.is_some() => return Ok(false),
            b"" => bad_format("missing data: the line is empty")
                .with_hint("Remove blank lines between rows."),
            _ => return Ok(true),
        };
        self.error_if_more_data = Some(self.at_current_line(error));
        Ok(false)
    }

    /// Finds the first record of `bytes`. Gives `None` if it is not all there, or there is none.
    fn first_record(&self, bytes: &[u8], is_last: bool) -> Result<Option<Extent>> {
        let format = &self.layout.format;
        // Quotes and backslashes mean nothing in JSON, or in a line that is only skipped.
        let special = if format.kind == Kind::Json || self.line < format.header_line_count() {
            b'\n'
        } else {
            format.quote_or_backslash()
        };
        let mut offset = 0;
        let mut inner_line_count = 0;
        while let Some(rest) = bytes.get(offset..)
            && let Some(distance) = memchr::memchr3(b'\n', b'\r', special, rest)
        {
            offset += distance;
            let rest = &bytes[offset..];
            if matches!(rest[0], b'\n' | b'\r') {
                let line_ending = self.line_ending(rest, is_last)?;
                return Ok(line_ending.map(|line_ending| Extent {
                    length: offset,
                    line_ending,
                    inner_line_count,
                }));
            }
            let Some(csv) = format.csv else {
                // A backslash takes the next byte with it, even a line break.
                offset += 2;
                continue;
            };
            match csv.quoted_length(rest) {
                Some(length) => {
                    inner_line_count += memchr::memchr_iter(b'\n', &rest[..length]).count() as u64;
                    offset += length;
                }
                None if is_last => {
                    return Err(self.at_current_line(bad_format("unterminated CSV quoted field")));
                }
                None => return Ok(None),
            }
        }
        if !is_last || bytes.is_empty() {
            return Ok(None);
        }
        Ok(Some(Extent {
            length: bytes.len(),
            line_ending: b"",
            inner_line_count,
        }))
    }

    /// Gives the line ending that `bytes` start with, or `None` if that depends on bytes to come.
    #[inline]
    fn line_ending(&self, bytes: &[u8], is_last: bool) -> Result<Option<&'static [u8]>> {
        match bytes {
            [b'\n', ..] => Ok(Some(b"\n")),
            [b'\r', b'\n', ..] => Ok(Some(b"\r\n")),
            [b'\r'] if is_last => Ok(Some(b"\r")),
            [b'\r'] => Ok(None),
            _ if self.first_line_ending.is_none_or(|first| first == b"\r") => Ok(Some(b"\r")),
            _ => Err(self.stray_carriage_return()),
        }
    }

    fn stray_carriage_return(&self) -> Error {
        let error = if self.layout.format.csv.is_some() {
            bad_format("unquoted carriage return found in data").with_hint("Quote the field.")
        } else {
            bad_format("literal carriage return found in data")
                .with_hint("Use \"\\r\" to represent carriage return.")
        };
        self.at_current_line(error)
    }
}
