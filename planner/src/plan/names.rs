//! The unique names of a plan's columns, and sets of them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::logical_expr::Expr;

use super::expr::columns_in;

/// This character separates a name from its number. No name or text of a user's can hold it.
const SUFFIX_MARK: char = '\0';

/// Makes the column names of one statement.
#[derive(Debug, Default)]
pub struct Names {
    next_number: AtomicUsize,
}

impl Names {
    /// Makes names that differ from all those that the binder gave.
    pub fn after_binding() -> Self {
        Self {
            next_number: AtomicUsize::new(usize::MAX / 2),
        }
    }

    /// Makes a new name. It resembles `like` only for the sake of those who read the plan.
    pub fn fresh(&self, like: &str) -> String {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        format!("{}{SUFFIX_MARK}{number}", readable(like))
    }
}

/// Returns a column's name without the number that makes it unique.
pub fn readable(name: &str) -> &str {
    name.rsplit_once(SUFFIX_MARK).map_or(name, |(stem, _)| stem)
}

/// A set of column names, such as those that are read above a node. The node need not have all.
pub(crate) type ColumnSet = HashSet<String>;

pub(crate) fn columns_read_by<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> ColumnSet {
    exprs.into_iter().flat_map(columns_in).collect()
}

pub(crate) fn with_columns_read_by<'e>(
    columns: &ColumnSet,
    exprs: impl IntoIterator<Item = &'e Expr>,
) -> ColumnSet {
    let mut all = columns.clone();
    all.extend(exprs.into_iter().flat_map(columns_in));
    all
}
