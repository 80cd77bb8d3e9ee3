//! The Rust types that a function's arguments may have.

use std::borrow::Cow;

use arrow::array::{Array as _, ArrayRef, AsArray};
use arrow::datatypes::{
    Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use bigdecimal::BigDecimal;
use covey_sql::error::{Error, Result};
use covey_sql::types;
use covey_sql::types::array::Array;
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::record::Record;
use covey_sql::types::{SqlType, Style, element_text, key_of};
use covey_storage::values::{Element as ElementType, Interval, Opaque};

use super::Header;
use crate::functions::{Call, Caller};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parameter {
    Is(SqlType),
    Any,
    /// All that are left, each of any type.
    Rest,
    /// All arrays and elements of one call have one type of element.
    Array,
    Element,
    /// For these four the caller gives nothing.
    Style,
    ZoneRules,
    Viewpoint,
    ResultType,
    /// The rows of an aggregate.
    Collected,
}

/// Goes through one row's arguments.
pub struct Reader<'a> {
    args: &'a [ArrayRef],
    row: usize,
    position: usize,
    pub(super) header: &'a Header,
    call: &'a Call,
}

impl<'a> Reader<'a> {
    pub(super) fn new(call: &'a Call, row: usize, header: &'a Header) -> Self {
        Self {
            args: &call.args[1..],
            row,
            position: 0,
            header,
            call,
        }
    }

    pub fn caller(&self) -> Result<&'a dyn Caller> {
        self.call.caller()
    }

    /// `None` if it is NULL.
    pub(super) fn next(&mut self) -> Option<(&'a ArrayRef, usize)> {
        self.position += 1;
        let array = &self.args[self.position - 1];
        let row = self.row.min(array.len() - 1);
        array.is_valid(row).then_some((array, row))
    }

    fn any(&mut self) -> Result<Any<'a>> {
        let sql_type = self.header.types[self.position];
        Ok(Any {
            text: self
                .next()
                .map(|(array, row)| element_text(array, row, sql_type))
                .transpose()?,
            sql_type,
        })
    }
}

pub trait Argument<'a>: Sized {
    const PARAMETER: Parameter;
    const IS_STRICT: bool = true;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>>;
}

pub struct Date(pub i32);
pub struct Time(pub i64);
pub struct Timestamp(pub i64);
/// A `timestamptz`.
pub struct Moment(pub i64);
/// A `jsonb` if `IS_BINARY`.
pub struct Json<'a, const IS_BINARY: bool>(pub Cow<'a, str>);
pub type Jsonb<'a> = Json<'a, true>;
pub struct Texts(pub Array);
pub struct Integers(pub Array);
pub struct Doubles(pub Array);

pub struct AclItems(pub Array);
/// A `pg_node_tree`, which here is the text of an expression.
pub struct Tree<'a>(pub &'a str);

/// An object of the catalog, given by its OID or by its name.
pub enum Key<'a> {
    Oid(u32),
    Name(Cow<'a, str>),
}

pub const ACL_ITEMS: SqlType = SqlType::Array(ElementType(&SqlType::Opaque(Opaque::AclItem)));

/// An array of any type.
pub struct Elements {
    pub array: Array,
    pub element_type: SqlType,
}

/// In the stored style.
pub struct Element(pub String);

/// A value of any type, in the stored style. It may be NULL.
pub struct Any<'a> {
    pub text: Option<Cow<'a, str>>,
    pub sql_type: SqlType,
}

impl Any<'_> {
    pub fn shown(&self, style: &Style) -> Result<Option<Cow<'_, str>>> {
        self.text
            .as_ref()
            .map(|text| types::restyled(text, self.sql_type, style))
            .transpose()
    }

    pub fn json(&self, style: &Style) -> Result<String> {
        types::json::of_value(self.text.as_deref(), self.sql_type, style)
    }
}

impl Elements {
    pub fn keys(&self) -> Result<Vec<Vec<u8>>> {
        self.array
            .elements
            .iter()
            .map(|text| key_of(text.as_deref(), self.element_type))
            .collect()
    }
}

macro_rules! arguments {
    ($lifetime:lifetime; $($type:ty: $sql_type:expr => |$array:ident, $row:ident| $read:expr;)*) => {$(
        impl<$lifetime> Argument<$lifetime> for $type {
            const PARAMETER: Parameter = Parameter::Is($sql_type);

            fn read(reader: &mut Reader<$lifetime>) -> Result<Option<Self>> {
                let Some(($array, $row)) = reader.next() else { return Ok(None) };
                Ok(Some($read))
            }
        }
    )*};
}

arguments! { 'a;
    bool: SqlType::Boolean => |array, row| array.as_boolean().value(row);
    i16: SqlType::SmallInt => |array, row| array.as_primitive::<Int16Type>().value(row);
    i32: SqlType::Integer => |array, row| array.as_primitive::<Int32Type>().value(row);
    i64: SqlType::BigInt => |array, row| array.as_primitive::<Int64Type>().value(row);
    f32: SqlType::Real => |array, row| array.as_primitive::<Float32Type>().value(row);
    f64: SqlType::Double => |array, row| array.as_primitive::<Float64Type>().value(row);
    &'a str: SqlType::Text => |array, row| array.as_string_view().value(row);
    &'a [u8]: SqlType::Bytes => |array, row| array.as_binary_view().value(row);
    u32: SqlType::Oid => |array, row| array.as_primitive::<Int64Type>().value(row) as u32;
    Tree<'a>: SqlType::Opaque(Opaque::NodeTree) => |array, row| Tree(array.as_string_view().value(row));
    AclItems: ACL_ITEMS => |array, row| AclItems(Array::parse(array.as_string_view().value(row))?);
    Date: SqlType::Date => |array, row| Date(array.as_primitive::<Date32Type>().value(row));
    Time: types::TIME => |array, row| Time(array.as_primitive::<Int64Type>().value(row));
    Timestamp: types::TIMESTAMP => |array, row| Timestamp(array.as_primitive::<TimestampMicrosecondType>().value(row));
    Moment: types::TIMESTAMPTZ => |array, row| Moment(array.as_primitive::<TimestampMicrosecondType>().value(row));
    Interval: types::INTERVAL => |array, row| array.as_primitive::<IntervalMonthDayNanoType>().value(row).into();
    Record: types::RECORD => |array, row| Record::from_stored(array.as_string_view().value(row))?;
    Texts: types::TEXT_ARRAY => |array, row| Texts(Array::parse(array.as_string_view().value(row))?);
    Integers: SqlType::Array(ElementType(&SqlType::Integer)) => |array, row| Integers(Array::parse(array.as_string_view().value(row))?);
    Doubles: SqlType::Array(ElementType(&SqlType::Double)) => |array, row| Doubles(Array::parse(array.as_string_view().value(row))?);
}

impl<'a, const IS_BINARY: bool> Argument<'a> for Json<'a, IS_BINARY> {
    const PARAMETER: Parameter = Parameter::Is(if IS_BINARY {
        SqlType::Jsonb
    } else {
        SqlType::Json
    });

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        Ok(<&str>::read(reader)?.map(|text| Self(text.into())))
    }
}

/// With the places that it would be shown with.
impl Argument<'_> for BigDecimal {
    const PARAMETER: Parameter = Parameter::Is(types::NUMERIC);

    fn read(reader: &mut Reader) -> Result<Option<Self>> {
        reader
            .any()?
            .text
            .map(|text| text.parse().map_err(Error::bug))
            .transpose()
    }
}

impl Argument<'_> for Elements {
    const PARAMETER: Parameter = Parameter::Array;

    fn read(reader: &mut Reader) -> Result<Option<Self>> {
        let Any { text, sql_type } = reader.any()?;
        text.map(|text| {
            Ok(Self {
                array: Array::parse(&text)?,
                element_type: sql_type.element().unwrap_or(sql_type),
            })
        })
        .transpose()
    }
}

impl Argument<'_> for Element {
    const PARAMETER: Parameter = Parameter::Element;

    fn read(reader: &mut Reader) -> Result<Option<Self>> {
        Ok(reader.any()?.text.map(|text| Self(text.into())))
    }
}

impl<'a> Argument<'a> for Any<'a> {
    const PARAMETER: Parameter = Parameter::Any;
    const IS_STRICT: bool = false;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        reader.any().map(Some)
    }
}

impl<'a> Argument<'a> for Vec<Any<'a>> {
    const PARAMETER: Parameter = Parameter::Rest;
    const IS_STRICT: bool = false;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        (reader.position..reader.args.len())
            .map(|_| reader.any())
            .collect::<Result<_>>()
            .map(Some)
    }
}

impl<'a> Argument<'a> for &'a Style {
    const PARAMETER: Parameter = Parameter::Style;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        Ok(reader.header.style.as_ref())
    }
}

impl Argument<'_> for ZoneRules {
    const PARAMETER: Parameter = Parameter::ZoneRules;

    fn read(reader: &mut Reader) -> Result<Option<Self>> {
        Ok(Some(reader.header.zone_rules))
    }
}

impl<'a> Argument<'a> for Key<'a> {
    const PARAMETER: Parameter = Parameter::Any;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        let Any { text, sql_type } = reader.any()?;
        let oid = |text: &str| {
            text.split(' ')
                .next()?
                .parse()
                .ok()
                .filter(|_| !sql_type.is_text())
        };
        Ok(text.map(|text| oid(&text).map_or(Self::Name(text), Self::Oid)))
    }
}

/// The type of the result, where the binder chooses it.
impl Argument<'_> for SqlType {
    const PARAMETER: Parameter = Parameter::ResultType;

    fn read(reader: &mut Reader) -> Result<Option<Self>> {
        Ok(Some(reader.header.result))
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const PARAMETER: Parameter = T::PARAMETER;
    const IS_STRICT: bool = false;

    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>> {
        T::read(reader).map(Some)
    }
}
