//! Writes an array as text.

use std::fmt::{self, Write};

use super::{Array, Dimension};

impl Array {
    /// Writes the elements between brackets that nest by the dimensions.
    pub(in crate::types) fn write_nested<W: Write>(
        &self,
        out: &mut W,
        open: char,
        close: char,
        mut write_element: impl FnMut(&mut W, Option<&str>) -> fmt::Result,
    ) -> fmt::Result {
        if self.elements.is_empty() {
            return write!(out, "{open}{close}");
        }
        // A list at each depth holds this many elements in all.
        let mut list_sizes = Vec::new();
        let mut size = 1;
        for dimension in self.dimensions.iter().rev() {
            size *= dimension.length;
            list_sizes.push(size);
        }
        let boundaries_at = |index: usize| {
            let sizes = list_sizes.iter();
            sizes.filter(|&&size| index.is_multiple_of(size)).count()
        };
        for (index, element) in self.elements.iter().enumerate() {
            if index > 0 {
                out.write_char(',')?;
            }
            for _ in 0..boundaries_at(index) {
                out.write_char(open)?;
            }
            write_element(out, element.as_deref())?;
            for _ in 0..boundaries_at(index + 1) {
                out.write_char(close)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}:{}]", self.lower, self.upper())
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dimensions.iter().any(|dimension| dimension.lower != 1) {
            for dimension in &self.dimensions {
                dimension.fmt(f)?;
            }
            f.write_char('=')?;
        }
        self.write_nested(f, '{', '}', write_element)
    }
}

fn write_element(out: &mut impl Write, element: Option<&str>) -> fmt::Result {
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
