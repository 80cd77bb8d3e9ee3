//! Cuts incoming bytes into records. This is the only part of reading that cannot run in parallel.

use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::encoding::Transcoder;

use super::advice;
use super::collect::Layout;
use super::format::{Header, Kind, Quoting};

pub(super) const PIECE_BYTES: usize = 2 << 20;
pub(super) const MAX_RECORD_BYTES: usize = 64 << 20;
const END_MARKER: &[u8] = b"\\.";

pub(super) struct Record {
    /// Without its line ending.
    pub(super) range: Range<usize>,
    /// The line on which it starts.
    pub(super) line: u64,
    pub(super) is_header: bool,
}

/// Whole records, to be parsed together.
pub(super) struct Piece {
    pub(super) bytes: Bytes,
    pub(super) records: Vec<Record>,
    /// Where the header seems to be, if it is below a title.
    pub(super) header_line: Option<u64>,
}

struct Found {
    length: usize,
    ending: &'static [u8],
    inner_line_count: u64,
}

pub(super) struct Splitter {
    layout: Arc<Layout>,
    transcoder: Transcoder,
    /// As they came. `None` once they have been looked at.
    first_bytes: Option<Vec<u8>>,
    buffer: BytesMut,
    wanted_bytes: usize,
    line: u64,
    header_line: Option<u64>,
    /// A lone carriage return ends a line only if it ended the first.
    first_ending: Option<&'static [u8]>,
    /// The line after which only blank ones may come, and the error if another does.
    end: Option<Error>,
}

pub(super) fn bad_format(message: impl Into<String>) -> Error {
    SqlState::BAD_COPY_FILE_FORMAT.error(message)
}

impl Splitter {
    pub(super) fn new(layout: Arc<Layout>) -> Self {
        Self {
            transcoder: layout.format.encoding.reader(),
            layout,
            first_bytes: Some(Vec::new()),
            buffer: BytesMut::new(),
            wanted_bytes: PIECE_BYTES,
            line: 1,
            header_line: None,
            first_ending: None,
            end: None,
        }
    }

    /// Takes more bytes, or `None` at the end of them. Gives a piece when enough have come.
    pub(super) fn push(&mut self, bytes: Option<&[u8]>) -> Result<Option<Piece>> {
        if let Some(first) = &mut self.first_bytes {
            first.extend(bytes.unwrap_or_default().iter().take(16 - first.len()));
        }
        self.buffer.extend_from_slice(
            &self
                .transcoder
                .decode(bytes.unwrap_or_default(), bytes.is_none()),
        );
        if bytes.is_some() && self.buffer.len() < self.wanted_bytes {
            return Ok(None);
        }
        if let Some(first) = self.first_bytes.take() {
            self.start(&first)?;
        }
        let (mut start, mut records) = (0, Vec::new());
        while let Some(Found {
            length,
            ending,
            inner_line_count,
        }) = self.find(&self.buffer[start..], bytes.is_none())?
        {
            self.first_ending.get_or_insert(ending);
            let is_header = self.line <= self.layout.format.header_line_count();
            if is_header || self.is_data(start..start + length)? {
                records.push(Record {
                    range: start..start + length,
                    line: self.line,
                    is_header,
                });
            }
            self.line += 1 + inner_line_count;
            start += length + ending.len();
        }
        let piece = Piece {
            bytes: self.buffer.split_to(start).freeze(),
            records,
            header_line: self.header_line,
        };
        if self.buffer.len() > MAX_RECORD_BYTES {
            let error = SqlState::PROGRAM_LIMIT_EXCEEDED.error(format!(
                "a row is longer than {} MB",
                MAX_RECORD_BYTES >> 20
            ));
            return Err(self.at_line(error.with_hint("A quote may not be closed.")));
        }
        // Waiting for twice as much keeps the rescanning of one long record linear.
        self.wanted_bytes = (2 * self.buffer.len()).clamp(PIECE_BYTES, MAX_RECORD_BYTES + 1);
        Ok(Some(piece))
    }

    fn at_line(&self, error: Error) -> Error {
        self.layout.locate(
            advice::for_title(error, self.line, self.header_line),
            self.line,
            None,
            None,
        )
    }

    fn start(&mut self, first_bytes: &[u8]) -> Result<()> {
        advice::check_start(&self.layout, first_bytes)?;
        if self.buffer.starts_with("\u{feff}".as_bytes()) {
            self.buffer.advance(3);
        }
        self.header_line = advice::header_below_title(
            &self.layout,
            &self.buffer[..self.buffer.len().min(PIECE_BYTES)],
        );
        match (self.header_line, self.layout.format.header) {
            (Some(line), Header::Present | Header::Matching) => {
                Err(advice::title_error(&self.layout, line))
            }
            _ => Ok(()),
        }
    }

    /// Blank lines at the end are not rows. Anywhere else one may be a row that has lost its values.
    fn is_data(&mut self, range: Range<usize>) -> Result<bool> {
        let (format, has_one_column) = (&self.layout.format, self.layout.places.len() == 1);
        let error = match (&self.buffer[range], &self.end) {
            (line, _) if format.kind == Kind::Json => return Ok(!line.trim_ascii().is_empty()),
            (b"" | END_MARKER, Some(_)) => return Ok(false),
            (_, Some(error)) => return Err(error.clone()),
            (END_MARKER, None) => bad_format("data follows the end-of-copy marker \\."),
            // With one column, an empty line is a row.
            (b"", None) if !has_one_column && format.reject_limit.is_some() => return Ok(false),
            (b"", None) if !has_one_column => bad_format("missing data: the line is empty")
                .with_hint("Remove blank lines between rows."),
            _ => return Ok(true),
        };
        self.end = Some(self.at_line(error));
        Ok(false)
    }

    /// The first record of `bytes`. `None` if it is not all there yet, or there is none.
    fn find(&self, bytes: &[u8], is_last: bool) -> Result<Option<Found>> {
        let (mut at, mut inner_line_count) = (0, 0);
        // Quotes and backslashes mean nothing in a line that is only skipped, or in JSON.
        let format = &self.layout.format;
        let is_plain = format.kind == Kind::Json || self.line < format.header_line_count();
        let opener = if is_plain {
            b'\n'
        } else {
            format.csv.map_or(b'\\', |csv| csv.quote)
        };
        while let Some(ahead) = bytes
            .get(at..)
            .and_then(|rest| memchr::memchr3(b'\n', b'\r', opener, rest))
        {
            at += ahead;
            let ending: &[u8] = match (&bytes[at..], format.csv) {
                ([b'\n', ..], _) => b"\n",
                ([b'\r', b'\n', ..], _) => b"\r\n",
                ([b'\r'], _) if !is_last => return Ok(None),
                ([b'\r', ..], _)
                    if self.first_ending.is_none_or(|first| first == b"\r")
                        || at + 1 == bytes.len() =>
                {
                    b"\r"
                }
                ([b'\r', ..], None) => {
                    return Err(self.at_line(
                        bad_format("literal carriage return found in data")
                            .with_hint("Use \"\\r\" to represent carriage return."),
                    ));
                }
                ([b'\r', ..], Some(_)) => {
                    return Err(self.at_line(
                        bad_format("unquoted carriage return found in data")
                            .with_hint("Quote the field."),
                    ));
                }
                (_, None) => {
                    at += 2;
                    continue;
                }
                (quoted, Some(csv)) => match csv.quoted_length(quoted) {
                    Some(length) => {
                        inner_line_count +=
                            memchr::memchr_iter(b'\n', &quoted[..length]).count() as u64;
                        at += length;
                        continue;
                    }
                    None if is_last => {
                        return Err(self.at_line(bad_format("unterminated CSV quoted field")));
                    }
                    None => return Ok(None),
                },
            };
            return Ok(Some(Found {
                length: at,
                ending,
                inner_line_count,
            }));
        }
        Ok((is_last && !bytes.is_empty()).then_some(Found {
            length: bytes.len(),
            ending: b"",
            inner_line_count,
        }))
    }
}

impl Quoting {
    /// From the opening quote that `bytes` start with, through the closing one.
    pub(super) fn quoted_length(self, bytes: &[u8]) -> Option<usize> {
        let mut at = 1;
        loop {
            at += memchr::memchr2(self.quote, self.escape, &bytes[at..])?;
            match bytes[at..] {
                [first, next, ..]
                    if first == self.escape && (next == self.quote || next == self.escape) =>
                {
                    at += 2
                }
                [first, ..] if first == self.quote => return Some(at + 1),
                _ => at += 1,
            }
        }
    }
}
