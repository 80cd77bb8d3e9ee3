use covey_storage::values::{Numeric, Places};
use sqlparser::ast::{CharacterLength, DataType, ExactNumberInfo, TimezoneInfo};

use crate::error::{Error, Result, bail};
use crate::sql::name_parts;
use crate::types::{SqlType, type_with_internal_name};

const MAX_TEXT_LENGTH: u64 = 10_485_760;

/// PostgreSQL's types that covey lacks, as far as `sqlparser` does not know them either.
const UNBUILT: &[&str] = &[
    "bigserial",
    "box",
    "bytea",
    "cidr",
    "circle",
    "inet",
    "json",
    "jsonb",
    "line",
    "macaddr",
    "money",
    "name",
    "oid",
    "point",
    "regclass",
    "regnamespace",
    "regproc",
    "regtype",
    "serial",
    "serial2",
    "serial4",
    "serial8",
    "smallserial",
    "time",
    "timestamptz",
    "timetz",
    "uuid",
    "xml",
    "daterange",
    "int4range",
    "int8range",
    "numrange",
    "tsrange",
    "tstzrange",
];

pub(crate) fn sql_type(written: &DataType) -> Result<SqlType> {
    Ok(match written {
        DataType::Bool | DataType::Boolean => SqlType::Boolean,
        DataType::SmallInt(None) | DataType::Int2(None) => SqlType::SmallInt,
        DataType::Int(None) | DataType::Integer(None) | DataType::Int4(None) => SqlType::Integer,
        DataType::BigInt(None) | DataType::Int8(None) => SqlType::BigInt,
        DataType::Real | DataType::Float4 | DataType::Float(ExactNumberInfo::Precision(1..=24)) => SqlType::Real,
        DataType::DoublePrecision
        | DataType::Float8
        | DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => SqlType::Double,
        DataType::Numeric(digits) | DataType::Decimal(digits) | DataType::Dec(digits) => {
            SqlType::Numeric(numeric(digits)?)
        }
        DataType::Text => SqlType::Text,
        DataType::Varchar(length) | DataType::CharacterVarying(length) | DataType::CharVarying(length) => {
            SqlType::Varchar(text_length(length, "varchar")?)
        }
        DataType::Char(length) | DataType::Character(length) => SqlType::Char(text_length(length, "char")?.or(Some(1))),
        DataType::Date => SqlType::Date,
        DataType::Timestamp(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => SqlType::Timestamp,
        DataType::Interval { fields: None, precision: None | Some(6) } => SqlType::Interval,
        DataType::Custom(name, modifiers) => {
            let name = name_parts(name).pop().unwrap_or_default();
            match type_with_internal_name(&name) {
                Some(known) if modifiers.is_empty() => known,
                None if !UNBUILT.contains(&name.as_str()) => bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist"),
                _ => return Err(unsupported(written)),
            }
        }
        _ => return Err(unsupported(written)),
    })
}

fn unsupported(written: &DataType) -> Error {
    Error::unsupported(format_args!("the type {}", written.to_string().to_lowercase()))
}

fn numeric(digits: &ExactNumberInfo) -> Result<Numeric> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => return Ok(Numeric::BARE),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    match (u8::try_from(precision), u8::try_from(scale)) {
        _ if !(1..=1000).contains(&precision) => {
            bail!(INVALID_PARAMETER_VALUE, "NUMERIC precision {precision} must be between 1 and 1000")
        }
        (Ok(precision @ ..=Numeric::MAX_DIGITS), Ok(scale)) if scale <= precision => {
            Ok(Numeric { precision, scale, places: Places::Declared })
        }
        _ => Err(Error::unsupported(format_args!("numeric({precision},{scale})"))
            .with_hint("The precision may be at most 38, and the scale from 0 to the precision.")),
    }
}

fn text_length(length: &Option<CharacterLength>, name: &str) -> Result<Option<u32>> {
    match length {
        None => Ok(None),
        Some(CharacterLength::IntegerLength { length: length @ 1..=MAX_TEXT_LENGTH, unit: None }) => {
            Ok(Some(*length as u32))
        }
        Some(_) => bail!(INVALID_PARAMETER_VALUE, "length for type {name} must be from 1 to {MAX_TEXT_LENGTH}"),
    }
}
