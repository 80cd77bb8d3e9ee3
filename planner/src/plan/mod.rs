//! Logical plans. They are DataFusion's, with two rules and two nodes of our own.
//!
//! Every column has a name of its own, which is the user's with a number after it, and no qualifier. Every cast is explicit.

mod alternative;
pub(crate) mod build;
pub(crate) mod expr;
mod halves;
mod listed;
mod nodes;
mod steps;

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use alternative::Alternative;
use datafusion::logical_expr::{Expr, LogicalPlan};
pub(crate) use halves::Halves;
pub(crate) use listed::listed_rows;
pub(crate) use nodes::{Generator, Leaf, Series, Source};
pub(crate) use steps::{Recursion, Step, Steps, may_vary};

/// Comes before a name's number. No name or text of a user's can hold it.
pub(crate) const SUFFIX_MARK: char = '\0';

/// Makes the column names of one statement.
#[derive(Debug, Default)]
pub(crate) struct Names(AtomicUsize);

impl Names {
    /// They differ from all that the binder gave.
    pub(crate) fn after_binding() -> Self {
        Self((usize::MAX / 2).into())
    }

    /// `like` is only for readers of a plan.
    pub(crate) fn fresh(&self, like: &str) -> String {
        format!(
            "{}{SUFFIX_MARK}{}",
            readable(like),
            self.0.fetch_add(1, Ordering::Relaxed)
        )
    }
}

pub(crate) fn readable(name: &str) -> &str {
    name.rsplit_once(SUFFIX_MARK).map_or(name, |(stem, _)| stem)
}

/// The names of the columns that are read above a node. Some may not be its own.
pub(crate) type Needed = HashSet<String>;

pub(crate) fn also<'e>(needed: &Needed, exprs: impl IntoIterator<Item = &'e Expr>) -> Needed {
    needed
        .iter()
        .cloned()
        .chain(exprs.into_iter().flat_map(expr::columns_in))
        .collect()
}

#[derive(Debug)]
pub(crate) struct Query {
    pub(crate) steps: Vec<Step>,
    pub(crate) plan: LogicalPlan,
}
