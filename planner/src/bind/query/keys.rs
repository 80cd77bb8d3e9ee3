//! The keys of `ORDER BY`, `GROUP BY` and `DISTINCT ON`: an item's position or name, or else an expression.

use covey_sql::ast;
use covey_sql::error::{Result, bail};

use super::select::Item;
use crate::bind::Binder;
use crate::bind::expr::Typed;

/// Two items that are written alike are still two keys: each may be random, or NULL in other grouping sets.
pub(super) struct Key {
    pub(super) value: Typed,
    /// Its place in the select list, if it is there.
    pub(super) item: Option<usize>,
}

impl Key {
    /// An expression stands for the first item that is written like it.
    pub(super) fn of(value: Typed, items: &[Item]) -> Self {
        let item = items
            .iter()
            .position(|(_, item)| item.expr == value.expr && item.sql_type == value.sql_type);
        Self { value, item }
    }

    fn at(place: usize, items: &[Item]) -> Self {
        Self {
            value: items[place].1.clone(),
            item: Some(place),
        }
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.item == other.item && self.value.expr == other.value.expr
    }
}

impl Binder<'_> {
    pub(super) fn key(&mut self, clause: &str, written: &ast::Expr, items: &[Item]) -> Result<Key> {
        if let Some(position) = position_in(clause, written)? {
            return match usize::try_from(position) {
                Ok(position) if (1..=items.len()).contains(&position) => {
                    Ok(Key::at(position - 1, items))
                }
                _ => bail!(
                    INVALID_COLUMN_REFERENCE,
                    "{clause} position {position} is not in select list"
                ),
            };
        }
        if let Some(name) = written.unqualified_name()
            && let Some(place) = items.iter().position(|(own, _)| *own == name)
        {
            if items
                .iter()
                .any(|(own, other)| *own == name && other.expr != items[place].1.expr)
            {
                bail!(AMBIGUOUS_COLUMN, "{clause} \"{name}\" is ambiguous");
            }
            return Ok(Key::at(place, items));
        }
        Ok(Key::of(self.expr(written)?, items))
    }

    /// The keys' places among the items, to which it adds those that are missing. The user wrote the first `shown_count`.
    pub(super) fn key_places<'e>(
        &mut self,
        clause: &str,
        keys: impl IntoIterator<Item = &'e ast::Expr>,
        items: &mut Vec<Item>,
        shown_count: usize,
    ) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for written in keys {
            let mut key = self.key(clause, written, &items[..shown_count])?;
            if key.item.is_none() {
                key = Key::of(key.value, items);
            }
            places.push(key.item.unwrap_or(items.len()));
            if key.item.is_none() {
                items.push(("key".into(), key.value));
            }
        }
        Ok(places)
    }
}

/// `None` unless the key is a constant.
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
    match (key, unsigned) {
        (_, ast::Expr::Number(digits)) if let Ok(number) = digits.parse::<i32>() => {
            Ok(Some(number * sign))
        }
        (_, ast::Expr::Number(_))
        | (ast::Expr::Null | ast::Expr::Boolean(_) | ast::Expr::String(_), _) => {
            bail!(SYNTAX_ERROR, "non-integer constant in {clause}")
        }
        _ => Ok(None),
    }
}
