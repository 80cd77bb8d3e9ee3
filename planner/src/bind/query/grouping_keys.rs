//! Binds the keys of `GROUP BY`, and makes the expressions that come after grouping read them.

use std::collections::HashMap;
use std::ptr;

use covey_sql::ast;
use covey_sql::error::{Result, bail};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::grouping_sets::sets_of;
use super::keys::Key;
use super::select_list::Item;
use crate::bind::Binder;
use crate::bind::scope::{Output, Scope, outer_reference};
use crate::plan::expr::{column, columns_in, name_of, replace};

/// A bound `GROUP BY` clause.
pub(super) struct Grouping {
    pub(super) keys: Vec<Key>,
    /// Each grouping set has the indexes of its keys. A plain list of keys is one set.
    pub(super) sets: Vec<Vec<usize>>,
}

/// An expression that is a key, and the column that has its value once the rows are grouped.
struct Substitution {
    key: Expr,
    column: Expr,
}

impl Binder<'_> {
    pub(super) fn grouping(&mut self, select: &ast::Select, items: &[Item]) -> Result<Grouping> {
        let written_sets = sets_of(&select.group_by)?;
        let mut keys: Vec<Key> = Vec::new();
        // This has the expression that each key was first written as.
        let mut first_written: Vec<&ast::Expr> = Vec::new();
        // Many sets share one node of the syntax tree, which is bound once. Nodes that are only
        // written alike are each bound, so that stored SQL has the literals of all of them fixed.
        let mut index_by_node = HashMap::new();
        let nodes = written_sets.iter().flatten().copied();
        for written in nodes.unique_by(|&node| ptr::from_ref(node)) {
            let key = self.in_clause("GROUP BY", |binder| binder.grouping_key(written, items))?;
            let known_index = first_written
                .iter()
                .position(|earlier| *earlier == written)
                .or_else(|| keys.iter().position(|earlier| earlier.is_same_as(&key)));
            index_by_node.insert(ptr::from_ref(written), known_index.unwrap_or(keys.len()));
            if known_index.is_none() {
                keys.push(key);
                first_written.push(written);
            }
        }
        let mut sets = Vec::new();
        for set in &written_sets {
            let indexes = set.iter().map(|&node| index_by_node[&ptr::from_ref(node)]);
            sets.push(indexes.collect());
        }
        if select.has_distinct_sets {
            sets = without_duplicates(sets);
        }
        Ok(Grouping { keys, sets })
    }

    fn grouping_key(&mut self, written: &ast::Expr, items: &[Item]) -> Result<Key> {
        // Here, unlike in ORDER BY, a table's column wins over an item of the same name.
        let columns = &self.scope().namespace.columns;
        let is_column = written
            .unqualified_name()
            .is_some_and(|name| columns.iter().any(|column| column.name == name));
        let key = if is_column {
            Key::of_value(self.expr(written)?, items)
        } else {
            self.key("GROUP BY", written, items)?
        };
        if reads_call_over_rows(&key.value.expr, self.scope()) {
            bail!(
                GROUPING_ERROR,
                "aggregate and window functions are not allowed in GROUP BY"
            );
        }
        Ok(key)
    }

    /// Makes all that is computed after grouping read each key from its column.
    ///
    /// An item that is a key reads that key. Anywhere else, a value reads the first key that is
    /// written like it. A constant does not, since it would then turn NULL wherever it was written.
    pub(super) fn use_key_columns(
        &mut self,
        keys: &[Key],
        columns: &[Output],
        items: &mut [Item],
        having: Option<&mut Expr>,
    ) -> Result<()> {
        let substituted = keys_to_substitute(keys, columns);
        let mut in_this_query = Vec::new();
        let mut in_subqueries = Vec::new();
        for (key, output) in substituted {
            in_this_query.push(Substitution {
                key: key.clone(),
                column: column(&output.id),
            });
            if key.any_column_refs() {
                in_subqueries.push(Substitution {
                    key: self.seen_from_subquery(key.clone())?,
                    column: outer_reference(&output.id, output.sql_type),
                });
            }
        }
        if !in_this_query.is_empty() {
            for expr in computed_after_grouping(self.scope(), items, having) {
                let original = std::mem::take(expr);
                *expr = replace(original, |part| substitute(&in_this_query, part))?;
            }
            for subquery in &mut self.scope().subqueries {
                subquery.replace(|part| substitute(&in_subqueries, part))?;
            }
        }
        for (key, output) in keys.iter().zip(columns) {
            if let Some(index) = key.item_index {
                items[index].value = output.typed();
            }
        }
        Ok(())
    }
}

/// Applies `GROUP BY DISTINCT`, for which neither the order nor the repeats of a set's keys count.
fn without_duplicates(mut sets: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    for set in &mut sets {
        set.sort_unstable();
        set.dedup();
    }
    sets.into_iter().unique().collect()
}

/// Whether an expression reads an aggregate, a window function or `GROUPING`.
fn reads_call_over_rows(expr: &Expr, scope: &Scope) -> bool {
    let read = columns_in(expr);
    scope.aggregates.iter().any(|(_, id)| read.contains(id))
        || scope.windows.iter().any(|(_, id)| read.contains(id))
        || scope.groupings.iter().any(|(_, id)| read.contains(id))
}

/// Pairs the expressions of keys with the columns that replace them. Of keys that are written
/// alike, the one that is first in the select list is taken.
fn keys_to_substitute<'a>(keys: &'a [Key], columns: &'a [Output]) -> Vec<(&'a Expr, &'a Output)> {
    let in_list_order = keys
        .iter()
        .zip(columns)
        .sorted_by_key(|(key, _)| key.item_index.unwrap_or(usize::MAX));
    let mut pairs = Vec::new();
    for (Key { value, .. }, output) in in_list_order.unique_by(|(key, _)| &key.value.expr) {
        let is_that_column = name_of(&value.expr) == Some(&output.id);
        if !value.is_literal() && !is_that_column {
            pairs.push((&value.expr, output));
        }
    }
    pairs
}

fn substitute(substitutions: &[Substitution], part: &Expr) -> Option<Expr> {
    let found = substitutions
        .iter()
        .find(|candidate| candidate.key == *part)?;
    Some(found.column.clone())
}

/// Lists the expressions of a query that are computed for groups, and not for rows.
fn computed_after_grouping<'a>(
    scope: &'a mut Scope,
    items: &'a mut [Item],
    having: Option<&'a mut Expr>,
) -> Vec<&'a mut Expr> {
    let mut exprs: Vec<_> = items.iter_mut().map(|item| &mut item.value.expr).collect();
    if let Some(having) = having {
        exprs.push(having);
    }
    exprs.extend(scope.windows.iter_mut().map(|(call, _)| call));
    exprs.extend(scope.drawn.iter_mut().map(|(value, _)| value));
    exprs.extend(scope.direct_arguments.iter_mut().map(|(value, _)| value));
    exprs.extend(scope.sets.iter_mut().flat_map(|call| &mut call.args));
    for subquery in &mut scope.subqueries {
        if let Some(guard) = &mut subquery.guard {
            exprs.push(guard);
        }
    }
    exprs
}
