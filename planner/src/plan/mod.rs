//! Logical plans, which are DataFusion's with two nodes of our own.
//!
//! Two rules hold for every plan. Each column has a unique name, which is the user's name with a
//! number after it, and no qualifier. Each cast is explicit.

mod alternative;
pub mod build;
mod constant_rows;
mod costs;
mod estimate;
pub mod expr;
mod names;
mod nodes;
mod predicate;
mod steps;
mod two_phase;
mod unnest;

use datafusion::logical_expr::LogicalPlan;

pub use self::alternative::Alternative;
pub use self::constant_rows::constant_rows;
pub use self::costs::Costs;
pub use self::estimate::Estimator;
pub(crate) use self::names::{ColumnSet, columns_read_by, with_columns_read_by};
pub use self::names::{Names, readable};
pub use self::nodes::{KeyPath, Leaf, Series, Source};
pub use self::predicate::{JoinCondition, comparison_with_constant, conjuncts};
pub(crate) use self::predicate::{JoinKey, Side, merged_filters, reads_only};
pub use self::steps::{
    Recursion, Step, Steps, VirtualSource, has_volatile_call, may_vary, steps_read_by,
};
pub use self::two_phase::TwoPhaseAggregates;
pub use self::unnest::{Unnester, outer_columns, too_many_rows};

/// A bound query: a plan, and the steps that must run before it.
#[derive(Debug)]
pub struct Query {
    pub steps: Vec<Step>,
    pub plan: LogicalPlan,
}
