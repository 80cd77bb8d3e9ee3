//! Reads the rows of the text format and of CSV.

use covey_sql::error::{Error, Result};
use covey_sql::types::text_from_bytes;
use covey_storage::catalog::Column;
use itertools::Itertools;

use super::advice;
use super::collector::Collector;
use super::fields::{Field, fields};
use super::format::{Format, Header};
use super::layout::{Layout, bad_format};
use super::records::Piece;

/// One record of a piece.
struct Row<'a> {
    line: u64,
    bytes: &'a [u8],
    /// The same bytes, if they are known to be valid text.
    text: Option<&'a str>,
}

pub(super) fn read_piece(layout: &Layout, piece: &Piece, collector: &mut Collector) -> Result<()> {
    // If the piece is valid text as a whole, it need not be checked field by field.
    let text = text_from_bytes(&piece.bytes).ok();
    let columns = layout.copied_columns().collect_vec();
    for record in &piece.records {
        let row = Row {
            line: record.line,
            bytes: piece.bytes_of(record),
            text: text.and_then(|text| text.get(record.range.clone())),
        };
        if record.is_header {
            check_header(layout, row.bytes)
                .map_err(|error| layout.at_record(error, row.line, row.bytes))?;
            continue;
        }
        collector.add_row(row.line, |collector| {
            read_row(layout, &columns, &row, collector)
                .map_err(|error| advice::for_title(error, row.line, piece.likely_header_line))
        })?;
    }
    Ok(())
}

fn read_row(
    layout: &Layout,
    columns: &[&Column],
    row: &Row,
    collector: &mut Collector,
) -> Result<()> {
    let mut fields = fields(row.bytes, &layout.format);
    for (position, column) in columns.iter().enumerate() {
        let Some(field) = fields.next() else {
            return Err(wrong_field_count(layout, row));
        };
        let pushed = field_text(&layout.format, position, &field, row)
            .and_then(|text| collector.push(column, text));
        if let Err(error) = pushed {
            // The value is not to blame if the line was cut at the wrong bytes.
            if position + 1 + fields.count() != columns.len() {
                return Err(wrong_field_count(layout, row));
            }
            let error = advice::for_value(layout, error, Some(row.line), column, &field.value);
            return Err(layout.at_field(error, row.line, column, Some(field.raw)));
        }
    }
    if fields.next().is_some() {
        return Err(wrong_field_count(layout, row));
    }
    Ok(())
}

/// Gives the text of the field at `position`, or `None` if it is NULL.
#[inline(always)]
fn field_text<'a>(
    format: &Format,
    position: usize,
    field: &'a Field,
    row: &Row<'a>,
) -> Result<Option<&'a str>> {
    let null = format.null.as_bytes();
    let is_null = if field.raw == null {
        !format.force_not_null[position]
    } else {
        format.force_null[position] && *field.value == *null
    };
    if is_null {
        return Ok(None);
    }
    if let Some(row_text) = row.text
        && let Some(start) = field.start
        && let Some(text) = row_text.get(start..start + field.value.len())
    {
        return Ok(Some(text));
    }
    text_from_bytes(&field.value).map(Some)
}

fn wrong_field_count(layout: &Layout, row: &Row) -> Error {
    let found_count = fields(row.bytes, &layout.format).count();
    let error = match layout.copied_columns().nth(found_count) {
        Some(column) => bad_format(format!("missing data for column \"{}\"", column.name)),
        None => bad_format("extra data after last expected column"),
    };
    let error = error.with_detail(format!(
        "The line has {found_count} fields, and {} are expected.",
        layout.field_count()
    ));
    let error = advice::for_field_count(layout, error, row.bytes, found_count);
    layout.at_record(error, row.line, row.bytes)
}

/// With `HEADER match`, checks that the header has the columns' names.
fn check_header(layout: &Layout, bytes: &[u8]) -> Result<()> {
    if layout.format.header != Header::Matching {
        return Ok(());
    }
    let found = fields(bytes, &layout.format).map(|field| field.value);
    let expected = || layout.copied_columns().map(|column| &column.name);
    if found.eq(expected().map(String::as_bytes)) {
        return Ok(());
    }
    let error = bad_format("column name mismatch in header line")
        .with_detail(format!("The columns are {}.", expected().join(", ")));
    Err(advice::for_field_count(layout, error, bytes, 0))
}
