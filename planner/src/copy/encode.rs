//! Writes rows in `COPY`'s formats.

use arrow::array::RecordBatch;
use bytes::{BufMut, BytesMut};

use super::format::{Format, Header};
use crate::bind::ResultColumn;
use crate::error::{Error, Result};
use crate::types::{Style, write_text};

/// The control characters that the text format writes as a backslash and a letter.
pub(super) const ESCAPES: [(u8, u8); 6] =
    [(8, b'b'), (12, b'f'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (11, b'v')];

#[derive(Debug)]
pub struct Encoder {
    format: Format,
    columns: Vec<ResultColumn>,
    style: Style,
}

impl Encoder {
    pub(crate) fn new(format: Format, columns: Vec<ResultColumn>, style: Style) -> Self {
        Self { format, columns, style }
    }

    pub fn column_count(&self) -> usize {
        self.columns.len()
    }

    pub fn has_header(&self) -> bool {
        self.format.header != Header::Absent
    }

    pub fn write_header(&self, out: &mut BytesMut) {
        for (place, column) in self.columns.iter().enumerate() {
            self.write_field(out, place, Some(&column.name), false);
        }
        out.put_u8(b'\n');
    }

    pub fn write_row(&self, out: &mut BytesMut, rows: &RecordBatch, row: usize) -> Result<()> {
        let mut text = String::new();
        for (place, (column, values)) in self.columns.iter().zip(rows.columns()).enumerate() {
            text.clear();
            if values.is_valid(row) {
                write_text(&mut text, values, row, column.sql_type, &self.style).map_err(Error::bug)?;
            }
            self.write_field(out, place, values.is_valid(row).then_some(&text), self.format.force_quote[place]);
        }
        out.put_u8(b'\n');
        Ok(())
    }

    fn write_field(&self, out: &mut BytesMut, place: usize, text: Option<&str>, must_quote: bool) {
        let Format { delimiter, csv, ref null, .. } = self.format;
        if place > 0 {
            out.put_u8(delimiter);
        }
        let Some(text) = text else { return out.put_slice(null.as_bytes()) };
        let Some(csv) = csv else {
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
            && !text.bytes().any(|byte| [delimiter, csv.quote, b'\n', b'\r'].contains(&byte))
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
