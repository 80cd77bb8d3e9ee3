//! Values in PostgreSQL's text and binary forms.

pub mod array;
mod binary;
mod builder;
pub mod bytea;
pub mod datetime;
pub mod encoding;
pub mod float;
mod input;
pub mod interval;
pub mod json;
pub mod jsonpath;
pub mod letter;
mod members;
pub mod numeric;
mod output;
mod pg_type;
pub mod record;
pub mod style;
mod text_form;

use covey_storage::values::record::RecordType;
use covey_storage::values::{Element, Key, Numeric};
pub use covey_storage::values::{SqlType, needs_sort_key, oid_text};
use datafusion::scalar::ScalarValue;

pub use self::binary::{read_binary, write_binary};
pub use self::builder::ColumnBuilder;
pub use self::input::{Value, fit_length, parse_boolean, parse_value, read_text, text_from_bytes};
pub use self::members::{from_members, into_members};
pub use self::output::{output_text, shown, stored_text, write_error, write_text};
pub use self::pg_type::{
    ANY_ARRAY_OID, ANY_ELEMENT_OID, ANY_OID, PSEUDO_TYPES, UNKNOWN_OID, WireType, all_types,
    catalog_name, internal_name, shown_type, type_name, type_with_internal_name,
    type_with_modifier, type_with_oid,
};
pub use self::style::Style;
pub use self::text_form::STORED_TEXT;
use crate::error::{Error, Result, SqlState};
pub use crate::shown_as_stored;

/// No function makes a text, an array or a JSON value that is longer than this.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// These types have no modifier.
pub const NUMERIC: SqlType = SqlType::Numeric(Numeric::Bare);
pub const TIME: SqlType = SqlType::Time(None);
pub const TIMESTAMP: SqlType = SqlType::Timestamp(None);
pub const TIMESTAMPTZ: SqlType = SqlType::TimestampTz(None);
pub const INTERVAL: SqlType = SqlType::Interval(None);
pub const RECORD: SqlType = SqlType::Record(RecordType::ANY);
pub const TEXT_ARRAY: SqlType = SqlType::Array(Element::new(&SqlType::Text));

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_VALUE_BYTES {
        return Ok(());
    }
    let detail = format!("A value may be at most {} MB.", MAX_VALUE_BYTES >> 20);
    Err(SqlState::PROGRAM_LIMIT_EXCEEDED
        .error("requested length too large")
        .with_detail(detail))
}

/// Says whether two types differ at most in their modifiers.
pub fn is_same_kind(left: SqlType, right: SqlType) -> bool {
    match (left, right) {
        (SqlType::Array(left), SqlType::Array(right)) => {
            is_same_kind(*left.sql_type, *right.sql_type)
        }
        (SqlType::Vector(_) | SqlType::Opaque(_), _) => left == right,
        (SqlType::Reg(left), SqlType::Reg(right)) => left == right,
        _ => std::mem::discriminant(&left) == std::mem::discriminant(&right),
    }
}

pub fn without_modifier(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::Varchar(_) => SqlType::Varchar(None),
        SqlType::Char(_) => SqlType::Char(None),
        SqlType::Numeric(numeric) => SqlType::Numeric(
            numeric
                .fixed_point()
                .map_or(Numeric::Bare, Numeric::Computed),
        ),
        SqlType::Time(_) => TIME,
        SqlType::Timestamp(_) => TIMESTAMP,
        SqlType::TimestampTz(_) => TIMESTAMPTZ,
        SqlType::Interval(_) => INTERVAL,
        SqlType::Array(element) => without_modifier(*element.sql_type).array(),
        other => other,
    }
}

fn invalid_syntax(state: SqlState, type_name: &str, text: &str) -> Error {
    let message = format!("invalid input syntax for type {type_name}: \"{text}\"");
    state.error(message)
}

pub fn invalid_text(type_name: &str, text: &str) -> Error {
    invalid_syntax(SqlState::INVALID_TEXT_REPRESENTATION, type_name, text)
}

/// Gives the key by which a constant compares with a column's bounds. NULL has none, and nor has a
/// value of a type without bounds.
pub fn constant_key(constant: &ScalarValue) -> Option<Key> {
    Key::of(&constant.to_array().ok()?, 0)
}
