//! Binds the statements that read or add rows.

use std::sync::Arc;

use covey_storage::catalog::{Column, TableDefinition};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use sqlparser::ast::{self, ObjectName, SetExpr};

use super::expr::Typed;
use super::expr::coerce::Strength;
use super::{Binder, Bound, ResultColumn, resolve_relation};
use crate::error::{Error, Result, SqlState, bail};
use crate::plan::expr::column;
use crate::plan::{Query, build};
use crate::sql::name_parts;

pub(crate) struct Select {
    /// Its plan has exactly the result's columns.
    pub(crate) query: Query,
    pub(crate) columns: Vec<ResultColumn>,
}

pub(crate) struct Insertion {
    pub(crate) table: Arc<TableDefinition>,
    /// Its plan has exactly the table's columns.
    pub(crate) query: Query,
}

impl Binder<'_> {
    pub(crate) fn select_statement(&mut self, query: &ast::Query) -> Result<Select> {
        let bound = self.query(query)?;
        self.result(bound)
    }

    /// Some columns of a table, or all if none are named.
    pub(crate) fn select_columns(&mut self, table: &ObjectName, names: &[String]) -> Result<Select> {
        let Bound { plan, columns } = self.relation(table)?;
        let own: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        let places = places_of(&name_parts(table).join("."), &own, names)?;
        self.result(Bound { plan, columns: places.into_iter().map(|place| columns[place].clone()).collect() })
    }

    fn result(&mut self, Bound { plan, columns }: Bound) -> Result<Select> {
        let plan = build::project(plan, columns.iter().map(|output| column(&output.id)))?;
        let columns =
            columns.into_iter().map(|output| ResultColumn { name: output.name, sql_type: output.sql_type }).collect();
        Ok(Select { query: self.finish(plan), columns })
    }

    /// The table, and the places of the named columns in it: all of them if none are named.
    pub(crate) fn target(&self, table: &ObjectName, names: &[String]) -> Result<(Arc<TableDefinition>, Vec<usize>)> {
        let table = resolve_relation(self.context, table)?.into_table()?.definition.clone();
        let places = places_of(
            &table.name,
            &table.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>(),
            names,
        )?;
        Ok((table, places))
    }

    pub(crate) fn insert(&mut self, insert: &ast::Insert) -> Result<Insertion> {
        if insert.on.is_some() || insert.returning.is_some() {
            return Err(Error::unsupported(if insert.on.is_some() { "ON CONFLICT" } else { "RETURNING" }));
        }
        let (ast::TableObject::TableName(name), None, false, false) =
            (&insert.table, insert.or, insert.ignore, insert.overwrite)
        else {
            bail!(SYNTAX_ERROR, "syntax error in INSERT");
        };
        let names: Vec<_> = insert.columns.iter().map(|name| name_parts(name).join(".")).collect();
        let (table, places) = self.target(name, &names)?;
        let too_many = || SqlState::SYNTAX_ERROR.error("INSERT has more expressions than target columns");
        let source = match insert.source.as_deref() {
            None => Bound { plan: build::one_row(), columns: Vec::new() },
            // Each value of a plain list is cast to its column, and need not match those above and below it.
            Some(ast::Query { with: None, order_by: None, limit_clause: None, fetch: None, body, .. })
                if let SetExpr::Values(values) = &**body =>
            {
                self.values_with(values, |binder, place, values| {
                    let target = &table.columns[*places.get(place).ok_or_else(too_many)?];
                    Ok((
                        values.into_iter().map(|value| binder.assign(value, target)).collect::<Result<_>>()?,
                        target.sql_type,
                    ))
                })?
            }
            Some(query) => self.query(query)?,
        };
        if source.columns.len() > places.len() {
            return Err(too_many());
        } else if source.columns.len() < names.len() {
            bail!(SYNTAX_ERROR, "INSERT has more target columns than expressions");
        }
        self.rows_for(table, &places, source)
    }

    /// Puts the source's columns at these places of the table, and NULL in the rest.
    pub(super) fn rows_for(
        &mut self,
        table: Arc<TableDefinition>,
        places: &[usize],
        source: Bound,
    ) -> Result<Insertion> {
        let mut exprs = Vec::new();
        for (place, target) in table.columns.iter().enumerate() {
            let given = places.iter().zip(&source.columns).find(|&(&own, _)| own == place);
            let value = given.map_or_else(|| Typed::null(target.sql_type), |(_, output)| output.typed());
            exprs.push(self.assign(value, target)?.alias(self.names.fresh(&target.name)));
        }
        let plan = build::project(source.plan, exprs)?;
        Ok(Insertion { table, query: self.finish(plan) })
    }

    fn assign(&mut self, value: Typed, target: &Column) -> Result<Expr> {
        let source = value.type_name();
        let mismatch = || {
            let message = format!(
                "column \"{}\" is of type {} but expression is of type {source}",
                target.name,
                target.sql_type.name()
            );
            SqlState::DATATYPE_MISMATCH.error(message).with_hint("You will need to rewrite or cast the expression.")
        };
        Ok(self.coerce(value, target.sql_type, Strength::Assignment)?.ok_or_else(mismatch)?.expr)
    }
}

fn places_of(table: &str, columns: &[&str], names: &[String]) -> Result<Vec<usize>> {
    if let Some(name) = names.iter().duplicates().next() {
        bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
    }
    let place = |name: &String| match columns.iter().position(|own| own == name) {
        Some(place) => Ok(place),
        None => bail!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{table}\" does not exist"),
    };
    if names.is_empty() { Ok((0..columns.len()).collect()) } else { names.iter().map(place).collect() }
}
