//! Builds the casts between numbers, which need nothing of the session.

use covey_exec::functions::cast as casts;
use covey_sql::types::{SqlType, is_same_kind, without_modifier};
use covey_storage::values::Numeric;

use super::{Strength, cast_strength};
use crate::bind::expr::{Typed, numeric};

/// Converts a number to exactly `target`, or a date to a timestamp and back.
pub(in crate::bind) fn convert(value: Typed, target: SqlType) -> Typed {
    let source = value.sql_type;
    match (source, target) {
        _ if source == target => value.labelled(target),
        (SqlType::Boolean, _) | (_, SqlType::Boolean) => value.widen(target),
        (
            SqlType::SmallInt | SqlType::Integer | SqlType::BigInt | SqlType::Numeric(_),
            SqlType::Numeric(numeric),
        ) => rescale(value, numeric),
        _ if (source.is_integer() || source.is_float())
            && cast_strength(source, target) == Some(Strength::Implicit) =>
        {
            value.widen(target)
        }
        _ => Typed::call(&casts::CONVERT, [value], target),
    }
}

/// Converts an integer or a numeric to a numeric of this type.
fn rescale(value: Typed, to: Numeric) -> Typed {
    let source = value.sql_type;
    let target = SqlType::Numeric(to);
    // Only a cast to a declared type refuses an infinity, which a computed value may be.
    let may_be_refused = matches!(
        (source, to),
        (
            SqlType::Numeric(Numeric::Computed(_)),
            Numeric::Declared { .. }
        )
    );
    match (numeric::shape(source), to.fixed_point()) {
        (Some(from), Some(to))
            if from.whole_digits() <= to.whole_digits()
                && from.scale <= to.scale
                && !may_be_refused =>
        {
            // Arrow's cast would scale NaN and the infinities too.
            if source.is_integer() || from.scale == to.scale {
                value.widen(target)
            } else {
                Typed::call(&casts::WIDEN, [value], target)
            }
        }
        (None, _) if to == Numeric::Bare => value.labelled(target),
        (Some(_), _) if to == Numeric::Bare => {
            let value = convert_to_kind(value, target);
            Typed::call(&casts::WIDEN, [value], target)
        }
        _ => Typed::call(&casts::CONVERT, [value], target),
    }
}

/// Converts a number to the kind of `target`, whatever its modifier. The number keeps the digits
/// that it has.
pub(in crate::bind) fn convert_to_kind(value: Typed, target: SqlType) -> Typed {
    if is_same_kind(value.sql_type, target) {
        return value;
    }
    if !matches!(target, SqlType::Numeric(_)) {
        return convert(value, without_modifier(target));
    }
    if let Some(digit_count) = digits_of_integer_constant(&value) {
        return value.widen(numeric::exact(digit_count, 0));
    }
    let numeric = numeric::shape(value.sql_type).map_or(Numeric::Bare, Numeric::Computed);
    convert(value, SqlType::Numeric(numeric))
}

fn digits_of_integer_constant(value: &Typed) -> Option<u8> {
    if !value.sql_type.is_integer() {
        return None;
    }
    let integer: i64 = value.expr.as_literal()?.to_string().parse().ok()?;
    let exponent = integer.unsigned_abs().checked_ilog10().unwrap_or(0);
    Some(exponent as u8 + 1)
}
