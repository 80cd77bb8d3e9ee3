//! Makes a column of the Rust values that a row function gives.

use std::net::IpAddr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, Float64Array, Int64Array, IntervalMonthDayNanoArray,
    ListArray, StringViewArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef};
use covey_sql::error::Result;
use covey_sql::types::array::Array;
use covey_sql::types::float::canonical;
use covey_sql::types::numeric::NumericBuilder;
use covey_sql::types::record::{Field, Record};
use covey_sql::types::{
    ColumnBuilder, INTERVAL, NUMERIC, RECORD, SqlType, Style, TEXT_ARRAY, TIME, TIMESTAMP,
    TIMESTAMPTZ, check_size,
};
use covey_storage::values::{Decimal, Interval, Numeric, Opaque};
use uuid::Uuid;

use super::Returns;
use super::values::{
    ACL_ITEM_ARRAY, AclItemArray, AnyElement, Date, INTEGER_ARRAY, IntegerArray, NAME_ARRAY, Name,
    NameArray, OwnedJson, Set, TextArray, Time, Timestamp, TimestampTz, YesOrNo, json_type,
};

/// A Rust type that the result of a row function may have.
pub trait Output {
    const RETURNS: Returns;

    fn into_datum(self) -> Datum;
}

/// The result for one row, on its way into a column.
pub enum Datum {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Numeric(Decimal),
    Interval(Interval),
    Bytes(Vec<u8>),
    /// A value of any type, in the stored style.
    Text(String),
    Set(Vec<Datum>),
}

impl Datum {
    /// Makes a record with these fields. Each value is text, in the stored style.
    pub fn record(fields: &[(&str, SqlType)], values: Vec<Option<String>>) -> Self {
        let fields = fields.iter().zip(values);
        let fields = fields.map(|(&(name, sql_type), value)| Field {
            name: name.into(),
            sql_type,
            value,
        });
        Record(fields.collect()).into_datum()
    }

    fn integer(value: impl Into<i64>) -> Self {
        Self::Integer(value.into())
    }

    fn text(value: impl ToString) -> Self {
        Self::Text(value.to_string())
    }
}

/// Implements [`Output`] for a Rust type that stands for one SQL type.
macro_rules! output {
    ($type:ty, $sql_type:expr, $convert:expr) => {
        impl Output for $type {
            const RETURNS: Returns = Returns::Is($sql_type);

            fn into_datum(self) -> Datum {
                let convert: fn(Self) -> Datum = $convert;
                convert(self)
            }
        }
    };
}

output!(bool, SqlType::Boolean, Datum::Boolean);
output!(i16, SqlType::SmallInt, Datum::integer);
output!(i32, SqlType::Integer, Datum::integer);
output!(i64, SqlType::BigInt, Datum::Integer);
output!(u32, SqlType::Oid, Datum::integer);
output!(f64, SqlType::Double, |value| Datum::Float(canonical(value)));
output!(Decimal, NUMERIC, Datum::Numeric);
output!(String, SqlType::Text, Datum::Text);
output!(Name, SqlType::Name, |Name(name)| Datum::Text(name));
output!(Vec<u8>, SqlType::Bytes, Datum::Bytes);
output!(Uuid, SqlType::Uuid, |uuid| Datum::Bytes(uuid.into()));
output!((), SqlType::Opaque(Opaque::Void), |()| Datum::text(""));
output!(IpAddr, SqlType::Opaque(Opaque::Inet), Datum::text);
output!(Date, SqlType::Date, |Date(days)| Datum::integer(days));
output!(Time, TIME, |Time(micros)| Datum::Integer(micros));
output!(Timestamp, TIMESTAMP, |Timestamp(at)| Datum::Integer(at));
output!(TimestampTz, TIMESTAMPTZ, |TimestampTz(at)| {
    Datum::Integer(at)
});
output!(Interval, INTERVAL, Datum::Interval);
output!(Record, RECORD, |record| Datum::Text(record.stored()));
output!(TextArray, TEXT_ARRAY, |TextArray(array)| Datum::text(array));
output!(NameArray, NAME_ARRAY, |NameArray(array)| Datum::text(array));
output!(IntegerArray, INTEGER_ARRAY, |IntegerArray(array)| {
    Datum::text(array)
});
output!(AclItemArray, ACL_ITEM_ARRAY, |AclItemArray(array)| {
    Datum::text(array)
});
output!(YesOrNo, SqlType::Varchar(Some(3)), |YesOrNo(is_yes)| {
    Datum::text(if is_yes { "YES" } else { "NO" })
});

impl Output for Array {
    const RETURNS: Returns = Returns::Array;

    fn into_datum(self) -> Datum {
        Datum::text(self)
    }
}

impl Output for AnyElement {
    const RETURNS: Returns = Returns::Element;

    fn into_datum(self) -> Datum {
        Datum::Text(self.0)
    }
}

impl<const IS_BINARY: bool> Output for OwnedJson<IS_BINARY> {
    const RETURNS: Returns = Returns::Is(json_type(IS_BINARY));

    fn into_datum(self) -> Datum {
        Datum::Text(self.0)
    }
}

impl<T: Output> Output for Option<T> {
    const RETURNS: Returns = T::RETURNS;

    fn into_datum(self) -> Datum {
        self.map_or(Datum::Null, T::into_datum)
    }
}

impl<T: Output> Output for Set<T> {
    const RETURNS: Returns = Returns::Set(&T::RETURNS);

    fn into_datum(self) -> Datum {
        Datum::Set(self.0.into_iter().map(T::into_datum).collect())
    }
}

/// Makes a column of values that are NULL or of one kind. `data_type` is that of `sql_type`, or a
/// list of it.
pub(super) fn into_array(
    values: Vec<Datum>,
    sql_type: SqlType,
    data_type: &DataType,
) -> Result<ArrayRef> {
    if let DataType::List(field) = data_type {
        return lists(values, sql_type, field);
    }
    match values.iter().find(|value| !matches!(value, Datum::Null)) {
        Some(Datum::Boolean(_)) => Ok(booleans(&values)),
        Some(Datum::Integer(_)) => integers(&values, data_type),
        Some(Datum::Float(_)) => Ok(floats(&values)),
        Some(Datum::Numeric(_)) if let SqlType::Numeric(numeric) = sql_type => {
            numerics(values, numeric)
        }
        Some(Datum::Interval(_)) => Ok(intervals(&values)),
        Some(Datum::Bytes(_)) => byte_strings(&values),
        _ => from_texts(&values, sql_type, data_type),
    }
}

/// NULL becomes an empty list, since it gives no rows.
fn lists(sets: Vec<Datum>, sql_type: SqlType, field: &FieldRef) -> Result<ArrayRef> {
    let mut lengths = Vec::with_capacity(sets.len());
    let mut members = Vec::new();
    for set in sets {
        let rows = match set {
            Datum::Set(rows) => rows,
            _ => Vec::new(),
        };
        lengths.push(rows.len());
        members.extend(rows);
    }
    let offsets = OffsetBuffer::from_lengths(lengths);
    let members = into_array(members, sql_type, field.data_type())?;
    let lists = ListArray::new(field.clone(), offsets, members, None);
    Ok(Arc::new(lists))
}

fn booleans(values: &[Datum]) -> ArrayRef {
    let booleans = values.iter().map(|value| match value {
        Datum::Boolean(boolean) => Some(*boolean),
        _ => None,
    });
    Arc::new(booleans.collect::<BooleanArray>())
}

fn integers(values: &[Datum], data_type: &DataType) -> Result<ArrayRef> {
    let integers = values.iter().map(|value| match value {
        Datum::Integer(integer) => Some(*integer),
        _ => None,
    });
    let wide: Int64Array = integers.collect();
    if *data_type == DataType::Date32 {
        return Ok(cast(&cast(&wide, &DataType::Int32)?, data_type)?);
    }
    Ok(cast(&wide, data_type)?)
}

fn floats(values: &[Datum]) -> ArrayRef {
    let floats = values.iter().map(|value| match value {
        Datum::Float(float) => Some(*float),
        _ => None,
    });
    Arc::new(floats.collect::<Float64Array>())
}

fn numerics(values: Vec<Datum>, numeric: Numeric) -> Result<ArrayRef> {
    let mut builder = NumericBuilder::new(numeric, values.len());
    for value in values {
        match value {
            Datum::Numeric(number) => builder.push(number)?,
            _ => builder.push_null(),
        }
    }
    Ok(builder.finish())
}

fn intervals(values: &[Datum]) -> ArrayRef {
    let intervals = values.iter().map(|value| match value {
        Datum::Interval(interval) => Some((*interval).into()),
        _ => None,
    });
    Arc::new(intervals.collect::<IntervalMonthDayNanoArray>())
}

fn byte_strings(values: &[Datum]) -> Result<ArrayRef> {
    let strings = values.iter().map(|value| match value {
        Datum::Bytes(bytes) => Some(bytes.as_slice()),
        _ => None,
    });
    for bytes in strings.clone().flatten() {
        check_size(bytes.len())?;
    }
    Ok(Arc::new(strings.collect::<BinaryViewArray>()))
}

fn from_texts(values: &[Datum], sql_type: SqlType, data_type: &DataType) -> Result<ArrayRef> {
    let texts = values.iter().map(|value| match value {
        Datum::Text(text) => Some(text.as_str()),
        _ => None,
    });
    if *data_type == DataType::Utf8View && !matches!(sql_type, SqlType::Char(_)) {
        for text in texts.clone().flatten() {
            check_size(text.len())?;
        }
        return Ok(Arc::new(texts.collect::<StringViewArray>()));
    }
    let mut builder = ColumnBuilder::new(sql_type, values.len(), &Style::STORED);
    for text in texts {
        builder.push(text)?;
    }
    Ok(builder.finish())
}
