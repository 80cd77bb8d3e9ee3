//! The types `json`, which is kept as it was written, and `jsonb`, which is kept in binary.

mod from_sql;
mod limits;
mod output;
mod parse;
mod text;
mod writer;

pub use self::from_sql::{binary_of_value, of_value, scalar_text};
pub use self::limits::{check_limits, deeper};
pub use self::output::{binary_as_text, write_binary_as_text};
pub use self::parse::parse_binary;
pub use self::text::{Node, check, check_escapes, quoted};
pub use self::writer::BinaryWriter;
