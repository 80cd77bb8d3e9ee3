//! Binds subqueries in expressions.
//!
//! One that needs no outer row becomes a step, and runs first. Any other is deferred: a column
//! stands for it, and it is joined to the plan just before the node that reads that column.

mod guards;
mod quantified;
mod supply;

use arrow::datatypes::DataType;
use covey_sql::ast;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::Typed;
use crate::bind::scope::{Output, Subquery, outer_reference};
use crate::bind::{Binder, Bound};
use crate::plan::expr::{column, name_of, replace, step_value};
use crate::plan::{Step, build, outer_columns};

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let Bound { plan, mut columns } = self.query(query)?;
        if columns.len() != 1 {
            bail!(SYNTAX_ERROR, "subquery must return only one column");
        }
        self.only_value(plan, columns.remove(0))
    }

    /// Gives the values of the only row of a subquery, which must have `width` columns.
    pub(in crate::bind) fn row_subquery(
        &mut self,
        query: &ast::Query,
        width: usize,
    ) -> Result<Vec<Typed>> {
        if width == 1 {
            return Ok(vec![self.scalar_subquery(query)?]);
        }
        let Bound { plan, columns } = self.query(query)?;
        if columns.len() != width {
            bail!(
                SYNTAX_ERROR,
                "number of columns does not match number of values"
            );
        }
        // The values travel as one row, since two runs of the subquery could find different ones.
        let fields = columns
            .iter()
            .map(|output| (output.name.clone(), settled_value(output)));
        let row = self.record(fields.collect())?;
        let row = self.only_computed_value(plan, "row", row)?;
        let Some(fields) = self.fields_of(&row) else {
            return Err(Error::bug("a row has no fields"));
        };
        Ok(fields.into_iter().map(|(_, value)| value).collect())
    }

    /// Makes a scalar subquery that computes a value from the only row of a plan.
    pub(in crate::bind) fn only_computed_value(
        &mut self,
        plan: LogicalPlan,
        name: &str,
        value: Typed,
    ) -> Result<Typed> {
        let (exprs, mut columns) = self.name_all([(name.into(), value)]);
        let plan = build::project(plan, exprs)?;
        self.only_value(plan, columns.remove(0))
    }

    /// Makes a scalar subquery of one of a plan's columns.
    fn only_value(&mut self, plan: LogicalPlan, value: Output) -> Result<Typed> {
        let sql_type = value.sql_type;
        if !outer_columns(&plan).is_empty() {
            return Ok(self.defer(plan, Some(value), sql_type));
        }
        let plan = build::project(plan, [column(&value.id)])?;
        // A second row is enough to show that there are too many.
        let plan = build::limit(plan, 0, Some(2));
        let step = self.steps.add(Step::Scalar(plan, sql_type));
        Ok(Typed::new(step_value(step, sql_type.arrow()), sql_type))
    }

    pub(super) fn exists(&mut self, query: &ast::Query) -> Result<Typed> {
        let plan = self.query(query)?.plan;
        self.has_rows(plan).map(Typed::boolean)
    }

    fn has_rows(&mut self, plan: LogicalPlan) -> Result<Expr> {
        if !outer_columns(&plan).is_empty() {
            return Ok(self.defer(plan, None, SqlType::Boolean).expr);
        }
        let plan = build::project(plan, [lit(true).alias(self.names.fresh("exists"))])?;
        let plan = build::limit(plan, 0, Some(1));
        let step = self.steps.add(Step::Scalar(plan, SqlType::Boolean));
        Ok(step_value(step, DataType::Boolean).is_not_null())
    }

    /// Notes a subquery that reads the outer row, and gives the column that stands for it.
    fn defer(&mut self, plan: LogicalPlan, value: Option<Output>, sql_type: SqlType) -> Typed {
        let stand_in = self.new_column("subquery", sql_type);
        self.scope().subqueries.push(Subquery {
            id: stand_in.id.clone(),
            plan,
            value,
            guard: None,
        });
        stand_in.typed()
    }

    /// Rewrites an expression of this query so that a subquery can compute it from the outer row.
    pub(in crate::bind) fn seen_from_subquery(&self, expr: Expr) -> Result<Expr> {
        replace(expr, |part| {
            let id = name_of(part)?;
            let sql_type = *self.columns.types.get(id)?;
            Some(outer_reference(id, sql_type))
        })
    }
}

/// Reads a subquery's column. Its type is settled, even if it is a literal within the subquery.
fn settled_value(output: &Output) -> Typed {
    output.typed().labelled(output.sql_type)
}
