//! The types of computed numerics.
//!
//! A result is fixed-point only if the types of its operands prove its scale, and that it has at
//! most 38 digits. Any other is a bare `numeric`.

use covey_sql::types::{NUMERIC, SqlType};
use covey_storage::values::{FixedPoint, Numeric};

/// Gives the digits of a fixed-point numeric, or those that hold every value of an integer type.
pub fn shape(sql_type: SqlType) -> Option<FixedPoint> {
    match sql_type {
        SqlType::Numeric(numeric) => numeric.fixed_point(),
        SqlType::SmallInt => FixedPoint::with_digits(5, 0),
        SqlType::Integer => FixedPoint::with_digits(10, 0),
        SqlType::BigInt => FixedPoint::with_digits(19, 0),
        _ => None,
    }
}

/// Gives the type of a result that has exactly this scale, and no more whole digits.
pub fn exact(whole_digits: u8, scale: u8) -> SqlType {
    SqlType::Numeric(Numeric::computed(whole_digits.into(), scale.into()))
}

pub(super) fn sum(a: SqlType, b: SqlType) -> SqlType {
    let (Some(a), Some(b)) = (shape(a), shape(b)) else {
        return NUMERIC;
    };
    exact(
        a.whole_digits().max(b.whole_digits()) + 1,
        a.scale.max(b.scale),
    )
}

pub(super) fn product(a: SqlType, b: SqlType) -> SqlType {
    let (Some(a), Some(b)) = (shape(a), shape(b)) else {
        return NUMERIC;
    };
    exact(a.whole_digits() + b.whole_digits(), a.scale + b.scale)
}

/// Rounding up may add a whole digit, however many places are dropped.
pub(super) fn rounded(source: SqlType, places: i32) -> SqlType {
    match (shape(source), u8::try_from(places.max(0))) {
        (Some(source), Ok(scale)) => exact(source.whole_digits() + 1, scale),
        _ => NUMERIC,
    }
}
