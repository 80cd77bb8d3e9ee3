//! Names the likely cause of a fault in a file, and the option for it. Nothing here changes what is loaded.

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::encoding::Encoding;
use covey_sql::types::style::DateOrder;
use covey_sql::types::{Style, parse_value};
use covey_storage::catalog::Column;

use super::collect::Layout;
use super::fields::fields;
use super::format::{Format, Kind, Quoting};
use super::records::bad_format;

/// How far down a header is looked for.
const TOP_LINES: usize = 20;

/// Refuses data whose first bytes show that it is of another kind.
pub(super) fn check_start(layout: &Layout, start: &[u8]) -> Result<()> {
    let (state, cause, hint) = match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if !layout.format.encoding.is_utf16() => (
            SqlState::CHARACTER_NOT_IN_REPERTOIRE,
            "in UTF-16",
            "Use ENCODING 'UTF16'.",
        ),
        [0xef, 0xbb, 0xbf, ..] if layout.format.encoding != Encoding::Utf8 => (
            SqlState::CHARACTER_NOT_IN_REPERTOIRE,
            "in UTF-8, by its byte order mark",
            "Leave out the ENCODING option.",
        ),
        [0x1f, 0x8b, 8, ..] => (
            SqlState::BAD_COPY_FILE_FORMAT,
            "compressed with gzip",
            "Name a file, with COMPRESSION gzip.",
        ),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => (
            SqlState::BAD_COPY_FILE_FORMAT,
            "compressed with zstd",
            "Name a file, with COMPRESSION zstd.",
        ),
        [b'P', b'K', 3, 4, ..] => (
            SqlState::BAD_COPY_FILE_FORMAT,
            "a zip file or a workbook",
            "Unpack it, or save it as CSV.",
        ),
        [b'P', b'A', b'R', b'1', 0x15, ..] => (
            SqlState::BAD_COPY_FILE_FORMAT,
            "in Parquet",
            "Name a file, with FORMAT parquet.",
        ),
        _ if start.starts_with(super::binary::SIGNATURE) => (
            SqlState::BAD_COPY_FILE_FORMAT,
            "in the binary format",
            "Use FORMAT binary.",
        ),
        _ => return Ok(()),
    };
    Err(layout.locate(
        state.error(format!("the data is {cause}")).with_hint(hint),
        1,
        None,
        None,
    ))
}

/// The line of what looks like the header, if there are lines above it.
pub(super) fn header_below_title(layout: &Layout, start: &[u8]) -> Option<u64> {
    let lines = start
        .split(|&byte| byte == b'\n')
        .take(TOP_LINES)
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let cells = |line| {
        fields(line, &layout.format)
            .take(layout.places.len() + 1)
            .map(|field| field.value)
            .collect::<Vec<_>>()
    };
    let lines: Vec<_> = lines.map(cells).collect();
    let is_whole = |line: usize| lines[line].len() == layout.places.len();
    let names_columns = |&line: &usize| {
        is_whole(line)
            && lines[line]
                .iter()
                .zip(layout.copied())
                .all(|(cell, column)| {
                    cell.trim_ascii()
                        .eq_ignore_ascii_case(column.name.as_bytes())
                })
    };
    // A spreadsheet fills the rest of a title's line with empty cells.
    let is_title = |line: usize| {
        layout.places.len() > 1 && lines[line].iter().skip(1).all(|cell| cell.is_empty())
    };
    let below_titles = || {
        (0..lines.len())
            .find(|&line| !is_title(line))
            .filter(|&line| is_whole(line))
    };
    let found = (0..lines.len()).find(names_columns).or_else(below_titles);
    found
        .filter(|&line| line > 0 && layout.format.kind == Kind::Delimited)
        .map(|line| line as u64 + 1)
}

pub(super) fn title_error(layout: &Layout, header_line: u64) -> Error {
    let error = bad_format(format!(
        "line 1 looks like a title, above a header on line {header_line}"
    ));
    layout.locate(
        error.with_hint(format!(
            "Use HEADER {header_line} to skip both, or HEADER 1 if line 1 is the header."
        )),
        1,
        None,
        None,
    )
}

pub(super) fn for_title(error: Error, line: u64, header_line: Option<u64>) -> Error {
    match header_line.filter(|&header_line| line <= header_line) {
        Some(header_line) => error.with_hint(format!(
            "Line {header_line} looks like a header, below a title. Use HEADER {header_line}."
        )),
        None => error,
    }
}

pub(super) fn for_value(
    layout: &Layout,
    error: Error,
    line: u64,
    column: &Column,
    value: &[u8],
) -> Error {
    let Some(text) = str::from_utf8(value)
        .ok()
        .filter(|text| !text.contains('\0'))
    else {
        return for_encoding(layout, error);
    };
    let parses = |text: &str, style: &Style| parse_value(text, column.sql_type, style).is_ok();
    let order = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd]
        .into_iter()
        .find(|&order| {
            order != layout.style.order
                && parses(
                    text,
                    &Style {
                        order,
                        ..layout.style
                    },
                )
        });
    if line == layout.format.header_line_count() + 1
        && text.trim().eq_ignore_ascii_case(&column.name)
    {
        error.with_hint(if line == 1 {
            "The first line looks like a header. Use the HEADER option.".into()
        } else {
            format!("The line looks like a header. Use HEADER {line}.")
        })
    } else if let Some(order) =
        order.filter(|_| error.state.code().starts_with("2200") && !parses(text, &layout.style))
    {
        error.with_hint(format!(
            "The dates may be in another order. Run SET DateStyle = 'ISO, {}' first.",
            format!("{order:?}").to_uppercase()
        ))
    } else if column.sql_type.is_number() && text.contains(',') {
        error.with_hint("A number takes a decimal point, and no other separator. Load it as text, and use to_number().")
    } else if text.is_empty() && !column.sql_type.is_text() {
        error.with_hint(
            "If an empty value means NULL, use NULL '', or FORCE_NULL if it is in quotes.",
        )
    } else {
        error
    }
}

pub(super) fn for_encoding(layout: &Layout, error: Error) -> Error {
    match layout.format.encoding {
        Encoding::Utf8 => error.with_hint(
            "The data is not in UTF-8. Use the ENCODING option, such as ENCODING 'WIN1252'.",
        ),
        other => (SqlState::CHARACTER_NOT_IN_REPERTOIRE.error(format!(
            "invalid byte sequence for encoding \"{}\"",
            other.name()
        )))
        .with_hint("Check the ENCODING option."),
    }
}

pub(super) fn for_field_count(layout: &Layout, error: Error, line: &[u8], found: usize) -> Error {
    let (format, wanted) = (&layout.format, layout.places.len());
    let fits = |&delimiter: &u8| {
        let csv = format.csv.or(Some(Quoting {
            quote: b'"',
            escape: b'"',
        }));
        delimiter != format.delimiter
            && wanted > 1
            && fields(
                line,
                &Format {
                    delimiter,
                    csv,
                    ..format.clone()
                },
            )
            .count()
                == wanted
    };
    if line.contains(&0) {
        for_encoding(layout, error)
    } else if found == wanted + 1 && line.ends_with(&[format.delimiter]) {
        error.with_hint("The line ends with a delimiter.")
    } else if line.starts_with(b"{\"") {
        error.with_hint("The line looks like JSON. Use FORMAT json.")
    } else if let Some(other) = b",;|\t".iter().copied().find(fits) {
        let csv = if other == b',' && format.csv.is_none() {
            ", or FORMAT csv"
        } else {
            ""
        };
        error.with_hint(format!(
            "The delimiter may be {:?}. Use the DELIMITER option{csv}.",
            char::from(other)
        ))
    } else {
        error
    }
}
