//! Writes rows in `COPY`'s formats.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::{BufMut, BytesMut};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result};
use covey_sql::types::encoding::Encoding;
use covey_sql::types::{Style, element_text, json, write_binary, write_text};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

use super::binary::{SIGNATURE, TRAILER};
use super::format::{Format, Header, Kind};
use crate::rows::RowStream;

/// The control characters that the text format writes as a backslash and a letter.
pub(super) const ESCAPES: [(u8, u8); 6] = [
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
    (11, b'v'),
];

/// Some lines. A client is sent each in a message of its own.
#[derive(Default)]
pub struct Chunk {
    pub bytes: BytesMut,
    pub ends: Vec<usize>,
    /// A header or a trailer is not one.
    pub row_count: u64,
}

pub struct CopyOut {
    pub is_binary: bool,
    pub column_count: usize,
    /// It is part of the first line.
    pub preamble: Vec<u8>,
    pub chunks: BoxStream<'static, Result<Chunk>>,
}

impl CopyOut {
    pub(crate) fn new(
        format: Format,
        columns: Vec<ResultColumn>,
        style: Style,
        rows: RowStream,
        parallelism: usize,
    ) -> Self {
        let (is_binary, column_count) = (format.is_binary(), columns.len());
        let encoder = Arc::new(Encoder {
            format,
            columns,
            style,
        });
        let header = (encoder.format.header != Header::Absent)
            .then(|| encoder.lines(0..1, |out, _, _| encoder.write_header(out)));
        let trailer = is_binary.then(|| {
            Ok(Chunk {
                bytes: TRAILER.to_be_bytes()[..].into(),
                ends: vec![2],
                row_count: 0,
            })
        });
        let encode = move |rows: Result<RecordBatch>| {
            let encoder = encoder.clone();
            async move { tokio::task::spawn_blocking(move || encoder.chunk(&rows?)).await? }
        };
        let chunks = stream::iter(header)
            .chain(rows.map(encode).buffered(parallelism + 1))
            .chain(stream::iter(trailer))
            .boxed();
        // No flags, and no extension.
        Self {
            is_binary,
            column_count,
            preamble: if is_binary {
                [SIGNATURE, &[0; 8]].concat()
            } else {
                Vec::new()
            },
            chunks,
        }
    }
}

struct Encoder {
    format: Format,
    columns: Vec<ResultColumn>,
    style: Style,
}

impl Encoder {
    /// `write` is given room for a value's text.
    fn lines(
        &self,
        rows: std::ops::Range<usize>,
        write: impl Fn(&mut BytesMut, &mut String, usize) -> Result<()>,
    ) -> Result<Chunk> {
        let (mut chunk, mut text) = (Chunk::default(), String::new());
        for row in rows {
            let start = chunk.bytes.len();
            write(&mut chunk.bytes, &mut text, row)?;
            if self.format.encoding != Encoding::Utf8 {
                let line = chunk.bytes.split_off(start);
                chunk.bytes.put_slice(
                    &self
                        .format
                        .encoding
                        .encode(str::from_utf8(&line).map_err(Error::bug)?)?,
                );
            }
            chunk.ends.push(chunk.bytes.len());
        }
        Ok(chunk)
    }

    fn chunk(&self, rows: &RecordBatch) -> Result<Chunk> {
        let chunk = self.lines(0..rows.num_rows(), |out, text, row| {
            match self.format.kind {
                Kind::Binary => self.write_binary(out, rows, row),
                Kind::Json => self.write_object(out, rows, row),
                _ => self.write_row(out, text, rows, row),
            }
        })?;
        Ok(Chunk {
            row_count: rows.num_rows() as u64,
            ..chunk
        })
    }

    fn write_binary(&self, out: &mut BytesMut, rows: &RecordBatch, row: usize) -> Result<()> {
        out.put_i16(self.columns.len() as i16);
        for (column, values) in self.columns.iter().zip(rows.columns()) {
            out.put_i32(-1);
            if values.is_valid(row) {
                let start = out.len();
                write_binary(out, values, row, column.sql_type).map_err(Error::bug)?;
                let length = (out.len() - start) as u32;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(())
    }

    fn write_object(&self, out: &mut BytesMut, rows: &RecordBatch, row: usize) -> Result<()> {
        out.put_u8(b'{');
        for (place, (column, values)) in self.columns.iter().zip(rows.columns()).enumerate() {
            let text = values
                .is_valid(row)
                .then(|| element_text(values, row, column.sql_type))
                .transpose()?;
            // JSON can have a line break only as white space.
            let value = json::of_value(text.as_deref(), column.sql_type, &self.style)?
                .replace(['\n', '\r'], " ");
            out.put_slice(
                format!(
                    "{}{}:{value}",
                    if place > 0 { "," } else { "" },
                    serde_json::json!(column.name)
                )
                .as_bytes(),
            );
        }
        out.put_slice(b"}\n");
        Ok(())
    }

    fn write_header(&self, out: &mut BytesMut) -> Result<()> {
        for (place, column) in self.columns.iter().enumerate() {
            self.write_field(out, place, Some(&column.name), false);
        }
        out.put_u8(b'\n');
        Ok(())
    }

    fn write_row(
        &self,
        out: &mut BytesMut,
        text: &mut String,
        rows: &RecordBatch,
        row: usize,
    ) -> Result<()> {
        for (place, (column, values)) in self.columns.iter().zip(rows.columns()).enumerate() {
            text.clear();
            let is_valid = values.is_valid(row);
            if is_valid {
                write_text(text, values, row, column.sql_type, &self.style).map_err(Error::bug)?;
            }
            self.write_field(
                out,
                place,
                is_valid.then_some(text),
                self.format.force_quote[place],
            );
        }
        out.put_u8(b'\n');
        Ok(())
    }

    fn write_field(&self, out: &mut BytesMut, place: usize, text: Option<&str>, must_quote: bool) {
        let Format {
            delimiter,
            csv,
            ref null,
            ..
        } = self.format;
        if place > 0 {
            out.put_u8(delimiter);
        }
        let Some(text) = text else {
            return out.put_slice(null.as_bytes());
        };
        let Some(csv) = csv else {
            if !text
                .bytes()
                .any(|byte| byte < b' ' || byte == b'\\' || byte == delimiter)
            {
                return out.put_slice(text.as_bytes());
            }
            for byte in text.bytes() {
                match ESCAPES.iter().find(|&&(control, _)| control == byte) {
                    Some(&(_, letter)) => out.put_slice(&[b'\\', letter]),
                    None if byte == b'\\' || byte == delimiter => out.put_slice(&[b'\\', byte]),
                    None => out.put_u8(byte),
                }
            }
            return;
        };
        let is_ambiguous = text == null || text == "\\." && self.columns.len() == 1;
        if !must_quote
            && !is_ambiguous
            && !text.bytes().any(|byte| {
                byte == delimiter || byte == csv.quote || byte == b'\n' || byte == b'\r'
            })
        {
            return out.put_slice(text.as_bytes());
        }
        out.put_u8(csv.quote);
        for byte in text.bytes() {
            if byte == csv.quote || byte == csv.escape {
                out.put_u8(csv.escape);
            }
            out.put_u8(byte);
        }
        out.put_u8(csv.quote);
    }
}
