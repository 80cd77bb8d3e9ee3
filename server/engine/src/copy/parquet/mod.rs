//! Users' Parquet files.
//!
//! Columns are found by name, and their values are read as text would be, with the same checks.

mod column;
mod datetime;
mod file_type;
mod file_values;
mod footer;
mod read;
mod write;

pub(super) use read::read;
pub(super) use write::write;

/// A `numeric` with no scale of its own is padded to at least this many places, in a `DECIMAL` of
/// 38 digits.
const PADDED_SCALE: u8 = 18;

/// The leaf columns of a file's schema that are still to come, in a walk over its fields.
type Leaves<'a> = std::slice::Iter<'a, parquet::schema::types::ColumnDescPtr>;
