//! Pushes filters down towards the tables, by DataFusion's rules, and keeps those rules away from
//! the plans that they would get wrong.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use covey_sql::error::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{
    ApplyOrder, Optimizer, OptimizerConfig, OptimizerContext, OptimizerRule,
};

use super::outer_joins::filter_null_extended_keys;
use crate::plan::expr::{all, column};
use crate::plan::{build, comparison_with_constant, conjuncts, merged_filters};

pub(super) fn push_down_filters(plan: LogicalPlan) -> Result<LogicalPlan> {
    let prepared = plan.transform_up(|node| Ok(Transformed::yes(prepare(node)?)))?;
    let filtered = filter_null_extended_keys(apply_rules(prepared.data)?)?;
    if filtered.transformed {
        apply_rules(filtered.data)
    } else {
        Ok(filtered.data)
    }
}

fn apply_rules(plan: LogicalPlan) -> Result<LogicalPlan> {
    // DataFusion's simplifier is left out: the binder has folded constants, by PostgreSQL's rules.
    static OPTIMIZER: LazyLock<Optimizer> = LazyLock::new(|| {
        Optimizer::with_rules(vec![
            Arc::new(EliminateOuterJoin::new()),
            Arc::new(PushDownNormalizedFilter),
            Arc::new(ExtractEquijoinPredicate::new()),
        ])
    });
    static CONTEXT: LazyLock<OptimizerContext> = LazyLock::new(OptimizerContext::new);
    Ok(OPTIMIZER.optimize(plan, &*CONTEXT, |_, _| {})?)
}

/// Simplifies a filter, and puts a barrier where no filter may be pushed further.
fn prepare(node: LogicalPlan) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Filter(filter) => {
            let predicates = conjuncts(filter.predicate);
            let input = Arc::unwrap_or_clone(filter.input);
            if predicates == [lit(false)] {
                return Ok(build::limit(input, 0, Some(0)));
            }
            let (volatile, stable) = predicates.into_iter().partition(Expr::is_volatile);
            filter_in_place(build::filter(input, stable)?, volatile)
        }
        // DataFusion would push a predicate that reads no column below an aggregate with no keys,
        // which then makes a row out of none.
        LogicalPlan::Aggregate(ref aggregate) if aggregate.group_expr.is_empty() => {
            Ok(build::limit(node, 0, Some(1)))
        }
        other => Ok(other),
    }
}

/// Filters by predicates that must be evaluated once for each of the input's rows, as one that
/// calls `random()` must. DataFusion would push such a predicate below joins and aggregates, but
/// leaves it alone as a computed column.
fn filter_in_place(input: LogicalPlan, predicates: Vec<Expr>) -> Result<LogicalPlan> {
    const VERDICT: &str = "passes";
    if predicates.is_empty() {
        return Ok(input);
    }
    let columns: Vec<_> = build::names_of(&input).map(column).collect();
    let with_verdict = build::extend(input, vec![all(predicates).alias(VERDICT)])?;
    let passed = build::filter(with_verdict, vec![column(VERDICT)])?;
    build::project(passed, columns)
}

/// DataFusion's rule for pushing a filter down, with each filter normalised first.
///
/// That rule also merges a column's comparisons with constants, and is right only if each has its
/// constant on the right and no constant is NULL. It would take `x = 5 AND 5 = x` for false, and
/// drop `x > NULL` beside `x > 5`. A filter is normalised just before the rule sees it, because
/// moving one through a projection can make new such comparisons.
#[derive(Debug)]
struct PushDownNormalizedFilter;

impl OptimizerRule for PushDownNormalizedFilter {
    fn name(&self) -> &str {
        "push_down_normalized_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> FusionResult<Transformed<LogicalPlan>> {
        let plan = match plan {
            LogicalPlan::Filter(filter) => LogicalPlan::Filter(normalized(filter)),
            other => other,
        };
        PushDownFilter::new().rewrite(plan, config)
    }
}

/// Normalises a filter together with those directly below it, which the rule would otherwise merge
/// by itself.
fn normalized(mut filter: Filter) -> Filter {
    let (predicates, input) = merged_filters(&filter);
    filter.input = Arc::clone(input);
    let mut predicates: Vec<_> = predicates.into_iter().map(with_constant_last).collect();
    let mut seen = HashSet::new();
    predicates.retain(|predicate| predicate.is_volatile() || seen.insert(predicate.clone()));
    filter.predicate = all(predicates);
    filter
}

fn with_constant_last(predicate: Expr) -> Expr {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};

    match comparison_with_constant(&predicate) {
        Some((_, Eq | Lt | LtEq | Gt | GtEq, value)) if value.is_null() => lit(false),
        Some((name, operator @ (Eq | Lt | LtEq | Gt | GtEq), value)) => {
            binary_expr(column(name), operator, lit(value.clone()))
        }
        _ => predicate,
    }
}
