//! Binds the select list: its expressions, its wildcards and the names of its columns.

use covey_sql::ast::{self, SelectItem};
use covey_sql::error::{Result, bail};

use crate::bind::Binder;
use crate::bind::expr::{Typed, label};
use crate::bind::scope::Output;

const MAX_RESULT_COLUMNS: usize = 1664;

/// An entry of the select list.
pub(super) struct Item {
    pub(super) name: String,
    pub(super) value: Typed,
}

impl Item {
    pub(super) fn of_column(column: &Output) -> Self {
        Self {
            name: column.name.clone(),
            value: column.typed(),
        }
    }
}

/// The items that the user wrote, followed by the keys that are not among them.
pub(super) struct SelectList {
    pub(super) items: Vec<Item>,
    /// How many of the items the user wrote. Only those are in the result.
    pub(super) shown_count: usize,
}

impl SelectList {
    pub(super) fn shown(&self) -> &[Item] {
        &self.items[..self.shown_count]
    }
}

impl Binder<'_> {
    pub(super) fn select_list(&mut self, select: &ast::Select) -> Result<SelectList> {
        let items: Vec<_> = self
            .select_items(&select.items, select.from.is_empty())?
            .into_iter()
            .map(|(name, value)| Item { name, value })
            .collect();
        Ok(SelectList {
            shown_count: items.len(),
            items,
        })
    }

    /// Binds the list of a `SELECT` or of `RETURNING`, and gives each column's name and value.
    pub(in crate::bind) fn select_items(
        &mut self,
        list: &[SelectItem],
        has_no_tables: bool,
    ) -> Result<Vec<(String, Typed)>> {
        let mut items = Vec::new();
        for item in list {
            if has_no_tables && matches!(item, SelectItem::Wildcard) {
                bail!(
                    SYNTAX_ERROR,
                    "SELECT * with no tables specified is not valid"
                );
            }
            items.extend(self.columns_of_item(item)?);
            if items.len() > MAX_RESULT_COLUMNS {
                bail!(
                    TOO_MANY_COLUMNS,
                    "target lists can have at most {MAX_RESULT_COLUMNS} entries"
                );
            }
        }
        for (_, value) in &items {
            self.note_use(&value.expr);
        }
        Ok(items)
    }

    fn columns_of_item(&mut self, item: &SelectItem) -> Result<Vec<(String, Typed)>> {
        let SelectItem::Value { value, alias } = item else {
            let columns = self.scope().namespace.columns.iter();
            let items = columns.map(|column| (column.name.clone(), column.typed()));
            return Ok(items.collect());
        };
        match value {
            ast::Expr::AllColumns(table) => {
                let (columns, _) = self.all_columns(table.last())?;
                Ok(columns)
            }
            ast::Expr::AllFields(row) => self.all_fields(row),
            _ => {
                let bound = self.expr(value)?;
                let name = alias.clone().unwrap_or_else(|| label(value));
                Ok(vec![(name, bound)])
            }
        }
    }
}
