//! Arrays of any type and dimensions. Their elements are text, in the stored style.

mod read;
mod write;

use crate::error::{Error, Result, SqlState, bail};

pub const MAX_DIMENSIONS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dimension {
    pub lower: i32,
    pub length: usize,
}

impl Dimension {
    fn starting_at_one(length: usize) -> Self {
        Self { lower: 1, length }
    }

    pub fn upper(self) -> i32 {
        self.lower.saturating_add(self.length as i32 - 1)
    }

    fn overflows(&self) -> bool {
        self.lower.checked_add(self.length as i32).is_none()
    }
}

/// An empty array has no dimensions.
#[derive(Clone, Debug, Default)]
pub struct Array {
    pub dimensions: Vec<Dimension>,
    /// The elements are in row-major order.
    pub elements: Vec<Option<String>>,
}

impl FromIterator<Option<String>> for Array {
    fn from_iter<I: IntoIterator<Item = Option<String>>>(elements: I) -> Self {
        Self::starting_at(1, elements.into_iter().collect())
    }
}

impl Array {
    /// Makes an array of one dimension, whose first subscript is `lower`.
    pub fn starting_at(lower: i32, elements: Vec<Option<String>>) -> Self {
        if elements.is_empty() {
            return Self::default();
        }
        let length = elements.len();
        Self {
            dimensions: vec![Dimension { lower, length }],
            elements,
        }
    }

    pub fn new(dimensions: Vec<Dimension>, elements: Vec<Option<String>>) -> Result<Self> {
        if dimensions.len() > MAX_DIMENSIONS {
            return Err(too_many_dimensions());
        }
        if dimensions.iter().any(Dimension::overflows) {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array lower bound is too large");
        }
        if elements.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self {
            dimensions,
            elements,
        })
    }

    /// Joins arrays of the same shape into one that has a dimension more.
    pub fn stack(parts: Vec<Self>) -> Result<Self> {
        let inner = parts.first().map_or(&[][..], |first| &first.dimensions);
        if parts.iter().any(|part| part.dimensions != inner) {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "multidimensional arrays must have array expressions with matching dimensions"
            );
        }
        let mut dimensions = vec![Dimension::starting_at_one(parts.len())];
        dimensions.extend_from_slice(inner);
        let elements = parts.into_iter().flat_map(|part| part.elements).collect();
        Self::new(dimensions, elements)
    }

    /// Converts each element that is not NULL.
    pub fn try_map(mut self, mut convert: impl FnMut(&str) -> Result<String>) -> Result<Self> {
        for element in self.elements.iter_mut().flatten() {
            *element = convert(element)?;
        }
        Ok(self)
    }
}

pub fn too_many_dimensions() -> Error {
    let message = format!("an array may have at most {MAX_DIMENSIONS} dimensions");
    SqlState::PROGRAM_LIMIT_EXCEEDED.error(message)
}
