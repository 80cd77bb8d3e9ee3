//! Checked arithmetic on integers and floats. Both arguments have the type of the result.

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::float::canonical;

use super::{Call, Kernel, declare, numeric};

declare! {
    ADD = Kernel::new("add", |call| compute(call, Operator::Add));
    SUBTRACT = Kernel::new("subtract", |call| compute(call, Operator::Subtract));
    MULTIPLY = Kernel::new("multiply", |call| compute(call, Operator::Multiply));
    DIVIDE = Kernel::new("divide", |call| compute(call, Operator::Divide));
    MODULO = Kernel::new("modulo", |call| compute(call, Operator::Modulo));
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

pub(super) fn division_by_zero() -> Error {
    SqlState::DIVISION_BY_ZERO.error("division by zero")
}

pub(super) fn out_of_range(integer: &DataType) -> Error {
    let name = match integer {
        DataType::Int16 => "smallint",
        DataType::Int32 => "integer",
        _ => "bigint",
    };
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!("{name} out of range"))
}

pub(super) fn float_out_of_range(is_overflow: bool) -> Error {
    SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error(format!(
        "value out of range: {}",
        if is_overflow { "overflow" } else { "underflow" }
    ))
}

fn compute(call: &Call, operator: Operator) -> Result<ArrayRef> {
    macro_rules! integers {
        ($type:ty) => {{
            let error = |_, right| {
                if right == 0 {
                    division_by_zero()
                } else {
                    out_of_range(&call.result)
                }
            };
            match operator {
                Operator::Add => call.binary::<$type, $type, $type>(|a, b| a.checked_add(b), error),
                Operator::Subtract => {
                    call.binary::<$type, $type, $type>(|a, b| a.checked_sub(b), error)
                }
                Operator::Multiply => {
                    call.binary::<$type, $type, $type>(|a, b| a.checked_mul(b), error)
                }
                Operator::Divide => {
                    call.binary::<$type, $type, $type>(|a, b| a.checked_div(b), error)
                }
                Operator::Modulo => call.binary::<$type, $type, $type>(
                    |a, b| (b != 0).then(|| a.wrapping_rem(b)),
                    error,
                ),
            }
        }};
    }
    match call.result {
        DataType::Int16 => integers!(Int16Type),
        DataType::Int32 => integers!(Int32Type),
        DataType::Int64 => integers!(Int64Type),
        DataType::Float32 => floats::<Float32Type>(call, operator, |wide| wide as f32),
        DataType::Float64 => floats::<Float64Type>(call, operator, |wide| wide),
        _ => numeric::compute(call, operator),
    }
}

/// Working in double precision and then rounding gives the same `real` as working in `real`.
fn floats<T>(call: &Call, operator: Operator, narrow: impl Fn(f64) -> T::Native) -> Result<ArrayRef>
where
    T: ArrowPrimitiveType<Native: Into<f64>>,
{
    let apply = |a: f64, b: f64| match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a * b,
        Operator::Divide => a / b,
        Operator::Modulo => a % b,
    };
    let divides_by_zero = |a: f64, b: f64| operator == Operator::Divide && b == 0.0 && !a.is_nan();
    let can_underflow = matches!(operator, Operator::Multiply | Operator::Divide);
    call.binary::<T, T, T>(
        |a, b| {
            let (a, b) = (a.into(), b.into());
            let result = narrow(canonical(apply(a, b)));
            let is_lost = result.into().is_infinite()
                || can_underflow && result.is_zero() && a != 0.0 && b != 0.0;
            (!(divides_by_zero(a, b) || is_lost && a.is_finite() && b.is_finite()))
                .then_some(result)
        },
        |a, b| match divides_by_zero(a.into(), b.into()) {
            true => division_by_zero(),
            false => float_out_of_range(apply(a.into(), b.into()).abs() > 1.0),
        },
    )
}
