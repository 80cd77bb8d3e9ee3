//! Writes rows in the formats that have a line for each: text, CSV, JSON and binary.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::{BufMut, BytesMut};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result};
use covey_sql::types::encoding::Encoding;
use covey_sql::types::{Style, json, write_binary, write_error, write_text};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

use super::format::{
    BINARY_NULL, BINARY_SIGNATURE, BINARY_TRAILER, Format, Header, Kind, Quoting, TEXT_ESCAPES,
};
use crate::rows::RowStream;

/// Some whole lines of the output.
#[derive(Default)]
pub struct Chunk {
    pub(super) bytes: BytesMut,
    /// The offset in `bytes` at which each line ends.
    line_ends: Vec<usize>,
    /// How many of the lines are rows, and not a header or a trailer.
    pub row_count: u64,
}

impl Chunk {
    /// Gives the lines one by one, since a client is sent each in a message of its own.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.line_ends);
        starts
            .zip(&self.line_ends)
            .map(|(&start, &end)| &self.bytes[start..end])
    }
}

/// The output of a `COPY … TO`.
pub struct CopyOut {
    pub is_binary: bool,
    pub column_count: usize,
    /// The bytes that come first. For a client, they are part of the first line's message.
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
        let is_binary = format.is_binary();
        let column_count = columns.len();
        let encoder = Arc::new(Encoder {
            format,
            columns,
            style,
        });
        let mut before_rows = Vec::new();
        if encoder.format.header != Header::Absent {
            before_rows.push(encoder.header());
        }
        let mut preamble = Vec::new();
        let mut after_rows = Vec::new();
        if is_binary {
            preamble = binary_header();
            after_rows.push(Ok(binary_trailer()));
        }
        let encoded_rows = rows
            .map(move |rows| encode_on_thread(encoder.clone(), rows))
            .buffered(parallelism + 1);
        let chunks = stream::iter(before_rows)
            .chain(encoded_rows)
            .chain(stream::iter(after_rows));
        Self {
            is_binary,
            column_count,
            preamble,
            chunks: chunks.boxed(),
        }
    }
}

async fn encode_on_thread(encoder: Arc<Encoder>, rows: Result<RecordBatch>) -> Result<Chunk> {
    let rows = rows?;
    tokio::task::spawn_blocking(move || encoder.encode(&rows)).await?
}

fn binary_header() -> Vec<u8> {
    let mut header = BINARY_SIGNATURE.to_vec();
    // There are no flags, and the extension is empty.
    header.put_u32(0);
    header.put_u32(0);
    header
}

fn binary_trailer() -> Chunk {
    let mut chunk = Chunk::default();
    chunk.bytes.put_i16(BINARY_TRAILER);
    chunk.line_ends.push(chunk.bytes.len());
    chunk
}

struct Encoder {
    format: Format,
    columns: Vec<ResultColumn>,
    style: Style,
}

impl Encoder {
    fn header(&self) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        for (position, column) in self.columns.iter().enumerate() {
            if position > 0 {
                chunk.bytes.put_u8(self.format.delimiter);
            }
            self.write_field(&mut chunk.bytes, &column.name, false);
        }
        chunk.bytes.put_u8(b'\n');
        self.end_line(&mut chunk)?;
        Ok(chunk)
    }

    fn encode(&self, rows: &RecordBatch) -> Result<Chunk> {
        let mut chunk = Chunk::default();
        let mut scratch = String::new();
        for row in 0..rows.num_rows() {
            let out = &mut chunk.bytes;
            match self.format.kind {
                Kind::Binary => self.write_binary_row(out, rows, row)?,
                Kind::Json => self.write_json_row(out, rows, row)?,
                _ => self.write_delimited_row(out, &mut scratch, rows, row)?,
            }
            self.end_line(&mut chunk)?;
        }
        chunk.row_count = rows.num_rows() as u64;
        Ok(chunk)
    }

    /// Makes a line of what has been written since the last one, in the output's encoding.
    fn end_line(&self, chunk: &mut Chunk) -> Result<()> {
        if self.format.encoding != Encoding::Utf8 {
            let start = chunk.line_ends.last().copied().unwrap_or(0);
            let line = chunk.bytes.split_off(start);
            let text = str::from_utf8(&line).map_err(Error::bug)?;
            chunk.bytes.put_slice(&self.format.encoding.encode(text)?);
        }
        chunk.line_ends.push(chunk.bytes.len());
        Ok(())
    }

    fn write_binary_row(&self, out: &mut BytesMut, rows: &RecordBatch, row: usize) -> Result<()> {
        out.put_i16(self.columns.len() as i16);
        for (column, values) in self.columns.iter().zip(rows.columns()) {
            out.put_i32(BINARY_NULL);
            if values.is_valid(row) {
                // The value's length replaces the NULL, once it is known.
                let start = out.len();
                write_binary(out, values, row, column.sql_type).map_err(Error::bug)?;
                let length = (out.len() - start) as u32;
                out[start - size_of::<u32>()..start].copy_from_slice(&length.to_be_bytes());
            }
        }
        Ok(())
    }

    fn write_json_row(&self, out: &mut BytesMut, rows: &RecordBatch, row: usize) -> Result<()> {
        out.put_u8(b'{');
        for (position, (column, values)) in self.columns.iter().zip(rows.columns()).enumerate() {
            if position > 0 {
                out.put_u8(b',');
            }
            let value = json::of_value(values.as_ref(), row, column.sql_type, &self.style)?;
            serde_json::to_writer((&mut *out).writer(), &column.name)?;
            out.put_u8(b':');
            // JSON can have a line break only as white space.
            out.put_slice(value.replace(['\n', '\r'], " ").as_bytes());
        }
        out.put_slice(b"}\n");
        Ok(())
    }

    /// `scratch` holds each value's text in turn, which saves an allocation for each.
    fn write_delimited_row(
        &self,
        out: &mut BytesMut,
        scratch: &mut String,
        rows: &RecordBatch,
        row: usize,
    ) -> Result<()> {
        for (position, (column, values)) in self.columns.iter().zip(rows.columns()).enumerate() {
            if position > 0 {
                out.put_u8(self.format.delimiter);
            }
            if !values.is_valid(row) {
                out.put_slice(self.format.null.as_bytes());
                continue;
            }
            scratch.clear();
            write_text(scratch, values, row, column.sql_type, &self.style).map_err(write_error)?;
            self.write_field(out, scratch, self.format.force_quote[position]);
        }
        out.put_u8(b'\n');
        Ok(())
    }

    fn write_field(&self, out: &mut BytesMut, text: &str, must_quote: bool) {
        match self.format.csv {
            None => write_escaped(out, text, self.format.delimiter),
            Some(csv) if must_quote || self.needs_quotes(text, csv) => write_quoted(out, text, csv),
            Some(_) => out.put_slice(text.as_bytes()),
        }
    }

    fn needs_quotes(&self, text: &str, csv: Quoting) -> bool {
        let delimiter = self.format.delimiter;
        let is_special =
            |byte| byte == delimiter || byte == csv.quote || byte == b'\n' || byte == b'\r';
        let reads_as_end_marker = text == "\\." && self.columns.len() == 1;
        text == self.format.null || reads_as_end_marker || text.bytes().any(is_special)
    }
}

/// Writes a field of the text format.
fn write_escaped(out: &mut BytesMut, text: &str, delimiter: u8) {
    let may_need_escape = |byte| byte < b' ' || byte == b'\\' || byte == delimiter;
    if !text.bytes().any(may_need_escape) {
        out.put_slice(text.as_bytes());
        return;
    }
    for byte in text.bytes() {
        match TEXT_ESCAPES.iter().find(|escape| escape.control == byte) {
            Some(escape) => out.put_slice(&[b'\\', escape.letter]),
            None if byte == b'\\' || byte == delimiter => out.put_slice(&[b'\\', byte]),
            None => out.put_u8(byte),
        }
    }
}

/// Writes a field of CSV in quotes.
fn write_quoted(out: &mut BytesMut, text: &str, csv: Quoting) {
    out.put_u8(csv.quote);
    for byte in text.bytes() {
        if byte == csv.quote || byte == csv.escape {
            out.put_u8(csv.escape);
        }
        out.put_u8(byte);
    }
    out.put_u8(csv.quote);
}
