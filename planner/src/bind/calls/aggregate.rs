//! Aggregates. Most are built from a few of DataFusion's: an average is a sum over a count.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::functions_aggregate::{bool_and_or, count, first_last, min_max, string_agg, sum, variance};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr, cast, lit};
use sqlparser::ast::{self, DuplicateTreatment, FunctionArgumentClause, FunctionArgumentList};

use super::operators::decimal;
use super::{NUMERIC, Signature, no_such_call, unpack};
use crate::bind::Binder;
use crate::bind::expr::coerce::{Strength, convert, convert_to_kind, only_if};
use crate::bind::expr::{Typed, check_repeatable, numeric};
use crate::error::{Error, Result, bail};
use crate::functions::{arithmetic, cast as casts, datetime, math};
use crate::plan::expr::{column, name_of, visit};
use crate::types::SqlType::{self, BigInt, Boolean, Double, Integer, Interval, Real, SmallInt, Text};
use crate::types::without_modifier;

/// Adds one of DataFusion's aggregates to the query, and gives the column that will hold its value.
pub(super) struct Parts<'a> {
    pub(super) is_distinct: bool,
    pub(super) add: &'a mut dyn FnMut(AggregateFunction, SqlType) -> Result<Expr>,
}

impl Parts<'_> {
    fn of(&mut self, function: Arc<AggregateUDF>, args: Vec<Expr>, result: SqlType) -> Result<Typed> {
        Ok(Typed::new(
            (self.add)(AggregateFunction::new_udf(function, args, self.is_distinct, None, Vec::new(), None), result)?,
            result,
        ))
    }

    fn of_one(&mut self, function: Arc<AggregateUDF>, args: Vec<Typed>) -> Result<Typed> {
        let [value] = unpack(args);
        self.of(function, vec![value.expr], without_modifier(value.sql_type))
    }
}

type Aggregate = Signature<fn(&mut Parts, Vec<Typed>) -> Result<Typed>>;

/// Each name takes each of the listed parameter lists.
macro_rules! aggregates {
    (@each $name:literal [$($($parameter:ident),+);+] $body:expr) => {
        [$(Signature { name: $name, parameters: &[$($parameter),+], body: $body }),+]
    };
    ($($($name:literal)|+ : $parameters:tt => $body:expr,)*) => {
        &[$($(&aggregates!(@each $name $parameters $body),)+)*]
    };
}

static AGGREGATES: &[&[Aggregate]] = aggregates! {
    "sum": [SmallInt; Integer; BigInt; NUMERIC; Real; Double; Interval] => total,
    "avg": [SmallInt; Integer; BigInt; NUMERIC; Double; Interval] => average,
    "bool_and" | "every": [Boolean] => |parts, args| parts.of_one(bool_and_or::bool_and_udaf(), args),
    "bool_or": [Boolean] => |parts, args| parts.of_one(bool_and_or::bool_or_udaf(), args),
    "stddev" | "stddev_samp": [Integer; BigInt; NUMERIC; Double] => |parts, args| spread(parts, args, Of::Sample, true),
    "stddev_pop": [Integer; BigInt; NUMERIC; Double] => |parts, args| spread(parts, args, Of::Population, true),
    "variance" | "var_samp": [Integer; BigInt; NUMERIC; Double] => |parts, args| spread(parts, args, Of::Sample, false),
    "var_pop": [Integer; BigInt; NUMERIC; Double] => |parts, args| spread(parts, args, Of::Population, false),
    "string_agg": [Text, Text] => join_text,
};

fn signatures() -> impl Iterator<Item = &'static Aggregate> {
    AGGREGATES.iter().copied().flatten()
}

pub(super) fn is_aggregate(name: &str) -> bool {
    matches!(name, "count" | "min" | "max") || signatures().any(|signature| signature.name == name)
}

fn count_values(parts: &mut Parts, value: Typed) -> Result<Typed> {
    let counted = if parts.is_distinct { value.key() } else { value.expr };
    parts.of(count::count_udaf(), vec![counted], BigInt)
}

fn total(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unpack(args);
    match value.sql_type {
        SmallInt | Integer => parts.of(sum::sum_udaf(), vec![value.widen(BigInt).expr], BigInt),
        source @ (Real | Double) => {
            let sum = parts.of(sum::sum_udaf(), vec![value.widen(Double).expr], Double)?;
            Ok(convert(Typed::kernel(&math::CANONICAL, [sum], Double), source, Strength::Explicit))
        }
        Interval if parts.is_distinct => Err(Error::unsupported("a sum of distinct intervals")),
        Interval => {
            check_repeatable(&value, 3)?;
            let part = |part| {
                total(
                    parts,
                    vec![Typed::kernel(&datetime::INTERVAL_PART, [value.clone(), Typed::integer(part)], BigInt)],
                )
            };
            Ok(Typed::kernel(&datetime::INTERVAL_OF_PARTS, (0..3).map(part).collect::<Result<Vec<_>>>()?, Interval))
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

fn average(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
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
        Interval => Typed::kernel(&datetime::DIVIDE_INTERVAL, [sum, count.widen(Double)], Interval),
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
enum Of {
    Sample,
    Population,
}

/// The variance, or its root.
fn spread(parts: &mut Parts, args: Vec<Typed>, of: Of, is_root: bool) -> Result<Typed> {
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

fn join_text(parts: &mut Parts, args: Vec<Typed>) -> Result<Typed> {
    let [value, delimiter] = unpack(args);
    if !delimiter.is_literal() {
        return Err(Error::unsupported("string_agg() with a delimiter that varies"));
    }
    let joined = parts.of(string_agg::string_agg_udaf(), vec![value.expr, delimiter.expr], Text)?;
    Ok(Typed::new(cast(joined.expr, Text.arrow()), Text))
}

fn extreme(parts: &mut Parts, is_least: bool, value: Typed) -> Result<Typed> {
    parts.is_distinct = false;
    let function = if is_least { min_max::min_udaf() } else { min_max::max_udaf() };
    match value.sql_type {
        Interval => {
            let order = vec![value.clone().key().sort(is_least, false)];
            let first =
                AggregateFunction::new_udf(first_last::first_value_udaf(), vec![value.expr], false, None, order, None);
            Ok(Typed::new((parts.add)(first, Interval)?, Interval))
        }
        // DataFusion's extremes of floats lose NaN and the infinities, so take those of their ranks.
        float @ (Real | Double) => {
            let rank =
                parts.of(function, vec![Typed::kernel(&math::RANK, [value.widen(Double)], BigInt).expr], BigInt)?;
            Ok(convert(Typed::kernel(&math::OF_RANK, [rank], Double), float, Strength::Explicit))
        }
        SqlType::Varchar(_) => parts.of(function, vec![value.expr], Text),
        padded @ SqlType::Char(_) => parts.of(function, vec![value.expr], padded),
        _ => parts.of_one(function, vec![value]),
    }
}

impl Binder<'_> {
    /// Builds an aggregate from its parts, whether they are grouped or go over a window.
    pub(super) fn build_aggregate(
        &mut self,
        name: &str,
        mut args: Vec<Typed>,
        is_distinct: bool,
        mut add: impl FnMut(&mut Self, AggregateFunction, SqlType) -> Result<Expr>,
    ) -> Result<Typed> {
        let body = match (name, &args[..]) {
            ("count", [] | [_]) => None,
            ("min" | "max", [value]) if value.sql_type != Boolean => None,
            ("count" | "min" | "max", _) => return Err(no_such_call(name, &args)),
            _ => {
                let body;
                (body, args) = self.resolve(signatures(), name, args)?;
                Some(body)
            }
        };
        let parts = &mut Parts { is_distinct, add: &mut |part, result| add(self, part, result) };
        match (body, name) {
            (Some(body), _) => body(parts, args),
            (None, "count") => count_values(parts, args.pop().unwrap_or(Typed::new(lit(1_i64), BigInt))),
            (None, _) => extreme(parts, name == "min", args.remove(0)),
        }
    }

    pub(super) fn aggregate_call(
        &mut self,
        name: &str,
        call: &ast::Function,
        list: Option<&FunctionArgumentList>,
    ) -> Result<Typed> {
        match self.scope().no_aggregates_in {
            Some(AGGREGATE) => bail!(GROUPING_ERROR, "aggregate function calls cannot be nested"),
            Some(clause) => bail!(GROUPING_ERROR, "aggregate functions are not allowed in {clause}"),
            None => {}
        }
        let Some(list) = list.filter(|list| !list.args.is_empty()) else {
            bail!(WRONG_OBJECT_TYPE, "{name}(*) must be used to call a parameterless aggregate function");
        };
        let (args, condition, order) = self.in_clause(AGGREGATE, |binder| {
            let mut order = Vec::new();
            for clause in &list.clauses {
                let FunctionArgumentClause::OrderBy(keys) = clause else { return Err(Error::unsupported(clause)) };
                order = keys
                    .iter()
                    .map(|key| Ok(crate::bind::query::sort_key(binder.expr(&key.expr)?, key)))
                    .collect::<Result<_>>()?;
            }
            let condition = call.filter.as_ref().map(|filter| binder.condition("FILTER", filter)).transpose()?;
            Ok((binder.arguments(&list.args)?, condition, order))
        })?;
        if args.iter().any(|arg| reads_only_outer_columns(&arg.expr)) {
            return Err(Error::unsupported("an aggregate of an outer query's columns"));
        }
        let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        if is_distinct && order.iter().any(|key| args.iter().all(|arg| arg.expr != key.expr)) {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list"
            );
        }
        self.build_aggregate(name, only_where(condition, args), is_distinct, |binder, mut part, result| {
            if name == "string_agg" {
                part.params.order_by = order.clone();
            }
            Ok(binder.add_aggregate(name, part, result))
        })
    }

    fn add_aggregate(&mut self, name: &str, mut part: AggregateFunction, result: SqlType) -> Expr {
        let schema = self.scope().schema.clone();
        let is_never_null = |value: &Expr| {
            name_of(value)
                .is_some_and(|id| schema.field_with_unqualified_name(id).is_ok_and(|field| !field.is_nullable()))
        };
        if part.func == count::count_udaf() && !part.params.distinct && is_never_null(&part.params.args[0]) {
            part.params.args = vec![lit(1_i64)];
        }
        let part = Expr::AggregateFunction(part);
        if let Some((_, id)) =
            self.scope().aggregates.iter().find(|(earlier, _)| *earlier == part && !part.is_volatile())
        {
            return column(id);
        }
        let id = self.new_column(name, result).id;
        self.scope().aggregates.push((part, id.clone()));
        column(id)
    }
}

const AGGREGATE: &str = "an aggregate's arguments";

/// Applies `FILTER`. Every aggregate here skips NULLs, and this way a row that is left out raises no error.
pub(super) fn only_where(condition: Option<Expr>, mut args: Vec<Typed>) -> Vec<Typed> {
    if let Some(condition) = condition {
        let first = if args.is_empty() { Typed::integer(1) } else { args.remove(0) };
        args.insert(0, only_if(condition, first));
    }
    args
}

fn reads_only_outer_columns(expr: &Expr) -> bool {
    let mut is_local = false;
    visit(expr, |part| is_local |= matches!(part, Expr::Column(_)));
    expr.contains_outer() && !is_local
}
