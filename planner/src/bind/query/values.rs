//! Binds `VALUES` lists.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use covey_exec::functions::has_effect;
use covey_sql::ast;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::in_order_of;
use crate::bind::scope::{Namespace, Output, Scope};
use crate::bind::{Binder, Bound};
use crate::plan::{Leaf, Source, build, outer_columns};

/// A column's value in each row, and the type that they all have.
type ColumnValues = (Vec<Expr>, SqlType);

/// Whether a value is the keyword `DEFAULT`.
pub(in crate::bind) fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Default)
}

impl Binder<'_> {
    pub(super) fn values(&mut self, written: &[Vec<ast::Expr>]) -> Result<Bound> {
        self.values_with(written, |binder, _, cells| {
            let values = binder.exprs(cells)?;
            Ok(vec![binder.unify("VALUES", values)?])
        })
    }

    /// Binds a list column by column. `bind_cells` gets an index and each row's value at that
    /// index, and makes one or more columns of them.
    pub(in crate::bind) fn values_with(
        &mut self,
        written: &[Vec<ast::Expr>],
        mut bind_cells: impl FnMut(&mut Self, usize, Vec<&ast::Expr>) -> Result<Vec<ColumnValues>>,
    ) -> Result<Bound> {
        let Ok(width) = written.iter().map(Vec::len).all_equal_value() else {
            bail!(SYNTAX_ERROR, "VALUES lists must all be the same length");
        };
        self.within(Scope::bare(Namespace::default(), "VALUES"), |binder| {
            let mut rows = vec![Vec::new(); written.len()];
            let mut columns = Vec::new();
            for index in 0..width {
                let name = format!("column{}", index + 1);
                let cells = written.iter().map(|row| &row[index]).collect();
                for (values, sql_type) in bind_cells(binder, index, cells)? {
                    for (row, value) in rows.iter_mut().zip(values) {
                        row.push(value);
                    }
                    columns.push(binder.new_column(&name, sql_type));
                }
            }
            let plan = binder.rows_in_order(rows, &columns)?;
            Ok(Bound { plan, columns })
        })
    }

    /// Plans the rows so that they come in the order in which they were written.
    fn rows_in_order(
        &mut self,
        mut rows: Vec<Vec<Expr>>,
        columns: &[Output],
    ) -> Result<LogicalPlan> {
        if rows.iter().all(|row| is_constant(row)) {
            return constant_rows(&rows, columns);
        }
        if rows.len() == 1 {
            return self.computed_row(rows.remove(0), columns);
        }
        // The branches of a union finish in any order, so each row carries its position.
        for (position, row) in (0_i64..).zip(&mut rows) {
            row.push(lit(position));
        }
        let positions = [self.new_column("position", SqlType::BigInt)];
        let columns = [columns, &positions].concat();
        let all_rows = self.union_of_rows(rows, &columns)?;
        Ok(build::sort(all_rows, in_order_of(&positions)))
    }

    /// Makes a branch of each run of constant rows, and of each other row.
    fn union_of_rows(&mut self, rows: Vec<Vec<Expr>>, columns: &[Output]) -> Result<LogicalPlan> {
        let mut branches = Vec::new();
        for (is_constant, run) in &rows.into_iter().chunk_by(|row| is_constant(row)) {
            if is_constant {
                branches.push(constant_rows(&run.collect_vec(), columns)?);
                continue;
            }
            for row in run {
                let has_effects = row.iter().any(has_effect);
                let mut plan = self.computed_row(row, columns)?;
                // Steps run one after another, so the rows draw a sequence's numbers in order.
                if has_effects && outer_columns(&plan).is_empty() {
                    let ids = columns.iter().map(|column| column.id.clone()).collect();
                    plan = self.steps.materialize(plan, ids)?;
                }
                branches.push(plan);
            }
        }
        build::union(branches)
    }

    fn computed_row(&mut self, row: Vec<Expr>, columns: &[Output]) -> Result<LogicalPlan> {
        let input = self.supply(build::one_row(), &row)?;
        let named_values = row
            .into_iter()
            .zip(columns)
            .map(|(value, column)| value.alias(&column.id));
        build::project(input, named_values)
    }
}

fn is_constant(row: &[Expr]) -> bool {
    row.iter().all(|value| value.as_literal().is_some())
}

/// Makes a leaf that holds rows of literals in one batch.
fn constant_rows(rows: &[Vec<Expr>], columns: &[Output]) -> Result<LogicalPlan> {
    let mut fields = Vec::new();
    let mut arrays = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let values = rows.iter().filter_map(|row| row[index].as_literal());
        let array = ScalarValue::iter_to_array(values.cloned())?;
        let is_nullable = array.null_count() > 0;
        fields.push(Field::new(&column.id, column.sql_type.arrow(), is_nullable));
        arrays.push(array);
    }
    let schema = Arc::new(Schema::new(fields.clone()));
    let batch = RecordBatch::try_new(schema, arrays)?;
    Leaf::plan(Source::Rows(vec![batch]), fields)
}
