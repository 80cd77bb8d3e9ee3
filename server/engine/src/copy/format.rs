//! The formats that `COPY` reads and writes, and what its readers and writers agree on.

use covey_sql::error::{Error, Result};
use covey_sql::types::encoding::Encoding;

pub(super) const BINARY_SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// The binary format's trailer, which stands where a row's count of fields would.
pub(super) const BINARY_TRAILER: i16 = -1;
/// The binary format's NULL, which stands where a field's length would.
pub(super) const BINARY_NULL: i32 = -1;

/// A control character that the text format writes as a backslash and a letter.
pub(super) struct TextEscape {
    pub(super) control: u8,
    pub(super) letter: u8,
}

const fn escape(control: u8, letter: u8) -> TextEscape {
    TextEscape { control, letter }
}

pub(super) const TEXT_ESCAPES: [TextEscape; 6] = [
    escape(0x08, b'b'),
    escape(0x0c, b'f'),
    escape(b'\n', b'n'),
    escape(b'\r', b'r'),
    escape(b'\t', b't'),
    escape(0x0b, b'v'),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Header {
    Absent,
    Present,
    /// The header is present, and is checked against the columns' names.
    Matching,
    /// So many lines are skipped, whatever they hold.
    Lines(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// The text format, or CSV.
    Delimited,
    Binary,
    Json,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

/// How CSV quotes a field.
#[derive(Clone, Copy, Debug)]
pub(super) struct Quoting {
    pub(super) quote: u8,
    pub(super) escape: u8,
}

impl Quoting {
    /// Whether these two bytes, within quotes, stand for the second.
    pub(super) fn is_escape_sequence(self, first: u8, second: u8) -> bool {
        first == self.escape && (second == self.quote || second == self.escape)
    }

    /// Gives the length from the opening quote that `bytes` start with through the closing one, or
    /// `None` if there is no closing quote.
    pub(super) fn quoted_length(self, bytes: &[u8]) -> Option<usize> {
        let mut offset = 1;
        loop {
            offset += memchr::memchr2(self.quote, self.escape, &bytes[offset..])?;
            match bytes[offset..] {
                [first, second, ..] if self.is_escape_sequence(first, second) => offset += 2,
                [first, ..] if first == self.quote => return Some(offset + 1),
                _ => offset += 1,
            }
        }
    }
}

/// The checked options of one `COPY`. `options.rs` makes it.
#[derive(Clone, Debug)]
pub(crate) struct Format {
    pub(super) kind: Kind,
    /// The quoting, if the format is CSV.
    pub(super) csv: Option<Quoting>,
    pub(super) delimiter: u8,
    pub(super) null: String,
    pub(super) header: Header,
    pub(super) encoding: Encoding,
    /// The compression that was asked for. Without one, a file's suffix decides.
    pub(super) compression: Option<Compression>,
    /// How many bad rows may be skipped, if `ON_ERROR ignore` allows any.
    pub(super) reject_limit: Option<u64>,
    /// For each copied column, whether its values are always written in quotes.
    pub(super) force_quote: Vec<bool>,
    /// For each copied column, whether the null marker is read as text.
    pub(super) force_not_null: Vec<bool>,
    /// For each copied column, whether the null marker is read as NULL even in quotes.
    pub(super) force_null: Vec<bool>,
}

impl Format {
    pub(crate) fn is_binary(&self) -> bool {
        self.kind == Kind::Binary
    }

    /// Refuses what only a file can have. The client sends and takes a plain stream.
    pub(crate) fn check_for_client(&self) -> Result<()> {
        let is_compressed = !matches!(self.compression, None | Some(Compression::None));
        if self.kind == Kind::Parquet || is_compressed {
            let error = Error::unsupported("Parquet or compression with STDIN or STDOUT");
            return Err(error.with_hint("Name a file or an s3:// URL."));
        }
        Ok(())
    }

    pub(super) fn header_line_count(&self) -> u64 {
        match self.header {
            Header::Absent => 0,
            Header::Present | Header::Matching => 1,
            Header::Lines(count) => count,
        }
    }

    /// The byte after which a delimiter or a line break may be part of a value.
    pub(super) fn quote_or_backslash(&self) -> u8 {
        self.csv.map_or(b'\\', |csv| csv.quote)
    }
}
