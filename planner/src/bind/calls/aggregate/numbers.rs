//! Builds counts, sums, averages and statistics from a few parts: an average is a sum over a count.

use arrow::datatypes::DataType;
use covey_exec::functions::aggregate::statistics::{self, Dispersion};
use covey_exec::functions::aggregate::{float_sum, sum as numeric_sum};
use covey_exec::functions::cast as casts;
use covey_exec::functions::datetime::interval;
use covey_exec::functions::math::{arithmetic, float};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType::{BigInt, Bytes, Double, Integer, Real, SmallInt};
use covey_sql::types::{INTERVAL, NUMERIC, SqlType};
use covey_storage::values::{DisplayScale, Numeric};
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, cast, lit};

use super::parts::Parts;
use crate::bind::calls::unpack;
use crate::bind::expr::cast::{Strength, convert, convert_to_kind};
use crate::bind::expr::{Typed, check_repeatable, numeric};
use crate::plan::expr::coalesce;

pub(super) fn count(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    let counted = if parts.is_distinct {
        value.key()
    } else {
        value.expr
    };
    Ok(parts.add(count_udaf(), vec![counted], BigInt))
}

pub(super) fn sum(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    match value.sql_type {
        SmallInt | Integer => Ok(parts.add(sum_udaf(), vec![value.widen(BigInt).expr], BigInt)),
        Real | Double => Ok(sum_of_floats(parts, value)),
        SqlType::Interval(_) => sum_of_intervals(parts, value),
        _ => Ok(sum_as_numeric(parts, value)),
    }
}

fn sum_of_floats(parts: &mut Parts, value: Typed) -> Typed {
    let source = value.sql_type;
    let function = if parts.is_distinct {
        sum_udaf()
    } else {
        float_sum::FLOAT_SUM.clone()
    };
    let total = parts.add(function, vec![value.widen(Double).expr], Double);
    let total = Typed::call(&float::CANONICAL, [total], Double);
    convert(total, source, Strength::Explicit)
}

/// Sums the months, the days and the microseconds apart.
fn sum_of_intervals(parts: &mut Parts, value: Typed) -> Result<Typed> {
    if parts.is_distinct {
        return Err(Error::unsupported("a sum of distinct intervals"));
    }
    let fields = [&interval::MONTHS, &interval::DAYS, &interval::MICROS];
    check_repeatable(&value, fields.len())?;
    let mut totals = Vec::new();
    for field in fields {
        let amount = Typed::call(field, [value.clone()], BigInt);
        totals.push(sum_as_numeric(parts, amount));
    }
    Ok(Typed::call(&interval::OF_PARTS, totals, INTERVAL))
}

fn sum_as_numeric(parts: &mut Parts, value: Typed) -> Typed {
    let shape = numeric::shape(value.sql_type);
    let result = numeric::total(shape);
    let value = convert_to_kind(value, NUMERIC, Strength::Implicit);
    if !parts.is_distinct {
        return parts.add(numeric_sum::SUM.clone(), vec![value.expr], result);
    }
    // DataFusion's distinct sum is unchecked, but nothing overflows in 256 bits.
    let wide_type = DataType::Decimal256(66, shape.scale.cast_signed());
    let total = parts.add(sum_udaf(), vec![cast(value.expr, wide_type)], result);
    Typed::call(&casts::CONVERT, [total], result)
}

pub(super) fn average(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    let source = value.sql_type;
    // A random value is drawn anew for the count, which is right only if it is never NULL by
    // chance.
    let has_case = value
        .expr
        .exists(|part| Ok(matches!(part, Expr::Case(_))))?;
    if has_case {
        check_repeatable(&value, 2)?;
    }
    let count = count(parts, vec![value.clone()])?;
    // With no values the sum is NULL, so the count of 0 divides nothing.
    let sum = sum(parts, vec![value])?;
    Ok(match source {
        Double => Typed::call(&arithmetic::DIVIDE, [sum, count.widen(Double)], Double),
        SqlType::Interval(_) => {
            Typed::call(&interval::DIVIDE, [sum, count.widen(Double)], INTERVAL)
        }
        _ => {
            let shape = numeric::shape(source);
            let result =
                numeric::quotient_within(shape.whole_digits(), shape, numeric::shape(BigInt));
            let sum = convert_to_kind(sum, NUMERIC, Strength::Implicit);
            let count = convert_to_kind(count, NUMERIC, Strength::Implicit);
            Typed::call(&arithmetic::DIVIDE, [sum, count], result)
        }
    })
}

/// Builds a variance or a standard deviation.
pub(super) fn dispersion(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    let dispersion = Dispersion::named(parts.name)?;
    if value.sql_type == Double {
        let moments = parts.add(statistics::FLOAT_MOMENTS.clone(), vec![value.key()], Bytes);
        return Ok(Typed::call(&dispersion.of_floats, [moments], Double));
    }
    let shape = numeric::shape(value.sql_type);
    let value = convert_to_kind(value, NUMERIC, Strength::Implicit);
    let moments = parts.add(statistics::EXACT_MOMENTS.clone(), vec![value.expr], Bytes);
    let scale = Typed::integer(shape.scale.into());
    let min_display_scale = Typed::integer(shape.min_display_scale().into());
    let args = [moments, scale, min_display_scale];
    let result = dispersion_type(shape, dispersion);
    Ok(Typed::call(&dispersion.of_numerics, args, result))
}

fn dispersion_type(input: Numeric, dispersion: &Dispersion) -> SqlType {
    // The difference of two values may have a digit more.
    let difference_digits = input.whole_digits() + 1;
    let whole_digits = if dispersion.is_root {
        difference_digits
    } else {
        2 * difference_digits
    };
    // Whole numbers seldom have a tiny variance, and often a huge one.
    let min_scale = if input.scale == 0 { 20 } else { 22 };
    let scale = Numeric::MAX_DIGITS
        .saturating_sub(whole_digits)
        .max(min_scale);
    let display_scale = DisplayScale::Quotient((2 * input.min_display_scale()).min(scale));
    SqlType::Numeric(Numeric {
        precision: Numeric::MAX_DIGITS,
        scale,
        display_scale,
    })
}

/// Builds a statistic of two variables, over the rows in which neither is NULL.
pub(super) fn pair_statistic(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [y, x] = unpack(args);
    let function = statistics::PAIR_MOMENTS.clone();
    let moments = parts.add(function, vec![y.expr, x.expr], Bytes);
    if parts.name == "regr_count" {
        // A subquery that finds no rows gives NULL for an aggregate, and so no moments.
        let count = Typed::call(&statistics::REGR_COUNT, [moments], BigInt);
        return Ok(Typed::new(coalesce(count.expr, lit(0_i64)), BigInt));
    }
    let statistic = statistics::pair_statistic(parts.name)?;
    Ok(Typed::call(statistic, [moments], Double))
}
