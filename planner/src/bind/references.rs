//! Resolves references to columns, searching from the innermost query outwards.

use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, lit};

use super::Binder;
use super::expr::Typed;
use super::scope::{Output, find_column, outer_reference};
use crate::plan::expr::{column, name_of};

type NamedValue = (String, Typed);

fn missing_table(table: &str) -> Error {
    SqlState::UNDEFINED_TABLE.error(format!("missing FROM-clause entry for table \"{table}\""))
}

impl Binder<'_> {
    /// `path` is a column's name, after those of its table and maybe its schema.
    pub(super) fn column_reference(&mut self, path: &[String]) -> Result<Typed> {
        let Some((name, qualifiers)) = path.split_last() else {
            return Err(Error::bug("an empty name"));
        };
        let innermost = self.scopes.last();
        let ignores_qualifiers = innermost.is_some_and(|scope| scope.ignores_qualifiers);
        let table = match qualifiers.last() {
            Some(table) if !ignores_qualifiers => table,
            _ => return self.unqualified_reference(name),
        };
        let (scope_index, columns) = self.relation_in_scope(table)?;
        if let Some(output) = find_column(columns, name)?.cloned() {
            return Ok(self.reference_to(&output, scope_index));
        }
        match self.hidden_column(name, columns) {
            Some(value) => Ok(value),
            None => bail!(UNDEFINED_COLUMN, "column {} does not exist", path.join(".")),
        }
    }

    /// A name that no column has may stand for a relation's whole row, or for a hidden column.
    fn unqualified_reference(&mut self, name: &str) -> Result<Typed> {
        for scope_index in (0..self.scopes.len()).rev() {
            let columns = &self.scopes[scope_index].namespace.columns;
            if let Some(output) = find_column(columns, name)?.cloned() {
                return Ok(self.reference_to(&output, scope_index));
            }
            self.past_names.note_missing(name, columns);
        }
        if self.relation_in_scope(name).is_ok() {
            return self.whole_row(name);
        }
        if let Some(innermost) = self.scopes.last()
            && let [(_, columns)] = &innermost.namespace.relations[..]
            && let Some(value) = self.hidden_column(name, columns)
        {
            return Ok(value);
        }
        bail!(UNDEFINED_COLUMN, "column \"{name}\" does not exist")
    }

    /// Finds the innermost relation of this name. Gives the index of its scope, and its columns.
    fn relation_in_scope(&self, table: &str) -> Result<(usize, &[Output])> {
        for (scope_index, scope) in self.scopes.iter().enumerate().rev() {
            if let Some(columns) = scope.namespace.relation(table) {
                return Ok((scope_index, columns));
            }
        }
        Err(missing_table(table))
    }

    /// Finds a hidden column of the relation that has these columns. The only one is `tableoid`.
    fn hidden_column(&self, name: &str, columns: &[Output]) -> Option<Typed> {
        if name != "tableoid" {
            return None;
        }
        let origin = self.columns.origins.get(&columns.first()?.id)?;
        let oid = lit(i64::from(origin.relation_oid));
        Some(Typed::new(oid, SqlType::Oid))
    }

    /// Gives the values that `table.*` stands for, and the ids of those columns.
    pub(super) fn all_columns(&mut self, table: &str) -> Result<(Vec<NamedValue>, Vec<String>)> {
        let (scope_index, columns) = self.relation_in_scope(table)?;
        let columns = columns.to_vec();
        // Even a relation with no columns counts as referred to.
        self.scopes[scope_index].reference_count += 1;
        let mut values = Vec::new();
        let mut ids = Vec::new();
        for output in columns {
            let value = self.reference_to(&output, scope_index);
            values.push((output.name, value));
            ids.push(output.id);
        }
        Ok((values, ids))
    }

    /// Gives the value of a column of the scope at this index, and notes that it is used.
    fn reference_to(&mut self, output: &Output, scope_index: usize) -> Typed {
        self.scopes[scope_index].reference_count += 1;
        self.note_column_use(&output.id);
        let is_outer = scope_index + 1 < self.scopes.len();
        let expr = if is_outer {
            outer_reference(&output.id, output.sql_type)
        } else {
            column(&output.id)
        };
        Typed::new(expr, output.sql_type)
    }

    /// Notes that the statement reads a column, if the value is just a column.
    pub(super) fn note_use(&mut self, value: &Expr) {
        if let Some(id) = name_of(value) {
            self.note_column_use(id);
        }
    }

    fn note_column_use(&mut self, id: &str) {
        self.text_record.note_use(id);
        self.target_columns.note_use(id);
        self.past_names.note_use(id);
    }
}
