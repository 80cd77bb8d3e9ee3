//! Sums, averages and statistics, built from a few of DataFusion's aggregates: an average is a sum over a count.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::{count, covariance, sum, variance};
use datafusion::logical_expr::{Expr, cast, lit};

use super::Parts;
use crate::bind::calls::operators::decimal;
use crate::bind::calls::unpack;
use crate::bind::expr::cast::{Strength, convert, convert_to_kind};
use crate::bind::expr::coerce::only_if;
use crate::bind::expr::{Typed, check_repeatable, numeric};
use crate::error::{Error, Result};
use crate::functions::{arithmetic, cast as casts, datetime, math};
use crate::plan::expr::case;
use crate::types::SqlType::{self, BigInt, Double, Integer, Real, SmallInt};
use crate::types::{INTERVAL, NUMERIC};

pub(super) fn count_values(parts: &mut Parts, value: Typed) -> Result<Typed> {
    let counted = if parts.is_distinct { value.key() } else { value.expr };
    parts.of(count::count_udaf(), vec![counted], BigInt)
}

pub(super) fn total(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    match value.sql_type {
        SmallInt | Integer => parts.of(sum::sum_udaf(), vec![value.widen(BigInt).expr], BigInt),
        source @ (Real | Double) => {
            let sum = parts.of(sum::sum_udaf(), vec![value.widen(Double).expr], Double)?;
            Ok(convert(Typed::kernel(&math::CANONICAL, [sum], Double), source, Strength::Explicit))
        }
        SqlType::Interval(_) if parts.is_distinct => Err(Error::unsupported("a sum of distinct intervals")),
        SqlType::Interval(_) => {
            check_repeatable(&value, 3)?;
            let part = |part| {
                total(
                    parts,
                    vec![Typed::kernel(&datetime::INTERVAL_PART, [value.clone(), Typed::integer(part)], BigInt)],
                )
            };
            Ok(Typed::kernel(&datetime::INTERVAL_OF_PARTS, (0..3).map(part).collect::<Result<Vec<_>>>()?, INTERVAL))
        }
        source => {
            let (shape, value) = (numeric::shape(source), convert_to_kind(value, NUMERIC, Strength::Implicit));
            let result = numeric::total(shape);
            if !parts.is_distinct {
                return parts.of(crate::functions::sum::SUM.clone(), vec![value.expr], result);
            }
            // DataFusion's distinct sum is unchecked, but nothing overflows in 256 bits.
            let wide = parts.of(
                sum::sum_udaf(),
                vec![cast(value.expr, DataType::Decimal256(66, shape.scale.cast_signed()))],
                result,
            )?;
            Ok(Typed::kernel(&casts::CONVERT, [wide], result))
        }
    }
}

pub(super) fn average(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let source = args[0].sql_type;
    // A random value is drawn anew for the count, which is right only if it is never NULL by chance.
    if args[0].expr.exists(|part| Ok(matches!(part, Expr::Case(_))))? {
        check_repeatable(&args[0], 2)?;
    }
    let count = count_values(parts, args[0].clone())?;
    // With no values the sum is NULL, so the count of 0 divides nothing.
    let sum = total(parts, args)?;
    Ok(match source {
        Double => Typed::kernel(&arithmetic::DIVIDE, [sum, count.widen(Double)], Double),
        SqlType::Interval(_) => Typed::kernel(&datetime::DIVIDE_INTERVAL, [sum, count.widen(Double)], INTERVAL),
        _ => {
            let each = numeric::shape(source);
            let result = numeric::quotient_within(each.whole_digits(), each, numeric::shape(BigInt));
            Typed::kernel(
                &arithmetic::DIVIDE,
                [sum, count].map(|part| convert_to_kind(part, NUMERIC, Strength::Implicit)),
                result,
            )
        }
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Of {
    Sample,
    Population,
}

/// The variance, or its root.
pub(super) fn spread(parts: &mut Parts, args: Vec<Typed>, of: Of, is_root: bool) -> Result<Typed> {
    let [value] = unpack(args);
    if parts.is_distinct {
        return Err(Error::unsupported("a variance of distinct values"));
    }
    let root = |variance| Typed::kernel(if is_root { &math::SQRT } else { &math::CANONICAL }, [variance], Double);
    if value.sql_type == Double {
        let function = if of == Of::Sample { variance::var_samp_udaf() } else { variance::var_pop_udaf() };
        return Ok(root(parts.of(function, vec![value.expr], Double)?));
    }
    // (nΣx² − (Σx)²) / n², which loses nothing in exact numbers.
    check_repeatable(&value, 4)?;
    let exact = |value| convert_to_kind(value, NUMERIC, Strength::Implicit);
    let times = |a: &Typed, b: &Typed| decimal(&arithmetic::MULTIPLY, vec![a.clone(), b.clone()], numeric::product);
    let minus = |a, b| decimal(&arithmetic::SUBTRACT, vec![a, b], numeric::sum);
    let value = exact(value);
    let (count, sum) = (count_values(parts, value.clone())?, total(parts, vec![value.clone()])?);
    let has_enough = count.expr.clone().gt(lit(i64::from(of == Of::Sample)));
    let count = exact(count);
    let dividend = minus(times(&count, &total(parts, vec![times(&value, &value)])?), times(&sum, &sum));
    let divisor = times(&count, &minus(count.clone(), exact(Typed::integer((of == Of::Sample).into()))));
    let spread = if is_root {
        let in_double = [dividend, divisor].map(|part| convert(part, Double, Strength::Implicit));
        convert(root(Typed::kernel(&arithmetic::DIVIDE, in_double, Double)), NUMERIC, Strength::Explicit)
    } else {
        decimal(&arithmetic::DIVIDE, vec![dividend, divisor], numeric::quotient)
    };
    Ok(only_if(has_enough, spread))
}

/// Of the rows in which both values are there.
pub(super) fn of_pairs(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    args.iter().try_for_each(|arg| check_repeatable(arg, 8))?;
    let [y, x] = unpack(args);
    let (y, x) = (only_if(x.expr.clone().is_not_null(), y.clone()), only_if(y.expr.is_not_null(), x));
    let count = count_values(parts, x.clone())?;
    let n = count.clone().widen(Double).expr;
    let (mean_x, mean_y) = (average(parts, vec![x.clone()])?.expr, average(parts, vec![y.clone()])?.expr);
    let mut moment =
        |function, args: &[&Typed]| parts.of(function, args.iter().map(|arg| arg.expr.clone()).collect(), Double);
    let (xx, yy) = (moment(variance::var_pop_udaf(), &[&x])?.expr, moment(variance::var_pop_udaf(), &[&y])?.expr);
    let xy = moment(covariance::covar_pop_udaf(), &[&y, &x])?.expr;
    let unless_zero = |test: &Expr, value| only_if(test.clone().not_eq(lit(0.0)), Typed::new(value, Double)).expr;
    let root = |value| Typed::kernel(&math::SQRT, [Typed::new(value, Double)], Double).expr;
    let value = match parts.name {
        "regr_count" => return Ok(count),
        "regr_avgx" => mean_x,
        "regr_avgy" => mean_y,
        "regr_sxx" => xx * n,
        "regr_syy" => yy * n,
        "regr_sxy" => xy * n,
        "covar_pop" => xy,
        "covar_samp" => unless_zero(&(n.clone() - lit(1.0)), xy * n.clone() / (n - lit(1.0))),
        "corr" => unless_zero(&(xx.clone() * yy.clone()), xy / root(xx * yy)),
        "regr_slope" => unless_zero(&xx, xy / xx.clone()),
        "regr_intercept" => unless_zero(&xx, mean_y - mean_x * xy / xx.clone()),
        _ => unless_zero(&xx, case(vec![(yy.clone().eq(lit(0.0)), lit(1.0))], xy.clone() * xy / (xx.clone() * yy))),
    };
    Ok(Typed::kernel(&math::CANONICAL, [Typed::new(value, Double)], Double))
}
