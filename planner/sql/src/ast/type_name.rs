//! The names of types, and the types that they stand for.

use std::ops::RangeInclusive;

use covey_storage::values::{IntervalFields, Numeric};

use crate::error::{Error, Result, bail};
use crate::types::{SqlType, invalid_text, type_with_internal_name};

const MAX_TEXT_LENGTH: i32 = 10_485_760;
const MAX_SECOND_PLACES: u8 = 6;

/// PostgreSQL's types that covey lacks.
const UNBUILT: &str = "\
    bigserial bit box cid cidr circle datemultirange daterange inet int4multirange int4range \
    int8multirange int8range line lseg macaddr macaddr8 money nummultirange numrange \
    path pg_lsn pg_node_tree pg_snapshot point polygon refcursor regcollation regconfig \
    regdictionary regoper regoperator serial serial2 serial4 serial8 smallserial tid timetz \
    tsmultirange tsquery tsrange tstzmultirange tstzrange tsvector txid_snapshot varbit void xid \
    xid8 xml";

#[derive(Clone, Debug, PartialEq)]
pub struct TypeName {
    /// The name that `pg_type` has for it, so `int4` for `integer`.
    pub name: String,
    /// What follows it in parentheses.
    pub modifiers: Vec<String>,
    /// An interval's fields, numbered from 0 for years to 5 for seconds.
    pub interval_fields: Option<RangeInclusive<u8>>,
    pub is_array: bool,
}

impl TypeName {
    pub fn new(name: &str, modifiers: Vec<String>) -> Self {
        Self {
            name: name.into(),
            modifiers,
            interval_fields: None,
            is_array: false,
        }
    }

    pub fn sql_type(&self) -> Result<SqlType> {
        let name = &self.name;
        let Some(named) = type_with_internal_name(name) else {
            if UNBUILT.split(' ').any(|unbuilt| unbuilt == name) {
                return Err(Error::unsupported(format_args!("the type {name}")));
            }
            bail!(UNDEFINED_OBJECT, "type \"{name}\" does not exist");
        };
        let single = self.with_modifiers(named)?;
        Ok(if self.is_array {
            single.array()
        } else {
            single
        })
    }

    /// Gives the type, if a table's column may have it.
    pub fn column_type(&self) -> Result<SqlType> {
        storable(self.sql_type()?)
    }

    fn with_modifiers(&self, named: SqlType) -> Result<SqlType> {
        let modifiers = self.modifiers.iter().map(|text| modifier(text));
        let modifiers: Vec<i32> = modifiers.collect::<Result<_>>()?;
        Ok(match (named, &modifiers[..]) {
            (SqlType::Interval(_), []) => self.interval(None),
            (SqlType::Interval(_), &[precision]) => self.interval(Some(second_places(precision)?)),
            (SqlType::Numeric(_), []) => SqlType::Numeric(Numeric::Bare),
            (SqlType::Numeric(_), &[precision]) => numeric(precision, 0)?,
            (SqlType::Numeric(_), &[precision, scale]) => numeric(precision, scale)?,
            (_, []) => named,
            (SqlType::Varchar(_), &[length]) => {
                SqlType::Varchar(Some(text_length(length, "varchar")?))
            }
            (SqlType::Char(_), &[length]) => SqlType::Char(Some(text_length(length, "char")?)),
            (SqlType::Time(_), &[precision]) => SqlType::Time(Some(second_places(precision)?)),
            (SqlType::Timestamp(_), &[precision]) => {
                SqlType::Timestamp(Some(second_places(precision)?))
            }
            (SqlType::TimestampTz(_), &[precision]) => {
                SqlType::TimestampTz(Some(second_places(precision)?))
            }
            (
                SqlType::Interval(_)
                | SqlType::Numeric(_)
                | SqlType::Varchar(_)
                | SqlType::Char(_)
                | SqlType::Time(_)
                | SqlType::Timestamp(_)
                | SqlType::TimestampTz(_),
                _,
            ) => bail!(INVALID_PARAMETER_VALUE, "invalid type modifier"),
            _ => bail!(
                SYNTAX_ERROR,
                "type modifier is not allowed for type \"{}\"",
                self.name
            ),
        })
    }

    fn interval(&self, precision: Option<u8>) -> SqlType {
        if self.interval_fields.is_none() && precision.is_none() {
            return SqlType::Interval(None);
        }
        let fields = self.interval_fields.clone().unwrap_or(0..=5);
        SqlType::Interval(Some(IntervalFields {
            first: *fields.start(),
            last: *fields.end(),
            precision,
        }))
    }
}

/// Gives the type back, if a table's column may have it.
pub fn storable(sql_type: SqlType) -> Result<SqlType> {
    let single = sql_type.element().unwrap_or(sql_type);
    if matches!(single, SqlType::Record(_)) {
        bail!(
            INVALID_TABLE_DEFINITION,
            "a column cannot have the pseudo-type {sql_type}"
        );
    }
    if matches!(single, SqlType::Opaque(_)) || matches!(sql_type, SqlType::Vector(_)) {
        let error = Error::unsupported(format_args!("a column of the type {sql_type}"));
        return Err(error.with_hint("Cast it to text."));
    }
    Ok(sql_type)
}

/// Gives the decimal places of a second that a precision keeps. More than there are mean all.
pub fn second_places(precision: i32) -> Result<u8> {
    if precision < 0 {
        bail!(
            INVALID_PARAMETER_VALUE,
            "precision {precision} must not be negative"
        );
    }
    Ok(precision.min(MAX_SECOND_PLACES.into()) as u8)
}

fn modifier(text: &str) -> Result<i32> {
    text.parse().map_err(|_| invalid_text("integer", text))
}

fn numeric(precision: i32, scale: i32) -> Result<SqlType> {
    if !(1..=1000).contains(&precision) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "NUMERIC precision {precision} must be between 1 and 1000"
        );
    }
    if !(-1000..=1000).contains(&scale) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "NUMERIC scale {scale} must be between -1000 and 1000"
        );
    }
    Ok(SqlType::Numeric(Numeric::Declared {
        precision: precision as u16,
        scale: scale as i16,
    }))
}

fn text_length(length: i32, name: &str) -> Result<u32> {
    if !(1..=MAX_TEXT_LENGTH).contains(&length) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "length for type {name} must be from 1 to {MAX_TEXT_LENGTH}"
        );
    }
    Ok(length.unsigned_abs())
}
