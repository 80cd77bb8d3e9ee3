//! Work that is done once, before the plans that use it.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_sql::error::Result;
use covey_sql::types::SqlType;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan};

use super::expr::{column, step_of, visit, visit_plan};
use super::{Leaf, Source, build};

#[derive(Debug)]
pub enum Step {
    /// A subquery that needs no outer row. A placeholder stands for its value.
    Scalar(LogicalPlan, SqlType),
    /// Rows that are read more than once. They are kept at the initiator.
    Rows(LogicalPlan),
    /// A system table or a table function. The initiator scans it for each leaf that reads it,
    /// just before that leaf's plan runs.
    Virtual(VirtualSource),
    /// The rows that the last round of a recursion added. The steps between this one and that
    /// recursion may read them.
    Working,
    Recursion(Box<Recursion>),
}

/// A table whose rows are made when it is scanned.
#[derive(Clone, Debug)]
pub struct VirtualSource {
    pub name: &'static str,
    /// All its scans within a statement must see the same table.
    pub provider: Arc<dyn TableProvider>,
    /// The columns by which the provider can look rows up. They are never NULL.
    pub key_columns: Vec<String>,
}

#[derive(Debug)]
pub struct Recursion {
    pub start: LogicalPlan,
    pub next: LogicalPlan,
    /// The position of the recursion's [`Step::Working`].
    pub working: usize,
    /// The number of columns in the result. Any further columns of the plans are keys, and a row
    /// whose keys have been seen before is dropped.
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
pub struct Steps {
    pub list: Vec<Step>,
}

impl Steps {
    /// Appends a step, and gives its position.
    pub fn add(&mut self, step: Step) -> usize {
        self.list.push(step);
        self.list.len() - 1
    }

    /// Makes a plan that reads these columns of one run of `plan`, however often it is copied.
    pub fn materialize(&mut self, plan: LogicalPlan, columns: Vec<String>) -> Result<LogicalPlan> {
        let plan = build::project(plan, columns.into_iter().map(column))?;
        let fields = plan.schema().fields().iter();
        let fields = fields.map(|field| field.as_ref().clone()).collect();
        let position = self.add(Step::Rows(plan));
        Leaf::plan(Source::Step(position), fields)
    }
}

/// Gives the positions of the steps whose values or rows a plan uses.
pub fn steps_read_by(plan: &LogicalPlan) -> BTreeSet<usize> {
    let mut positions = BTreeSet::new();
    visit_plan(plan, |part| {
        if let Some(position) = step_of(part) {
            positions.insert(position);
        }
    });
    let mut pending = vec![plan];
    while let Some(node) = pending.pop() {
        if let Some(position) = Leaf::step_of(node) {
            positions.insert(position);
        }
        pending.extend(node.inputs());
    }
    positions
}

/// Tells whether two runs of a plan could give different rows, because they depend on chance or on
/// the order of rows.
pub fn may_vary(plan: &LogicalPlan) -> bool {
    let depends_on_order = |node: &LogicalPlan| match node {
        LogicalPlan::Limit(_) | LogicalPlan::Window(_) => true,
        LogicalPlan::Aggregate(aggregate) => is_order_sensitive(aggregate),
        _ => false,
    };
    has_volatile_call(plan) || build::any_node(plan, depends_on_order)
}

pub fn has_volatile_call(plan: &LogicalPlan) -> bool {
    let mut is_volatile = false;
    visit_plan(plan, |part| is_volatile |= part.is_volatile_node());
    is_volatile
}

fn is_order_sensitive(aggregate: &Aggregate) -> bool {
    let mut is_sensitive = false;
    for call in &aggregate.aggr_expr {
        // Adding floats rounds at each step.
        if let Ok(result) = call.get_type(aggregate.input.schema()) {
            is_sensitive |= result.is_floating();
        }
        visit(call, |part| {
            if let Expr::AggregateFunction(call) = part {
                is_sensitive |= call.func.name() == "collect";
            }
        });
    }
    is_sensitive
}
