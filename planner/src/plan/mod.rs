//! Logical plans. They are DataFusion's, with two rules and two nodes of our own.
//!
//! Every column has a name of its own, such as `price#7`, and no qualifier. Every cast is explicit.

pub(crate) mod build;
pub(crate) mod expr;
mod nodes;

use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::logical_expr::LogicalPlan;
pub(crate) use nodes::{Leaf, Series, Source};

use crate::system::SystemTable;
use crate::types::SqlType;

/// Makes the column names of one statement.
#[derive(Debug, Default)]
pub(crate) struct Names(AtomicUsize);

impl Names {
    /// `like` is only for readers of a plan.
    pub(crate) fn fresh(&self, like: &str) -> String {
        format!("{}#{}", readable(like), self.0.fetch_add(1, Ordering::Relaxed))
    }
}

pub(crate) fn readable(name: &str) -> &str {
    name.rsplit_once('#').map_or(name, |(stem, _)| stem)
}

/// Something that is worked out once, before the plans that use it.
#[derive(Debug)]
pub(crate) enum Step {
    /// A subquery that needs no outer row. A placeholder stands for its value.
    Scalar(LogicalPlan, SqlType),
    /// A WITH query that is read more than once.
    Rows(LogicalPlan),
    System(SystemTable),
}

/// A plan with the steps that it and they refer to by position.
#[derive(Debug)]
pub(crate) struct Query {
    pub(crate) steps: Vec<Step>,
    pub(crate) plan: LogicalPlan,
}
