//! Work that is done once, before the plans that use it.

use std::sync::Arc;

use covey_sql::error::Result;
use covey_sql::types::SqlType;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::expr::{column, visit, visit_plan};
use super::{Leaf, Source, build};

#[derive(Debug)]
pub enum Step {
    /// A subquery that needs no outer row. A placeholder stands for its value.
    Scalar(LogicalPlan, SqlType),
    /// Rows that are read more than once. They are kept at the initiator.
    Rows(LogicalPlan),
    /// A system table or a table function, which is scanned at the initiator.
    Virtual(Arc<dyn TableProvider>),
    /// The rows that the last round of a recursion added. The steps up to that recursion's may read them.
    Working,
    Recursion(Box<Recursion>),
}

#[derive(Debug)]
pub struct Recursion {
    pub start: LogicalPlan,
    pub next: LogicalPlan,
    /// The position of its [`Step::Working`].
    pub working: usize,
    /// Any columns of the plans after these are keys, and a row whose keys have been seen is dropped.
    pub width: usize,
}

impl Step {
    pub fn plans(&self) -> Vec<&LogicalPlan> {
        match self {
            Self::Scalar(plan, _) | Self::Rows(plan) => vec![plan],
            Self::Recursion(recursion) => vec![&recursion.start, &recursion.next],
            Self::Virtual(_) | Self::Working => Vec::new(),
        }
    }
}

/// A query's steps. Plans, and later steps, refer to them by position.
#[derive(Debug, Default)]
pub struct Steps(pub Vec<Step>);

impl Steps {
    pub fn add(&mut self, step: Step) -> usize {
        self.0.push(step);
        self.0.len() - 1
    }

    /// A plan that reads these columns of one run of `plan`, however often it is copied.
    pub fn share(&mut self, plan: LogicalPlan, columns: Vec<String>) -> Result<LogicalPlan> {
        let plan = build::project(plan, columns.into_iter().map(column))?;
        let fields = plan
            .schema()
            .fields()
            .iter()
            .map(|field| field.as_ref().clone())
            .collect();
        Leaf::plan(Source::Step(self.add(Step::Rows(plan))), fields)
    }
}

/// Whether two runs of the plan could give different rows, because they depend on chance or on the order of rows.
pub fn may_vary(plan: &LogicalPlan) -> bool {
    let depends_on_order = |node: &LogicalPlan| {
        match node {
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) => true,
        LogicalPlan::Aggregate(aggregate) => aggregate.aggr_expr.iter().any(|call| {
            // Adding floats rounds at each step.
            let mut is_sensitive = call.get_type(aggregate.input.schema()).is_ok_and(|result| result.is_floating());
            visit(call, |part| {
                is_sensitive |= matches!(part, Expr::AggregateFunction(call) if call.func.name() == "array_agg")
            });
            is_sensitive
        }),
        _ => false,
    }
    };
    let mut is_volatile = false;
    visit_plan(plan, |part| is_volatile |= part.is_volatile_node());
    is_volatile
        || plan
            .exists(|node| Ok(depends_on_order(node)))
            .unwrap_or(true)
}
