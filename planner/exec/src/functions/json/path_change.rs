//! Changes the part of a `jsonb` that a path leads to.

use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::check_size;
use covey_storage::values::jsonb::{JsonArray, JsonObject, Jsonb, write_array, write_object};
use itertools::Itertools;

use super::{index_of, subscript_of};

/// In a long array, a null takes its tag and four bytes for its end.
const NULL_ELEMENT_BYTES: usize = 5;

/// What to do at the end of a path.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    Delete,
    /// Replaces a value that is there.
    Replace(Jsonb<'a>),
    /// Replaces a value, or adds it if only the last step finds nothing.
    Set(Jsonb<'a>),
    InsertBefore(Jsonb<'a>),
    InsertAfter(Jsonb<'a>),
    /// Puts a value at exactly that place. Missing containers are made, and arrays are padded.
    Assign(Jsonb<'a>),
}

impl<'a> Change<'a> {
    /// Gives the value to add if the path's last step finds nothing.
    pub(super) fn value_for_missing(self) -> Option<Jsonb<'a>> {
        match self {
            Self::Delete | Self::Replace(_) => None,
            Self::Set(new)
            | Self::InsertBefore(new)
            | Self::InsertAfter(new)
            | Self::Assign(new) => Some(new),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct PathChange<'a> {
    pub(super) path: &'a [Option<String>],
    pub(super) change: Change<'a>,
}

impl<'a> PathChange<'a> {
    /// Changes a value that the first `level` steps of the path have led to.
    #[recursive::recursive]
    pub(super) fn apply(self, value: Jsonb<'_>, level: usize) -> Result<Vec<u8>> {
        if level == self.path.len() {
            return Ok(value.0.to_vec());
        }
        let step = self.step(level)?;
        if let Some(object) = value.as_object() {
            self.apply_to_object(object, step, level)
        } else if let Some(array) = value.as_array() {
            self.apply_to_array(array, step, level)
        } else if matches!(self.change, Change::Assign(_)) {
            Err(SqlState::INVALID_PARAMETER_VALUE
                .error("cannot replace existing key")
                .with_detail("The path leads through a scalar."))
        } else {
            Ok(value.0.to_vec())
        }
    }

    fn step(self, level: usize) -> Result<&'a str> {
        match &self.path[level] {
            Some(step) => Ok(step),
            None => bail!(
                NULL_VALUE_NOT_ALLOWED,
                "path element at position {} is null",
                level + 1
            ),
        }
    }

    fn is_last(self, level: usize) -> bool {
        level + 1 == self.path.len()
    }

    fn apply_to_object(self, object: JsonObject, key: &str, level: usize) -> Result<Vec<u8>> {
        let member = match (object.get(key), self.change) {
            (None, _) => self.missing_member(level)?,
            (Some(old), _) if !self.is_last(level) => Some(self.apply(old, level + 1)?),
            (Some(_), Change::Delete) => None,
            (Some(_), Change::Replace(new) | Change::Set(new) | Change::Assign(new)) => {
                Some(new.0.to_vec())
            }
            (Some(_), Change::InsertBefore(_) | Change::InsertAfter(_)) => {
                bail!(INVALID_PARAMETER_VALUE, "cannot replace existing key")
            }
        };
        let mut fields = object.iter().filter(|(name, _)| *name != key).collect_vec();
        if let Some(member) = &member {
            fields.push((key, Jsonb(member)));
        }
        Ok(object_bytes(fields))
    }

    fn apply_to_array(self, array: JsonArray, step: &str, level: usize) -> Result<Vec<u8>> {
        let Some(subscript) = subscript_of(step) else {
            bail!(
                INVALID_TEXT_REPRESENTATION,
                "path element at position {} is not an integer: \"{step}\"",
                level + 1
            );
        };
        let Some(index) = index_of(subscript, array.len()) else {
            return self.extend_array(array, subscript, level);
        };
        let changed;
        let mut elements = array.iter().collect_vec();
        match self.change {
            _ if !self.is_last(level) => {
                changed = self.apply(elements[index], level + 1)?;
                elements[index] = Jsonb(&changed);
            }
            Change::Replace(new) | Change::Set(new) | Change::Assign(new) => elements[index] = new,
            Change::InsertBefore(new) => elements.insert(index, new),
            Change::InsertAfter(new) => elements.insert(index + 1, new),
            Change::Delete => {
                elements.remove(index);
            }
        }
        Ok(array_bytes(&elements))
    }

    /// Changes an array at a subscript that lies beyond one of its ends.
    fn extend_array(self, array: JsonArray, subscript: i32, level: usize) -> Result<Vec<u8>> {
        let is_assignment = matches!(self.change, Change::Assign(_));
        if is_assignment && subscript < 0 {
            bail!(
                INVALID_PARAMETER_VALUE,
                "path element at position {} is out of range: {subscript}",
                level + 1
            );
        }
        let member = self.missing_member(level)?;
        let mut elements = array.iter().collect_vec();
        if is_assignment {
            pad(&mut elements, subscript)?;
        }
        if let Some(member) = &member {
            let nearest_end = if subscript < 0 { 0 } else { elements.len() };
            elements.insert(nearest_end, Jsonb(member));
        }
        Ok(array_bytes(&elements))
    }

    /// Gives what to add where the step at `level` finds nothing.
    fn missing_member(self, level: usize) -> Result<Option<Vec<u8>>> {
        match self.change {
            Change::Assign(new) => self.wrapped(new, level + 1).map(Some),
            _ if self.is_last(level) => {
                Ok(self.change.value_for_missing().map(|new| new.0.to_vec()))
            }
            _ => Ok(None),
        }
    }

    /// Wraps a value in a container for each step from `first_level` on.
    fn wrapped(self, value: Jsonb, first_level: usize) -> Result<Vec<u8>> {
        let mut bytes = value.0.to_vec();
        for level in (first_level..self.path.len()).rev() {
            let step = self.step(level)?;
            bytes = match subscript_of(step) {
                Some(subscript) => {
                    let mut elements = Vec::new();
                    pad(&mut elements, subscript)?;
                    elements.push(Jsonb(&bytes));
                    array_bytes(&elements)
                }
                None => object_bytes(vec![(step, Jsonb(&bytes))]),
            };
            check_size(bytes.len())?;
        }
        Ok(bytes)
    }
}

/// Adds nulls until the next element would have this subscript.
fn pad(elements: &mut Vec<Jsonb>, subscript: i32) -> Result<()> {
    let length = usize::try_from(subscript).unwrap_or_default();
    check_size(length * NULL_ELEMENT_BYTES)?;
    elements.resize(length, Jsonb::NULL);
    Ok(())
}

pub(super) fn array_bytes(elements: &[Jsonb]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_array(&mut bytes, elements);
    bytes
}

pub(super) fn object_bytes(fields: Vec<(&str, Jsonb)>) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_object(&mut bytes, fields);
    bytes
}
