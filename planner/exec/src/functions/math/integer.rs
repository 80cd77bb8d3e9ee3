//! Functions of whole numbers: their divisors and their bits.

use arrow::datatypes::DataType;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use covey_sql::error::{Result, bail};

use super::{division_by_zero, integer_out_of_range};
use crate::functions::declaration::Function;

/// No numeric holds the factorial of this, so a larger argument needs no more work to fail.
const MAX_FACTORIAL_ARGUMENT: i64 = 100;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("div", &truncated_quotient),
    &Function::row("factorial", &factorial),
    &Function::row("gcd", &|a: i32, b: i32| to_integer(gcd(a.into(), b.into()))),
    &Function::row("gcd", &|a: i64, b: i64| to_bigint(gcd(a.into(), b.into()))),
    &Function::row("gcd", &gcd),
    &Function::row("lcm", &|a: i32, b: i32| to_integer(lcm(a.into(), b.into()))),
    &Function::row("lcm", &|a: i64, b: i64| to_bigint(lcm(a.into(), b.into()))),
    &Function::row("lcm", &lcm),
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

fn truncated_quotient(dividend: BigDecimal, divisor: BigDecimal) -> Result<BigDecimal> {
    if divisor.is_zero() {
        return Err(division_by_zero());
    }
    let multiple = &dividend - &dividend % &divisor;
    Ok((multiple / divisor).with_scale_round(0, RoundingMode::HalfUp))
}

fn factorial(n: i64) -> Result<BigDecimal> {
    if n < 0 {
        bail!(
            NUMERIC_VALUE_OUT_OF_RANGE,
            "factorial of a negative number is undefined"
        );
    }
    let product: BigInt = (1..=n.min(MAX_FACTORIAL_ARGUMENT)).product();
    Ok(product.into())
}

fn gcd(mut a: BigDecimal, mut b: BigDecimal) -> BigDecimal {
    while !b.is_zero() {
        let remainder = a % &b;
        a = b;
        b = remainder;
    }
    a.abs()
}

fn lcm(a: BigDecimal, b: BigDecimal) -> BigDecimal {
    if a.is_zero() {
        return a;
    }
    let multiple = &a / gcd(a.clone(), b.clone()) * b;
    Signed::abs(&multiple)
}

fn to_integer(value: BigDecimal) -> Result<i32> {
    let out_of_range = || integer_out_of_range(&DataType::Int32);
    value.to_i32().ok_or_else(out_of_range)
}

fn to_bigint(value: BigDecimal) -> Result<i64> {
    let out_of_range = || integer_out_of_range(&DataType::Int64);
    value.to_i64().ok_or_else(out_of_range)
}
