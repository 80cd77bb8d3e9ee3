//! Rewrites an aggregate so that its calls do less work.

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, Alias};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan};
use itertools::Itertools;

use crate::error::Result;
use crate::plan::expr::{aggregate_call, column, is_risky, name_of, replace, visit};
use crate::plan::{Halves, Names, build};

pub(super) fn lighten(plan: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let rewrite_all = |plan: LogicalPlan, rewrite: fn(&Aggregate, &Names) -> Result<Option<LogicalPlan>>| {
        plan.transform_up(|node| {
            let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
            Ok(rewrite(aggregate, names)?.map_or(Transformed::no(node), Transformed::yes))
        })
    };
    Ok(rewrite_all(rewrite_all(plan, group_by_counted)?.data, share_arguments)?.data)
}

/// Its name, and the call.
fn call_of(aliased: &Expr) -> Option<(&String, &AggregateFunction)> {
    let Expr::Alias(Alias { name, expr, .. }) = aliased else { return None };
    if let Expr::AggregateFunction(call) = &**expr { Some((name, call)) } else { None }
}

fn key_names(aggregate: &Aggregate) -> Option<Vec<String>> {
    aggregate.group_expr.iter().map(|key| name_of(key).cloned()).collect()
}

/// Counts distinct values by first grouping on them too. Groups spread over cores and nodes, and sets of values do not.
fn group_by_counted(aggregate: &Aggregate, names: &Names) -> Result<Option<LogicalPlan>> {
    let counted = |aliased: &Expr| {
        let (name, AggregateFunction { func, params }) = call_of(aliased)?;
        let is_plain = params.filter.is_none() && params.order_by.is_empty() && params.args.len() == 1;
        (params.distinct && is_plain && func.name() == "count").then(|| (name.clone(), params.args[0].clone()))
    };
    let Some((name, value)) = aggregate.aggr_expr.iter().find_map(counted) else { return Ok(None) };
    let others = aggregate.aggr_expr.iter().filter(|call| call_of(call).is_none_or(|(own, _)| *own != name));
    let (Some(mut halves), Some(keys)) = (Halves::of(others, names), key_names(aggregate)) else { return Ok(None) };

    let (value, added) = match name_of(&value) {
        Some(own) => (own.clone(), Vec::new()),
        None => {
            let own = names.fresh(&name);
            (own.clone(), vec![value.alias(own)])
        }
    };
    let input = build::extend(aggregate.input.as_ref().clone(), added)?;
    let distinct = build::aggregate(input, &keys.iter().chain([&value]).unique().cloned().collect_vec(), halves.first)?;
    halves.second.push(aggregate_call(count_udaf(), vec![column(value)]).alias(name));
    let plan = build::extend(build::aggregate(distinct, &keys, halves.second)?, halves.finish)?;
    build::project(plan, aggregate.schema.fields().iter().map(|field| column(field.name()))).map(Some)
}

/// Works out once a call's argument that is also another's, or a part of another's.
fn share_arguments(aggregate: &Aggregate, names: &Names) -> Result<Option<LogicalPlan>> {
    let args = aggregate.aggr_expr.iter().filter_map(call_of).flat_map(|(_, call)| &call.params.args);
    // One that may fail must not be worked out for a call whose result is never read.
    let computed =
        args.filter(|arg| !(matches!(arg, Expr::Column(_) | Expr::Literal(..)) || arg.is_volatile() || is_risky(arg)));
    let mut uses = computed.clone().map(|arg| (arg, 0)).collect::<HashMap<_, _>>();
    for arg in computed.clone() {
        visit(arg, |part| uses.get_mut(part).into_iter().for_each(|count| *count += 1));
    }
    let shared = computed.unique().filter(|arg| uses[arg] > 1).map(|arg| (arg, names.fresh("shared"))).collect_vec();
    let Some(keys) = key_names(aggregate).filter(|_| !shared.is_empty()) else { return Ok(None) };

    let added = shared.iter().map(|(arg, name)| (*arg).clone().alias(name)).collect();
    let by_name = |part: &Expr| shared.iter().find(|(arg, _)| *arg == part).map(|(_, name)| column(name));
    let calls = aggregate.aggr_expr.iter().map(|call| replace(call.clone(), by_name)).try_collect()?;
    build::aggregate(build::extend(aggregate.input.as_ref().clone(), added)?, &keys, calls).map(Some)
}
