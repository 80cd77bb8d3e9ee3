//! Sums, averages and statistics, built from a few aggregates: an average is a sum over a count.

use arrow::datatypes::DataType;
use covey_exec::functions::aggregate::statistics::{self, Dispersion};
use covey_exec::functions::aggregate::{float_sum, sum as numeric_sum};
use covey_exec::functions::cast as casts;
use covey_exec::functions::datetime::interval;
use covey_exec::functions::math::{arithmetic, float};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType::{BigInt, Bytes, Double, Integer, Real, SmallInt};
use covey_sql::types::{INTERVAL, NUMERIC, SqlType};
use covey_storage::values::{Numeric, Places};
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::{count, sum};
use datafusion::logical_expr::{Expr, cast, lit};

use super::Parts;
use crate::bind::calls::unpack;
use crate::bind::expr::cast::{Strength, convert, convert_to_kind};
use crate::bind::expr::{Typed, check_repeatable, numeric};
use crate::plan::expr::coalesce;

pub(super) fn count_values(parts: &mut Parts, value: Typed) -> Result<Typed> {
    let counted = if parts.is_distinct {
        value.key()
    } else {
        value.expr
    };
    parts.of(count::count_udaf(), vec![counted], BigInt)
}

pub(super) fn total(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    match value.sql_type {
        SmallInt | Integer => parts.of(sum::sum_udaf(), vec![value.widen(BigInt).expr], BigInt),
        source @ (Real | Double) => {
            let function = if parts.is_distinct {
                sum::sum_udaf()
            } else {
                float_sum::FLOAT_SUM.clone()
            };
            let sum = parts.of(function, vec![value.widen(Double).expr], Double)?;
            Ok(convert(
                Typed::call(&float::CANONICAL, [sum], Double),
                source,
                Strength::Explicit,
            ))
        }
        SqlType::Interval(_) if parts.is_distinct => {
            Err(Error::unsupported("a sum of distinct intervals"))
        }
        SqlType::Interval(_) => {
            check_repeatable(&value, 3)?;
            let mut sums = Vec::new();
            for part in [&interval::MONTHS, &interval::DAYS, &interval::MICROS] {
                let values = Typed::call(part, [value.clone()], BigInt);
                sums.push(total(parts, vec![values])?);
            }
            Ok(Typed::call(&interval::OF_PARTS, sums, INTERVAL))
        }
        source => {
            let (shape, value) = (
                numeric::shape(source),
                convert_to_kind(value, NUMERIC, Strength::Implicit),
            );
            let result = numeric::total(shape);
            if !parts.is_distinct {
                return parts.of(numeric_sum::SUM.clone(), vec![value.expr], result);
            }
            // DataFusion's distinct sum is unchecked, but nothing overflows in 256 bits.
            let wide = parts.of(
                sum::sum_udaf(),
                vec![cast(
                    value.expr,
                    DataType::Decimal256(66, shape.scale.cast_signed()),
                )],
                result,
            )?;
            Ok(Typed::call(&casts::CONVERT, [wide], result))
        }
    }
}

pub(super) fn average(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let source = args[0].sql_type;
    // A random value is drawn anew for the count, which is right only if it is never NULL by chance.
    if args[0]
        .expr
        .exists(|part| Ok(matches!(part, Expr::Case(_))))?
    {
        check_repeatable(&args[0], 2)?;
    }
    let count = count_values(parts, args[0].clone())?;
    // With no values the sum is NULL, so the count of 0 divides nothing.
    let sum = total(parts, args)?;
    Ok(match source {
        Double => Typed::call(&arithmetic::DIVIDE, [sum, count.widen(Double)], Double),
        SqlType::Interval(_) => {
            Typed::call(&interval::DIVIDE, [sum, count.widen(Double)], INTERVAL)
        }
        _ => {
            let each = numeric::shape(source);
            let result =
                numeric::quotient_within(each.whole_digits(), each, numeric::shape(BigInt));
            Typed::call(
                &arithmetic::DIVIDE,
                [sum, count].map(|part| convert_to_kind(part, NUMERIC, Strength::Implicit)),
                result,
            )
        }
    })
}

/// A variance, or its root.
pub(super) fn spread(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    let dispersion = Dispersion::named(parts.name)?;
    if value.sql_type == Double {
        let moments = parts.of(statistics::FLOAT_MOMENTS.clone(), vec![value.key()], Bytes)?;
        return Ok(Typed::call(&dispersion.of_floats, [moments], Double));
    }
    let each = numeric::shape(value.sql_type);
    let value = convert_to_kind(value, NUMERIC, Strength::Implicit);
    let moments = parts.of(statistics::EXACT_MOMENTS.clone(), vec![value.expr], Bytes)?;
    let scale = Typed::integer(each.scale.into());
    let places = Typed::integer(each.least_places().into());
    let result = spread_type(each, dispersion);
    Ok(Typed::call(
        &dispersion.of_numerics,
        [moments, scale, places],
        result,
    ))
}

fn spread_type(each: Numeric, dispersion: &Dispersion) -> SqlType {
    // The difference of two values may have a digit more.
    let whole_digits = (each.whole_digits() + 1) * if dispersion.is_root { 1 } else { 2 };
    // Whole numbers seldom have a tiny variance, and often a huge one.
    let least_scale = if each.scale == 0 { 20 } else { 22 };
    let scale = Numeric::MAX_DIGITS
        .saturating_sub(whole_digits)
        .max(least_scale);
    let places = Places::Quotient((2 * each.least_places()).min(scale));
    SqlType::Numeric(Numeric {
        precision: Numeric::MAX_DIGITS,
        scale,
        places,
    })
}

/// Of the rows in which both values are there.
pub(super) fn of_pairs(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [y, x] = unpack(args);
    let moments = parts.of(
        statistics::PAIR_MOMENTS.clone(),
        vec![y.expr, x.expr],
        Bytes,
    )?;
    if parts.name == "regr_count" {
        // A subquery that finds no rows gives NULL for an aggregate, and so no moments.
        let count = Typed::call(&statistics::REGR_COUNT, [moments], BigInt);
        return Ok(Typed::new(coalesce(count.expr, lit(0_i64)), BigInt));
    }
    Ok(Typed::call(
        statistics::pair_statistic(parts.name)?,
        [moments],
        Double,
    ))
}
