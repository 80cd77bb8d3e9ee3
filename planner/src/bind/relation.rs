//! The rows of a named relation: a table, a view, a sequence or a system table.

use std::sync::Arc;

use arrow::datatypes::Field;
use covey_storage::catalog::{Column, Object, ObjectKind, Table, View};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::lit;
use sqlparser::ast::ObjectName;

use super::expr::Typed;
use super::scope::Output;
use super::{Binder, Bound, Relation, ResultColumn};
use crate::error::{Error, Result};
use crate::plan::{Leaf, Source, Step, build};
use crate::sql::{name_parts, parse_query};
use crate::types::SqlType;

impl Binder<'_> {
    pub(super) fn relation(&mut self, name: &ObjectName) -> Result<Bound> {
        if let [unqualified] = &name_parts(name)[..]
            && let Some(bound) = self.cte_reference(unqualified)?
        {
            return Ok(bound);
        }
        match self.look_up(name)? {
            Relation::System(table) => {
                let source = Source::Step(self.steps.add(Step::System(table)));
                self.leaf(source, table.columns.iter().map(|&(name, sql_type)| (name, sql_type, true)))
            }
            Relation::Own(object) => {
                let bound = self.rows_of(&object)?;
                let ids = match &object.kind {
                    ObjectKind::Table(table) => table.columns.iter().map(|column| column.id).collect(),
                    _ => (1..).map(ColumnId).take(bound.columns.len()).collect(),
                };
                self.as_named(name, bound, ids)
            }
        }
    }

    pub(crate) fn columns_of(&mut self, relation: &Object) -> Result<Vec<ResultColumn>> {
        Ok(self.rows_of(relation)?.columns.iter().map(Output::described).collect())
    }

    fn rows_of(&mut self, object: &Object) -> Result<Bound> {
        let catalog = self.context.catalog;
        match (&object.kind, catalog.table(object.id), catalog.sequence_state(object.id)) {
            (ObjectKind::View(view), ..) => self.view(view),
            (_, Some(table), _) => self.table_rows(table, &[]),
            (_, _, Some(state)) => {
                let number = |value: i64| Typed::new(lit(value), SqlType::BigInt);
                let values = [
                    ("last_value", number(state.last_value)),
                    ("log_cnt", number(0)),
                    ("is_called", Typed::boolean(lit(state.is_called))),
                ];
                let (exprs, columns) = self.name_all(values.map(|(name, value)| (name.into(), value)));
                Ok(Bound { plan: build::project(build::one_row(), exprs)?, columns })
            }
            _ => Err(Error::bug(format_args!("\"{}\" has no rows", object.name))),
        }
    }

    /// Its columns, and then the `hidden` ones.
    pub(super) fn table_rows(&mut self, table: &Arc<Table>, hidden: &[Column]) -> Result<Bound> {
        self.reads.all.insert(table.id);
        self.reads.locked.extend(self.reads.is_locking.then_some(table.id));
        // Rows of the past may be older than a column's NOT NULL.
        let (columns, is_past) = (table.definition.columns.iter().chain(hidden), self.context.is_past);
        self.leaf(
            Source::Table(table.clone()),
            columns.map(|column| (column.name.as_str(), column.sql_type, is_past || !column.not_null)),
        )
    }

    /// Each column is given as its name, its type, and whether it may be NULL.
    fn leaf<'n>(&mut self, source: Source, columns: impl Iterator<Item = (&'n str, SqlType, bool)>) -> Result<Bound> {
        let add = |(name, sql_type, is_nullable)| {
            let output = self.new_column(name, sql_type);
            (Field::new(&output.id, sql_type.arrow(), is_nullable), output)
        };
        let (fields, columns) = columns.map(add).unzip();
        Ok(Bound { plan: Leaf::plan(source, fields)?, columns })
    }

    fn view(&mut self, view: &View) -> Result<Bound> {
        let query = parse_query(&view.query.text)?;
        let mut bound = self.in_stored(&view.query, |binder| binder.query(&query))?;
        bound.columns.iter_mut().zip(&view.columns).for_each(|(column, name)| column.name = name.clone());
        Ok(bound)
    }
}
