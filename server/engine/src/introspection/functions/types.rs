//! Functions that describe a type, given its OID and its modifier. `information_schema` calls most.

use covey_exec::functions::declaration::Function;
use covey_exec::functions::declaration::values::YesOrNo;
use covey_sql::types::{SqlType, type_name, type_with_modifier};
use covey_storage::values::Numeric;

const MAX_CHARACTER_BYTES: i32 = 4;
/// The size that `information_schema` gives a type of text that has no limit.
const UNLIMITED_BYTES: i32 = 1 << 30;
const DEFAULT_SECOND_PLACES: u8 = 6;

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("format_type", &format_type).stable(),
    &Function::row("pg_type_is_visible", &is_visible).stable(),
    &Function::row("_pg_yes_or_no", &YesOrNo),
    &Function::row("_pg_char_max_length", &max_characters),
    &Function::row("_pg_char_octet_length", &max_bytes),
    &Function::row("_pg_numeric_precision", &numeric_precision),
    &Function::row("_pg_numeric_precision_radix", &numeric_radix),
    &Function::row("_pg_numeric_scale", &numeric_scale),
    &Function::row("_pg_datetime_precision", &datetime_precision),
];

fn format_type(oid: u32, modifier: Option<i32>) -> String {
    match type_name(oid, modifier) {
        Some(name) => name,
        None if oid == 0 => "-".into(),
        None => "???".into(),
    }
}

/// Every type is built in, and so is visible.
fn is_visible(oid: u32) -> Option<bool> {
    type_name(oid, None).map(|_| true)
}

fn max_characters(oid: u32, modifier: i32) -> Option<i32> {
    match type_with_modifier(oid, modifier)? {
        SqlType::Varchar(length) | SqlType::Char(length) => length.map(u32::cast_signed),
        _ => None,
    }
}

fn max_bytes(oid: u32, modifier: i32) -> Option<i32> {
    match type_with_modifier(oid, modifier)? {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => {
            length.cast_signed().checked_mul(MAX_CHARACTER_BYTES)
        }
        SqlType::Varchar(None) | SqlType::Char(None) | SqlType::Text => Some(UNLIMITED_BYTES),
        _ => None,
    }
}

/// Gives the number of digits, in the radix that [`numeric_radix`] gives.
fn numeric_precision(oid: u32, modifier: i32) -> Option<i32> {
    match type_with_modifier(oid, modifier)? {
        SqlType::SmallInt => Some(16),
        SqlType::Integer => Some(32),
        SqlType::BigInt => Some(64),
        SqlType::Real => Some(24),
        SqlType::Double => Some(53),
        SqlType::Numeric(Numeric::Declared { precision, .. }) => Some(precision.into()),
        _ => None,
    }
}

fn numeric_radix(oid: u32, modifier: i32) -> Option<i32> {
    match type_with_modifier(oid, modifier)? {
        SqlType::SmallInt
        | SqlType::Integer
        | SqlType::BigInt
        | SqlType::Real
        | SqlType::Double => Some(2),
        SqlType::Numeric(_) => Some(10),
        _ => None,
    }
}

fn numeric_scale(oid: u32, modifier: i32) -> Option<i32> {
    match type_with_modifier(oid, modifier)? {
        SqlType::SmallInt | SqlType::Integer | SqlType::BigInt => Some(0),
        SqlType::Numeric(Numeric::Declared { scale, .. }) => Some(scale.into()),
        _ => None,
    }
}

fn datetime_precision(oid: u32, modifier: i32) -> Option<i32> {
    let precision = match type_with_modifier(oid, modifier)? {
        SqlType::Date => Some(0),
        SqlType::Time(precision)
        | SqlType::Timestamp(precision)
        | SqlType::TimestampTz(precision) => precision,
        SqlType::Interval(fields) => fields.and_then(|fields| fields.precision),
        _ => return None,
    };
    Some(precision.unwrap_or(DEFAULT_SECOND_PLACES).into())
}
