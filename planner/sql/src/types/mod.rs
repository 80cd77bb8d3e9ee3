//! Values in PostgreSQL's text and binary forms.

pub mod array;
mod binary;
pub mod bytea;
pub mod datetime;
pub mod encoding;
pub mod float;
mod input;
pub mod interval;
pub mod json;
mod key;
pub mod letter;
mod listing;
pub mod numeric;
mod output;
pub mod record;
pub mod style;

pub use binary::{read_binary, write_binary};
pub use covey_storage::values::SqlType;
use covey_storage::values::{Element, Numeric, Places};
pub use input::{
    ColumnBuilder, Value, fit_length, parse_boolean, parse_value, read_element, read_text,
    text_from_bytes,
};
pub use key::{has_own_key, key_of};
pub use listing::{
    ANY_ARRAY_OID, ANY_ELEMENT_OID, ANY_OID, PSEUDO_TYPES, UNKNOWN_OID, WireType, all_types,
    catalog_name, internal_name, shown_type, type_name, type_with_internal_name,
    type_with_modifier, type_with_oid,
};
pub use output::{element_text, restyled, shown, write_text};
pub use style::Style;

use crate::error::{Error, Result, SqlState};
pub use crate::shown_as_stored;

/// The longest text, array or JSON that a function will make.
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// These have no modifier.
pub const NUMERIC: SqlType = SqlType::Numeric(Numeric::BARE);
pub const TIME: SqlType = SqlType::Time(None);
pub const TIMESTAMP: SqlType = SqlType::Timestamp(None);
pub const TIMESTAMPTZ: SqlType = SqlType::TimestampTz(None);
pub const INTERVAL: SqlType = SqlType::Interval(None);
pub const RECORD: SqlType = SqlType::Record(0);
pub const TEXT_ARRAY: SqlType = SqlType::Array(Element(&SqlType::Text));

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_VALUE_BYTES {
        return Ok(());
    }
    let error = SqlState::PROGRAM_LIMIT_EXCEEDED.error("requested length too large");
    Err(error.with_detail(format!(
        "A value may be at most {} MB.",
        MAX_VALUE_BYTES >> 20
    )))
}

/// Whether two types differ at most in their modifiers.
pub fn is_same_kind(left: SqlType, right: SqlType) -> bool {
    match (left, right) {
        (SqlType::Array(left), SqlType::Array(right)) => is_same_kind(*left.0, *right.0),
        (SqlType::Vector(_) | SqlType::Opaque(_), _) => left == right,
        (SqlType::Reg(left), SqlType::Reg(right)) => left == right,
        _ => std::mem::discriminant(&left) == std::mem::discriminant(&right),
    }
}

pub fn without_modifier(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::Varchar(_) => SqlType::Varchar(None),
        SqlType::Char(_) => SqlType::Char(None),
        SqlType::Numeric(
            numeric @ Numeric {
                places: Places::Declared,
                ..
            },
        ) => SqlType::Numeric(Numeric {
            places: Places::AtLeast(numeric.scale),
            ..numeric
        }),
        SqlType::Time(_) => TIME,
        SqlType::Timestamp(_) => TIMESTAMP,
        SqlType::TimestampTz(_) => TIMESTAMPTZ,
        SqlType::Interval(_) => INTERVAL,
        SqlType::Array(element) => without_modifier(*element.0).array(),
        other => other,
    }
}

fn invalid_syntax(state: SqlState, type_name: &str, text: &str) -> Error {
    state.error(format!(
        "invalid input syntax for type {type_name}: \"{text}\""
    ))
}
