//! Computes only once an aggregate's argument that is also another's, or a part of another's.

use std::collections::HashMap;

use covey_sql::error::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use itertools::Itertools;

use crate::plan::expr::{arguments_of, column, is_risky, replace, visit};
use crate::plan::{Names, build};

pub(super) fn compute_common_arguments_once(
    plan: LogicalPlan,
    names: &Names,
) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up(|node| {
        if let LogicalPlan::Aggregate(aggregate) = &node
            && let Some(rewritten) = with_common_arguments_as_columns(aggregate, names)?
        {
            return Ok(Transformed::yes(rewritten));
        }
        Ok(Transformed::no(node))
    })?;
    Ok(rewritten.data)
}

fn with_common_arguments_as_columns(
    aggregate: &Aggregate,
    names: &Names,
) -> Result<Option<LogicalPlan>> {
    let common = common_arguments(aggregate);
    if common.is_empty() {
        return Ok(None);
    }
    let mut added = Vec::new();
    let mut columns = HashMap::new();
    for argument in common {
        let name = names.fresh("shared");
        added.push(argument.clone().alias(&name));
        columns.insert(argument, column(name));
    }
    let calls = aggregate
        .aggr_expr
        .iter()
        .map(|call| replace(call.clone(), |part| columns.get(part).cloned()))
        .try_collect()?;
    let input = build::extend(aggregate.input.as_ref().clone(), added)?;
    let rewritten = build::aggregate(input, &build::key_names_of(aggregate), calls)?;
    Ok(Some(rewritten))
}

fn common_arguments(aggregate: &Aggregate) -> Vec<&Expr> {
    let all_arguments = aggregate.aggr_expr.iter().flat_map(arguments_of);
    let arguments = all_arguments
        .filter(|argument| may_share(argument))
        .collect_vec();
    let mut use_counts: HashMap<&Expr, usize> =
        arguments.iter().map(|&argument| (argument, 0)).collect();
    for argument in &arguments {
        visit(argument, |part| {
            if let Some(count) = use_counts.get_mut(part) {
                *count += 1;
            }
        });
    }
    let distinct = arguments.into_iter().unique();
    distinct
        .filter(|argument| use_counts[argument] > 1)
        .collect()
}

fn may_share(argument: &Expr) -> bool {
    let is_computed = !matches!(argument, Expr::Column(_) | Expr::Literal(..));
    // An argument that may fail must not be computed for a call whose result is never read.
    is_computed && !argument.is_volatile() && !is_risky(argument)
}
