//! Logical plans. They are DataFusion's, with two rules and two nodes of our own.
//!
//! Every column has a name of its own, which is the user's with a number after it, and no qualifier. Every cast is explicit.

mod alternative;
pub mod build;
mod estimate;
pub mod expr;
mod halves;
mod listed;
mod nodes;
pub(crate) mod predicate;
mod steps;
mod unnest;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use alternative::Alternative;
use datafusion::logical_expr::{Expr, LogicalPlan};
pub use estimate::Estimator;
pub use halves::Halves;
pub use listed::listed_rows;
pub use nodes::{Leaf, Series, Source};
pub use predicate::{JoinCondition, comparison_with_constant, conjuncts};
pub use steps::{Recursion, Step, Steps, may_vary};
pub use unnest::{Unnester, outer_columns, too_many_rows};

/// Comes before a name's number. No name or text of a user's can hold it.
pub const SUFFIX_MARK: char = '\0';

/// Makes the column names of one statement.
#[derive(Debug, Default)]
pub struct Names(AtomicUsize);

impl Names {
    /// They differ from all that the binder gave.
    pub fn after_binding() -> Self {
        Self((usize::MAX / 2).into())
    }

    /// `like` is only for readers of a plan.
    pub fn fresh(&self, like: &str) -> String {
        format!(
            "{}{SUFFIX_MARK}{}",
            readable(like),
            self.0.fetch_add(1, Ordering::Relaxed)
        )
    }
}

pub fn readable(name: &str) -> &str {
    name.rsplit_once(SUFFIX_MARK).map_or(name, |(stem, _)| stem)
}

/// The names of the columns that are read above a node. Some may not be its own.
pub type Needed = HashSet<String>;

pub fn also<'e>(needed: &Needed, exprs: impl IntoIterator<Item = &'e Expr>) -> Needed {
    needed
        .iter()
        .cloned()
        .chain(exprs.into_iter().flat_map(expr::columns_in))
        .collect()
}

#[derive(Debug)]
pub struct Query {
    pub steps: Vec<Step>,
    pub plan: LogicalPlan,
}
