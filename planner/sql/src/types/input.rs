//! Reads single values from text.

use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{AsArray, ListArray, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use covey_storage::values::array::ordinary_arrays;
use covey_storage::values::decimal::digit_count;
use covey_storage::values::{Decimal, Numeric, SqlType};
use datafusion::scalar::ScalarValue;

use super::numeric::{self, NumericBuilder};
use super::{ColumnBuilder, Style, invalid_text, json, jsonpath, letter, output_text};
use crate::error::{Error, Result, SqlState, bail};
use crate::names::MAX_NAME_BYTES;

/// This is one value with its type, such as a statement's parameter.
#[derive(Clone, Debug)]
pub struct Value {
    pub scalar: ScalarValue,
    pub sql_type: SqlType,
}

impl Value {
    pub fn null(sql_type: SqlType) -> Self {
        Self {
            scalar: ScalarValue::try_from(sql_type.arrow()).unwrap_or(ScalarValue::Null),
            sql_type,
        }
    }

    /// Gives a numeric the narrowest type that holds it with its scale.
    pub(super) fn of_decimal(value: Decimal) -> Result<Self> {
        let numeric = match &value {
            Decimal::Small(small) => {
                let digits = u32::from(digit_count(small.unscaled.unsigned_abs()));
                let scale = u32::from(small.scale);
                Numeric::computed(digits.saturating_sub(scale), scale)
            }
            _ => Numeric::Bare,
        };
        let mut builder = NumericBuilder::new(numeric, 1);
        builder.push(value)?;
        Ok(Self {
            scalar: ScalarValue::try_from_array(&builder.finish(), 0)?,
            sql_type: SqlType::Numeric(numeric),
        })
    }

    pub fn empty_array(array_type: SqlType) -> Self {
        let element_type = array_type.element().unwrap_or(array_type).member();
        let field = Arc::new(Field::new_list_field(element_type.arrow(), true));
        let no_elements = new_empty_array(field.data_type());
        let lists = ListArray::new(field, OffsetBuffer::new_zeroed(1), no_elements, None);
        let array = ordinary_arrays(&lists).as_struct().clone();
        Self {
            scalar: ScalarValue::Struct(Arc::new(array)),
            sql_type: array_type,
        }
    }

    /// Gives the text of the value, which must not be NULL, in the stored style.
    pub(super) fn to_output_text(&self) -> Result<String> {
        let array = self.scalar.to_array()?;
        Ok(output_text(&array, 0, self.sql_type, &Style::STORED)?.into_owned())
    }
}

/// Checks that bytes are what PostgreSQL takes as text: UTF-8 with no zero byte.
pub fn text_from_bytes(bytes: &[u8]) -> Result<&str> {
    let bad_position = match str::from_utf8(bytes) {
        Ok(text) => match memchr::memchr(0, bytes) {
            None => return Ok(text),
            Some(position) => position,
        },
        Err(error) => error.valid_up_to(),
    };
    bail!(
        CHARACTER_NOT_IN_REPERTOIRE,
        "invalid byte sequence for encoding \"UTF8\": 0x{:02x}",
        bytes[bad_position]
    )
}

pub fn read_text(bytes: &[u8], sql_type: SqlType, style: &Style) -> Result<Value> {
    parse_value(text_from_bytes(bytes)?, sql_type, style)
}

/// Parses a value of any type. A numeric with no declared scale keeps the digits that it was
/// written with, so the value's type may differ from the one asked for.
pub fn parse_value(text: &str, sql_type: SqlType, style: &Style) -> Result<Value> {
    if matches!(
        sql_type,
        SqlType::Numeric(Numeric::Bare | Numeric::Computed(_))
    ) {
        return Value::of_decimal(numeric::parse(text)?);
    }
    let array = ColumnBuilder::parse_one(text, sql_type, style)?;
    let scalar = ScalarValue::try_from_array(&array, 0)?;
    Ok(Value { scalar, sql_type })
}

/// Checks a value of a type that is kept as text but is no string, and gives its stored text.
pub(super) fn parse_structured(text: &str, sql_type: SqlType) -> Result<String> {
    match sql_type {
        SqlType::Json => json::check(text).map(String::from),
        SqlType::JsonPath => jsonpath::canonical(text),
        SqlType::Opaque(_) => Ok(text.into()),
        // With no catalog at hand, the OID also serves as the name.
        SqlType::Reg(_) if let Ok(oid) = parse_oid(text) => Ok(format!("{oid} {oid}")),
        _ => Err(no_input(sql_type)),
    }
}

pub(super) fn no_input(sql_type: SqlType) -> Error {
    Error::unsupported(format_args!("input of the type {sql_type} in this place"))
}

/// A negative number stands for the OID that has the same 32 bits.
pub(super) fn parse_oid(text: &str) -> Result<i64> {
    let number = parse_integer::<i64>(text, SqlType::Oid)?;
    if !(i32::MIN.into()..=u32::MAX.into()).contains(&number) {
        return Err(integer_out_of_range(text, SqlType::Oid));
    }
    Ok((number as u32).into())
}

/// A UUID may stand in braces, and a hyphen may follow any four of its digits.
pub(super) fn parse_uuid(text: &str) -> Result<Vec<u8>> {
    let digits = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
        .unwrap_or(text);
    let is_well_grouped = digits
        .split('-')
        .all(|group| !group.is_empty() && group.len() % 4 == 0);
    match hex::decode(digits.replace('-', "")) {
        Ok(bytes) if bytes.len() == 16 && is_well_grouped => Ok(bytes),
        _ => Err(invalid_text("uuid", text)),
    }
}

pub fn parse_boolean(text: &str) -> Result<bool> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let abbreviates = |whole: &str| !word.is_empty() && whole.starts_with(&word);
    match word.as_str() {
        "1" | "on" => Ok(true),
        "0" | "of" | "off" => Ok(false),
        _ if abbreviates("true") || abbreviates("yes") => Ok(true),
        _ if abbreviates("false") || abbreviates("no") => Ok(false),
        _ => Err(invalid_text("boolean", text)),
    }
}

pub(super) fn parse_integer<T>(text: &str, sql_type: SqlType) -> Result<T>
where
    T: FromStr<Err = ParseIntError>,
{
    T::from_str(text.trim_ascii()).map_err(|error| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => {
            integer_out_of_range(text, sql_type)
        }
        _ => invalid_text(&sql_type.name(), text),
    })
}

fn integer_out_of_range(text: &str, sql_type: SqlType) -> Error {
    let message = format!("value \"{text}\" is out of range for type {sql_type}");
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(message)
}

/// Gives text as a column of this type keeps it. Only spaces may be cut off to fit a declared
/// length.
pub fn fit_length(text: &str, sql_type: SqlType) -> Result<&str> {
    match sql_type {
        SqlType::Char(None) => Ok(text.trim_end_matches(' ')),
        SqlType::Char(Some(length)) => cut_spaces(text.trim_end_matches(' '), length, sql_type),
        SqlType::Varchar(Some(length)) => cut_spaces(text, length, sql_type),
        SqlType::Name => Ok(&text[..text.floor_char_boundary(MAX_NAME_BYTES)]),
        SqlType::Letter => Ok(letter::text_of(letter::byte_of(text))),
        _ => Ok(text),
    }
}

fn cut_spaces(text: &str, max_chars: u32, sql_type: SqlType) -> Result<&str> {
    let max_chars = max_chars as usize;
    // A text has no more characters than bytes, so most need no counting.
    if text.len() <= max_chars {
        return Ok(text);
    }
    let Some((end, _)) = text.char_indices().nth(max_chars) else {
        return Ok(text);
    };
    let (kept, excess) = text.split_at(end);
    if excess.bytes().any(|byte| byte != b' ') {
        bail!(
            STRING_DATA_RIGHT_TRUNCATION,
            "value too long for type {sql_type}"
        );
    }
    Ok(kept)
}
