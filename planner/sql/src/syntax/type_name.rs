use covey_storage::values::{IntervalFields, Numeric, Places, Registry};
use sqlparser::ast::{ArrayElemTypeDef, CharacterLength, DataType, ExactNumberInfo, TimezoneInfo};

use crate::error::{Error, Result, SqlState, bail};
use crate::syntax::name_parts;
use crate::types::{SqlType, type_with_internal_name};

const MAX_TEXT_LENGTH: u64 = 10_485_760;

/// PostgreSQL's types that covey lacks, as far as `sqlparser` does not know them either.
const UNBUILT: &str = "bigserial box cid cidr circle daterange inet int4range int8range jsonpath line \
    macaddr money numrange pg_lsn pg_node_tree point regconfig regoper regoperator serial serial2 serial4 serial8 smallserial tid \
    timetz tsrange tstzrange void xid xml";

/// As `pg_type` has it, here or in PostgreSQL.
pub fn is_type_name(name: &str) -> bool {
    type_with_internal_name(name).is_some() || UNBUILT.split(' ').any(|known| known == name)
}

/// For a column of a table.
pub fn column_type(written: &DataType) -> Result<SqlType> {
    storable(sql_type(written)?)
}

pub fn storable(sql_type: SqlType) -> Result<SqlType> {
    if matches!(sql_type.element().unwrap_or(sql_type), SqlType::Record(_)) {
        bail!(
            INVALID_TABLE_DEFINITION,
            "a column cannot have the pseudo-type {sql_type}"
        );
    } else if matches!(sql_type.element().unwrap_or(sql_type), SqlType::Opaque(_))
        || matches!(sql_type, SqlType::Vector(_))
    {
        return Err(
            Error::unsupported(format_args!("a column of the type {sql_type}"))
                .with_hint("Cast it to text."),
        );
    }
    Ok(sql_type)
}

/// Of a second. More than there are mean all.
pub fn places(written: Option<u64>) -> Option<u8> {
    written.map(|places| places.min(6) as u8)
}

/// `fields` is such as `DAY TO SECOND`.
pub fn interval_type(fields: Option<String>, precision: Option<u64>) -> Result<SqlType> {
    let rank = |name: &str| {
        (0..)
            .zip(["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"])
            .find(|(_, known)| *known == name)
    };
    let fields = fields.or(precision.map(|_| "YEAR TO SECOND".into()));
    let Some(fields) = fields else {
        return Ok(SqlType::Interval(None));
    };
    let (first, last) = fields.split_once(" TO ").unwrap_or((&fields, &fields));
    match rank(first).zip(rank(last)) {
        Some(((first, _), (last, _))) if first <= last => {
            Ok(SqlType::Interval(Some(IntervalFields {
                first,
                last,
                places: places(precision),
            })))
        }
        _ => Err(SqlState::SYNTAX_ERROR
            .error(format!("syntax error at or near \"{last}\""))
            .with_hint("Put the unit inside the quotes.")),
    }
}

pub fn sql_type(written: &DataType) -> Result<SqlType> {
    Ok(match written {
        DataType::Bool | DataType::Boolean => SqlType::Boolean,
        DataType::SmallInt(None) | DataType::Int2(None) => SqlType::SmallInt,
        DataType::Int(None) | DataType::Integer(None) | DataType::Int4(None) => SqlType::Integer,
        DataType::BigInt(None) | DataType::Int8(None) => SqlType::BigInt,
        DataType::Real | DataType::Float4 | DataType::Float(ExactNumberInfo::Precision(1..=24)) => {
            SqlType::Real
        }
        DataType::DoublePrecision
        | DataType::Float8
        | DataType::Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..=53)) => {
            SqlType::Double
        }
        DataType::Numeric(digits) | DataType::Decimal(digits) | DataType::Dec(digits) => {
            SqlType::Numeric(numeric(digits)?)
        }
        DataType::Text => SqlType::Text,
        DataType::Varchar(length)
        | DataType::CharacterVarying(length)
        | DataType::CharVarying(length) => SqlType::Varchar(text_length(length, "varchar")?),
        DataType::Char(length) | DataType::Character(length) => {
            SqlType::Char(text_length(length, "char")?.or(Some(1)))
        }
        DataType::Date => SqlType::Date,
        DataType::Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            SqlType::Timestamp(places(*digits))
        }
        DataType::Timestamp(digits, _) => SqlType::TimestampTz(places(*digits)),
        DataType::Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            SqlType::Time(places(*digits))
        }
        DataType::Interval { fields, precision } => {
            interval_type(fields.map(|fields| fields.to_string()), *precision)?
        }
        DataType::Bytea => SqlType::Bytes,
        DataType::Uuid => SqlType::Uuid,
        DataType::JSON => SqlType::Json,
        DataType::JSONB => SqlType::Jsonb,
        DataType::Regclass => SqlType::Reg(Registry::Class),
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => sql_type(element)?.array(),
        DataType::Custom(name, modifiers) => {
            let name = name_parts(name).pop().unwrap_or_default();
            match type_with_internal_name(&name) {
                Some(known) if modifiers.is_empty() => known,
                Some(SqlType::Char(_))
                    if let [length] = &modifiers[..]
                        && let Ok(length @ 1..=MAX_TEXT_LENGTH) = length.parse() =>
                {
                    SqlType::Char(Some(length as u32))
                }
                None if !UNBUILT.split(' ').any(|known| known == name) => {
                    bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist")
                }
                _ => return Err(unsupported(written)),
            }
        }
        _ => return Err(unsupported(written)),
    })
}

fn unsupported(written: &DataType) -> Error {
    Error::unsupported(format_args!(
        "the type {}",
        written.to_string().to_lowercase()
    ))
}

fn numeric(digits: &ExactNumberInfo) -> Result<Numeric> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => return Ok(Numeric::BARE),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    match (u8::try_from(precision), u8::try_from(scale)) {
        _ if !(1..=1000).contains(&precision) => {
            bail!(
                INVALID_PARAMETER_VALUE,
                "NUMERIC precision {precision} must be between 1 and 1000"
            )
        }
        (Ok(precision @ ..=Numeric::MAX_DIGITS), Ok(scale)) if scale <= precision => Ok(Numeric {
            precision,
            scale,
            places: Places::Declared,
        }),
        _ => Err(
            Error::unsupported(format_args!("numeric({precision},{scale})")).with_hint(
                "The precision may be at most 38, and the scale from 0 to the precision.",
            ),
        ),
    }
}

fn text_length(length: &Option<CharacterLength>, name: &str) -> Result<Option<u32>> {
    match length {
        None => Ok(None),
        Some(CharacterLength::IntegerLength {
            length: length @ 1..=MAX_TEXT_LENGTH,
            unit: None,
        }) => Ok(Some(*length as u32)),
        Some(_) => bail!(
            INVALID_PARAMETER_VALUE,
            "length for type {name} must be from 1 to {MAX_TEXT_LENGTH}"
        ),
    }
}
