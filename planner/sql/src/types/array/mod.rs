//! Arrays of any type and dimensions: single ones, their text, and the building of columns of them.

mod builder;
mod read;
mod write;

pub use covey_storage::values::array::Dimension;

pub use self::builder::{ArrayLayout, ArraysBuilder, check_element_count};
pub(super) use self::write::write_array;
pub use self::write::write_nested;
use crate::error::{Error, Result, SqlState, bail};

pub const MAX_DIMENSIONS: usize = 6;

/// One array, apart from any column. An empty array has no dimensions.
#[derive(Clone, Debug)]
pub struct Array<T = String> {
    pub dimensions: Vec<Dimension>,
    /// The elements are in row-major order.
    pub elements: Vec<Option<T>>,
}

impl<T> Default for Array<T> {
    fn default() -> Self {
        Self {
            dimensions: Vec::new(),
            elements: Vec::new(),
        }
    }
}

impl<T> FromIterator<Option<T>> for Array<T> {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(elements: I) -> Self {
        Self::starting_at(1, elements.into_iter().collect())
    }
}

impl<T> Array<T> {
    /// Makes an array of one dimension, whose first subscript is `lower`.
    pub fn starting_at(lower: i32, elements: Vec<Option<T>>) -> Self {
        if elements.is_empty() {
            return Self::default();
        }
        let length = elements.len();
        Self {
            dimensions: vec![Dimension { lower, length }],
            elements,
        }
    }

    pub fn new(dimensions: Vec<Dimension>, elements: Vec<Option<T>>) -> Result<Self> {
        check_dimensions(&dimensions)?;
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
        let dimensions = stacked_dimensions(parts.iter().map(|part| part.dimensions.clone()))?;
        let elements = parts.into_iter().flat_map(|part| part.elements).collect();
        Self::new(dimensions, elements)
    }

    /// Converts each element that is not NULL.
    pub fn try_map<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<Array<U>> {
        let mut elements = Vec::with_capacity(self.elements.len());
        for element in self.elements {
            elements.push(element.map(&mut convert).transpose()?);
        }
        Ok(Array {
            dimensions: self.dimensions,
            elements,
        })
    }
}

pub fn check_dimensions(dimensions: &[Dimension]) -> Result<()> {
    if dimensions.len() > MAX_DIMENSIONS {
        return Err(too_many_dimensions());
    }
    for dimension in dimensions {
        check_element_count(dimension.length)?;
        if dimension
            .lower
            .checked_add(dimension.length as i32)
            .is_none()
        {
            bail!(PROGRAM_LIMIT_EXCEEDED, "array lower bound is too large");
        }
    }
    Ok(())
}

/// Gives the dimensions of the array whose members are arrays of these dimensions. It has none if
/// they are empty.
pub fn stacked_dimensions(
    parts: impl IntoIterator<Item = Vec<Dimension>>,
) -> Result<Vec<Dimension>> {
    let mut parts = parts.into_iter();
    let mut dimensions = parts.next().unwrap_or_default();
    let mut count = 1;
    for part in parts {
        if part != dimensions {
            bail!(
                ARRAY_SUBSCRIPT_ERROR,
                "multidimensional arrays must have array expressions with matching dimensions"
            );
        }
        count += 1;
    }
    if !dimensions.is_empty() {
        dimensions.insert(0, Dimension::starting_at_one(count));
    }
    check_dimensions(&dimensions)?;
    Ok(dimensions)
}

pub fn too_many_dimensions() -> Error {
    let message = format!("an array may have at most {MAX_DIMENSIONS} dimensions");
    SqlState::PROGRAM_LIMIT_EXCEEDED.error(message)
}
