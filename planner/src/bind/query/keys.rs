//! Binds the keys of `ORDER BY`, `GROUP BY` and `DISTINCT ON`.
//!
//! A key is the position or the name of an item of the select list, or else an expression.

use covey_sql::ast::{self, Distinct};
use covey_sql::error::{Result, bail};

use super::select_list::{Item, SelectList};
use crate::bind::Binder;
use crate::bind::expr::Typed;

/// A bound key.
///
/// Two items that are written alike are still two keys: each may be random, or NULL in other
/// grouping sets.
pub(super) struct Key {
    pub(super) value: Typed,
    /// The key's index in the select list, if it is there.
    pub(super) item_index: Option<usize>,
}

impl Key {
    /// An expression stands for the first item that is written like it.
    pub(super) fn of_value(value: Typed, items: &[Item]) -> Self {
        let item_index = index_of_value(&value, items);
        Self { value, item_index }
    }

    fn of_item(index: usize, items: &[Item]) -> Self {
        Self {
            value: items[index].value.clone(),
            item_index: Some(index),
        }
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.item_index == other.item_index && self.value.expr == other.value.expr
    }
}

/// The keys that sort the result of a `SELECT` and make it distinct, as indexes of its items.
pub(super) struct ResultKeys<'a> {
    pub(super) sort: Vec<usize>,
    /// The sort keys as they were written, with their directions.
    order_by: &'a [ast::SortKey],
    pub(super) distinct_on: Vec<usize>,
    /// Whether the query has a plain `DISTINCT`, whose keys are all the items.
    pub(super) is_distinct: bool,
}

impl ResultKeys<'_> {
    /// Gives the index of each sort key's item, and the key as it was written.
    pub(super) fn sort_keys(&self) -> impl Iterator<Item = (usize, &ast::SortKey)> {
        self.sort.iter().copied().zip(self.order_by)
    }
}

impl Binder<'_> {
    pub(super) fn key(&mut self, clause: &str, written: &ast::Expr, items: &[Item]) -> Result<Key> {
        if let Some(position) = position_in(clause, written)? {
            let index = index_at_position(clause, position, items)?;
            return Ok(Key::of_item(index, items));
        }
        if let Some(name) = written.unqualified_name()
            && let Some(index) = index_of_name(clause, name, items)?
        {
            return Ok(Key::of_item(index, items));
        }
        let value = self.expr(written)?;
        Ok(Key::of_value(value, items))
    }

    /// Binds `ORDER BY` and `DISTINCT ON`, and adds to the list the keys that it lacks.
    pub(super) fn result_keys<'a>(
        &mut self,
        select: &ast::Select,
        order_by: &'a [ast::SortKey],
        list: &mut SelectList,
    ) -> Result<ResultKeys<'a>> {
        let mut sort = Vec::new();
        for key in order_by {
            sort.push(self.key_index("ORDER BY", &key.value, list)?);
        }
        let mut distinct_on = Vec::new();
        if let Some(Distinct::On(keys)) = &select.distinct {
            for key in keys {
                distinct_on.push(self.key_index("DISTINCT ON", key, list)?);
            }
        }
        Ok(ResultKeys {
            sort,
            order_by,
            distinct_on,
            is_distinct: select.distinct == Some(Distinct::Rows),
        })
    }

    /// Finds a key among the items, or else adds it to them.
    fn key_index(
        &mut self,
        clause: &str,
        written: &ast::Expr,
        list: &mut SelectList,
    ) -> Result<usize> {
        let Key { value, item_index } = self.key(clause, written, list.shown())?;
        if let Some(index) = item_index.or_else(|| index_of_value(&value, &list.items)) {
            return Ok(index);
        }
        list.items.push(Item {
            name: "key".into(),
            value,
        });
        Ok(list.items.len() - 1)
    }
}

fn index_of_value(value: &Typed, items: &[Item]) -> Option<usize> {
    items
        .iter()
        .position(|item| item.value.expr == value.expr && item.value.sql_type == value.sql_type)
}

/// Several items may have the name, as long as they have the same value.
fn index_of_name(clause: &str, name: &str, items: &[Item]) -> Result<Option<usize>> {
    let Some(index) = items.iter().position(|item| item.name == name) else {
        return Ok(None);
    };
    let first = &items[index].value.expr;
    let mut namesakes = items.iter().filter(|item| item.name == name);
    if namesakes.any(|item| item.value.expr != *first) {
        bail!(AMBIGUOUS_COLUMN, "{clause} \"{name}\" is ambiguous");
    }
    Ok(Some(index))
}

/// Positions count from 1.
fn index_at_position(clause: &str, position: i32, items: &[Item]) -> Result<usize> {
    match usize::try_from(position) {
        Ok(position) if (1..=items.len()).contains(&position) => Ok(position - 1),
        _ => bail!(
            INVALID_COLUMN_REFERENCE,
            "{clause} position {position} is not in select list"
        ),
    }
}

/// Reads a key that is a constant as a position, and gives `None` for any other key.
fn position_in(clause: &str, key: &ast::Expr) -> Result<Option<i32>> {
    // Signs are part of a number.
    let mut unsigned = key;
    let mut sign = 1;
    while let ast::Expr::Prefix { operator, operand } = unsigned
        && operator == "-"
    {
        unsigned = operand;
        sign = -sign;
    }
    if let ast::Expr::Number(digits) = unsigned
        && let Ok(number) = digits.parse::<i32>()
    {
        return Ok(Some(number * sign));
    }
    let is_number = matches!(unsigned, ast::Expr::Number(_));
    let is_other_constant = matches!(
        key,
        ast::Expr::Null | ast::Expr::Boolean(_) | ast::Expr::String(_)
    );
    if is_number || is_other_constant {
        bail!(SYNTAX_ERROR, "non-integer constant in {clause}");
    }
    Ok(None)
}
