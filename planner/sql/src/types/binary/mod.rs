//! The binary forms of values in PostgreSQL's wire protocol.

mod numeric;
mod read;
mod write;

pub use self::read::read_binary;
pub(super) use self::read::split_array;
pub use self::write::write_binary;

/// The text of a `jsonb` or a `jsonpath` follows this byte.
const JSONB_VERSION: u8 = 1;
/// An element of an array or a record has this for its length if it is NULL.
const NULL_LENGTH: i32 = -1;
