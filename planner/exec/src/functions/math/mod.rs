//! Operators and functions of numbers.

pub mod arithmetic;
pub(super) mod bucket;
pub mod decimal;
pub mod float;
pub(super) mod integer;
pub mod numeric;
pub(super) mod transcendental;
pub(super) mod trigonometry;

use arrow::datatypes::DataType;
use covey_sql::error::{Error, SqlState};
pub(super) use covey_sql::types::numeric::arithmetic::division_by_zero;

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

pub(super) fn integer_out_of_range(integer_type: &DataType) -> Error {
    let name = match integer_type {
        DataType::Int16 => "smallint",
        DataType::Int32 => "integer",
        _ => "bigint",
    };
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!("{name} out of range"))
}

pub(super) fn float_overflow() -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error("value out of range: overflow")
}

pub(super) fn float_underflow() -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error("value out of range: underflow")
}
