//! Reads the arguments of a row function as Rust values.

use std::convert::identity;

use arrow::array::{Array as _, ArrayRef, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use covey_sql::error::Result;
use covey_sql::types::array::Array;
use covey_sql::types::datetime::ZoneRules;
use covey_sql::types::{
    INTERVAL, NUMERIC, SqlType, Style, TEXT_ARRAY, TIME, TIMESTAMP, TIMESTAMPTZ, oid_text,
    stored_text,
};
use covey_storage::values::array::Arrays;
use covey_storage::values::{Decimal, Interval, Opaque};

use super::values::{
    ACL_ITEM_ARRAY, AclItemArray, AnyValue, DOUBLE_ARRAY, Date, DoubleArray, INTEGER_ARRAY,
    IntegerArray, Json, Jsonb, NodeTree, OidOrName, TextArray, Time, Timestamp, TimestampTz,
};
use super::{Batch, Call, Caller, Parameter};

/// A Rust type that a parameter of a row function may have.
pub trait Argument {
    /// The same type, borrowing from a batch.
    type Value<'a>;
    const PARAMETER: Parameter;
    /// Whether a NULL argument makes the result NULL, without a call of the function.
    const IS_STRICT: bool = true;

    /// Reads the next argument. `None` makes the function's result NULL.
    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>>;
}

/// Goes through the arguments of one row.
pub struct Reader<'a> {
    batch: &'a Batch<'a>,
    row: usize,
    /// The position of the next argument.
    position: usize,
}

/// One value of an array, which is not NULL.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub(crate) array: &'a ArrayRef,
    pub(crate) index: usize,
}

impl<'a> Cell<'a> {
    fn get<T: ArrowPrimitiveType>(self) -> T::Native {
        self.array.as_primitive::<T>().value(self.index)
    }

    fn text(self) -> &'a str {
        self.array.as_string_view().value(self.index)
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(batch: &'a Batch<'a>, row: usize) -> Self {
        Self {
            batch,
            row,
            position: 0,
        }
    }

    pub fn call(&self) -> &'a Call {
        self.batch.call
    }

    /// Takes the next argument, and gives `None` if it is NULL.
    pub(crate) fn next_cell(&mut self) -> Option<Cell<'a>> {
        let array = &self.batch.args[self.position];
        let index = self.batch.index(self.position, self.row);
        self.position += 1;
        array.is_valid(index).then_some(Cell { array, index })
    }

    fn next_text(&mut self) -> Option<&'a str> {
        self.next_cell().map(Cell::text)
    }

    fn next_value(&mut self) -> AnyValue<'a> {
        self.position += 1;
        self.batch.value(self.position - 1, self.row)
    }

    fn next_array<T>(&mut self, element: impl Fn(Cell<'a>) -> T) -> Option<Array<T>> {
        let cell = self.next_cell()?;
        let arrays = Arrays::of(cell.array);
        let array = arrays.elements();
        let read = |index| {
            array
                .is_valid(index)
                .then(|| element(Cell { array, index }))
        };
        Some(Array {
            dimensions: arrays.dimensions(cell.index),
            elements: arrays.range(cell.index).map(read).collect(),
        })
    }

    /// Takes an array that stands for all the remaining arguments. Gives `None` if it is NULL.
    fn next_variadic(&mut self) -> Option<Vec<AnyValue<'a>>> {
        let array = self.next_value();
        if array.is_null() {
            return None;
        }
        let sql_type = array.sql_type.element()?;
        let arrays = Arrays::of(array.column);
        let element = |index| AnyValue {
            column: arrays.elements(),
            index,
            sql_type,
        };
        Some(arrays.range(array.index).map(element).collect())
    }
}

/// Implements [`Argument`] for a type that is made from one of Arrow's primitive types.
macro_rules! primitive_argument {
    ($type:ty, $sql_type:expr, $arrow_type:ty, $convert:expr) => {
        impl Argument for $type {
            type Value<'a> = Self;
            const PARAMETER: Parameter = Parameter::Is($sql_type);

            fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
                let native = reader.next_cell().map(Cell::get::<$arrow_type>);
                Ok(native.map($convert))
            }
        }
    };
}

primitive_argument!(i16, SqlType::SmallInt, Int16Type, identity);
primitive_argument!(i32, SqlType::Integer, Int32Type, identity);
primitive_argument!(i64, SqlType::BigInt, Int64Type, identity);
primitive_argument!(f32, SqlType::Real, Float32Type, identity);
primitive_argument!(f64, SqlType::Double, Float64Type, identity);
primitive_argument!(u32, SqlType::Oid, Int64Type, |oid| oid as u32);
primitive_argument!(Date, SqlType::Date, Date32Type, Date);
primitive_argument!(Time, TIME, Int64Type, Time);
primitive_argument!(Timestamp, TIMESTAMP, TimestampMicrosecondType, Timestamp);
primitive_argument!(
    TimestampTz,
    TIMESTAMPTZ,
    TimestampMicrosecondType,
    TimestampTz
);
primitive_argument!(Interval, INTERVAL, IntervalMonthDayNanoType, Interval::from);

/// Implements [`Argument`] for a type that wraps an array with one type of element.
macro_rules! array_argument {
    ($type:ty, $sql_type:expr, $element:expr) => {
        impl Argument for $type {
            type Value<'a> = Self;
            const PARAMETER: Parameter = Parameter::Is($sql_type);

            fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
                Ok(reader.next_array($element).map(Self))
            }
        }
    };
}

array_argument!(TextArray, TEXT_ARRAY, |cell| cell.text().to_owned());
array_argument!(IntegerArray, INTEGER_ARRAY, Cell::get::<Int32Type>);
array_argument!(DoubleArray, DOUBLE_ARRAY, Cell::get::<Float64Type>);
array_argument!(AclItemArray, ACL_ITEM_ARRAY, |cell| cell.text().to_owned());

impl Argument for bool {
    type Value<'a> = Self;
    const PARAMETER: Parameter = Parameter::Is(SqlType::Boolean);

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        let cell = reader.next_cell();
        Ok(cell.map(|cell| cell.array.as_boolean().value(cell.index)))
    }
}

impl Argument for &str {
    type Value<'a> = &'a str;
    const PARAMETER: Parameter = Parameter::Is(SqlType::Text);

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(reader.next_text())
    }
}

impl Argument for &[u8] {
    type Value<'a> = &'a [u8];
    const PARAMETER: Parameter = Parameter::Is(SqlType::Bytes);

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        let cell = reader.next_cell();
        Ok(cell.map(|cell| cell.array.as_binary_view().value(cell.index)))
    }
}

impl Argument for NodeTree<'_> {
    type Value<'a> = NodeTree<'a>;
    const PARAMETER: Parameter = Parameter::Is(SqlType::Opaque(Opaque::NodeTree));

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(reader.next_text().map(NodeTree))
    }
}

impl Argument for Json<'_> {
    type Value<'a> = Json<'a>;
    const PARAMETER: Parameter = Parameter::Is(SqlType::Json);

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(reader.next_text().map(Json))
    }
}

impl Argument for Jsonb<'_> {
    type Value<'a> = Jsonb<'a>;
    const PARAMETER: Parameter = Parameter::Is(SqlType::Jsonb);

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(<&[u8]>::read(reader)?.map(Jsonb))
    }
}

impl Argument for Decimal {
    type Value<'a> = Self;
    const PARAMETER: Parameter = Parameter::Is(NUMERIC);

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        let cell = reader.next_cell();
        Ok(cell.map(|cell| Decimal::at(cell.array, cell.index)))
    }
}

impl Argument for AnyValue<'_> {
    type Value<'a> = AnyValue<'a>;
    const PARAMETER: Parameter = Parameter::Any;
    const IS_STRICT: bool = false;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(Some(reader.next_value()))
    }
}

impl Argument for Vec<AnyValue<'_>> {
    type Value<'a> = Vec<AnyValue<'a>>;
    const PARAMETER: Parameter = Parameter::Rest { min_count: 0 };
    const IS_STRICT: bool = false;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        if reader.call().is_variadic() {
            return Ok(reader.next_variadic());
        }
        let mut values = Vec::new();
        while reader.position < reader.batch.args.len() {
            values.push(reader.next_value());
        }
        Ok(Some(values))
    }
}

impl Argument for OidOrName<'_> {
    type Value<'a> = OidOrName<'a>;
    const PARAMETER: Parameter = Parameter::Any;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        let value = reader.next_value();
        if value.is_null() {
            return Ok(None);
        }
        let sql_type = value.sql_type;
        let text = stored_text(value.column, value.index, sql_type)?;
        Ok(Some(match oid_text(&text).parse() {
            Ok(oid) if !sql_type.is_text() => OidOrName::Oid(oid),
            _ => OidOrName::Name(text),
        }))
    }
}

impl<T: Argument> Argument for Option<T> {
    type Value<'a> = Option<T::Value<'a>>;
    const PARAMETER: Parameter = T::PARAMETER;
    const IS_STRICT: bool = false;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        T::read(reader).map(Some)
    }
}

impl Argument for &Style {
    type Value<'a> = &'a Style;
    const PARAMETER: Parameter = Parameter::Style;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(Some(reader.call().style()))
    }
}

impl Argument for ZoneRules {
    type Value<'a> = Self;
    const PARAMETER: Parameter = Parameter::ZoneRules;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(Some(reader.call().style().zone_rules))
    }
}

impl Argument for &dyn Caller {
    type Value<'a> = &'a dyn Caller;
    const PARAMETER: Parameter = Parameter::Caller;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        reader.call().caller().map(Some)
    }
}

/// A parameter of this type is given the type that the binder chose for the result.
impl Argument for SqlType {
    type Value<'a> = Self;
    const PARAMETER: Parameter = Parameter::ResultType;

    fn read<'a>(reader: &mut Reader<'a>) -> Result<Option<Self::Value<'a>>> {
        Ok(Some(reader.call().result_type()))
    }
}
