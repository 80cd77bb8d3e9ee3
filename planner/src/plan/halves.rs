//! Aggregates in two halves, so that rows can first be summed up by finer keys than the query's.

use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, lit};

use super::Names;
use super::expr::{aggregate_call, coalesce, column};

/// Each of these gives the same for its own results as for the values that they came from.
const OWN_SECOND_HALF: [&str; 10] = [
    "sum",
    "sum_float",
    "sum_numeric",
    "min",
    "max",
    "bool_and",
    "bool_or",
    "bit_and",
    "bit_or",
    "bit_xor",
];

/// All have aliases.
#[derive(Default)]
pub struct Halves {
    pub first: Vec<Expr>,
    pub second: Vec<Expr>,
    /// Columns to add at the end. With those of `second` they have the calls' names.
    pub finish: Vec<Expr>,
}

impl Halves {
    /// `None` if a call needs all of a group's rows at once.
    pub fn of<'e>(calls: impl IntoIterator<Item = &'e Expr>, names: &Names) -> Option<Self> {
        let mut halves = Self::default();
        for aliased in calls {
            let Expr::Alias(alias) = aliased else {
                return None;
            };
            let Expr::AggregateFunction(call) = &*alias.expr else {
                return None;
            };
            if call.params.distinct
                || call.params.filter.is_some()
                || !call.params.order_by.is_empty()
            {
                return None;
            }
            let part = names.fresh(&alias.name);
            halves.first.push(alias.expr.clone().alias(&part));
            if call.func.name() == "count" {
                // A count of no rows is 0, but a sum of no counts is NULL.
                let total = names.fresh(&alias.name);
                halves
                    .second
                    .push(aggregate_call(sum_udaf(), vec![column(part)]).alias(&total));
                halves
                    .finish
                    .push(coalesce(column(total), lit(0_i64)).alias(&alias.name));
            } else if OWN_SECOND_HALF.contains(&call.func.name()) {
                halves
                    .second
                    .push(aggregate_call(call.func.clone(), vec![column(part)]).alias(&alias.name));
            } else {
                return None;
            }
        }
        Some(halves)
    }
}
