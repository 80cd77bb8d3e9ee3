//! Names the likely cause of a fault in a file, and the option for it.
//!
//! Nothing here changes what is loaded.

use std::borrow::Cow;

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::encoding::Encoding;
use covey_sql::types::style::DateOrder;
use covey_sql::types::{Style, parse_value};
use covey_storage::catalog::Column;

use super::fields::fields;
use super::format::{BINARY_SIGNATURE, Format, Kind, Quoting};
use super::layout::{Layout, bad_format};

/// How far down a header is looked for.
const MAX_HEADER_LINE: usize = 20;
const COMMON_DELIMITERS: [u8; 4] = *b",;|\t";

/// Refuses data whose first bytes show that it is in another encoding or format.
pub(super) fn check_start(layout: &Layout, start: &[u8]) -> Result<()> {
    match wrong_encoding(layout.format.encoding, start).or_else(|| wrong_format(start)) {
        Some(error) => Err(layout.at_line(error, 1)),
        None => Ok(()),
    }
}

/// Gives the error for a byte order mark of another encoding.
fn wrong_encoding(encoding: Encoding, start: &[u8]) -> Option<Error> {
    let (found, hint) = match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if !encoding.is_utf16() => {
            ("UTF-16", "Use ENCODING 'UTF16'.")
        }
        [0xef, 0xbb, 0xbf, ..] if encoding != Encoding::Utf8 => (
            "UTF-8, by its byte order mark",
            "Leave out the ENCODING option.",
        ),
        _ => return None,
    };
    let error = SqlState::CHARACTER_NOT_IN_REPERTOIRE.error(format!("the data is in {found}"));
    Some(error.with_hint(hint))
}

/// Gives the error for the signature of a format that has no lines.
fn wrong_format(start: &[u8]) -> Option<Error> {
    let (found, hint) = match start {
        [0x1f, 0x8b, 8, ..] => (
            "compressed with gzip",
            "Name a file, with COMPRESSION gzip.",
        ),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => (
            "compressed with zstd",
            "Name a file, with COMPRESSION zstd.",
        ),
        [b'P', b'K', 3, 4, ..] => ("a zip file or a workbook", "Unpack it, or save it as CSV."),
        [b'P', b'A', b'R', b'1', 0x15, ..] => ("in Parquet", "Name a file, with FORMAT parquet."),
        _ if start.starts_with(BINARY_SIGNATURE) => ("in the binary format", "Use FORMAT binary."),
        _ => return None,
    };
    Some(bad_format(format!("the data is {found}")).with_hint(hint))
}

type Cells<'a> = Vec<Cow<'a, [u8]>>;

/// Gives the line of what looks like the header, if there are lines above it.
pub(super) fn header_below_title(layout: &Layout, start: &[u8]) -> Option<u64> {
    if layout.format.kind != Kind::Delimited {
        return None;
    }
    let lines: Vec<Cells> = start
        .split(|&byte| byte == b'\n')
        .take(MAX_HEADER_LINE)
        .map(|line| cells_of(layout, line))
        .collect();
    let index = match lines.iter().position(|cells| names_columns(layout, cells)) {
        Some(index) => index,
        None => lines.iter().position(|cells| !is_title(layout, cells))?,
    };
    let has_all_cells = lines[index].len() == layout.field_count();
    (index > 0 && has_all_cells).then_some(index as u64 + 1)
}

/// Cuts a line into cells, but no more than it takes to see that there are too many.
fn cells_of<'a>(layout: &Layout, line: &'a [u8]) -> Cells<'a> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    fields(line, &layout.format)
        .take(layout.field_count() + 1)
        .map(|field| field.value)
        .collect()
}

fn names_columns(layout: &Layout, cells: &Cells) -> bool {
    let names = layout.copied_columns().map(|column| column.name.as_bytes());
    cells.len() == layout.field_count()
        && std::iter::zip(cells, names)
            .all(|(cell, name)| cell.trim_ascii().eq_ignore_ascii_case(name))
}

/// A spreadsheet fills the rest of a title's line with empty cells.
fn is_title(layout: &Layout, cells: &Cells) -> bool {
    layout.field_count() > 1 && cells.iter().skip(1).all(|cell| cell.is_empty())
}

/// Gives the error for a `HEADER` option that would skip the title, and load the header as a row.
pub(super) fn title_error(layout: &Layout, header_line: u64) -> Error {
    let message = format!("line 1 looks like a title, above a header on line {header_line}");
    let hint =
        format!("Use HEADER {header_line} to skip both, or HEADER 1 if line 1 is the header.");
    layout.at_line(bad_format(message).with_hint(hint), 1)
}

/// Adds a hint to the error of a line that seems to be a title or the header below it.
pub(super) fn for_title(error: Error, line: u64, likely_header_line: Option<u64>) -> Error {
    match likely_header_line {
        Some(header_line) if line <= header_line => error.with_hint(format!(
            "Line {header_line} looks like a header, below a title. Use HEADER {header_line}."
        )),
        _ => error,
    }
}

/// Adds a hint to the error of a value. `line` is given if the format may have a header.
pub(super) fn for_value(
    layout: &Layout,
    error: Error,
    line: Option<u64>,
    column: &Column,
    value: &[u8],
) -> Error {
    let text = match str::from_utf8(value) {
        Ok(text) if !text.contains('\0') => text,
        _ => return for_encoding(layout, error),
    };
    let first_row_line = layout.format.header_line_count() + 1;
    if line == Some(first_row_line) && text.trim().eq_ignore_ascii_case(&column.name) {
        return error.with_hint(match first_row_line {
            1 => "The first line looks like a header. Use the HEADER option.".into(),
            line => format!("The line looks like a header. Use HEADER {line}."),
        });
    }
    // The codes for a bad date's syntax and for its range both start so.
    if error.state.code().starts_with("2200")
        && let Some(order) = better_date_order(text, column, layout.style)
    {
        let order = format!("{order:?}").to_uppercase();
        return error.with_hint(format!(
            "The dates may be in another order. Run SET DateStyle = 'ISO, {order}' first."
        ));
    }
    if column.sql_type.is_number() && text.contains(',') {
        return error.with_hint(
            "A number takes a decimal point, and no other separator. \
            Load it as text, and use to_number().",
        );
    }
    if text.is_empty() && !column.sql_type.is_text() {
        return error.with_hint(
            "If an empty value means NULL, use NULL '', or FORCE_NULL if it is in quotes.",
        );
    }
    error
}

/// Gives an order of dates in which the text is a value of the column, if it is none in `style`'s.
fn better_date_order(text: &str, column: &Column, style: Style) -> Option<DateOrder> {
    let parses_in = |order| parse_value(text, column.sql_type, &Style { order, ..style }).is_ok();
    if parses_in(style.order) {
        return None;
    }
    [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd]
        .into_iter()
        .find(|&order| parses_in(order))
}

/// Gives the error for bytes that are not text in the encoding that the statement names.
pub(super) fn for_encoding(layout: &Layout, error: Error) -> Error {
    let encoding = layout.format.encoding;
    if encoding == Encoding::Utf8 {
        return error.with_hint(
            "The data is not in UTF-8. Use the ENCODING option, such as ENCODING 'WIN1252'.",
        );
    }
    let message = format!("invalid byte sequence for encoding \"{}\"", encoding.name());
    SqlState::CHARACTER_NOT_IN_REPERTOIRE
        .error(message)
        .with_hint("Check the ENCODING option.")
}

/// Adds a hint to the error of a line with the wrong count of fields.
pub(super) fn for_field_count(
    layout: &Layout,
    error: Error,
    line: &[u8],
    found_count: usize,
) -> Error {
    let format = &layout.format;
    if line.contains(&0) {
        return for_encoding(layout, error);
    }
    if found_count == layout.field_count() + 1 && line.ends_with(&[format.delimiter]) {
        return error.with_hint("The line ends with a delimiter.");
    }
    if line.starts_with(b"{\"") {
        return error.with_hint("The line looks like JSON. Use FORMAT json.");
    }
    let Some(delimiter) = better_delimiter(layout, line) else {
        return error;
    };
    let alternative = if delimiter == b',' && format.csv.is_none() {
        ", or FORMAT csv"
    } else {
        ""
    };
    error.with_hint(format!(
        "The delimiter may be {:?}. Use the DELIMITER option{alternative}.",
        char::from(delimiter)
    ))
}

/// Gives another delimiter that would cut the line, as CSV, into the right count of fields.
fn better_delimiter(layout: &Layout, line: &[u8]) -> Option<u8> {
    if layout.field_count() <= 1 {
        return None;
    }
    let usual_quoting = Quoting {
        quote: b'"',
        escape: b'"',
    };
    let mut format = Format::clone(&layout.format);
    format.csv.get_or_insert(usual_quoting);
    for delimiter in COMMON_DELIMITERS {
        format.delimiter = delimiter;
        let fits = fields(line, &format).count() == layout.field_count();
        if fits && delimiter != layout.format.delimiter {
            return Some(delimiter);
        }
    }
    None
}
