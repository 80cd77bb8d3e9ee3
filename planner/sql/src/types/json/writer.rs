//! Writes a `jsonb` from its parts, in the order in which its text would have them.

use covey_storage::values::Decimal;
use covey_storage::values::jsonb::{self, Jsonb};
use itertools::Itertools;

use super::limits::{check_depth, check_nesting};
use crate::error::{Error, Result};
use crate::types::check_size;

/// Appends one value to a buffer, and keeps it within the limits of size and depth.
///
/// The members of an open container lie one after another at the end of the buffer. Closing the
/// container replaces them with it. In an object, keys are strings and alternate with values.
pub struct BinaryWriter<'a> {
    out: &'a mut Vec<u8>,
    /// The length that the buffer had before the value.
    origin: usize,
    /// Where each value starts that is not yet part of a closed container.
    starts: Vec<usize>,
    /// For each open container, the index of its own entry in `starts`.
    open: Vec<usize>,
    scratch: Vec<u8>,
}

impl<'a> BinaryWriter<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self {
            origin: out.len(),
            out,
            starts: Vec::new(),
            open: Vec::new(),
            scratch: Vec::new(),
        }
    }

    fn start_value(&mut self) -> Result<()> {
        check_depth(self.open.len())?;
        // A short number with a large exponent is long when it is written out.
        check_size(self.out.len() - self.origin)?;
        self.starts.push(self.out.len());
        Ok(())
    }

    pub fn push(&mut self, value: Jsonb) -> Result<()> {
        check_nesting(value, self.open.len())?;
        self.start_value()?;
        self.out.extend_from_slice(value.0);
        Ok(())
    }

    pub fn push_string(&mut self, text: &str) -> Result<()> {
        self.start_value()?;
        jsonb::write_string(self.out, text);
        Ok(())
    }

    /// Adds a number, which must be finite.
    pub fn push_number(&mut self, number: &Decimal) -> Result<()> {
        self.start_value()?;
        jsonb::write_number(self.out, number);
        Ok(())
    }

    /// Starts an array or an object.
    pub fn open(&mut self) -> Result<()> {
        self.start_value()?;
        self.open.push(self.starts.len() - 1);
        Ok(())
    }

    pub fn close_array(&mut self) -> Result<()> {
        let container = self.take_innermost()?;
        let elements = members(self.out, &self.starts[container + 1..]).collect_vec();
        jsonb::write_array(&mut self.scratch, &elements);
        self.replace_members(container)
    }

    pub fn close_object(&mut self) -> Result<()> {
        let container = self.take_innermost()?;
        let starts = &self.starts[container + 1..];
        let mut fields = Vec::with_capacity(starts.len() / 2);
        for (key, value) in members(self.out, starts).tuples() {
            fields.push((key.as_str().unwrap_or_default(), value));
        }
        jsonb::write_object(&mut self.scratch, fields);
        self.replace_members(container)
    }

    fn take_innermost(&mut self) -> Result<usize> {
        let innermost = self.open.pop();
        innermost.ok_or_else(|| Error::bug("no JSON container is open"))
    }

    /// Puts the container that is in `scratch` in the place of its members.
    fn replace_members(&mut self, container: usize) -> Result<()> {
        self.out.truncate(self.starts[container]);
        self.starts.truncate(container + 1);
        self.out.append(&mut self.scratch);
        check_size(self.out.len() - self.origin)
    }
}

/// Lists the values that start at these offsets. The last one ends with the bytes.
fn members<'a>(bytes: &'a [u8], starts: &[usize]) -> impl Iterator<Item = Jsonb<'a>> {
    (0..starts.len()).map(move |index| {
        let end = starts.get(index + 1).copied().unwrap_or(bytes.len());
        Jsonb(&bytes[starts[index]..end])
    })
}
