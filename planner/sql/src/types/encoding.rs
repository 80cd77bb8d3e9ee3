//! The encodings in which text may come and go, by PostgreSQL's names for them.

use std::borrow::Cow;

use encoding_rs::{Decoder, DecoderResult};

use crate::error::{Result, SqlState, bail};

/// What `pg_database` calls UTF-8.
pub const UTF8_NUMBER: i32 = 6;

/// Where the name that web standards have for an encoding differs.
const LABELS: &str = "unicode utf-8 sqlascii utf-8 utf16 utf-16 utf16le utf-16le utf16be utf-16be latin7 iso-8859-13 \
    latin8 iso-8859-14 latin9 iso-8859-15 latin10 iso-8859-16 win866 ibm866 koi8r koi8-r koi8u koi8-u shiftjis sjis \
    eucjp euc-jp euckr euc-kr uhc euc-kr euccn gbk";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Utf8,
    /// The web's has letters where this has control characters.
    Latin1,
    Other(&'static encoding_rs::Encoding),
}

impl Encoding {
    pub fn named(name: &str) -> Result<Self> {
        let plain = name
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "");
        let windows = ["windows", "win", "cp"]
            .iter()
            .find_map(|prefix| plain.strip_prefix(prefix));
        let listed = itertools::Itertools::tuples(LABELS.split(' ')).find(|(own, _)| *own == plain);
        let label = listed
            .map(|(_, label): (_, &str)| label.into())
            .or(windows.map(|page| format!("windows-{page}")));
        match encoding_rs::Encoding::for_label_no_replacement(
            label.as_ref().unwrap_or(&plain).as_bytes(),
        ) {
            _ if ["latin1", "iso88591"].contains(&plain.as_str()) => Ok(Self::Latin1),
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
        matches!(self, Self::Other(encoding) if encoding.output_encoding() != encoding)
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>> {
        let encoded = match self {
            Self::Utf8 => Some(text.as_bytes().into()),
            Self::Latin1 => encoding_rs::mem::is_str_latin1(text)
                .then(|| encoding_rs::mem::encode_latin1_lossy(text)),
            Self::Other(encoding) => Some(encoding.encode(text))
                .filter(|&(_, used, has_failed)| used == encoding && !has_failed)
                .map(|(bytes, ..)| bytes),
        };
        encoded.ok_or_else(|| {
            SqlState::UNTRANSLATABLE_CHARACTER.error(format!(
                "a character has no equivalent in encoding \"{}\"",
                self.name()
            ))
        })
    }

    pub fn reader(self) -> Transcoder {
        let decoder = |encoding: &'static encoding_rs::Encoding| {
            // Only UTF-16 takes its byte order from the mark.
            if self.is_utf16() {
                encoding.new_decoder()
            } else {
                encoding.new_decoder_without_bom_handling()
            }
        };
        Transcoder(
            self,
            if let Self::Other(encoding) = self {
                Some(decoder(encoding))
            } else {
                None
            },
        )
    }
}

pub struct Transcoder(Encoding, Option<Decoder>);

impl Transcoder {
    /// Gives UTF-8, but with the byte 0xff for each malformed sequence, so that its place can be reported.
    pub fn decode<'a>(&mut self, mut bytes: &'a [u8], is_last: bool) -> Cow<'a, [u8]> {
        let Some(decoder) = &mut self.1 else {
            return if self.0 == Encoding::Utf8 {
                bytes.into()
            } else {
                encoding_rs::mem::decode_latin1(bytes)
                    .into_owned()
                    .into_bytes()
                    .into()
            };
        };
        let (mut out, mut written) = (
            vec![0; decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0)],
            0,
        );
        loop {
            let (outcome, read, count) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut out[written..], is_last);
            (bytes, written) = (&bytes[read..], written + count);
            if !matches!(outcome, DecoderResult::Malformed(..)) {
                out.truncate(written);
                return out.into();
            }
            (out[written], written) = (0xff, written + 1);
        }
    }
}

pub fn is_utf8(encoding: &str) -> bool {
    ["utf8", "utf-8", "unicode"].contains(&encoding.trim_matches('\'').to_lowercase().as_str())
}
