//! Aggregates one input of a join before the join, where that leaves it far fewer rows.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use covey_sql::error::Result;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, Join, LogicalPlan};
use itertools::Itertools;

use crate::plan::expr::{
    any_part, arguments_of, column, columns_in, is_risky, name_of, replace, unaliased,
};
use crate::plan::{Costs, Estimator, JoinCondition, Names, Side, TwoPhaseAggregates, build};

/// Projections are not inlined into an aggregate once their expressions have this many parts.
const MAX_INLINED_PARTS: usize = 2000;

pub(super) fn aggregate_before_joins(
    plan: LogicalPlan,
    names: &Names,
    costs: &Costs,
) -> Result<LogicalPlan> {
    let rewriter = Rewriter {
        estimator: Estimator::of(&plan),
        names,
        costs,
    };
    let rewritten = plan.transform_down(|node| {
        if let LogicalPlan::Aggregate(aggregate) = &node
            && let Some(over_join) = AggregateOverJoin::of(aggregate)
        {
            for side in [Side::Left, Side::Right] {
                if let Some(rewritten) = rewriter.aggregate_input(&over_join, side)? {
                    return Ok(Transformed::yes(rewritten));
                }
            }
        }
        Ok(Transformed::no(node))
    })?;
    Ok(rewritten.data)
}

/// An aggregate, with its keys and calls in terms of the columns of the join below it.
struct AggregateOverJoin<'p> {
    aggregate: &'p Aggregate,
    keys: Vec<Expr>,
    calls: Vec<Expr>,
    join: &'p Join,
}

impl<'p> AggregateOverJoin<'p> {
    fn of(aggregate: &'p Aggregate) -> Option<Self> {
        let mut exprs = [aggregate.group_expr.clone(), aggregate.aggr_expr.clone()].concat();
        let mut input = &*aggregate.input;
        while let LogicalPlan::Projection(projection) = input {
            let definitions: HashMap<_, _> = build::names_of(input).zip(&projection.expr).collect();
            let definition =
                |part: &Expr| Some(unaliased(definitions.get(name_of(part)?)?).clone());
            exprs = exprs
                .into_iter()
                .map(|expr| replace(expr, definition))
                .try_collect()
                .ok()?;
            if is_volatile_or_large(exprs.iter().chain(&projection.expr)) {
                return None;
            }
            input = &projection.input;
        }
        let LogicalPlan::Join(join) = input else {
            return None;
        };
        let calls = exprs.split_off(aggregate.group_expr.len());
        let has_volatile_condition = join.filter.as_ref().is_some_and(Expr::is_volatile);
        if has_volatile_condition || calls.iter().any(Expr::is_volatile) {
            return None;
        }
        Some(Self {
            aggregate,
            keys: exprs,
            calls,
            join,
        })
    }

    /// Tells whether the calls can be made on one input's rows alone, even on those that the join
    /// would drop.
    fn may_aggregate(&self, side: Side) -> bool {
        let input = side.input_of(self.join);
        let mut arguments = self.calls.iter().flat_map(arguments_of);
        let reads_input = |argument: &Expr| build::has_columns(input, &columns_in(argument));
        match (self.join.join_type, side) {
            (JoinType::Inner, _) | (JoinType::Left, Side::Left) => arguments.all(|argument| {
                reads_input(argument) && !is_risky(argument) && !may_overflow(argument, input)
            }),
            // A row that the join fills with NULL must add nothing.
            (JoinType::Left, Side::Right) => {
                arguments.all(|argument| reads_input(argument) && name_of(argument).is_some())
            }
            _ => false,
        }
    }
}

fn is_volatile_or_large<'e>(mut exprs: impl Iterator<Item = &'e Expr>) -> bool {
    let mut part_count = 0;
    exprs.any(|expr| {
        any_part(expr, |part| {
            part_count += 1;
            part_count > MAX_INLINED_PARTS || part.is_volatile_node()
        })
    })
}

/// Tells whether ordinary values could overflow in an expression. Only numerics have room enough.
fn may_overflow(expr: &Expr, input: &LogicalPlan) -> bool {
    any_part(expr, |part| {
        matches!(part, Expr::ScalarFunction(_))
            && !matches!(
                part.get_type(input.schema()),
                Ok(DataType::Decimal128(..) | DataType::LargeBinary)
            )
    })
}

struct Rewriter<'a> {
    estimator: Estimator,
    names: &'a Names,
    costs: &'a Costs,
}

impl Rewriter<'_> {
    /// Puts a partial aggregate on one input of the join, if that is both right and worthwhile.
    fn aggregate_input(
        &self,
        over_join: &AggregateOverJoin,
        side: Side,
    ) -> Result<Option<LogicalPlan>> {
        let join = over_join.join;
        let input = side.input_of(join);
        let other = side.other().input_of(join);
        let predicates = JoinCondition::predicates(join);
        let join_columns = columns_of(input, &predicates);
        let group_columns = columns_of(input, predicates.iter().chain(&over_join.keys));
        // Grouping by a float would make one value of 0 and -0.
        let is_float = |name: &String| type_of(input, name).is_some_and(DataType::is_floating);
        if join_columns.is_empty()
            || group_columns.iter().any(is_float)
            || is_grouped(input)
            || !over_join.may_aggregate(side)
        {
            return Ok(None);
        }

        // Several texts are so slow to join and group that it pays to aggregate first, even if the
        // other keys leave many groups.
        let key_columns = over_join.keys.iter().flat_map(columns_in);
        let text_keys =
            key_columns.filter(|name| type_of(other, name) == Some(&DataType::Utf8View));
        let deciding_columns = if text_keys.count() > 1 {
            &join_columns
        } else {
            &group_columns
        };
        let Some(phases) = TwoPhaseAggregates::of(&over_join.calls, self.names) else {
            return Ok(None);
        };
        if !self.is_worthwhile(join, input, deciding_columns) {
            return Ok(None);
        }

        let partial = build::aggregate(input.clone(), &group_columns, phases.partial.clone())?;
        let joined = match side {
            Side::Left => build::join(partial, other.clone(), join.join_type, predicates)?,
            Side::Right => build::join(other.clone(), partial, join.join_type, predicates)?,
        };
        final_aggregate(joined, over_join, phases).map(Some)
    }

    fn is_worthwhile(&self, join: &Join, input: &LogicalPlan, keys: &[String]) -> bool {
        let costs = self.costs;
        let rows = self.estimator.rows(input);
        let keys = keys.iter().map(column).collect_vec();
        let group_count = self.estimator.combination_count(&keys, rows);
        rows >= costs.min_early_aggregation_rows
            && rows / group_count >= costs.min_early_aggregation_rows_per_group
            && self.estimator.join_rows(join) / rows >= costs.min_early_aggregation_join_selectivity
    }
}

/// Combines the partial results in the joined rows, into the columns of the original aggregate.
fn final_aggregate(
    joined: LogicalPlan,
    over_join: &AggregateOverJoin,
    phases: TwoPhaseAggregates,
) -> Result<LogicalPlan> {
    let key_names = build::key_names_of(over_join.aggregate);
    let mut inputs = Vec::new();
    for (key, name) in over_join.keys.iter().zip(&key_names) {
        if name_of(key) == Some(name) {
            inputs.push(key.clone());
        } else {
            inputs.push(key.clone().alias(name));
        }
    }
    inputs.extend(phases.combining.iter().flat_map(columns_in).map(column));
    let combined = build::aggregate(
        build::project(joined, inputs)?,
        &key_names,
        phases.combining,
    )?;
    let finished = build::extend(combined, phases.finish)?;
    let outputs = over_join.aggregate.schema.fields().iter();
    build::project(finished, outputs.map(|field| column(field.name())))
}

/// Returns those of the plan's columns that the expressions read.
fn columns_of<'e>(plan: &LogicalPlan, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<String> {
    let read = exprs.into_iter().flat_map(columns_in).unique();
    read.filter(|name| build::has_column(plan, name)).collect()
}

fn type_of<'p>(plan: &'p LogicalPlan, name: &str) -> Option<&'p DataType> {
    let field = plan.schema().field_with_unqualified_name(name).ok()?;
    Some(field.data_type())
}

/// Tells whether a plan's rows are groups already, as they are where this rewrite has been made.
fn is_grouped(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_grouped(&projection.input),
        other => matches!(other, LogicalPlan::Aggregate(_)),
    }
}
