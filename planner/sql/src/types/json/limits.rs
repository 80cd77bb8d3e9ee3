//! Bounds how large a JSON value is, and how deeply it is nested.

use covey_storage::values::jsonb::Jsonb;

use crate::error::{Result, bail};
use crate::types::check_size;

const MAX_DEPTH: usize = 1000;

/// A container that is not empty has a tag, a count and at least one end.
const MIN_LEVEL_BYTES: usize = 3;

/// Checks the number of containers around a value.
pub(super) fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        bail!(
            STATEMENT_TOO_COMPLEX,
            "JSON may be nested at most {MAX_DEPTH} deep"
        );
    }
    Ok(())
}

/// Gives the depth of a value's members, unless that is too deep.
pub fn deeper(depth: usize) -> Result<usize> {
    check_depth(depth + 1)?;
    Ok(depth + 1)
}

/// Checks the size and the depth of a value that was made by nesting others.
pub fn check_limits(value: Jsonb) -> Result<()> {
    check_size(value.0.len())?;
    check_nesting(value, 0)
}

/// Checks that a value may stand within `depth` containers.
#[recursive::recursive]
pub(super) fn check_nesting(value: Jsonb, depth: usize) -> Result<()> {
    // Most values are too short to be too deep.
    if depth + value.0.len() / MIN_LEVEL_BYTES <= MAX_DEPTH {
        return Ok(());
    }
    check_depth(depth)?;
    if let Some(array) = value.as_array() {
        for element in array.iter() {
            check_nesting(element, depth + 1)?;
        }
    } else if let Some(object) = value.as_object() {
        for (_, member) in object.iter() {
            check_nesting(member, depth + 1)?;
        }
    }
    Ok(())
}
