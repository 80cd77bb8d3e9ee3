//! The Rust types that a function's result may have.

use std::net::IpAddr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, Float64Array, Int64Array, IntervalMonthDayNanoArray,
    ListArray, StringViewArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use bigdecimal::BigDecimal;
use covey_sql::error::Result;
use covey_sql::types;
use covey_sql::types::array::Array;
use covey_sql::types::float::canonical;
use covey_sql::types::record::{Field, Record};
use covey_sql::types::{ColumnBuilder, SqlType, Style, check_size};
use covey_storage::values::{Element as ElementType, Interval, Numeric, Opaque, Places};

use super::argument::{
    ACL_ITEMS, AclItems, Date, Doubles, Element, Integers, Json, Moment, Texts, Time, Timestamp,
};

#[derive(Clone, Copy, Debug)]
pub enum Returns {
    Is(SqlType),
    /// With the type of element that the arguments have.
    Array,
    Element,
    Set(&'static Returns),
    Record(&'static [(&'static str, SqlType)]),
}

pub enum Datum {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Interval(Interval),
    Bytes(Vec<u8>),
    /// A value of any type, in the stored style.
    Text(String),
    Set(Vec<Datum>),
}

pub trait Output {
    const RETURNS: Returns;

    fn datum(self) -> Datum;
}

pub struct Name(pub String);
pub struct Names(pub Array);
pub struct YesOrNo(pub bool);
pub struct Set<T>(pub Vec<T>);
/// A row of `json_each` and its kin.
pub struct Entry<T>(pub String, pub T);

macro_rules! outputs {
    ($($type:ty: $returns:expr => |$value:ident| $datum:expr;)*) => {$(
        impl Output for $type {
            const RETURNS: Returns = $returns;

            fn datum(self) -> Datum {
                let $value = self;
                $datum
            }
        }
    )*};
}

outputs! {
    bool: Returns::Is(SqlType::Boolean) => |value| Datum::Boolean(value);
    i16: Returns::Is(SqlType::SmallInt) => |value| Datum::Integer(value.into());
    i32: Returns::Is(SqlType::Integer) => |value| Datum::Integer(value.into());
    i64: Returns::Is(SqlType::BigInt) => |value| Datum::Integer(value);
    f64: Returns::Is(SqlType::Double) => |value| Datum::Float(canonical(value));
    BigDecimal: Returns::Is(types::NUMERIC) => |value| Datum::Text(value.to_plain_string());
    String: Returns::Is(SqlType::Text) => |value| Datum::Text(value);
    Vec<u8>: Returns::Is(SqlType::Bytes) => |value| Datum::Bytes(value);
    uuid::Uuid: Returns::Is(SqlType::Uuid) => |value| Datum::Bytes(value.into());
    u32: Returns::Is(SqlType::Oid) => |value| Datum::Integer(value.into());
    (): Returns::Is(SqlType::Opaque(Opaque::Void)) => |_value| Datum::Text(String::new());
    IpAddr: Returns::Is(SqlType::Opaque(Opaque::Inet)) => |value| Datum::Text(value.to_string());
    Name: Returns::Is(SqlType::Name) => |value| Datum::Text(value.0);
    Names: Returns::Is(SqlType::Array(ElementType(&SqlType::Name))) => |value| value.0.datum();
    AclItems: Returns::Is(ACL_ITEMS) => |value| value.0.datum();
    YesOrNo: Returns::Is(SqlType::Varchar(Some(3))) => |value| Datum::Text(if value.0 { "YES" } else { "NO" }.into());
    Date: Returns::Is(SqlType::Date) => |value| Datum::Integer(value.0.into());
    Time: Returns::Is(types::TIME) => |value| Datum::Integer(value.0);
    Timestamp: Returns::Is(types::TIMESTAMP) => |value| Datum::Integer(value.0);
    Moment: Returns::Is(types::TIMESTAMPTZ) => |value| Datum::Integer(value.0);
    Interval: Returns::Is(types::INTERVAL) => |value| Datum::Interval(value);
    Texts: Returns::Is(types::TEXT_ARRAY) => |value| value.0.datum();
    Integers: Returns::Is(SqlType::Array(ElementType(&SqlType::Integer))) => |value| value.0.datum();
    Doubles: Returns::Is(SqlType::Array(ElementType(&SqlType::Double))) => |value| value.0.datum();
    Array: Returns::Array => |value| Datum::Text(value.to_string());
    Element: Returns::Element => |value| Datum::Text(value.0);
    Record: Returns::Is(types::RECORD) => |value| Datum::Text(value.stored());
}

impl<const IS_BINARY: bool> Output for Json<'_, IS_BINARY> {
    const RETURNS: Returns = Returns::Is(if IS_BINARY {
        SqlType::Jsonb
    } else {
        SqlType::Json
    });

    fn datum(self) -> Datum {
        Datum::Text(self.0.into())
    }
}

impl<T: Output> Output for Option<T> {
    const RETURNS: Returns = T::RETURNS;

    fn datum(self) -> Datum {
        self.map_or(Datum::Null, T::datum)
    }
}

impl<T: Output> Output for Set<T> {
    const RETURNS: Returns = Returns::Set(&T::RETURNS);

    fn datum(self) -> Datum {
        Datum::Set(self.0.into_iter().map(T::datum).collect())
    }
}

impl<T: Output> Entry<T> {
    const VALUE_TYPE: SqlType = if let Returns::Is(sql_type) = T::RETURNS {
        sql_type
    } else {
        SqlType::Text
    };
}

impl<T: Output> Output for Entry<T> {
    const RETURNS: Returns =
        Returns::Record(&[("key", SqlType::Text), ("value", Self::VALUE_TYPE)]);

    fn datum(self) -> Datum {
        let value = if let Datum::Text(text) = self.1.datum() {
            Some(text)
        } else {
            None
        };
        Record(vec![
            Field("key".into(), SqlType::Text, Some(self.0)),
            Field("value".into(), Self::VALUE_TYPE, value),
        ])
        .datum()
    }
}

/// Declares a result that is a row with these fields. Each is given as text, in the stored style.
#[macro_export]
macro_rules! shape {
    ($name:ident { $($field:ident: $type:expr),* }) => {
        struct $name { $($field: Option<String>),* }

        impl $crate::functions::library::output::Output for $name {
            const RETURNS: $crate::functions::library::Returns = $crate::functions::library::Returns::Record(&[$((stringify!($field), $type)),*]);

            fn datum(self) -> $crate::functions::library::output::Datum {
                covey_sql::types::record::Record(vec![$(covey_sql::types::record::Field(stringify!($field).into(), $type, self.$field)),*]).datum()
            }
        }
    };
}
pub use crate::shape;

/// `data_type` is that of `sql_type`, or a list of it.
pub fn collect(values: Vec<Datum>, sql_type: SqlType, data_type: &DataType) -> Result<ArrayRef> {
    macro_rules! each {
        ($kind:ident) => {
            values.iter().map(|value| {
                if let Datum::$kind(value) = value {
                    Some(value)
                } else {
                    None
                }
            })
        };
    }
    if let DataType::List(field) = data_type {
        let offsets = OffsetBuffer::from_lengths(each!(Set).map(|set| set.map_or(0, Vec::len)));
        let members = values.into_iter().flat_map(|value| {
            if let Datum::Set(set) = value {
                set
            } else {
                Vec::new()
            }
        });
        let members = collect(members.collect(), sql_type, field.data_type())?;
        return Ok(Arc::new(ListArray::new(
            field.clone(),
            offsets,
            members,
            None,
        )));
    }
    Ok(
        match values.iter().find(|value| !matches!(value, Datum::Null)) {
            Some(Datum::Boolean(_)) => Arc::new(
                each!(Boolean)
                    .map(Option::<&_>::copied)
                    .collect::<BooleanArray>(),
            ),
            Some(Datum::Integer(_)) => {
                let wide: Int64Array = each!(Integer).map(Option::<&_>::copied).collect();
                cast(
                    &cast(
                        &wide,
                        if sql_type == SqlType::Date {
                            &DataType::Int32
                        } else {
                            data_type
                        },
                    )?,
                    data_type,
                )?
            }
            Some(Datum::Float(_)) => Arc::new(
                each!(Float)
                    .map(Option::<&_>::copied)
                    .collect::<Float64Array>(),
            ),
            Some(Datum::Interval(_)) => Arc::new(
                each!(Interval)
                    .map(|value| value.map(|&value| value.into()))
                    .collect::<IntervalMonthDayNanoArray>(),
            ),
            Some(Datum::Bytes(_)) => {
                check_size(each!(Bytes).flatten().map(Vec::len).max().unwrap_or(0))?;
                Arc::new(each!(Bytes).collect::<BinaryViewArray>())
            }
            _ if *data_type == DataType::Utf8View && !matches!(sql_type, SqlType::Char(_)) => {
                check_size(each!(Text).flatten().map(String::len).max().unwrap_or(0))?;
                Arc::new(each!(Text).collect::<StringViewArray>())
            }
            _ => {
                let rounding = match sql_type {
                    SqlType::Numeric(numeric) => SqlType::Numeric(Numeric {
                        places: Places::Declared,
                        ..numeric
                    }),
                    other => other,
                };
                let mut builder = ColumnBuilder::new(rounding, values.len(), &Style::STORED);
                each!(Text).try_for_each(|text| builder.push(text.map(String::as_str)))?;
                builder.finish()
            }
        },
    )
}
