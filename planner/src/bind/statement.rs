//! Binds the queries and the constants that statements run, other than those which modify rows.

use std::sync::Arc;

use covey_sql::ast::{self, ObjectName, storable};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::record::rows_in;
use covey_sql::types::{SqlType, Value, is_same_kind};
use covey_storage::catalog::{Column, Rule, Table};
use covey_storage::ids::ColumnId;
use covey_storage::values::Numeric;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::expr::Typed;
use super::expr::cast::Strength;
use super::query::named;
use super::scan::Nullability;
use super::scope::{Output, Scope};
use super::{Binder, Bound, ResultColumn, column_positions};
use crate::plan::expr::column;
use crate::plan::{Query, build};

pub struct Select {
    /// The query's plan has exactly the result's columns.
    pub query: Query,
    pub columns: Vec<ResultColumn>,
}

impl Binder<'_> {
    pub fn select_statement(&mut self, query: &ast::Query) -> Result<Select> {
        let bound = self.query(query)?;
        self.finish_select(bound)
    }

    /// Selects some columns of a table, or all if none are named.
    pub fn select_columns(&mut self, table: &ObjectName, names: &[String]) -> Result<Select> {
        let Bound { plan, columns: all } = self.relation(table, None)?;
        let all_names = all.iter().map(|column| &column.name);
        let positions = column_positions(&table.dotted(), all_names, names)?;
        let columns = positions.iter().map(|&index| all[index].clone()).collect();
        self.finish_select(Bound { plan, columns })
    }

    /// Selects a query's rows, with types that a table's columns can have.
    pub fn select_for_table(&mut self, query: &ast::Query) -> Result<Select> {
        let Bound { plan, columns } = self.query(query)?;
        let mut values = Vec::new();
        for output in columns {
            let sql_type = match output.sql_type {
                SqlType::Numeric(Numeric::Computed(_)) => SqlType::Numeric(Numeric::Bare),
                other => storable(other)?,
            };
            let target = Column::new(ColumnId::default(), output.name.clone(), sql_type);
            let stored = self.assign(output.typed(), &target)?;
            values.push((output.name, Typed::new(stored, sql_type)));
        }
        let (exprs, columns) = self.name_all(values);
        let plan = build::project(plan, exprs)?;
        self.finish_select(Bound { plan, columns })
    }

    fn finish_select(&mut self, Bound { plan, columns }: Bound) -> Result<Select> {
        let plan = build::project(plan, columns.iter().map(|output| column(&output.id)))?;
        Ok(Select {
            query: self.finish(plan),
            columns: self.result_columns(&columns),
        })
    }

    /// Selects a table's rows with these columns. A new column takes its default. The `changed`
    /// column takes the value of `using`, or else its old value.
    pub fn rewritten(
        &mut self,
        table: &Arc<Table>,
        columns: &[Column],
        changed: Option<ColumnId>,
        using: Option<&ast::Expr>,
    ) -> Result<Query> {
        let rows = self.table_rows(table, Nullability::Declared)?;
        let old = named(rows, Some(table.name.clone()), None)?;
        let old_values = old.namespace.columns.clone();
        let scope = Scope::bare(old.namespace, "transform expressions");
        self.within(scope, |binder| {
            let mut exprs = Vec::new();
            for target in columns {
                let old_position = table.definition.positions(&[target.id]).pop();
                let old_value = old_position.map(|position| &old_values[position]);
                let is_changed = changed == Some(target.id);
                let using = if is_changed { using } else { None };
                let value = binder.rewritten_value(target, old_value, using)?;
                exprs.push(value.alias(binder.names.fresh(&target.name)));
            }
            let plan = binder.supply(old.plan, &exprs)?;
            Ok(binder.finish(build::project(plan, exprs)?))
        })
    }

    fn rewritten_value(
        &mut self,
        target: &Column,
        old_value: Option<&Output>,
        using: Option<&ast::Expr>,
    ) -> Result<Expr> {
        let Some(old_value) = old_value else {
            return self.default_of(target);
        };
        match using {
            Some(using) => self.assign_expr(using, target),
            None => self
                .assign(old_value.typed(), target)
                .map_err(|_| no_automatic_cast(target)),
        }
    }

    /// Makes a query that gives a row if the table has NULL in the column at this position.
    pub fn null_search(&mut self, table: &Arc<Table>, position: usize) -> Result<Query> {
        let Bound { plan, columns } = self.table_rows(table, Nullability::Any)?;
        self.search(plan, column(&columns[position].id).is_null())
    }

    /// Makes a query that gives a row if some row of the table violates the check.
    pub fn violation_search(&mut self, table: &Arc<Table>, check: &Rule) -> Result<Query> {
        let Rule::Check(check) = check else {
            return Err(Error::bug("a rule is not a check"));
        };
        let Bound { plan, columns } = self.table_rows(table, Nullability::Any)?;
        let is_violated = self.violates_check(check, &table.definition.columns, &columns)?;
        self.search(plan, is_violated)
    }

    fn search(&mut self, plan: LogicalPlan, predicate: Expr) -> Result<Query> {
        let matches = build::filter(plan, vec![predicate])?;
        let found = build::project(matches, [lit(true).alias(self.names.fresh("found"))])?;
        Ok(self.finish(build::limit(found, 0, Some(1))))
    }

    /// Gives the text of an argument that must be a constant, or `None` if it is NULL.
    pub fn constant_argument(
        &mut self,
        function: &str,
        expr: &ast::Expr,
    ) -> Result<Option<String>> {
        let value = self.expr_without_row("arguments", expr)?;
        if self.has_steps() {
            return Err(Error::unsupported(format_args!(
                "a subquery as an argument of {function}()"
            )));
        }
        let text = self.argument_of(function, value, SqlType::Text)?;
        let scalar = self.evaluate_constant(&text, SqlType::Text)?;
        Ok(scalar.try_as_str().flatten().map(String::from))
    }

    /// Evaluates an argument of `EXECUTE`.
    pub fn constant(&mut self, expr: &ast::Expr, sql_type: SqlType) -> Result<Value> {
        let value = self.expr_without_row("EXECUTE parameters", expr)?;
        if self.has_steps() {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot use subquery in EXECUTE parameter"
            );
        }
        // A numeric keeps the digits that it has.
        let keeps_digits = matches!(sql_type, SqlType::Numeric(_))
            && (value.sql_type.is_number() || value.untyped.is_some());
        let keeps_fields =
            rows_in(value.sql_type).is_some() && is_same_kind(value.sql_type, sql_type);
        let value = if keeps_digits || keeps_fields {
            self.coerce_to_kind(value, sql_type)?
        } else {
            Typed::new(self.argument_of("EXECUTE", value, sql_type)?, sql_type)
        };
        Ok(Value {
            scalar: self.evaluate_constant(&value.expr, value.sql_type)?,
            sql_type: value.sql_type,
        })
    }

    fn has_steps(&self) -> bool {
        !self.steps.list.is_empty()
    }

    /// Binds an expression whose value is to be stored in a column.
    pub(super) fn assign_expr(&mut self, expr: &ast::Expr, target: &Column) -> Result<Expr> {
        let value = self.expr(expr)?;
        self.assign(value, target)
    }

    /// Casts a value that is to be stored in a column.
    pub(super) fn assign(&mut self, value: Typed, target: &Column) -> Result<Expr> {
        let source_type = value.type_name();
        if let Some(value) = self.coerce(value, target.sql_type, Strength::Assignment)? {
            return Ok(value.expr);
        }
        let message = format!(
            "column \"{}\" is of type {} but expression is of type {source_type}",
            target.name,
            target.sql_type.name()
        );
        Err(SqlState::DATATYPE_MISMATCH
            .error(message)
            .with_hint("You will need to rewrite or cast the expression."))
    }
}

fn no_automatic_cast(Column { name, sql_type, .. }: &Column) -> Error {
    let type_name = sql_type.name();
    let message = format!("column \"{name}\" cannot be cast automatically to type {type_name}");
    let hint = format!("You might need to specify \"USING {name}::{sql_type}\".");
    SqlState::DATATYPE_MISMATCH.error(message).with_hint(hint)
}
