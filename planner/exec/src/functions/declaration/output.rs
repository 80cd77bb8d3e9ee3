//! Makes a column of the Rust values that a row function gives.

use std::net::IpAddr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, Float64Array, Int64Array, IntervalMonthDayNanoArray,
    ListArray, StringViewArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef};
use covey_sql::error::{Error, Result};
use covey_sql::types::array::{Array, ArrayLayout};
use covey_sql::types::float::canonical;
use covey_sql::types::numeric::NumericBuilder;
use covey_sql::types::{
    INTERVAL, NUMERIC, SqlType, TEXT_ARRAY, TIME, TIMESTAMP, TIMESTAMPTZ, check_size,
};
use covey_storage::values::record::{RecordField, record_column};
use covey_storage::values::{Decimal, Interval, Numeric, Opaque};
use uuid::Uuid;

use super::Returns;
use super::values::{
    ACL_ITEM_ARRAY, AclItemArray, DOUBLE_ARRAY, Date, DoubleArray, INTEGER_ARRAY, IntegerArray,
    NAME_ARRAY, Name, NameArray, OwnedJson, OwnedJsonb, Set, TextArray, Time, Timestamp,
    TimestampTz, YesOrNo,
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
    /// A value of a type that is kept as text.
    Text(String),
    Array(Box<Array<Datum>>),
    /// The values of a row's fields.
    Record(Vec<Datum>),
    Set(Vec<Datum>),
}

impl Datum {
    fn array<T: Output>(array: Array<T>) -> Self {
        let elements = array.elements.into_iter();
        Self::Array(Box::new(Array {
            dimensions: array.dimensions,
            elements: elements.map(|element| element.map(T::into_datum)).collect(),
        }))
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
output!(OwnedJson, SqlType::Json, |OwnedJson(text)| Datum::Text(
    text
));
output!(
    OwnedJsonb,
    SqlType::Jsonb,
    |OwnedJsonb(bytes)| Datum::Bytes(bytes)
);
output!(TextArray, TEXT_ARRAY, |TextArray(array)| Datum::array(
    array
));
output!(NameArray, NAME_ARRAY, |NameArray(array)| Datum::array(
    array
));
output!(IntegerArray, INTEGER_ARRAY, |IntegerArray(array)| {
    Datum::array(array)
});
output!(DoubleArray, DOUBLE_ARRAY, |DoubleArray(array)| {
    Datum::array(array)
});
output!(AclItemArray, ACL_ITEM_ARRAY, |AclItemArray(array)| {
    Datum::array(array)
});
output!(YesOrNo, SqlType::Varchar(Some(3)), |YesOrNo(is_yes)| {
    Datum::text(if is_yes { "YES" } else { "NO" })
});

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
        Some(Datum::Text(_)) => texts(&values),
        Some(Datum::Array(_)) if let Some(element_type) = sql_type.element() => {
            arrays(values, element_type)
        }
        Some(Datum::Record(_))
            if let SqlType::Record(rows) = sql_type
                && let Some(fields) = rows.fields() =>
        {
            records(values, fields)
        }
        None => Ok(new_null_array(data_type, values.len())),
        Some(_) => Err(Error::bug(format_args!("a function gave no {sql_type}"))),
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

fn texts(values: &[Datum]) -> Result<ArrayRef> {
    let texts = values.iter().map(|value| match value {
        Datum::Text(text) => Some(text.as_str()),
        _ => None,
    });
    for text in texts.clone().flatten() {
        check_size(text.len())?;
    }
    Ok(Arc::new(texts.collect::<StringViewArray>()))
}

fn members(values: Vec<Datum>, sql_type: SqlType) -> Result<ArrayRef> {
    let member_type = sql_type.member();
    into_array(values, member_type, &member_type.arrow())
}

fn arrays(values: Vec<Datum>, element_type: SqlType) -> Result<ArrayRef> {
    let mut layout = ArrayLayout::default();
    let mut elements = Vec::new();
    for value in values {
        let Datum::Array(array) = value else {
            layout.push_null();
            continue;
        };
        layout.push(&array.dimensions)?;
        for element in array.elements {
            elements.push(element.unwrap_or(Datum::Null));
        }
    }
    layout.finish(members(elements, element_type)?)
}

fn records(rows: Vec<Datum>, fields: &[RecordField]) -> Result<ArrayRef> {
    let row_count = rows.len();
    let are_valid = rows.iter().map(|row| !matches!(row, Datum::Null));
    let nulls = NullBuffer::from_iter(are_valid);
    let mut by_field: Vec<_> = fields.iter().map(|_| Vec::new()).collect();
    for row in rows {
        let mut values = match row {
            Datum::Record(values) => values.into_iter(),
            _ => Vec::new().into_iter(),
        };
        for column in &mut by_field {
            column.push(values.next().unwrap_or(Datum::Null));
        }
    }
    let mut columns = Vec::new();
    for (values, field) in by_field.into_iter().zip(fields) {
        columns.push(members(values, field.sql_type)?);
    }
    Ok(record_column(columns, row_count, Some(nulls)))
}
