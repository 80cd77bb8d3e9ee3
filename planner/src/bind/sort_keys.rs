//! Sort keys, as the `ORDER BY` of a query, of a window and of an aggregate all write them.

use covey_sql::ast;
use datafusion::logical_expr::SortExpr;

use super::expr::Typed;

/// Sorts by a bound value, in the direction that its key was written with.
pub(super) fn sort_key(value: Typed, key: &ast::SortKey) -> SortExpr {
    value.key().sort(key.is_ascending, key.has_nulls_first)
}

/// Says whether a key is ascending, and whether it has NULLs first.
pub(super) fn direction(key: &ast::SortKey) -> (bool, bool) {
    (key.is_ascending, key.has_nulls_first)
}
