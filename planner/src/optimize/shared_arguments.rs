//! Works out once an aggregate's argument that is also another's, or a part of another's.

use std::collections::HashMap;

use covey_sql::error::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::Alias;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use itertools::Itertools;

use crate::plan::expr::{column, is_risky, name_of, replace, visit};
use crate::plan::{Names, build};

pub(super) fn share_arguments(plan: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up(|node| {
        let LogicalPlan::Aggregate(aggregate) = &node else {
            return Ok(Transformed::no(node));
        };
        Ok(sharing(aggregate, names)?.map_or(Transformed::no(node), Transformed::yes))
    });
    Ok(rewritten?.data)
}

fn arguments_of(aliased: &Expr) -> &[Expr] {
    match aliased {
        Expr::Alias(Alias { expr, .. }) if let Expr::AggregateFunction(call) = &**expr => {
            &call.params.args
        }
        _ => &[],
    }
}

fn sharing(aggregate: &Aggregate, names: &Names) -> Result<Option<LogicalPlan>> {
    let args = aggregate.aggr_expr.iter().flat_map(arguments_of);
    // One that may fail must not be worked out for a call whose result is never read.
    let computed = args.filter(|arg| {
        !(matches!(arg, Expr::Column(_) | Expr::Literal(..)) || arg.is_volatile() || is_risky(arg))
    });
    let mut uses = computed
        .clone()
        .map(|arg| (arg, 0))
        .collect::<HashMap<_, _>>();
    for arg in computed.clone() {
        visit(arg, |part| {
            uses.get_mut(part).into_iter().for_each(|count| *count += 1)
        });
    }
    let shared = computed
        .unique()
        .filter(|arg| uses[arg] > 1)
        .map(|arg| (arg, names.fresh("shared")))
        .collect_vec();
    let keys: Option<Vec<_>> = aggregate
        .group_expr
        .iter()
        .map(|key| name_of(key).cloned())
        .collect();
    let Some(keys) = keys.filter(|_| !shared.is_empty()) else {
        return Ok(None);
    };

    let added = shared
        .iter()
        .map(|(arg, name)| (*arg).clone().alias(name))
        .collect();
    let by_name = |part: &Expr| {
        shared
            .iter()
            .find(|(arg, _)| *arg == part)
            .map(|(_, name)| column(name))
    };
    let calls = aggregate
        .aggr_expr
        .iter()
        .map(|call| replace(call.clone(), by_name))
        .try_collect()?;
    build::aggregate(
        build::extend(aggregate.input.as_ref().clone(), added)?,
        &keys,
        calls,
    )
    .map(Some)
}
