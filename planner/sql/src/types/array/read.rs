//! Reads the text of an array, such as `{{1,2},{3,NULL}}` or `[0:1]={a,"b c"}`.

use std::iter::Peekable;
use std::str::Chars;

use super::{Array, Dimension, MAX_DIMENSIONS, too_many_dimensions};
use crate::error::{Result, SqlState};

impl Array<String> {
    pub fn parse(text: &str) -> Result<Self> {
        let malformed = || {
            let message = format!("malformed array literal: \"{text}\"");
            SqlState::INVALID_TEXT_REPRESENTATION.error(message)
        };
        let body_start = text.find('{').ok_or_else(malformed)?;
        let (bounds, body) = text.split_at(body_start);
        let mut reader = Reader::new(body);
        let is_well_formed = reader.list(0).is_some() && reader.peek_past_spaces().is_none();
        if reader.lengths.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        if !is_well_formed {
            return Err(malformed());
        }
        let lengths = reader.lengths.iter().map(|length| length.unwrap_or(0));
        if bounds.trim_ascii().is_empty() {
            let dimensions = lengths.map(Dimension::starting_at_one).collect();
            return Self::new(dimensions, reader.elements);
        }
        let dimensions = parse_bounds(bounds).ok_or_else(malformed)?;
        if !lengths.eq(dimensions.iter().map(|dimension| dimension.length)) {
            return Err(malformed());
        }
        Self::new(dimensions, reader.elements)
    }
}

/// Parses bounds such as `[0:2][1:3]=`.
fn parse_bounds(text: &str) -> Option<Vec<Dimension>> {
    let ranges = text.trim_ascii().strip_suffix('=')?.trim_ascii();
    ranges.split_terminator(']').map(parse_dimension).collect()
}

fn parse_dimension(text: &str) -> Option<Dimension> {
    let range = text.trim_ascii().strip_prefix('[')?;
    let (lower, upper) = range.split_once(':').unwrap_or(("1", range));
    let lower: i32 = lower.parse().ok()?;
    let upper: i64 = upper.parse().ok()?;
    let length = upper.checked_sub(lower.into())?.checked_add(1)?;
    Some(Dimension {
        lower,
        length: length.try_into().ok()?,
    })
}

/// The reader's methods return `None` if the text is malformed.
struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    /// Each depth has a length once a list there has ended.
    lengths: Vec<Option<usize>>,
    /// All elements must be at the depth of the first.
    element_depth: Option<usize>,
    elements: Vec<Option<String>>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            rest: text.chars().peekable(),
            lengths: Vec::new(),
            element_depth: None,
            elements: Vec::new(),
        }
    }

    fn peek_past_spaces(&mut self) -> Option<char> {
        while self.rest.next_if(char::is_ascii_whitespace).is_some() {}
        self.rest.peek().copied()
    }

    /// Reads a list, from its opening brace to its closing one.
    fn list(&mut self, depth: usize) -> Option<()> {
        if self.lengths.len() == depth {
            self.lengths.push(None);
        }
        if depth >= MAX_DIMENSIONS {
            return None;
        }
        self.rest.next_if_eq(&'{')?;
        let mut length = 0;
        while self.peek_past_spaces()? != '}' {
            if length > 0 {
                self.rest.next_if_eq(&',')?;
            }
            if self.peek_past_spaces()? == '{' {
                self.list(depth + 1)?;
            } else {
                self.element(depth)?;
            }
            length += 1;
        }
        self.rest.next_if_eq(&'}')?;

        let has_expected_length = *self.lengths[depth].get_or_insert(length) == length;
        let has_expected_depth = match self.element_depth {
            Some(element_depth) => element_depth + 1 == self.lengths.len(),
            // Only the outermost list may be empty.
            None => depth == 0,
        };
        if !has_expected_length || !has_expected_depth {
            return None;
        }
        Some(())
    }

    fn element(&mut self, depth: usize) -> Option<()> {
        if *self.element_depth.get_or_insert(depth) != depth {
            return None;
        }
        if self.rest.next_if_eq(&'"').is_some() {
            self.quoted_element()
        } else {
            self.bare_element()
        }
    }

    fn quoted_element(&mut self) -> Option<()> {
        let mut text = String::new();
        loop {
            match self.rest.next()? {
                '"' => break,
                '\\' => text.push(self.rest.next()?),
                other => text.push(other),
            }
        }
        self.elements.push(Some(text));
        Some(())
    }

    fn bare_element(&mut self) -> Option<()> {
        let mut text = String::new();
        // Trailing spaces are dropped, but only those after the last escaped character.
        let mut escaped_end = 0;
        while !matches!(self.rest.peek()?, ',' | '}') {
            match self.rest.next()? {
                '"' | '{' => return None,
                '\\' => {
                    text.push(self.rest.next()?);
                    escaped_end = text.len();
                }
                other => text.push(other),
            }
        }
        text.truncate(text.trim_ascii_end().len().max(escaped_end));
        if text.is_empty() {
            return None;
        }
        let is_null = escaped_end == 0 && text.eq_ignore_ascii_case("null");
        self.elements.push(if is_null { None } else { Some(text) });
        Some(())
    }
}
