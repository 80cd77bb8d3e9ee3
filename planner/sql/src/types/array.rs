//! Arrays of any type and dimensions. Their elements are text, in the stored style.

use std::fmt::{self, Write};
use std::iter::Peekable;
use std::str::Chars;

use crate::error::{Error, Result, SqlState, bail};

pub const MAX_DIMENSIONS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dimension {
    pub lower: i32,
    pub length: usize,
}

impl Dimension {
    pub fn upper(self) -> i32 {
        self.lower.saturating_add(self.length as i32 - 1)
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}:{}]", self.lower, self.upper())
    }
}

/// An empty one has no dimensions.
#[derive(Clone, Debug, Default)]
pub struct Array {
    pub dimensions: Vec<Dimension>,
    pub elements: Vec<Option<String>>,
}

impl FromIterator<Option<String>> for Array {
    fn from_iter<I: IntoIterator<Item = Option<String>>>(elements: I) -> Self {
        Self::starting_at(1, elements.into_iter().collect())
    }
}

impl Array {
    pub fn starting_at(lower: i32, elements: Vec<Option<String>>) -> Self {
        let dimensions = Vec::from_iter((!elements.is_empty()).then_some(Dimension {
            lower,
            length: elements.len(),
        }));
        Self {
            dimensions,
            elements,
        }
    }

    pub fn new(dimensions: Vec<Dimension>, elements: Vec<Option<String>>) -> Result<Self> {
        if dimensions.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        } else if dimensions
            .iter()
            .any(|each| each.lower.checked_add(each.length as i32).is_none())
        {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array lower bound is too large");
        }
        Ok(if elements.is_empty() {
            Self::default()
        } else {
            Self {
                dimensions,
                elements,
            }
        })
    }

    /// Makes one of a dimension more.
    pub fn stack(parts: Vec<Self>) -> Result<Self> {
        let inner = parts
            .first()
            .map(|first| first.dimensions.clone())
            .unwrap_or_default();
        if parts.iter().any(|part| part.dimensions != inner) {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "multidimensional arrays must have array expressions with matching dimensions"
            );
        }
        let dimensions = [
            vec![Dimension {
                lower: 1,
                length: parts.len(),
            }],
            inner,
        ]
        .concat();
        Self::new(
            dimensions,
            parts.into_iter().flat_map(|part| part.elements).collect(),
        )
    }

    pub fn try_map(mut self, mut f: impl FnMut(&str) -> Result<String>) -> Result<Self> {
        self.elements
            .iter_mut()
            .flatten()
            .try_for_each(|element| f(element).map(|new| *element = new))?;
        Ok(self)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let malformed = || {
            SqlState::INVALID_TEXT_REPRESENTATION
                .error(format!("malformed array literal: \"{text}\""))
        };
        let (bounds, body) = text.split_at(text.find('{').ok_or_else(malformed)?);
        let mut reader = Reader {
            rest: body.chars().peekable(),
            ..Reader::new()
        };
        let is_read = reader.level(0).is_some() && reader.peek().is_none();
        if reader.lengths.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        let mut dimensions: Vec<_> = reader
            .lengths
            .iter()
            .map(|length| Dimension {
                lower: 1,
                length: length.unwrap_or(0),
            })
            .collect();
        if !bounds.trim_ascii().is_empty() {
            let lengths = |dimensions: &[Dimension]| {
                dimensions
                    .iter()
                    .map(|each| each.length)
                    .collect::<Vec<_>>()
            };
            dimensions = read_bounds(bounds)
                .filter(|given| lengths(given) == lengths(&dimensions))
                .ok_or_else(malformed)?;
        }
        if is_read {
            Self::new(dimensions, reader.elements)
        } else {
            Err(malformed())
        }
    }

    /// Writes the elements between brackets that nest by the dimensions.
    pub fn write_nested<W: Write>(
        &self,
        out: &mut W,
        [open, comma, close]: [&str; 3],
        mut write: impl FnMut(&mut W, Option<&str>) -> fmt::Result,
    ) -> fmt::Result {
        let sizes: Vec<usize> = (0..self.dimensions.len())
            .map(|depth| {
                self.dimensions[depth..]
                    .iter()
                    .map(|each| each.length)
                    .product()
            })
            .collect();
        let edges = |place: usize| {
            sizes
                .iter()
                .filter(move |&&size| place.is_multiple_of(size))
        };
        for (place, element) in self.elements.iter().enumerate() {
            out.write_str(if place > 0 { comma } else { "" })?;
            edges(place).try_for_each(|_| out.write_str(open))?;
            write(out, element.as_deref())?;
            edges(place + 1).try_for_each(|_| out.write_str(close))?;
        }
        if self.elements.is_empty() {
            write!(out, "{open}{close}")
        } else {
            Ok(())
        }
    }
}

pub fn too_many_dimensions() -> Error {
    SqlState::PROGRAM_LIMIT_EXCEEDED.error(format!(
        "an array may have at most {MAX_DIMENSIONS} dimensions"
    ))
}

/// Such as `[0:2][1:3]=`.
fn read_bounds(text: &str) -> Option<Vec<Dimension>> {
    let dimension = |range: &str| {
        let range = range.trim_ascii().strip_prefix('[')?;
        let (lower, upper) = range.split_once(':').unwrap_or(("1", range));
        let (lower, upper): (i32, i64) = (lower.parse().ok()?, upper.parse().ok()?);
        Some(Dimension {
            lower,
            length: (upper.checked_sub(lower.into())?.checked_add(1)?)
                .try_into()
                .ok()?,
        })
    };
    text.trim_ascii()
        .strip_suffix('=')?
        .trim_ascii()
        .split_terminator(']')
        .map(dimension)
        .collect()
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    /// At each depth, once a list there has ended.
    lengths: Vec<Option<usize>>,
    element_depth: Option<usize>,
    elements: Vec<Option<String>>,
}

impl Reader<'_> {
    fn new() -> Self {
        Self {
            rest: "".chars().peekable(),
            lengths: Vec::new(),
            element_depth: None,
            elements: Vec::new(),
        }
    }

    fn peek(&mut self) -> Option<char> {
        while self.rest.next_if(char::is_ascii_whitespace).is_some() {}
        self.rest.peek().copied()
    }

    /// Reads a list, from its opening brace.
    fn level(&mut self, depth: usize) -> Option<()> {
        self.lengths.resize(self.lengths.len().max(depth + 1), None);
        self.rest.next().filter(|_| depth < MAX_DIMENSIONS)?;
        let mut length = 0;
        while self.peek()? != '}' {
            if length > 0 {
                self.rest.next_if_eq(&',')?;
            }
            if self.peek()? == '{' {
                self.level(depth + 1)?;
            } else {
                let element = self
                    .element()
                    .filter(|_| *self.element_depth.get_or_insert(depth) == depth)?;
                self.elements.push(element);
            }
            length += 1;
        }
        self.rest.next();
        // Only the outermost list may be empty.
        let is_even = self
            .element_depth
            .map_or(depth == 0, |depth| depth + 1 == self.lengths.len());
        (*self.lengths[depth].get_or_insert(length) == length && is_even).then_some(())
    }

    fn element(&mut self) -> Option<Option<String>> {
        let (is_quoted, mut text, mut kept) =
            (self.rest.next_if_eq(&'"').is_some(), String::new(), 0);
        while is_quoted || !matches!(self.rest.peek()?, ',' | '}') {
            match self.rest.next()? {
                '"' if is_quoted => return Some(Some(text)),
                '"' | '{' if !is_quoted => return None,
                '\\' => {
                    text.push(self.rest.next()?);
                    kept = text.len();
                }
                other => text.push(other),
            }
        }
        text.truncate(text.trim_ascii_end().len().max(kept));
        (!text.is_empty()).then(|| (kept > 0 || !text.eq_ignore_ascii_case("null")).then_some(text))
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.dimensions.iter().any(|each| each.lower != 1) {
            self.dimensions.iter().try_for_each(|each| each.fmt(f))?;
            f.write_char('=')?;
        }
        let is_special = |c: char| c.is_ascii_whitespace() || "{},\"\\\x0b".contains(c);
        self.write_nested(f, ["{", ",", "}"], |f, element| match element {
            None => f.write_str("NULL"),
            Some(text)
                if text.is_empty()
                    || text.eq_ignore_ascii_case("null")
                    || text.contains(is_special) =>
            {
                write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Some(text) => f.write_str(text),
        })
    }
}
