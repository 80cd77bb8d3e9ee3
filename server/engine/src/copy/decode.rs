//! Turns a stream of bytes into columns. Pieces are parsed in parallel, and the first bad row is the one reported.

use std::sync::Arc;

use bytes::Bytes;
use covey_sql::error::{Error, Result};
use covey_sql::types::text_from_bytes;
use covey_storage::catalog::Column;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::collect::{Collector, Decoded, Layout};
use super::fields::{Field, fields};
use super::format::{Header, Kind};
use super::records::{Piece, Record, Splitter, bad_format};
use super::{advice, binary, json};

type Split = Box<dyn FnMut(Option<&[u8]>) -> Result<Option<Piece>> + Send>;

pub(super) fn decode(
    data: impl Stream<Item = Result<Bytes>>,
    layout: Arc<Layout>,
    parallelism: usize,
) -> impl Stream<Item = Result<Decoded>> {
    let mut split: Split = if layout.format.kind == Kind::Binary {
        let mut splitter = binary::Splitter::new(layout.clone());
        Box::new(move |bytes| splitter.push(bytes))
    } else {
        let mut splitter = Splitter::new(layout.clone());
        Box::new(move |bytes| splitter.push(bytes))
    };
    let ended = data.map_ok(Some).chain(stream::iter([Ok(None)]));
    let pieces = ended.try_filter_map(move |bytes| std::future::ready(split(bytes.as_deref())));
    let parse = move |piece: Result<Piece>| {
        let layout = layout.clone();
        async move { tokio::task::spawn_blocking(move || layout.columns(&piece?)).await? }
    };
    pieces.map(parse).buffered(parallelism + 1)
}

impl Layout {
    fn columns(&self, piece: &Piece) -> Result<Decoded> {
        let mut rows = Collector::new(self, piece.records.len());
        // Checked whole, the text need not be checked field by field.
        let (text, columns) = (
            text_from_bytes(&piece.bytes).ok(),
            self.copied().collect_vec(),
        );
        for record in &piece.records {
            let (line, bytes) = (record.line, &piece.bytes[record.range.clone()]);
            match self.format.kind {
                _ if record.is_header => self
                    .check_header(bytes)
                    .map_err(|error| self.locate(error, line, None, Some(bytes)))?,
                Kind::Binary => rows.row(line, |rows| binary::read_row(self, line, bytes, rows))?,
                Kind::Json => rows.row(line, |rows| json::read_row(self, line, bytes, rows))?,
                _ => rows.row(line, |rows| {
                    self.read_row(
                        record,
                        (bytes, text.and_then(|text| text.get(record.range.clone()))),
                        &columns,
                        rows,
                    )
                    .map_err(|error| advice::for_title(error, line, piece.header_line))
                })?,
            }
        }
        rows.finish()
    }

    fn read_row(
        &self,
        record: &Record,
        (bytes, text): (&[u8], Option<&str>),
        columns: &[&Column],
        rows: &mut Collector,
    ) -> Result<()> {
        let mut fields = fields(bytes, &self.format);
        for (position, column) in columns.iter().enumerate() {
            let Some(field) = fields.next() else {
                return Err(self.wrong_field_count(record, bytes));
            };
            if let Err(error) = self.push(position, column, &field, text, rows) {
                // A value is not to blame if the line was cut in the wrong places.
                return Err(match position + 1 + fields.count() == self.places.len() {
                    true => {
                        let error =
                            advice::for_value(self, error, record.line, column, &field.value);
                        self.locate(error, record.line, Some(column), Some(field.raw))
                    }
                    false => self.wrong_field_count(record, bytes),
                });
            }
        }
        if fields.next().is_some() {
            Err(self.wrong_field_count(record, bytes))
        } else {
            Ok(())
        }
    }

    /// `record` is known if it is all valid text.
    #[inline(always)]
    fn push(
        &self,
        position: usize,
        column: &Column,
        field: &Field,
        record: Option<&str>,
        rows: &mut Collector,
    ) -> Result<()> {
        let (format, null) = (&self.format, self.format.null.as_bytes());
        let is_null = if field.raw == null {
            !format.force_not_null[position]
        } else {
            format.force_null[position] && *field.value == *null
        };
        let checked = record
            .zip(field.start)
            .and_then(|(record, start)| record.get(start..start + field.value.len()));
        rows.push(
            column,
            (!is_null)
                .then(|| checked.map_or_else(|| text_from_bytes(&field.value), Ok))
                .transpose()?,
        )
    }

    fn wrong_field_count(&self, record: &Record, bytes: &[u8]) -> Error {
        let found = fields(bytes, &self.format).count();
        let error = match self.copied().nth(found) {
            Some(column) => bad_format(format!("missing data for column \"{}\"", column.name)),
            None => bad_format("extra data after last expected column"),
        };
        let error = error.with_detail(format!(
            "The line has {found} fields, and {} are expected.",
            self.places.len()
        ));
        self.locate(
            advice::for_field_count(self, error, bytes, found),
            record.line,
            None,
            Some(bytes),
        )
    }

    fn check_header(&self, bytes: &[u8]) -> Result<()> {
        let is_same = fields(bytes, &self.format)
            .map(|field| field.value)
            .eq(self.copied().map(|column| column.name.as_bytes()));
        if self.format.header == Header::Matching && !is_same {
            let expected = self.copied().map(|column| &column.name).join(", ");
            let error = bad_format("column name mismatch in header line")
                .with_detail(format!("The columns are {expected}."));
            return Err(advice::for_field_count(self, error, bytes, 0));
        }
        Ok(())
    }
}
