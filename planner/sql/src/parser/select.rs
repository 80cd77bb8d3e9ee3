//! The clauses of one `SELECT`.

use super::Parser;
use super::define::Persistence;
use crate::ast::{Distinct, Expr, GroupingElement, NewName, Select, SelectItem};
use crate::error::Result;

/// What may follow an entry of a select list. None of these words can be a label without `AS`.
const AFTER_ITEM: [&str; 21] = [
    ",",
    ")",
    "CREATE",
    "EXCEPT",
    "FETCH",
    "FOR",
    "FROM",
    "GRANT",
    "GROUP",
    "HAVING",
    "INTERSECT",
    "INTO",
    "LIMIT",
    "OFFSET",
    "ON",
    "ORDER",
    "RETURNING",
    "UNION",
    "WHERE",
    "WINDOW",
    "WITH",
];

impl Parser<'_> {
    /// Whether an entry of a select list could end after so many more tokens.
    pub(super) fn ends_item(&self, count: usize) -> bool {
        self.ends_after(count) || self.peek_ahead(count).is_any(&AFTER_ITEM)
    }

    /// Reads what follows `SELECT`.
    pub(super) fn select(&mut self) -> Result<Select> {
        let mut select = Select::default();
        if self.accept("DISTINCT ON") {
            select.distinct = Some(Distinct::On(self.parenthesized_list(Self::expr)?));
        } else if self.accept("DISTINCT") {
            select.distinct = Some(Distinct::Rows);
        } else {
            self.accept("ALL");
        }
        if select.distinct.is_some() || !self.ends_item(0) {
            select.items = self.list(Self::select_item)?;
        }
        select.into = self.clause("INTO", Self::new_table_for_select)?;
        select.from = self.list_clause("FROM", Self::joined_tables)?;
        select.condition = self.clause("WHERE", Self::expr)?;
        if self.accept("GROUP BY") {
            select.has_distinct_sets = self.accept_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
            select.group_by = self.list(Self::grouping_element)?;
        }
        select.having = self.clause("HAVING", Self::expr)?;
        select.windows = self.list_clause("WINDOW", Self::named_window)?;
        Ok(select)
    }

    pub(super) fn select_item(&mut self) -> Result<SelectItem> {
        if self.accept("*") {
            return Ok(SelectItem::Wildcard);
        }
        let value = self.select_item_expr()?;
        let alias = self.column_label()?;
        Ok(SelectItem::Value { value, alias })
    }

    pub(super) fn column_label(&mut self) -> Result<Option<String>> {
        if self.accept("AS") || self.at_bare_label() && !self.at_segmentation() {
            return self.label().map(Some);
        }
        Ok(None)
    }

    /// Reads what follows `INTO`, where a word such as `temp` may also be the table's name.
    fn new_table_for_select(&mut self) -> Result<NewName> {
        let mut persistence = Persistence::Permanent;
        if self.is_name_ahead(1) || self.peek_ahead(1).is("TABLE") {
            persistence = self.persistence();
        }
        self.accept("TABLE");
        Ok(NewName {
            name: self.relation_name()?,
            is_temporary: persistence == Persistence::Temporary,
            if_not_exists: false,
        })
    }

    /// Reads one key, or several in parentheses. `ROW(…)` is one, so it is put in a row of its
    /// own.
    fn grouping_keys(&mut self) -> Result<Expr> {
        let has_keyword = self.at("ROW (");
        Ok(match self.expr()? {
            row @ Expr::Row(_) if has_keyword => Expr::Row(vec![row]),
            keys => keys,
        })
    }

    fn grouping_element(&mut self) -> Result<GroupingElement> {
        if self.accept("( )") {
            return Ok(GroupingElement::Key(Expr::Row(Vec::new())));
        }
        if self.accept("GROUPING SETS") {
            let sets = self.parenthesized_list(|parser| parser.nested(Self::grouping_element))?;
            return Ok(GroupingElement::Sets(sets));
        }
        let Some(opening) = self.accept_any(&["ROLLUP (", "CUBE ("]) else {
            return self.grouping_keys().map(GroupingElement::Key);
        };
        let keys = self.list(Self::grouping_keys)?;
        self.expect(")")?;
        Ok(if opening == "CUBE (" {
            GroupingElement::Cube(keys)
        } else {
            GroupingElement::Rollup(keys)
        })
    }
}
