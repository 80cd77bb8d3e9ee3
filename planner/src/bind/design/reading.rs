//! Finds a projection by its name, and binds a query's read of it.

use std::sync::Arc;

use covey_sql::ast::ObjectName;
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Computed, Shape, StoredSql, Table};
use covey_storage::ids::ObjectId;
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::logical_expr::Expr;

use super::derivation::key_positions;
use crate::bind::expr::Typed;
use crate::bind::scan::Nullability;
use crate::bind::{Binder, Bound, Context};
use crate::plan::expr::{aggregate_call, column};
use crate::plan::{Alternative, build};

impl Context<'_> {
    /// Finds a projection's table, and its whole name. A buddy may be named without its suffix.
    pub fn find_projection(self, name: &ObjectName) -> Result<Option<(Arc<Table>, String)>> {
        let (schemas, name) = self.schemas_for(name)?;
        let buddy_name = format!("{name}_b0");
        for candidate in [name, buddy_name] {
            for &schema in &schemas {
                if let Some(table) = self.projection_owner(schema, &candidate) {
                    return Ok(Some((table, candidate)));
                }
            }
        }
        Ok(None)
    }

    /// Finds the table of a schema that has a projection of this name.
    pub fn projection_owner(self, schema: ObjectId, name: &str) -> Option<Arc<Table>> {
        let objects = self.catalog.objects().using_name_in(schema, name);
        for table in objects.filter_map(|object| self.catalog.table(object.id)) {
            let mut projections = table.definition.projections();
            if projections.any(|projection| projection.name == name) {
                return Some(table.clone());
            }
        }
        None
    }
}

/// Gives a table's columns the names that they have in its superprojection.
fn as_superprojection(table: &Table, mut bound: Bound) -> Bound {
    let names = &table.definition.superprojection.column_names;
    for (output, column) in bound.columns.iter_mut().zip(&table.definition.columns) {
        output.name = names.get(&column.id).unwrap_or(&column.name).clone();
    }
    bound
}

/// Has an aggregate projection show one group for numerics that differ only in scale, which it
/// stores apart. Each such key becomes the least of its forms. Gives the keys to group by instead.
fn join_groups_across_scales(alternative: &mut Alternative) -> Vec<Expr> {
    let mut keys = Vec::new();
    if alternative.derived.shape != Shape::Groups {
        return keys;
    }
    for position in key_positions(alternative, SqlType::is_variable_numeric) {
        let stored = &alternative.rows.definition.columns[position];
        let value = alternative.values[position].clone();
        keys.push(Typed::new(value.clone(), stored.sql_type).key());
        alternative.values[position] = aggregate_call(min_udaf(), vec![value]);
        let as_aggregate = Computed {
            formula: StoredSql::default(),
            sql_type: stored.sql_type,
            is_aggregate: true,
            is_hidden: false,
        };
        alternative.derived.computed.insert(stored.id, as_aggregate);
    }
    keys
}

impl Binder<'_> {
    /// Reads a projection as a view of its table would be read. The planner then chooses where the
    /// rows come from.
    pub(in crate::bind) fn projection_rows(
        &mut self,
        table: &Arc<Table>,
        name: &str,
    ) -> Result<Bound> {
        let bound = self.table_rows(table, Nullability::Declared)?;
        let mut projections = self.context.catalog.derived(table);
        let found = projections.find(|(derived, _)| derived.projection.name == name);
        let Some((derived, rows)) = found else {
            return Ok(as_superprojection(table, bound));
        };
        let mut alternative = self.alternative(table, derived, rows.clone(), &bound.columns)?;
        let keys = join_groups_across_scales(&mut alternative);
        let plan = alternative.over(bound.plan, keys, &self.names)?;
        let mut values = Vec::new();
        for (stored, id) in rows.definition.columns.iter().zip(build::names_of(&plan)) {
            if !derived.is_hidden(stored.id) {
                let value = Typed::new(column(id), stored.sql_type);
                values.push((stored.name.clone(), value));
            }
        }
        let (exprs, columns) = self.name_all(values);
        let plan = build::project(plan, exprs)?;
        Ok(Bound { plan, columns })
    }
}
