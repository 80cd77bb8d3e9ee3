//! Binds the queries whose rows a statement sends, or stores in a table that it makes or alters.

use std::sync::Arc;

use covey_sql::ast::{self, ObjectName, storable};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::{SqlType, Value};
use covey_storage::catalog::{Column, Rule, Table};
use covey_storage::ids::ColumnId;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::Itertools;

use super::expr::cast::Strength;
use super::expr::{Typed, numeric};
use super::query::named;
use super::scope::{Namespace, Output, Scope};
use super::{Binder, Bound, ResultColumn};
use crate::plan::expr::column;
use crate::plan::{Query, build};

pub struct Select {
    /// Its plan has exactly the result's columns.
    pub query: Query,
    pub columns: Vec<ResultColumn>,
}

impl Binder<'_> {
    pub(super) fn described(&self, columns: &[Output]) -> Vec<ResultColumn> {
        let describe = |Output {
                            name, id, sql_type, ..
                        }: &Output| ResultColumn {
            name: name.clone(),
            sql_type: *sql_type,
            origin: self.origins.get(id).copied(),
        };
        columns.iter().map(describe).collect()
    }

    pub fn select_statement(&mut self, query: &ast::Query) -> Result<Select> {
        let bound = self.query(query)?;
        self.result(bound)
    }

    /// Some columns of a table, or all if none are named.
    pub fn select_columns(&mut self, table: &ObjectName, names: &[String]) -> Result<Select> {
        let Bound { plan, columns } = self.relation(table, None)?;
        let places = places_of(
            &table.dotted(),
            columns.iter().map(|column| &column.name),
            names,
        )?;
        self.result(Bound {
            plan,
            columns: places
                .into_iter()
                .map(|place| columns[place].clone())
                .collect(),
        })
    }

    fn result(&mut self, Bound { plan, columns }: Bound) -> Result<Select> {
        let plan = build::project(plan, columns.iter().map(|output| column(&output.id)))?;
        Ok(Select {
            query: self.finish(plan),
            columns: self.described(&columns),
        })
    }

    /// With the types that a table's columns can have.
    pub fn select_for_table(&mut self, query: &ast::Query) -> Result<Select> {
        let Bound { plan, columns } = self.query(query)?;
        let mut values = Vec::new();
        for output in columns {
            let sql_type = if let SqlType::Numeric(computed) = output.sql_type {
                SqlType::Numeric(numeric::for_column(computed))
            } else {
                storable(output.sql_type)?
            };
            let stored = self.assign(
                output.typed(),
                &Column::new(ColumnId::default(), output.name.clone(), sql_type),
            )?;
            values.push((output.name, Typed::new(stored, sql_type)));
        }
        let (exprs, columns) = self.name_all(values);
        self.result(Bound {
            plan: build::project(plan, exprs)?,
            columns,
        })
    }

    /// A table's rows with these columns. `changed` is new, and takes its default, or takes `using` or its old value.
    pub fn rewritten(
        &mut self,
        table: &Arc<Table>,
        columns: &[Column],
        changed: Option<ColumnId>,
        using: Option<&ast::Expr>,
    ) -> Result<Query> {
        let old = named(self.table_rows(table, &[])?, Some(table.name.clone()), None)?;
        let (outputs, mut exprs) = (old.namespace.columns.clone(), Vec::new());
        self.within(
            Scope::bare(old.namespace, "transform expressions"),
            |binder| {
                for target in columns {
                    let value = match (
                        table.definition.positions(&[target.id]).first(),
                        using.filter(|_| Some(target.id) == changed),
                    ) {
                        (None, _) => binder.default_of(target)?,
                        (_, Some(using)) => binder
                            .expr(using)
                            .and_then(|value| binder.assign(value, target))?,
                        (Some(&place), None) => binder
                            .assign(outputs[place].typed(), target)
                            .map_err(|_| no_automatic_cast(target))?,
                    };
                    exprs.push(value.alias(binder.names.fresh(&target.name)));
                }
                let plan = build::project(binder.supply(old.plan, &exprs)?, exprs)?;
                Ok(binder.finish(plan))
            },
        )
    }

    /// Gives a row if some row of the table has NULL at this place.
    pub fn null_search(&mut self, table: &Arc<Table>, place: usize) -> Result<Query> {
        let Bound { plan, columns } = self.unchecked_rows(table)?;
        self.search(plan, column(&columns[place].id).is_null())
    }

    /// Gives a row if some row of the table breaks the check.
    pub fn breach_search(&mut self, table: &Arc<Table>, check: &Rule) -> Result<Query> {
        let Rule::Check(check) = check else {
            return Err(Error::bug("a rule is not a check"));
        };
        let Bound { plan, columns } = self.unchecked_rows(table)?;
        let breach = self.breach(check, &table.definition.columns, &columns)?;
        self.search(plan, breach)
    }

    /// Like those of the past, they may not satisfy the table's definition.
    fn unchecked_rows(&mut self, table: &Arc<Table>) -> Result<Bound> {
        self.context.is_past = true;
        self.table_rows(table, &[])
    }

    fn search(&mut self, plan: LogicalPlan, test: Expr) -> Result<Query> {
        let found = build::project(
            build::filter(plan, vec![test])?,
            [lit(true).alias(self.names.fresh("found"))],
        )?;
        Ok(self.finish(build::limit(found, 0, Some(1))))
    }

    /// The text of an argument that must be a constant. `None` if it is NULL.
    pub fn constant_argument(
        &mut self,
        function: &str,
        expr: &ast::Expr,
    ) -> Result<Option<String>> {
        let value = self.within(Scope::bare(Namespace::default(), "arguments"), |binder| {
            binder.expr(expr)
        })?;
        if !self.steps.0.is_empty() {
            return Err(Error::unsupported(format_args!(
                "a subquery as an argument of {function}()"
            )));
        }
        let text = self.argument_of(function, value, SqlType::Text)?;
        Ok(self
            .value_now(&text, SqlType::Text)?
            .try_as_str()
            .flatten()
            .map(String::from))
    }

    /// An argument of `EXECUTE`.
    pub fn constant(&mut self, expr: &ast::Expr, sql_type: SqlType) -> Result<Value> {
        let value = self.within(
            Scope::bare(Namespace::default(), "EXECUTE parameters"),
            |binder| binder.expr(expr),
        )?;
        if !self.steps.0.is_empty() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot use subquery in EXECUTE parameter"
            );
        }
        // A numeric keeps the digits that it has.
        let keeps_digits = matches!(sql_type, SqlType::Numeric(_))
            && (value.sql_type.is_number() || value.untyped.is_some());
        let value = match keeps_digits {
            true => self.coerce_to_kind(value, sql_type)?,
            false => Typed::new(self.argument_of("EXECUTE", value, sql_type)?, sql_type),
        };
        Ok(Value {
            scalar: self.value_now(&value.expr, value.sql_type)?,
            sql_type: value.sql_type,
        })
    }

    pub(super) fn assign(&mut self, value: Typed, target: &Column) -> Result<Expr> {
        let source = value.type_name();
        let mismatch = || {
            let message = format!(
                "column \"{}\" is of type {} but expression is of type {source}",
                target.name,
                target.sql_type.name()
            );
            SqlState::DATATYPE_MISMATCH
                .error(message)
                .with_hint("You will need to rewrite or cast the expression.")
        };
        Ok(self
            .coerce(value, target.sql_type, Strength::Assignment)?
            .ok_or_else(mismatch)?
            .expr)
    }
}

fn no_automatic_cast(Column { name, sql_type, .. }: &Column) -> Error {
    (SqlState::DATATYPE_MISMATCH.error(format!(
        "column \"{name}\" cannot be cast automatically to type {}",
        sql_type.name()
    )))
    .with_hint(format!(
        "You might need to specify \"USING {name}::{sql_type}\"."
    ))
}

/// The places of the named columns: all of them if none are named.
pub fn places_of<'c>(
    table: &str,
    columns: impl Iterator<Item = &'c String> + Clone,
    names: &[String],
) -> Result<Vec<usize>> {
    if let Some(name) = names.iter().duplicates().next() {
        bail!(
            DUPLICATE_COLUMN,
            "column \"{name}\" specified more than once"
        );
    }
    let place = |name: &String| match columns.clone().position(|own| own == name) {
        Some(place) => Ok(place),
        None => bail!(
            UNDEFINED_COLUMN,
            "column \"{name}\" of relation \"{table}\" does not exist"
        ),
    };
    if names.is_empty() {
        Ok((0..columns.count()).collect())
    } else {
        names.iter().map(place).collect()
    }
}
