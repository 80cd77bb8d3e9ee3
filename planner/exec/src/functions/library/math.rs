use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::SqlType;

use super::{Builtin, builtins};
use crate::functions::arithmetic::{division_by_zero, out_of_range};
use crate::functions::math::positive;

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "sin"(x: f64) -> f64 { finite(x)?.sin() }
        "cos"(x: f64) -> f64 { finite(x)?.cos() }
        "tan"(x: f64) -> f64 { finite(x)?.tan() }
        "cot"(x: f64) -> f64 { 1.0 / finite(x)?.tan() }
        "asin"(x: f64) -> f64 { within(x, -1.0, 1.0)?.asin() }
        "acos"(x: f64) -> f64 { within(x, -1.0, 1.0)?.acos() }
        "atan"(x: f64) -> f64 { x.atan() }
        "atan2"(y: f64, x: f64) -> f64 { y.atan2(x) }
        "sind"(x: f64) -> f64 { sine_of_degrees(finite(x)?) }
        "cosd"(x: f64) -> f64 { cosine_of_degrees(finite(x)?) }
        "tand"(x: f64) -> f64 { sine_of_degrees(finite(x)?) / cosine_of_degrees(x) + 0.0 }
        "cotd"(x: f64) -> f64 { cosine_of_degrees(finite(x)?) / sine_of_degrees(x) + 0.0 }
        "asind"(x: f64) -> f64 { in_degrees(within(x, -1.0, 1.0)?.asin()) }
        "acosd"(x: f64) -> f64 { in_degrees(within(x, -1.0, 1.0)?.acos()) }
        "atand"(x: f64) -> f64 { in_degrees(x.atan()) }
        "atan2d"(y: f64, x: f64) -> f64 { in_degrees(y.atan2(x)) }
        "sinh"(x: f64) -> f64 { x.sinh() }
        "cosh"(x: f64) -> f64 { x.cosh() }
        "tanh"(x: f64) -> f64 { x.tanh() }
        "asinh"(x: f64) -> f64 { libm::asinh(x) }
        "acosh"(x: f64) -> f64 { libm::acosh(within(x, 1.0, f64::INFINITY)?) }
        "atanh"(x: f64) -> f64 { libm::atanh(within(x, -1.0, 1.0)?) }
        "degrees"(x: f64) -> f64 { x / (std::f64::consts::PI / 180.0) }
        "radians"(x: f64) -> f64 { x.to_radians() }
        "cbrt ||/"(x: f64) -> f64 { x.cbrt() }
        "log"(base: BigDecimal, x: BigDecimal) -> BigDecimal {
            let [base, x] = [base, x].map(|each| positive(each.to_f64().unwrap_or(0.0)).map(f64::ln));
            let (base, x) = (base?, x?);
            format!("{:.14e}", x / base).parse().map_err(|_| division_by_zero())?
        }
        "div"(a: BigDecimal, b: BigDecimal) -> BigDecimal {
            if b.is_zero() { return Err(division_by_zero()) }
            ((&a - &a % &b) / b).with_scale_round(0, RoundingMode::HalfUp)
        }
        "factorial"(n: i64) -> BigDecimal {
            if n < 0 { bail!(NUMERIC_VALUE_OUT_OF_RANGE, "factorial of a negative number is undefined") }
            (1..=n.min(100)).product::<BigInt>().into()
        }
        ":integer_of_oid"(oid: i64) -> i32 { oid as i32 }
        "gcd"(a: i32, b: i32) -> i32 { narrow(gcd(a.into(), b.into()), SqlType::Integer)? }
        "gcd"(a: i64, b: i64) -> i64 { narrow(gcd(a.into(), b.into()), SqlType::BigInt)? }
        "gcd"(a: BigDecimal, b: BigDecimal) -> BigDecimal { gcd(a, b) }
        "lcm"(a: i32, b: i32) -> i32 { narrow(lcm(a.into(), b.into()), SqlType::Integer)? }
        "lcm"(a: i64, b: i64) -> i64 { narrow(lcm(a.into(), b.into()), SqlType::BigInt)? }
        "lcm"(a: BigDecimal, b: BigDecimal) -> BigDecimal { lcm(a, b) }
        "scale"(x: BigDecimal) -> i32 { x.fractional_digit_count() as i32 }
        "min_scale"(x: BigDecimal) -> i32 { x.normalized().fractional_digit_count().max(0) as i32 }
        "trim_scale"(x: BigDecimal) -> BigDecimal { x }
        "width_bucket"(x: f64, low: f64, high: f64, count: i32) -> i32 {
            if x.is_nan() || !low.is_finite() || !high.is_finite() {
                bail!(INVALID_ARGUMENT_FOR_WIDTH_BUCKET, "the operand cannot be NaN, and the bounds must be finite");
            }
            bucket(&x, &low, &high, count, || (f64::from(count) * (x - low) / (high - low)) as i32)?
        }
        "width_bucket"(x: BigDecimal, low: BigDecimal, high: BigDecimal, count: i32) -> i32 {
            bucket(&x, &low, &high, count, || (BigDecimal::from(count) * (&x - &low) / (&high - &low)).to_i32().unwrap_or(0))?
        }
        "<<"(x: i16, bits: i32) -> i16 { i32::from(x).wrapping_shl(bits.cast_unsigned()) as i16 }
        "<<"(x: i32, bits: i32) -> i32 { x.wrapping_shl(bits.cast_unsigned()) }
        "<<"(x: i64, bits: i32) -> i64 { x.wrapping_shl(bits.cast_unsigned()) }
        ">>"(x: i16, bits: i32) -> i16 { i32::from(x).wrapping_shr(bits.cast_unsigned()) as i16 }
        ">>"(x: i32, bits: i32) -> i32 { x.wrapping_shr(bits.cast_unsigned()) }
        ">>"(x: i64, bits: i32) -> i64 { x.wrapping_shr(bits.cast_unsigned()) }
        "~"(x: i16) -> i16 { !x }
        "~"(x: i32) -> i32 { !x }
        "~"(x: i64) -> i64 { !x }
        "gen_random_uuid"() -> uuid::Uuid { uuid::Uuid::new_v4() }
    }
}

fn within(x: f64, least: f64, greatest: f64) -> Result<f64> {
    if x < least || x > greatest {
        Err(SqlState::NUMERIC_VALUE_OUT_OF_RANGE.error("input is out of range"))
    } else {
        Ok(x)
    }
}

fn finite(x: f64) -> Result<f64> {
    within(x, f64::MIN, f64::MAX)
}

/// Exact where the sine is 0, a half or 1.
fn sine_of_degrees(x: f64) -> f64 {
    let turned = x % 360.0;
    let (angle, sign) = (
        turned.abs() % 180.0,
        if (turned < 0.0) == (turned.abs() > 180.0) {
            1.0
        } else {
            -1.0
        },
    );
    let size = match angle.min(180.0 - angle) {
        30.0 => 0.5,
        angle => angle.to_radians().sin(),
    };
    sign * size + 0.0
}

fn cosine_of_degrees(x: f64) -> f64 {
    sine_of_degrees(90.0 - x % 360.0)
}

/// Exact at the multiples of 15.
fn in_degrees(radians: f64) -> f64 {
    let (degrees, round) = (
        radians.to_degrees(),
        (radians.to_degrees() / 15.0).round() * 15.0,
    );
    if (degrees - round).abs() <= round.abs() * 2.0 * f64::EPSILON {
        round
    } else {
        degrees
    }
}

fn gcd(mut a: BigDecimal, mut b: BigDecimal) -> BigDecimal {
    while !b.is_zero() {
        (a, b) = (b.clone(), a % b);
    }
    a.abs()
}

fn lcm(a: BigDecimal, b: BigDecimal) -> BigDecimal {
    if a.is_zero() {
        a
    } else {
        Signed::abs(&(&a / gcd(a.clone(), b.clone()) * b))
    }
}

fn narrow<T: TryFrom<i128>>(value: BigDecimal, sql_type: SqlType) -> Result<T> {
    value
        .to_i128()
        .and_then(|value| value.try_into().ok())
        .ok_or_else(|| out_of_range(&sql_type.arrow()))
}

fn bucket<T: PartialOrd>(
    x: &T,
    low: &T,
    high: &T,
    count: i32,
    place: impl FnOnce() -> i32,
) -> Result<i32> {
    let (is_before, is_after) = if low < high {
        (x < low, x >= high)
    } else {
        (x > low, x <= high)
    };
    match (is_before, is_after) {
        _ if count <= 0 => bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "count must be greater than zero"
        ),
        _ if low == high => bail!(
            INVALID_ARGUMENT_FOR_WIDTH_BUCKET,
            "lower bound cannot equal upper bound"
        ),
        (true, _) => Ok(0),
        (_, true) => count
            .checked_add(1)
            .ok_or_else(|| out_of_range(&SqlType::Integer.arrow())),
        _ => Ok(place().min(count - 1) + 1),
    }
}
