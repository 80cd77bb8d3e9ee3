//! Makes the leaves of a plan, which scan a table or a virtual table. They check no privileges.

use std::sync::Arc;

use arrow::datatypes::Field;
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Table};

use super::scope::Output;
use super::{Binder, Bound, SystemTable, VirtualTable};
use crate::plan::{Leaf, Source, Step};

/// Which of a table's columns may hold NULL.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nullability {
    /// A column's `NOT NULL` holds, unless the statement reads the past.
    Declared,
    /// Any column may hold NULL, since the rows may be older than the table's definition.
    Any,
}

/// The hidden columns that say where a row is stored.
#[derive(Clone)]
pub(super) struct Locators {
    pub(super) container: Output,
    pub(super) row_id: Output,
}

/// A step that reads a virtual table.
#[derive(Clone)]
pub(super) struct VirtualStep {
    index: usize,
    columns: Vec<(String, SqlType)>,
}

impl Binder<'_> {
    /// Scans a table, for which one of its projections may later stand in.
    pub(super) fn table_rows(
        &mut self,
        table: &Arc<Table>,
        nullability: Nullability,
    ) -> Result<Bound> {
        let bound = self.table_leaf(table, &[], nullability)?;
        let alternatives = self.alternatives(table, &bound.columns);
        self.with_design(table, bound, alternatives)
    }

    /// Scans the table itself, since no projection has its rows' locators.
    pub(super) fn located_rows(
        &mut self,
        table: &Arc<Table>,
        nullability: Nullability,
    ) -> Result<(Bound, Locators)> {
        let bound = self.table_leaf(table, Column::locators(), nullability)?;
        let mut bound = self.with_design(table, bound, Vec::new())?;
        let hidden = bound.columns.split_off(table.definition.columns.len());
        let locators = Locators {
            container: hidden[0].clone(),
            row_id: hidden[1].clone(),
        };
        Ok((bound, locators))
    }

    /// Makes a leaf that has the table's columns, and then the hidden ones.
    fn table_leaf(
        &mut self,
        table: &Arc<Table>,
        hidden: &[Column],
        nullability: Nullability,
    ) -> Result<Bound> {
        self.reads.all.insert(table.id);
        if self.mode().is_locking {
            self.reads.locked.insert(table.id);
        }
        // Rows of the past may be older than a column's NOT NULL.
        let are_all_nullable = self.context.is_past || nullability == Nullability::Any;
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for column in table.definition.columns.iter().chain(hidden) {
            let output = self.new_column(&column.name, column.sql_type);
            let is_nullable = are_all_nullable || !column.not_null;
            fields.push(Field::new(&output.id, column.sql_type.arrow(), is_nullable));
            columns.push(output);
        }
        self.note_table_origins(table, &columns);
        let plan = Leaf::plan(Source::Table(table.clone()), fields)?;
        Ok(Bound { plan, columns })
    }

    /// Scans a system table that is not a view. A query's scans of one table of `pg_catalog` share
    /// a step.
    pub(super) fn system_table_rows(&mut self, table: &'static dyn SystemTable) -> Result<Bound> {
        self.reads.has_system = true;
        if let Some(oid) = table.oid()
            && let Some(step) = self.system_steps.get(&oid).cloned()
        {
            return self.virtual_leaf(&step);
        }
        let opened = table.open(self.caller())?;
        let step = self.virtual_step(opened);
        if let Some(oid) = table.oid() {
            self.system_steps.insert(oid, step.clone());
        }
        self.virtual_leaf(&step)
    }

    pub(super) fn virtual_step(&mut self, table: VirtualTable) -> VirtualStep {
        VirtualStep {
            index: self.steps.add(Step::Virtual(table.source)),
            columns: table.columns,
        }
    }

    pub(super) fn virtual_leaf(&mut self, step: &VirtualStep) -> Result<Bound> {
        let mut fields = Vec::new();
        let mut columns = Vec::new();
        for (name, sql_type) in &step.columns {
            let output = self.new_column(name, *sql_type);
            fields.push(Field::new(&output.id, sql_type.arrow(), true));
            columns.push(output);
        }
        let plan = Leaf::plan(Source::Step(step.index), fields)?;
        Ok(Bound { plan, columns })
    }
}
