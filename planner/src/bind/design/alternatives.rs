//! Tells the scan of a table about its partitions, and about the projections that could stand in
//! for it.

use std::sync::Arc;

use covey_sql::error::{Error, Result};
use covey_storage::catalog::{Catalog, Derived, Shape, Table};
use covey_storage::ids::ColumnId;

use super::{Format1Keys, has_outdated_partitions};
use crate::bind::expr::Typed;
use crate::bind::scope::Output;
use crate::bind::{Binder, Bound};
use crate::plan::{Alternative, Leaf};

/// Makes a table that could keep a projection's rows, and has none.
pub(super) fn empty_rows(table: &Table, derived: &Derived) -> Arc<Table> {
    let definition = derived.definition(&table.definition);
    Arc::new(Table::new(derived.id, definition.into()))
}

/// Whether the partition key of each of a table's containers is what `key` gives for its rows.
fn can_prune(table: &Table, key: &Typed, catalog: &Catalog) -> Result<bool> {
    let is_readable = Format1Keys::of(table, key.sql_type, catalog) != Format1Keys::Unreadable;
    Ok(is_readable && !has_outdated_partitions(table, catalog)?)
}

impl Binder<'_> {
    /// Gives the leaf of a table its alternatives, and the expression that partitions its rows.
    pub(in crate::bind) fn with_design(
        &mut self,
        table: &Table,
        bound: Bound,
        alternatives: Vec<Alternative>,
    ) -> Result<Bound> {
        let catalog = self.context.catalog;
        // An expression that an older release stored may fail to bind. Nothing is pruned then.
        let partition = match self.partition_of(table, &bound.columns) {
            Ok(Some(value)) if can_prune(table, &value, catalog)? => Some(value.expr),
            _ => None,
        };
        let leaf = Leaf::of(&bound.plan).ok_or_else(|| Error::bug("a table has no leaf"))?;
        let leaf = Leaf {
            partition,
            alternatives: alternatives.into(),
            ..leaf.clone()
        };
        Ok(Bound {
            plan: leaf.into_plan(),
            columns: bound.columns,
        })
    }

    /// Binds the projections, real and hypothetical, that could stand in for a table. The `outputs`
    /// hold the values of the table's columns.
    ///
    /// An expression that an older release stored may fail to bind. The table is then read without
    /// the help of that projection.
    pub(in crate::bind) fn alternatives(
        &mut self,
        table: &Table,
        outputs: &[Output],
    ) -> Vec<Alternative> {
        let mut alternatives = Vec::new();
        for (derived, rows) in self.context.catalog.readable(table, self.context.epoch) {
            if let Ok(alternative) = self.alternative(table, derived, rows.clone(), outputs) {
                alternatives.push(alternative);
            }
        }
        for hypothetical in self.assumptions.hypothetical_projections {
            if hypothetical.anchor != table.id {
                continue;
            }
            let derived = &hypothetical.derived;
            let rows = empty_rows(table, derived);
            if let Ok(mut alternative) = self.alternative(table, derived, rows, outputs) {
                alternative.row_count = hypothetical.row_count;
                alternatives.push(alternative);
            }
        }
        alternatives
    }

    /// Binds a projection over the `outputs`, which hold the values of its table's columns.
    pub(super) fn alternative(
        &mut self,
        table: &Table,
        derived: &Derived,
        rows: Arc<Table>,
        outputs: &[Output],
    ) -> Result<Alternative> {
        let mut values = Vec::new();
        for &id in &derived.columns {
            values.push(self.projected_value(table, derived, id, outputs)?);
        }
        let key_for = |id: ColumnId| {
            let position = derived.columns.iter().position(|&column| column == id)?;
            Some(values[position].clone().key())
        };
        let key_ids = derived.group_keys().unwrap_or_default();
        let keys = key_ids.into_iter().filter_map(key_for).collect();
        let mut sort_keys = Vec::new();
        if let Shape::FirstRows { order, .. } = &derived.shape {
            for &(id, is_ascending, has_nulls_first) in order {
                if let Some(key) = key_for(id) {
                    sort_keys.push(key.sort(is_ascending, has_nulls_first));
                }
            }
        }
        Ok(Alternative {
            keys,
            order: sort_keys,
            values: values.into_iter().map(|value| value.expr).collect(),
            derived: derived.clone(),
            row_count: rows.row_count() as f64,
            rows,
        })
    }

    /// Binds the value of one column of a projection.
    fn projected_value(
        &mut self,
        table: &Table,
        derived: &Derived,
        id: ColumnId,
        outputs: &[Output],
    ) -> Result<Typed> {
        let columns = &table.definition.columns;
        if let Some(computed) = derived.computed.get(&id) {
            return self.computed_value(&computed.formula, columns, outputs);
        }
        match columns.iter().position(|column| column.id == id) {
            Some(position) => Ok(outputs[position].typed()),
            None => Err(Error::bug("a projection has a column that its table lacks")),
        }
    }
}
