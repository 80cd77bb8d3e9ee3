//! Builds counts, sums, averages and statistics from a few parts: an average is a sum over a count.

use covey_exec::functions::aggregate::statistics::{self, Dispersion};
use covey_exec::functions::aggregate::{float_sum, sum as fixed_sum, variable_sum};
use covey_exec::functions::datetime::interval;
use covey_exec::functions::math::{arithmetic, float};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType::{BigInt, Bytes, Double, Integer, Real, SmallInt};
use covey_sql::types::{INTERVAL, NUMERIC, SqlType};
use covey_storage::values::decimal::SMALL_DIGITS;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, lit};

use super::parts::Parts;
use crate::bind::calls::unpack;
use crate::bind::expr::cast::{convert, convert_to_kind};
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
    convert(total, source)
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
    let value = convert_to_kind(value, NUMERIC);
    match numeric::shape(value.sql_type) {
        Some(digits) if digits.precision <= fixed_sum::MAX_TERM_PRECISION && !parts.is_distinct => {
            let result = numeric::exact(SMALL_DIGITS - digits.scale, digits.scale);
            parts.add(fixed_sum::SUM.clone(), vec![value.expr], result)
        }
        _ => {
            let args = numeric_arguments(parts, value);
            parts.add(variable_sum::VARIABLE_SUM.clone(), args, NUMERIC)
        }
    }
}

/// Gives the arguments for a part that aggregates a numeric. A lone `DISTINCT` argument may be made
/// distinct by its bytes, which would keep 1.0 and 1.00 apart. So a variable one has its key too.
fn numeric_arguments(parts: &Parts, value: Typed) -> Vec<Expr> {
    if parts.is_distinct && value.sql_type.is_variable_numeric() {
        vec![value.expr.clone(), value.key()]
    } else {
        vec![value.expr]
    }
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
            let sum = convert_to_kind(sum, NUMERIC);
            let count = convert_to_kind(count, NUMERIC);
            Typed::call(&arithmetic::DIVIDE, [sum, count], NUMERIC)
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
    let args = match value.sql_type {
        Integer | BigInt if !parts.is_distinct => vec![value.expr],
        _ => numeric_arguments(parts, convert_to_kind(value, NUMERIC)),
    };
    let moments = parts.add(statistics::EXACT_MOMENTS.clone(), args, Bytes);
    Ok(Typed::call(&dispersion.of_numerics, [moments], NUMERIC))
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
