//! Users' Parquet files. Columns are found by name, and their values are read as text would be, with the same checks.

mod column;
mod footer;
mod read;
mod write;

pub(super) use read::read;
pub(super) use write::write;
