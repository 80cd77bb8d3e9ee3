//! Functions of whole numbers: their divisors and their bits.

use std::ops::{Div, Mul, Rem};

use arrow::datatypes::DataType;
use bigdecimal::num_bigint::{BigInt, BigUint};
use bigdecimal::{BigDecimal, Zero};
use covey_sql::error::{Result, bail};
use covey_sql::types::numeric::arithmetic::truncated_quotient;
use covey_sql::types::numeric::{checked, too_large};
use covey_storage::values::Decimal;

use super::integer_out_of_range;
use crate::functions::declaration::Function;

/// No numeric holds the factorial of a larger number.
const MAX_FACTORIAL_ARGUMENT: i64 = 32_177;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("div", &|a: Decimal, b: Decimal| truncated_quotient(&a, &b)),
    &Function::row("factorial", &factorial),
    &Function::row("gcd", &|a: i32, b: i32| {
        to_integer(gcd(magnitude(a), magnitude(b)))
    }),
    &Function::row("gcd", &|a: i64, b: i64| {
        to_bigint(gcd(magnitude(a), magnitude(b)))
    }),
    &Function::row("gcd", &|a: Decimal, b: Decimal| {
        at_common_scale(&a, &b, gcd)
    }),
    &Function::row("lcm", &|a: i32, b: i32| {
        to_integer(lcm(magnitude(a), magnitude(b)))
    }),
    &Function::row("lcm", &|a: i64, b: i64| {
        to_bigint(lcm(magnitude(a), magnitude(b)))
    }),
    &Function::row("lcm", &|a: Decimal, b: Decimal| {
        at_common_scale(&a, &b, lcm)
    }),
    &Function::row("<<", &|x: i16, bits: i32| {
        i32::from(x).wrapping_shl(bits as u32) as i16
    }),
    &Function::row("<<", &|x: i32, bits: i32| x.wrapping_shl(bits as u32)),
    &Function::row("<<", &|x: i64, bits: i32| x.wrapping_shl(bits as u32)),
    &Function::row(">>", &|x: i16, bits: i32| {
        i32::from(x).wrapping_shr(bits as u32) as i16
    }),
    &Function::row(">>", &|x: i32, bits: i32| x.wrapping_shr(bits as u32)),
    &Function::row(">>", &|x: i64, bits: i32| x.wrapping_shr(bits as u32)),
    &Function::row("~", &|x: i16| !x),
    &Function::row("~", &|x: i32| !x),
    &Function::row("~", &|x: i64| !x),
];

fn factorial(n: i64) -> Result<Decimal> {
    if n < 0 {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "factorial of a negative number is undefined"
        );
    }
    if n > MAX_FACTORIAL_ARGUMENT {
        return Err(too_large());
    }
    let product: BigInt = (1..=n).product();
    checked(product.into())
}

fn gcd<T: Clone + Zero + Rem<Output = T>>(mut a: T, mut b: T) -> T {
    while !b.is_zero() {
        let remainder = a % b.clone();
        a = b;
        b = remainder;
    }
    a
}

fn lcm<T>(a: T, b: T) -> T
where
    T: Clone + Zero + Rem<Output = T> + Div<Output = T> + Mul<Output = T>,
{
    if a.is_zero() {
        return a;
    }
    let divisor = gcd(a.clone(), b.clone());
    a / divisor * b
}

/// Applies a function of whole numbers to two magnitudes, in units of the finer last place.
fn at_common_scale(
    a: &Decimal,
    b: &Decimal,
    compute: fn(BigUint, BigUint) -> BigUint,
) -> Result<Decimal> {
    let (Some(a), Some(b)) = (a.to_big(), b.to_big()) else {
        return Ok(Decimal::NaN);
    };
    let scale = a.fractional_digit_count().max(b.fractional_digit_count());
    let units = |number: BigDecimal| {
        let (unscaled, _) = number.with_scale(scale).into_bigint_and_scale();
        unscaled.magnitude().clone()
    };
    checked(BigDecimal::new(compute(units(a), units(b)).into(), scale))
}

/// The result is wide enough for the product of two.
fn magnitude(integer: impl Into<i128>) -> u128 {
    integer.into().unsigned_abs()
}

fn to_integer(value: u128) -> Result<i32> {
    i32::try_from(value).map_err(|_| integer_out_of_range(&DataType::Int32))
}

fn to_bigint(value: u128) -> Result<i64> {
    i64::try_from(value).map_err(|_| integer_out_of_range(&DataType::Int64))
}
