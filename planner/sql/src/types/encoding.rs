//! The encodings in which text may come and go, by PostgreSQL's names for them.

use std::borrow::Cow;

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy, is_str_latin1};
use encoding_rs::{Decoder, DecoderResult};

use crate::error::{Result, SqlState, bail};

/// This is the number by which `pg_database` knows UTF-8.
pub const UTF8_NUMBER: i32 = 6;

/// No UTF-8 has this byte.
const MALFORMED_MARK: u8 = 0xff;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Utf8,
    /// The Latin-1 of web standards has letters where this one has control characters.
    Latin1,
    Other(&'static encoding_rs::Encoding),
}

/// Gives the label that web standards have for one of PostgreSQL's names, which must be in
/// lowercase with no punctuation.
fn web_label(name: &str) -> Cow<'_, str> {
    let label = match name {
        "unicode" | "sqlascii" => "utf-8",
        "utf16" => "utf-16",
        "utf16le" => "utf-16le",
        "utf16be" => "utf-16be",
        "latin7" => "iso-8859-13",
        "latin8" => "iso-8859-14",
        "latin9" => "iso-8859-15",
        "latin10" => "iso-8859-16",
        "win866" => "ibm866",
        "koi8r" => "koi8-r",
        "koi8u" => "koi8-u",
        "shiftjis" => "sjis",
        "eucjp" => "euc-jp",
        "euckr" | "uhc" => "euc-kr",
        "euccn" => "gbk",
        _ if let Some(page) = code_page(name) => return format!("windows-{page}").into(),
        _ => name,
    };
    label.into()
}

fn code_page(name: &str) -> Option<&str> {
    let prefixes = ["windows", "win", "cp"];
    prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))
}

impl Encoding {
    pub fn named(name: &str) -> Result<Self> {
        let mut bare_name = name.to_lowercase();
        bare_name.retain(|c| c.is_ascii_alphanumeric());
        if bare_name == "latin1" || bare_name == "iso88591" {
            return Ok(Self::Latin1);
        }
        let label = web_label(&bare_name);
        match encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(found) if found == encoding_rs::UTF_8 => Ok(Self::Utf8),
            Some(found) => Ok(Self::Other(found)),
            None => bail!(INVALID_PARAMETER_VALUE, "invalid encoding name \"{name}\""),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF8",
            Self::Latin1 => "LATIN1",
            Self::Other(encoding) => encoding.name(),
        }
    }

    pub fn is_utf16(self) -> bool {
        self == Self::Other(encoding_rs::UTF_16LE) || self == Self::Other(encoding_rs::UTF_16BE)
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        self.try_encode(text).ok_or_else(|| {
            let name = self.name();
            let message = format!("a character has no equivalent in encoding \"{name}\"");
            SqlState::UNTRANSLATABLE_CHARACTER.error(message)
        })
    }

    fn try_encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Utf8 => Some(text.as_bytes().into()),
            Self::Latin1 if is_str_latin1(text) => Some(encode_latin1_lossy(text)),
            Self::Latin1 => None,
            Self::Other(encoding) => {
                // The library falls back to UTF-8 for an encoding that it cannot write.
                let (bytes, used_encoding, has_failed) = encoding.encode(text);
                if has_failed || used_encoding != encoding {
                    return None;
                }
                Some(bytes)
            }
        }
    }

    pub fn transcoder(self) -> Transcoder {
        let source = match self {
            Self::Utf8 => Source::Utf8,
            Self::Latin1 => Source::Latin1,
            // Only UTF-16 takes its byte order from the mark.
            Self::Other(encoding) if self.is_utf16() => Source::Other(encoding.new_decoder()),
            Self::Other(encoding) => Source::Other(encoding.new_decoder_without_bom_handling()),
        };
        Transcoder { source }
    }
}

/// A transcoder turns a stream of bytes in some encoding into UTF-8, a piece at a time.
pub struct Transcoder {
    source: Source,
}

enum Source {
    Utf8,
    Latin1,
    Other(Decoder),
}

impl Transcoder {
    /// Decodes the next piece. Each malformed sequence becomes the byte 0xff, so that its position
    /// can be reported.
    pub fn decode<'a>(&mut self, bytes: &'a [u8], is_last: bool) -> Cow<'a, [u8]> {
        match &mut self.source {
            Source::Utf8 => bytes.into(),
            Source::Latin1 => decode_latin1(bytes).into_owned().into_bytes().into(),
            Source::Other(decoder) => decode_with(decoder, bytes, is_last).into(),
        }
    }
}

fn decode_with(decoder: &mut Decoder, mut bytes: &[u8], is_last: bool) -> Vec<u8> {
    let mut out = vec![0; decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0)];
    let mut length = 0;
    loop {
        let (outcome, read_count, written_count) =
            decoder.decode_to_utf8_without_replacement(bytes, &mut out[length..], is_last);
        bytes = &bytes[read_count..];
        length += written_count;
        if !matches!(outcome, DecoderResult::Malformed(..)) {
            out.truncate(length);
            return out;
        }
        out[length] = MALFORMED_MARK;
        length += 1;
    }
}

pub fn is_utf8(encoding: &str) -> bool {
    let name = encoding.trim_matches('\'').to_lowercase();
    matches!(name.as_str(), "utf8" | "utf-8" | "unicode")
}
