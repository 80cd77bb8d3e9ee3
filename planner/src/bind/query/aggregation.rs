//! Builds the aggregation that `GROUP BY`, `DISTINCT` and set operations all rest on.

use covey_sql::error::Result;
use covey_sql::types::needs_sort_key;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use crate::bind::Binder;
use crate::bind::scope::Output;
use crate::plan::expr::{any_value, column, name_of, replace};
use crate::plan::{TwoPhaseAggregates, build};

impl Binder<'_> {
    /// Groups a plan. The result has the key columns, under the same names, and the aggregates.
    pub(super) fn group_by_columns(
        &mut self,
        plan: LogicalPlan,
        keys: &[Output],
        mut aggregates: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let mut key_names = Vec::new();
        let mut added_before = Vec::new();
        let mut added_after = Vec::new();
        for key in keys {
            if !needs_sort_key(key.sql_type) {
                key_names.push(key.id.clone());
                continue;
            }
            // Values that differ can be equal, so one of them stands for the group.
            let comparable = self.names.fresh("span");
            let example = self.names.fresh(&key.id);
            added_before.push(key.typed().key().alias(&comparable));
            key_names.push(comparable);
            aggregates.push(any_value(column(&key.id)).alias(&example));
            added_after.push(column(example).alias(&key.id));
        }
        let plan = build::extend(plan, added_before)?;
        let grouped = match self.over_distinct_values(&plan, &key_names, &aggregates)? {
            Some(grouped) => grouped,
            None => build::aggregate(plan, &key_names, aggregates)?,
        };
        build::extend(grouped, added_after)
    }

    /// If the aggregates of distinct values all take one expression, groups by that first.
    ///
    /// Grouping can be divided among nodes and cores, and a set of values for each group cannot.
    fn over_distinct_values(
        &mut self,
        plan: &LogicalPlan,
        keys: &[String],
        aggregates: &[Expr],
    ) -> Result<Option<LogicalPlan>> {
        let (distinct_calls, other_calls): (Vec<_>, Vec<_>) = aggregates
            .iter()
            .partition(|call| distinct_argument(call).is_some());
        let arguments = distinct_calls.iter().copied();
        let Ok(argument) = arguments.filter_map(distinct_argument).all_equal_value() else {
            return Ok(None);
        };
        let Some(phases) = TwoPhaseAggregates::of(other_calls, &self.names) else {
            return Ok(None);
        };

        let argument_name = name_of(&argument).map_or("value", String::as_str);
        let value_id = self.names.fresh(argument_name);
        let with_value = build::extend(plan.clone(), vec![argument.alias(&value_id)])?;
        let mut keys_and_value = keys.to_vec();
        keys_and_value.push(value_id.clone());
        let distinct_values = build::aggregate(with_value, &keys_and_value, phases.partial)?;

        let mut calls = Vec::new();
        for call in distinct_calls {
            calls.push(replace(call.clone(), |part| over_column(part, &value_id))?);
        }
        calls.extend(phases.combining);
        let grouped = build::aggregate(distinct_values, keys, calls)?;
        build::extend(grouped, phases.finish).map(Some)
    }
}

/// Gives the argument of a call such as `count(DISTINCT x)`.
fn distinct_argument(aggregate: &Expr) -> Option<Expr> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias() else {
        return None;
    };
    match &call.params.args[..] {
        [argument] if call.params.distinct => Some(argument.clone()),
        _ => None,
    }
}

/// Makes an aggregate of distinct values read a column in which they are already distinct.
fn over_column(part: &Expr, id: &str) -> Option<Expr> {
    let Expr::AggregateFunction(mut call) = part.clone() else {
        return None;
    };
    call.params.distinct = false;
    call.params.args = vec![column(id)];
    Some(Expr::AggregateFunction(call))
}
