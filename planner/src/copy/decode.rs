//! Turns `COPY`'s bytes into columns. Pieces are parsed in parallel, and the first bad row is the one reported.

use std::sync::Arc;

use arrow::array::ArrayRef;
use bytes::Bytes;
use covey_storage::catalog::{Column, Table};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::fields::{Field, fields};
use super::format::{Format, Header};
use super::records::{Piece, Record, Splitter, bad_format};
use crate::bind::null_violation;
use crate::error::{Error, Result};
use crate::types::{ColumnBuilder, Style, text_from_bytes};

/// How much of a bad line or value an error shows.
const SHOWN_BYTES: usize = 100;

struct Decoder {
    table: Arc<Table>,
    /// Where in the table each field of a record goes.
    places: Vec<usize>,
    format: Format,
    style: Style,
}

pub(crate) struct Decoded {
    /// A column for each field of the records.
    pub(crate) fields: Vec<ArrayRef>,
    /// The line on which each row starts.
    pub(crate) lines: Vec<u64>,
}

pub(crate) fn decode(
    data: impl Stream<Item = Result<Bytes>>,
    table: Arc<Table>,
    places: Vec<usize>,
    format: Format,
    style: Style,
    parallelism: usize,
) -> impl Stream<Item = Result<Decoded>> {
    let mut splitter = Splitter::new(&table.name, &format, places.len());
    let decoder = Arc::new(Decoder { table, places, format, style });
    let ended = data.map_ok(Some).chain(stream::iter([Ok(None)]));
    let pieces = ended.try_filter_map(move |bytes| std::future::ready(splitter.push(bytes.as_deref())));
    let parse = move |piece: Result<Piece>| {
        let decoder = decoder.clone();
        async move { tokio::task::spawn_blocking(move || decoder.columns(&piece?)).await? }
    };
    pieces.map(parse).buffered(parallelism + 1)
}

fn excerpt(bytes: &[u8]) -> String {
    let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]).replace('\0', "\\0");
    format!("\"{shown}{}\"", if bytes.len() > SHOWN_BYTES { "..." } else { "" })
}

impl Decoder {
    fn copied(&self) -> impl Iterator<Item = &Column> {
        self.places.iter().map(|&place| &self.table.definition.columns[place])
    }

    fn columns(&self, piece: &Piece) -> Result<Decoded> {
        let mut builders: Vec<_> =
            self.copied().map(|column| ColumnBuilder::new(column.sql_type, piece.records.len(), &self.style)).collect();
        let mut lines = Vec::with_capacity(piece.records.len());
        for record in &piece.records {
            let bytes = &piece.bytes[record.range.clone()];
            if record.is_header {
                self.check_header(bytes).map_err(|error| self.locate(error, record, None, bytes))?;
            } else {
                self.row(record, bytes, &mut builders)?;
                lines.push(record.line);
            }
        }
        Ok(Decoded { fields: builders.into_iter().map(ColumnBuilder::finish).collect(), lines })
    }

    fn row(&self, record: &Record, bytes: &[u8], builders: &mut [ColumnBuilder]) -> Result<()> {
        let mut fields = fields(bytes, &self.format);
        for (position, (column, builder)) in self.copied().zip(builders).enumerate() {
            let Some(field) = fields.next() else { return Err(self.wrong_field_count(record, bytes)) };
            if let Err(error) = self.push(position, column, &field, builder) {
                // A value is not to blame if the line was cut in the wrong places.
                return Err(match position + 1 + fields.count() == self.places.len() {
                    true => {
                        self.locate(self.with_advice(error, record, column, &field), record, Some(column), field.raw)
                    }
                    false => self.wrong_field_count(record, bytes),
                });
            }
        }
        if fields.next().is_some() { Err(self.wrong_field_count(record, bytes)) } else { Ok(()) }
    }

    fn push(&self, position: usize, column: &Column, field: &Field, builder: &mut ColumnBuilder) -> Result<()> {
        let (format, null) = (&self.format, self.format.null.as_bytes());
        let is_null = if field.raw == null {
            !format.force_not_null[position]
        } else {
            format.force_null[position] && *field.value == *null
        };
        match is_null {
            true if column.not_null => Err(null_violation(&self.table, &column.name)),
            true => builder.push(None),
            false => builder.push(Some(text_from_bytes(&field.value)?)),
        }
    }

    fn with_advice(&self, error: Error, record: &Record, column: &Column, field: &Field) -> Error {
        if str::from_utf8(&field.value).is_err() {
            error.with_hint("The data is not in UTF-8. Save the file as UTF-8.")
        } else if record.line == 1 && field.value.eq_ignore_ascii_case(column.name.as_bytes()) {
            error.with_hint("The first line looks like a header. Use the HEADER option.")
        } else {
            error
        }
    }

    fn wrong_field_count(&self, record: &Record, bytes: &[u8]) -> Error {
        let found = fields(bytes, &self.format).count();
        let mut error = match self.copied().nth(found) {
            Some(column) => bad_format(format!("missing data for column \"{}\"", column.name)),
            None => bad_format("extra data after last expected column"),
        };
        let fits =
            |&other: &u8| memchr::memchr_iter(other, bytes).count() + 1 == self.places.len() && self.places.len() > 1;
        if found == self.places.len() + 1 && bytes.ends_with(&[self.format.delimiter]) {
            error = error.with_hint("The line ends with a delimiter.");
        } else if let Some(other) = b",;|\t".iter().copied().filter(|&other| other != self.format.delimiter).find(fits)
        {
            error = error.with_hint(format!("The delimiter may be {:?}. Use the DELIMITER option.", char::from(other)));
        }
        self.locate(
            error.with_detail(format!("The line has {found} fields, and {} are expected.", self.places.len())),
            record,
            None,
            bytes,
        )
    }

    fn check_header(&self, bytes: &[u8]) -> Result<()> {
        let is_same =
            fields(bytes, &self.format).map(|field| field.value).eq(self.copied().map(|column| column.name.as_bytes()));
        if self.format.header == Header::Matching && !is_same {
            let expected = self.copied().map(|column| &column.name).join(", ");
            return Err(
                bad_format("column name mismatch in header line").with_detail(format!("The columns are {expected}."))
            );
        }
        Ok(())
    }

    fn locate(&self, error: Error, record: &Record, column: Option<&Column>, shown: &[u8]) -> Error {
        let column = column.map(|column| format!(", column {}", column.name)).unwrap_or_default();
        error.with_context(format!("COPY {}, line {}{column}: {}", self.table.name, record.line, excerpt(shown)))
    }
}
