//! Makes the columns of a plan, and keeps what is known about each.

use std::collections::{HashMap, HashSet};

use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Table};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::expr::Typed;
use super::scope::Output;
use super::{Binder, ResultColumn};
use crate::plan::expr::name_of;

/// What is known about the plan's columns, by their ids.
#[derive(Default)]
pub(super) struct ColumnFacts {
    pub(super) types: HashMap<String, SqlType>,
    /// A column has an origin if it holds a relation's column unchanged.
    pub(super) origins: HashMap<String, Origin>,
    /// Each read of a table that has a primary key is listed here.
    pub(super) primary_keys: Vec<PrimaryKey>,
    /// The columns that an outer join may have filled with NULL.
    pub(super) null_extended: HashSet<String>,
    /// The columns of functions in `FROM` that are also what the function's alias means.
    pub(super) lone_values: HashSet<String>,
}

/// A relation's column, as `pg_attribute` identifies it.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) relation_oid: u32,
    column_number: i16,
}

/// The primary key of one read of a table.
pub(super) struct PrimaryKey {
    pub(super) key_ids: Vec<String>,
    /// The key determines all of the table's columns.
    pub(super) determined: Vec<Output>,
}

impl Binder<'_> {
    pub(super) fn new_column(&mut self, name: &str, sql_type: SqlType) -> Output {
        let id = self.names.fresh(name);
        self.columns.types.insert(id.clone(), sql_type);
        Output {
            name: name.to_owned(),
            id,
            sql_type,
            untyped: None,
        }
    }

    /// Makes a column of the plan for each of a table's columns.
    pub(super) fn outputs_for(&mut self, columns: &[Column]) -> Vec<Output> {
        columns
            .iter()
            .map(|column| self.new_column(&column.name, column.sql_type))
            .collect()
    }

    /// Makes a column for each value. Gives the expressions of a projection, and its columns.
    pub(super) fn name_all(
        &mut self,
        values: impl IntoIterator<Item = (String, Typed)>,
    ) -> (Vec<Expr>, Vec<Output>) {
        let mut exprs = Vec::new();
        let mut outputs = Vec::new();
        for (name, value) in values {
            let mut output = self.new_column(&name, value.sql_type);
            output.untyped = value.untyped;
            if let Some(source) = name_of(&value.expr)
                && let Some(&origin) = self.columns.origins.get(source)
            {
                self.columns.origins.insert(output.id.clone(), origin);
            }
            exprs.push(value.expr.alias(&output.id));
            outputs.push(output);
        }
        (exprs, outputs)
    }

    /// Notes that the outputs hold the columns of a relation, which have these ids.
    pub(super) fn note_origins(
        &mut self,
        relation_oid: u32,
        outputs: &[Output],
        ids: impl Iterator<Item = ColumnId>,
    ) {
        for (output, ColumnId(number)) in outputs.iter().zip(ids) {
            let origin = Origin {
                relation_oid,
                column_number: number as i16,
            };
            self.columns.origins.insert(output.id.clone(), origin);
        }
    }

    /// Notes that the first of the outputs hold the columns of the table.
    pub(super) fn note_table_origins(&mut self, table: &Table, outputs: &[Output]) {
        let object = self.context.catalog.objects().get(table.id);
        let oid = object.map_or(0, |object| object.oid);
        let ids = table.definition.columns.iter().map(|column| column.id);
        self.note_origins(oid, outputs, ids);
    }

    pub(super) fn result_columns(&self, outputs: &[Output]) -> Vec<ResultColumn> {
        let mut columns = Vec::new();
        for output in outputs {
            let origin = self.columns.origins.get(&output.id);
            columns.push(ResultColumn {
                name: output.name.clone(),
                sql_type: output.sql_type,
                origin: origin.map(|origin| (origin.relation_oid, origin.column_number)),
            });
        }
        columns
    }
}

/// Finds the positions of the named columns, or of all the columns if none are named.
pub fn column_positions<'c>(
    table: &str,
    columns: impl Iterator<Item = &'c String> + Clone,
    names: &[String],
) -> Result<Vec<usize>> {
    if names.is_empty() {
        return Ok((0..columns.count()).collect());
    }
    if let Some(name) = names.iter().duplicates().next() {
        bail!(
            DUPLICATE_COLUMN,
            "column \"{name}\" specified more than once"
        );
    }
    let mut positions = Vec::new();
    for name in names {
        let Some(position) = columns.clone().position(|column| column == name) else {
            bail!(
                UNDEFINED_COLUMN,
                "column \"{name}\" of relation \"{table}\" does not exist"
            );
        };
        positions.push(position);
    }
    Ok(positions)
}
