//! Moves filters towards the tables, by DataFusion's rule.
//!
//! That rule also merges a column's comparisons with constants, and is right only if each has its constant on the right
//! and no constant is NULL. It would take `x = 5 AND 5 = x` for false, and drop `x > NULL` beside `x > 5`. Each filter is
//! put in that form just before the rule sees it, because moving one through a projection can make new such comparisons.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::plan::comparison_with_constant;
use crate::plan::expr::{all, column};

#[derive(Debug)]
pub(super) struct PushFilters;

impl OptimizerRule for PushFilters {
    fn name(&self) -> &str {
        "push_filters"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let plan = match plan {
            LogicalPlan::Filter(filter) => LogicalPlan::Filter(normalized(filter)),
            other => other,
        };
        PushDownFilter::new().rewrite(plan, config)
    }
}

/// One filter for this one and those directly below it, which the rule would otherwise merge by itself.
fn normalized(mut filter: Filter) -> Filter {
    let mut predicates = split_conjunction_owned(filter.predicate);
    while let LogicalPlan::Filter(below) = &*filter.input {
        predicates.splice(0..0, split_conjunction_owned(below.predicate.clone()));
        filter.input = Arc::clone(&below.input);
    }
    let mut seen = HashSet::new();
    let mut predicates: Vec<_> = predicates.into_iter().map(constant_last).collect();
    predicates.retain(|predicate| predicate.is_volatile() || seen.insert(predicate.clone()));
    filter.predicate = all(predicates);
    filter
}

fn constant_last(predicate: Expr) -> Expr {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};

    match comparison_with_constant(&predicate) {
        Some((_, Eq | Lt | LtEq | Gt | GtEq, value)) if value.is_null() => lit(false),
        Some((name, operator @ (Eq | Lt | LtEq | Gt | GtEq), value)) => {
            binary_expr(column(name), operator, lit(value.clone()))
        }
        _ => predicate,
    }
}
