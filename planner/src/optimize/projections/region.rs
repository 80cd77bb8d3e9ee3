//! Finds the bounds of a region, and what the node above a region needs of its rows.

use covey_exec::functions::has_effect;
use datafusion::common::JoinType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, SortExpr, Window};
use datafusion::scalar::ScalarValue;

use crate::plan::expr::name_of;
use crate::plan::{ColumnSet, Leaf, Side, build, columns_read_by, with_columns_read_by};

/// What the node above a region needs of the region's rows.
#[derive(Clone, Default)]
pub(super) struct Demand {
    pub(super) outputs: ColumnSet,
    /// If this is set, rows that agree in the outputs may come as one. It then has the aggregates
    /// that are wanted of those rows, with their aliases.
    pub(super) calls: Option<Vec<Expr>>,
    /// Rows that agree in these keys will be brought together.
    pub(super) keys: Vec<Expr>,
    /// If the keys are a join's, this is the row count of the join's other input.
    pub(super) partner_rows: Option<f64>,
    pub(super) top_n: Option<TopN>,
}

/// Only the first `count` rows in this order are wanted of each group of a demand's keys.
#[derive(Clone)]
pub(super) struct TopN {
    pub(super) order: Vec<SortExpr>,
    pub(super) count: u64,
}

impl Demand {
    pub(super) fn for_columns(outputs: ColumnSet) -> Self {
        Self {
            outputs,
            ..Self::default()
        }
    }

    pub(super) fn needed_columns(&self) -> ColumnSet {
        with_columns_read_by(&self.outputs, self.calls.as_deref().unwrap_or_default())
    }
}

/// Returns the side of a join that its input at this index is.
pub(super) fn side_at(input_index: usize) -> Side {
    match input_index {
        0 => Side::Left,
        _ => Side::Right,
    }
}

/// Tells whether a node passes each row of one input on with its values, as often as it came.
pub(super) fn is_within_region(plan: &LogicalPlan, input_index: usize) -> bool {
    let passes_rows_on = match plan {
        LogicalPlan::Filter(_) | LogicalPlan::Projection(_) => true,
        LogicalPlan::Join(join) => match join.join_type {
            JoinType::Inner => true,
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                side_at(input_index) == Side::Left
            }
            _ => false,
        },
        _ => false,
    };
    passes_rows_on && !plan.expressions().iter().any(Expr::is_volatile)
}

/// Returns the columns that a node reads of its inputs, when `needed` are read of it.
pub(super) fn needed_below(plan: &LogicalPlan, needed: &ColumnSet) -> ColumnSet {
    let LogicalPlan::Projection(projection) = plan else {
        return with_columns_read_by(needed, &plan.expressions());
    };
    let items = projection.expr.iter().zip(build::names_of(plan));
    let computed = items.filter(|(expr, name)| needed.contains(*name) || has_effect(expr));
    columns_read_by(computed.map(|(expr, _)| expr))
}

/// Lists the ways down to those of a region's tables that have alternatives. A path has the index
/// of the input to take at each node.
#[recursive::recursive]
pub(super) fn paths_to_tables(plan: &LogicalPlan) -> Vec<Vec<usize>> {
    if Leaf::of(plan).is_some_and(|leaf| !leaf.alternatives.is_empty()) {
        return vec![Vec::new()];
    }
    let mut paths = Vec::new();
    for (index, input) in plan.inputs().into_iter().enumerate() {
        if !is_within_region(plan, index) {
            continue;
        }
        for mut path in paths_to_tables(input) {
            path.insert(0, index);
            paths.push(path);
        }
    }
    paths
}

/// Returns the demand of a node and its input that together want only the first rows below them:
/// a limit over a sort, or a filter over `row_number()`. The node reads `needed` of its input.
pub(super) fn top_n_demand(plan: &LogicalPlan, needed: &ColumnSet) -> Option<Demand> {
    let lower = *plan.inputs().first()?;
    let mut demand = match (plan, lower) {
        (LogicalPlan::Filter(filter), LogicalPlan::Window(window)) => {
            row_number_demand(filter, window)?
        }
        (LogicalPlan::Limit(limit), LogicalPlan::Sort(sort)) => {
            let (skip, fetch) = build::limits_of(limit).ok()?;
            let top_n = TopN {
                order: sort.expr.clone(),
                count: skip.saturating_add(fetch?) as u64,
            };
            Demand {
                top_n: Some(top_n),
                ..Demand::default()
            }
        }
        _ => return None,
    };
    demand.outputs = needed_below(lower, needed);
    Some(demand)
}

fn row_number_demand(filter: &Filter, window: &Window) -> Option<Demand> {
    let [Expr::Alias(alias)] = window.window_expr.as_slice() else {
        return None;
    };
    let Expr::WindowFunction(call) = &*alias.expr else {
        return None;
    };
    if call.fun.name() != "row_number" {
        return None;
    }
    let count = split_conjunction(&filter.predicate)
        .into_iter()
        .filter_map(|predicate| upper_bound(predicate, &alias.name))
        .min()?;
    let top_n = TopN {
        order: call.params.order_by.clone(),
        count,
    };
    Some(Demand {
        keys: call.params.partition_by.clone(),
        top_n: Some(top_n),
        ..Demand::default()
    })
}

/// Returns the greatest value that a predicate allows a column of row numbers.
fn upper_bound(predicate: &Expr, name: &String) -> Option<u64> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
        return None;
    };
    let compared = match &**left {
        Expr::Cast(cast) => &cast.expr,
        other => other,
    };
    if name_of(compared) != Some(name) {
        return None;
    }
    let constant = match *right.as_literal()? {
        ScalarValue::Int64(constant) => u64::try_from(constant?).ok()?,
        ScalarValue::UInt64(constant) => constant?,
        _ => return None,
    };
    match op {
        Operator::Eq | Operator::LtEq => Some(constant),
        Operator::Lt => constant.checked_sub(1),
        _ => None,
    }
}
