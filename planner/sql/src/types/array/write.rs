//! Writes an array as text.

use std::fmt::{self, Write};

use covey_storage::values::array::Arrays;

use super::{Array, Dimension};
use crate::types::{SqlType, Style, write_text};

/// Writes an array's elements between brackets that nest by its dimensions. `write_element` is
/// given the offset of each in row-major order.
pub fn write_nested<W: Write + ?Sized>(
    out: &mut W,
    dimensions: &[Dimension],
    open: char,
    close: char,
    mut write_element: impl FnMut(&mut W, usize) -> fmt::Result,
) -> fmt::Result {
    if dimensions.is_empty() {
        return write!(out, "{open}{close}");
    }
    // A list at each depth holds this many elements in all.
    let mut list_sizes = Vec::new();
    let mut element_count = 1;
    for dimension in dimensions.iter().rev() {
        element_count *= dimension.length;
        list_sizes.push(element_count);
    }
    let boundaries_at = |offset: usize| {
        let sizes = list_sizes.iter();
        sizes.filter(|&&size| offset.is_multiple_of(size)).count()
    };
    for offset in 0..element_count {
        if offset > 0 {
            out.write_char(',')?;
        }
        for _ in 0..boundaries_at(offset) {
            out.write_char(open)?;
        }
        write_element(out, offset)?;
        for _ in 0..boundaries_at(offset + 1) {
            out.write_char(close)?;
        }
    }
    Ok(())
}

/// Writes one row of a column of arrays.
pub(in crate::types) fn write_array(
    out: &mut dyn Write,
    arrays: Arrays,
    row: usize,
    element_type: SqlType,
    style: &Style,
) -> fmt::Result {
    let dimensions = arrays.dimensions(row);
    let elements = arrays.elements();
    let start = arrays.range(row).start;
    let mut text = String::new();
    write_bounds(out, &dimensions)?;
    write_nested(out, &dimensions, '{', '}', |out, offset| {
        if elements.is_null(start + offset) {
            return write_element(out, None);
        }
        text.clear();
        write_text(&mut text, elements, start + offset, element_type, style)?;
        write_element(out, Some(&text))
    })
}

impl fmt::Display for Array<String> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_bounds(f, &self.dimensions)?;
        write_nested(f, &self.dimensions, '{', '}', |out, offset| {
            write_element(out, self.elements[offset].as_deref())
        })
    }
}

fn write_bounds(out: &mut dyn Write, dimensions: &[Dimension]) -> fmt::Result {
    if dimensions.iter().all(|dimension| dimension.lower == 1) {
        return Ok(());
    }
    for dimension in dimensions {
        write!(out, "{dimension}")?;
    }
    out.write_char('=')
}

fn write_element(out: &mut dyn Write, element: Option<&str>) -> fmt::Result {
    let Some(text) = element else {
        return out.write_str("NULL");
    };
    let is_special = |c: char| c.is_ascii_whitespace() || "{},\"\\\x0b".contains(c);
    let needs_quotes =
        text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special);
    if !needs_quotes {
        return out.write_str(text);
    }
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
    write!(out, "\"{escaped}\"")
}
