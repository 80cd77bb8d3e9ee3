//! Values in PostgreSQL's text and binary forms.

mod binary;
pub(crate) mod datetime;
pub(crate) mod float;
mod input;
pub(crate) mod interval;
pub(crate) mod numeric;
mod output;

pub use binary::{read_binary, write_binary};
pub use covey_storage::values::SqlType;
use covey_storage::values::{Numeric, Places};
pub(crate) use input::{ColumnBuilder, fit_length, parse_boolean, parse_value};
pub use input::{Value, read_text, text_from_bytes};
pub(crate) use output::shown;
pub use output::write_text;

use crate::error::{Error, SqlState};

/// How PostgreSQL's catalog and wire describe a type.
pub struct WireType {
    pub oid: u32,
    /// -1 if it varies.
    pub size_bytes: i16,
    /// -1 if there is none.
    pub modifier: i32,
}

/// Each type with its OID, its size, and its name in `pg_type`.
const TYPES: [(SqlType, u32, i16, &str); 13] = [
    (SqlType::Boolean, 16, 1, "bool"),
    (SqlType::BigInt, 20, 8, "int8"),
    (SqlType::SmallInt, 21, 2, "int2"),
    (SqlType::Integer, 23, 4, "int4"),
    (SqlType::Text, 25, -1, "text"),
    (SqlType::Real, 700, 4, "float4"),
    (SqlType::Double, 701, 8, "float8"),
    (SqlType::Char(None), 1042, -1, "bpchar"),
    (SqlType::Varchar(None), 1043, -1, "varchar"),
    (SqlType::Date, 1082, 4, "date"),
    (SqlType::Timestamp, 1114, 8, "timestamp"),
    (SqlType::Interval, 1186, 16, "interval"),
    (SqlType::Numeric(Numeric::BARE), 1700, -1, "numeric"),
];

fn entry(sql_type: SqlType) -> (SqlType, u32, i16, &'static str) {
    TYPES.into_iter().find(|entry| is_same_kind(entry.0, sql_type)).expect("every type is listed")
}

impl WireType {
    pub fn of(sql_type: SqlType) -> Self {
        const HEADER_BYTES: i32 = 4;
        let modifier = match sql_type {
            SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => length.cast_signed() + HEADER_BYTES,
            SqlType::Numeric(Numeric { precision, scale, places: Places::Declared }) => {
                (i32::from(precision) << 16 | i32::from(scale)) + HEADER_BYTES
            }
            _ => -1,
        };
        let (_, oid, size_bytes, _) = entry(sql_type);
        Self { oid, size_bytes, modifier }
    }
}

pub fn type_with_oid(oid: u32) -> Option<SqlType> {
    TYPES.iter().find(|entry| entry.1 == oid).map(|entry| entry.0)
}

pub(crate) fn type_with_internal_name(name: &str) -> Option<SqlType> {
    TYPES.iter().find(|entry| entry.3 == name).map(|entry| entry.0)
}

pub(crate) fn internal_name(sql_type: SqlType) -> &'static str {
    entry(sql_type).3
}

/// Whether two types differ at most in their modifiers.
pub(crate) fn is_same_kind(left: SqlType, right: SqlType) -> bool {
    std::mem::discriminant(&left) == std::mem::discriminant(&right)
}

pub(crate) fn without_modifier(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::Varchar(_) => SqlType::Varchar(None),
        SqlType::Char(_) => SqlType::Char(None),
        SqlType::Numeric(numeric @ Numeric { places: Places::Declared, .. }) => {
            SqlType::Numeric(Numeric { places: Places::AtLeast(numeric.scale), ..numeric })
        }
        other => other,
    }
}

fn invalid_syntax(state: SqlState, type_name: &str, text: &str) -> Error {
    state.error(format!("invalid input syntax for type {type_name}: \"{text}\""))
}
