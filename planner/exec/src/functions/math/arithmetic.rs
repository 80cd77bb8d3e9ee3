//! The operators `+`, `-`, `*`, `/`, `%` and `@` of numbers. They fail if a result does not fit.

use arrow::array::{ArrayRef, ArrowNativeTypeOp};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{self, BigInt, Double, Integer, Real, SmallInt};
use covey_sql::types::float::canonical;
use covey_sql::types::{NUMERIC, without_modifier};

use super::{
    Operator, decimal, division_by_zero, float_overflow, float_underflow, integer_out_of_range,
    numeric,
};
use crate::functions::declaration::{Batch, Failure, Function, Operand, Signature, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[&ADD, &SUBTRACT, &MULTIPLY, &DIVIDE, &MODULO, &ABS];

pub static ADD: Function = Function::batch("+", &of_each_number(sum_type), |batch| {
    compute(batch, Operator::Add)
});

pub static SUBTRACT: Function = Function::batch("-", &of_each_number(sum_type), |batch| {
    compute(batch, Operator::Subtract)
});

pub static MULTIPLY: Function = Function::batch("*", &of_each_number(product_type), |batch| {
    compute(batch, Operator::Multiply)
});

pub static DIVIDE: Function = Function::batch("/", &of_each_number(|_| NUMERIC), |batch| {
    compute(batch, Operator::Divide)
})
.with_failure(Failure::OnZeroDivisor);

static MODULO: Function = Function::batch(
    "%",
    &[
        signature(&[SmallInt, SmallInt], SmallInt),
        signature(&[Integer, Integer], Integer),
        signature(&[BigInt, BigInt], BigInt),
        Signature::numeric(&[NUMERIC, NUMERIC], sum_type),
    ],
    |batch| compute(batch, Operator::Modulo),
)
.with_aliases(&["mod"])
.with_failure(Failure::OnZeroDivisor);

static ABS: Function = Function::batch(
    "abs",
    &[
        signature(&[SmallInt], SmallInt),
        signature(&[Integer], Integer),
        signature(&[BigInt], BigInt),
        Signature::numeric(&[NUMERIC], |args| without_modifier(args[0].sql_type)),
    ],
    absolute,
)
.with_aliases(&["@"]);

/// The smallest value of an integer type has no absolute value in that type.
fn absolute(batch: &Batch) -> Result<ArrayRef> {
    let overflow = || integer_out_of_range(&batch.result);
    match batch.result {
        DataType::Int16 => batch.unary::<Int16Type, Int16Type>(i16::checked_abs, |_| overflow()),
        DataType::Int32 => batch.unary::<Int32Type, Int32Type>(i32::checked_abs, |_| overflow()),
        DataType::Int64 => batch.unary::<Int64Type, Int64Type>(i64::checked_abs, |_| overflow()),
        _ => decimal::absolute(batch),
    }
}

const fn of_each_number(numeric_type: fn(&[Operand]) -> SqlType) -> [Signature; 6] {
    [
        signature(&[SmallInt, SmallInt], SmallInt),
        signature(&[Integer, Integer], Integer),
        signature(&[BigInt, BigInt], BigInt),
        Signature::numeric(&[NUMERIC, NUMERIC], numeric_type),
        signature(&[Real, Real], Real),
        signature(&[Double, Double], Double),
    ]
}

fn sum_type(args: &[Operand]) -> SqlType {
    numeric::sum(args[0].sql_type, args[1].sql_type)
}

fn product_type(args: &[Operand]) -> SqlType {
    numeric::product(args[0].sql_type, args[1].sql_type)
}

/// Defines the kernel for one type of integer. A generic one would need Arrow's checked
/// arithmetic, which builds a message for each failure and so slows the loop.
macro_rules! integer_kernel {
    ($name:ident, $type:ty) => {
        fn $name(batch: &Batch, operator: Operator) -> Result<ArrayRef> {
            type T = $type;
            let error = |_, right| match right {
                0 => division_by_zero(),
                _ => integer_out_of_range(&batch.result),
            };
            match operator {
                Operator::Add => batch.binary::<T, T, T>(|a, b| a.checked_add(b), error),
                Operator::Subtract => batch.binary::<T, T, T>(|a, b| a.checked_sub(b), error),
                Operator::Multiply => batch.binary::<T, T, T>(|a, b| a.checked_mul(b), error),
                Operator::Divide => batch.binary::<T, T, T>(|a, b| a.checked_div(b), error),
                Operator::Modulo => {
                    batch.binary::<T, T, T>(|a, b| (b != 0).then(|| a.wrapping_rem(b)), error)
                }
            }
        }
    };
}

integer_kernel!(smallints, Int16Type);
integer_kernel!(integers, Int32Type);
integer_kernel!(bigints, Int64Type);

fn compute(batch: &Batch, operator: Operator) -> Result<ArrayRef> {
    match batch.result {
        DataType::Int16 => smallints(batch, operator),
        DataType::Int32 => integers(batch, operator),
        DataType::Int64 => bigints(batch, operator),
        DataType::Float32 => floats::<Float32Type>(batch, operator, |wide| wide as f32),
        DataType::Float64 => floats::<Float64Type>(batch, operator, |wide| wide),
        _ => decimal::compute(batch, operator),
    }
}

/// Working in double precision and then rounding gives the same `real` as working in `real`.
fn floats<T>(
    batch: &Batch,
    operator: Operator,
    narrow: impl Fn(f64) -> T::Native,
) -> Result<ArrayRef>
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
    let checked = |a: f64, b: f64| {
        let result = narrow(canonical(apply(a, b)));
        let is_lost = result.into().is_infinite()
            || (can_underflow && result.is_zero() && a != 0.0 && b != 0.0);
        let has_failed = divides_by_zero(a, b) || (is_lost && a.is_finite() && b.is_finite());
        (!has_failed).then_some(result)
    };
    let error = |a: f64, b: f64| {
        if divides_by_zero(a, b) {
            division_by_zero()
        } else if apply(a, b).abs() > 1.0 {
            float_overflow()
        } else {
            float_underflow()
        }
    };
    batch.binary::<T, T, T>(
        |a, b| checked(a.into(), b.into()),
        |a, b| error(a.into(), b.into()),
    )
}
