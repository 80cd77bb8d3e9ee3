//! The values that a row function can put in a row, and their conversion to Arrow.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, Int16Array, Int32Array, Int64Array,
    IntervalMonthDayNanoArray, StringViewArray, TimestampMicrosecondArray, new_null_array,
};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use covey_sql::types::array::Array;
use covey_sql::types::{ColumnBuilder, SqlType, Style};
use covey_storage::ids::ColumnId;
use covey_storage::values::Interval;

/// Microseconds since 1970, in UTC.
pub(crate) struct Timestamp(pub(crate) i64);

/// One value of a row. The column's declared type decides how wide a number is.
#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// This also holds the types that are stored as text, and the text of an array.
    Text(String),
    Timestamp(i64),
    Interval(Interval),
}

/// Makes a column of a type. Gives `None` if a value is of another type, or out of range.
pub(super) fn column_of(values: &[Value], sql_type: SqlType) -> Option<ArrayRef> {
    let data_type = &sql_type.arrow();
    match data_type {
        _ if values.iter().all(|value| matches!(value, Value::Null)) => {
            Some(new_null_array(data_type, values.len()))
        }
        _ if sql_type.is_nested() => nested_column(values, sql_type),
        DataType::Boolean => collect::<BooleanArray, _>(values, |value| match value {
            Value::Boolean(truth) => Some(*truth),
            _ => None,
        }),
        DataType::Int16 => collect::<Int16Array, i16>(values, Value::integer),
        DataType::Int32 => collect::<Int32Array, i32>(values, Value::integer),
        DataType::Int64 => collect::<Int64Array, i64>(values, Value::integer),
        DataType::Float32 => {
            collect::<Float32Array, _>(values, |value| Some(value.float()? as f32))
        }
        DataType::Float64 => collect::<Float64Array, _>(values, Value::float),
        DataType::Utf8View => collect::<StringViewArray, _>(values, |value| match value {
            Value::Text(text) => Some(text.as_str()),
            _ => None,
        }),
        DataType::Timestamp(..) => {
            collect::<TimestampMicrosecondArray, _>(values, |value| match value {
                Value::Timestamp(micros) => Some(*micros),
                _ => None,
            })
        }
        DataType::Interval(_) => {
            collect::<IntervalMonthDayNanoArray, _>(values, |value| match value {
                Value::Interval(interval) => Some(IntervalMonthDayNano::from(*interval)),
                _ => None,
            })
        }
        _ => None,
    }
}

fn nested_column(values: &[Value], sql_type: SqlType) -> Option<ArrayRef> {
    let mut builder = ColumnBuilder::new(sql_type, values.len(), &Style::STORED);
    for value in values {
        let text = match value {
            Value::Null => None,
            Value::Text(text) => Some(text.as_str()),
            _ => return None,
        };
        builder.push_stored(text).ok()?;
    }
    Some(builder.finish())
}

/// Converts each value that is not NULL. Gives `None` if `convert` does for one of them.
fn collect<'v, A, T>(
    values: &'v [Value],
    convert: impl Fn(&'v Value) -> Option<T>,
) -> Option<ArrayRef>
where
    A: FromIterator<Option<T>> + arrow::array::Array + 'static,
{
    let mut converted = Vec::with_capacity(values.len());
    for value in values {
        converted.push(match value {
            Value::Null => None,
            other => Some(convert(other)?),
        });
    }
    Some(Arc::new(A::from_iter(converted)))
}

impl Value {
    fn integer<T: TryFrom<i64>>(&self) -> Option<T> {
        match self {
            Self::Integer(number) => T::try_from(*number).ok(),
            _ => None,
        }
    }

    fn float(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }
}

impl<T: Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Boolean(truth)
    }
}

impl From<i16> for Value {
    fn from(number: i16) -> Self {
        Self::Integer(number.into())
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<u16> for Value {
    fn from(number: u16) -> Self {
        Self::Integer(number.into())
    }
}

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Integer(number.cast_signed())
    }
}

impl From<usize> for Value {
    fn from(number: usize) -> Self {
        Self::Integer(number as i64)
    }
}

impl From<ColumnId> for Value {
    fn from(id: ColumnId) -> Self {
        Self::Integer(id.0.into())
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

impl From<char> for Value {
    fn from(letter: char) -> Self {
        Self::Text(letter.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Array> for Value {
    fn from(array: Array) -> Self {
        Self::Text(array.to_string())
    }
}

impl From<Timestamp> for Value {
    fn from(Timestamp(micros): Timestamp) -> Self {
        Self::Timestamp(micros)
    }
}

impl From<Interval> for Value {
    fn from(interval: Interval) -> Self {
        Self::Interval(interval)
    }
}
