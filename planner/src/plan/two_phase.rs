//! Splits aggregates into a partial and a final phase, so that rows can first be grouped by finer
//! keys than the query's.

use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, lit};

use super::Names;
use super::expr::{aggregate_call, coalesce, column};

/// Each of these aggregates gives the same result over its own partial results as over the values
/// that those came from.
const SELF_COMBINING: [&str; 11] = [
    "sum",
    "sum_float",
    "sum_numeric",
    "sum_variable",
    "min",
    "max",
    "bool_and",
    "bool_or",
    "bit_and",
    "bit_or",
    "bit_xor",
];

/// The phases of some aggregate calls. Every expression has an alias.
#[derive(Default)]
pub struct TwoPhaseAggregates {
    /// The partial aggregates read the input's rows.
    pub partial: Vec<Expr>,
    /// The final aggregates combine the partial results.
    pub combining: Vec<Expr>,
    /// These columns are added at the end. Each call's name is on one of them or on a final
    /// aggregate.
    pub finish: Vec<Expr>,
}

impl TwoPhaseAggregates {
    /// Splits the calls, or returns `None` if one of them needs all of a group's rows at once.
    pub fn of<'e>(calls: impl IntoIterator<Item = &'e Expr>, names: &Names) -> Option<Self> {
        let mut phases = Self::default();
        for aliased in calls {
            let Expr::Alias(alias) = aliased else {
                return None;
            };
            let Expr::AggregateFunction(call) = &*alias.expr else {
                return None;
            };
            let params = &call.params;
            if params.distinct || params.filter.is_some() || !params.order_by.is_empty() {
                return None;
            }
            let partial = names.fresh(&alias.name);
            phases.partial.push(alias.expr.clone().alias(&partial));
            if call.func.name() == "count" {
                let total = names.fresh(&alias.name);
                let sum = aggregate_call(sum_udaf(), vec![column(partial)]);
                phases.combining.push(sum.alias(&total));
                // A count of no rows is 0, but a sum of no counts is NULL.
                let count = coalesce(column(total), lit(0_i64));
                phases.finish.push(count.alias(&alias.name));
            } else if SELF_COMBINING.contains(&call.func.name()) {
                let combined = aggregate_call(call.func.clone(), vec![column(partial)]);
                phases.combining.push(combined.alias(&alias.name));
            } else {
                return None;
            }
        }
        Some(phases)
    }
}
