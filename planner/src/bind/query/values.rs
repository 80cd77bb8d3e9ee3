//! `VALUES` lists.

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

use crate::bind::scope::{Namespace, Output, Scope};
use crate::bind::{Binder, Bound};
use crate::plan::expr::column;
use crate::plan::{Leaf, Source, build, outer_columns};

pub(in crate::bind) fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Default)
}

impl Binder<'_> {
    pub(super) fn values(&mut self, values: &[Vec<ast::Expr>]) -> Result<Bound> {
        self.values_with(values, |binder, _, cells| {
            let column = binder.exprs(cells)?;
            Ok(vec![binder.unify("VALUES", column)?])
        })
    }

    /// `bind_cells` makes one or more columns, each of one type, from the values at a place in the rows.
    pub(in crate::bind) fn values_with(
        &mut self,
        values: &[Vec<ast::Expr>],
        mut bind_cells: impl FnMut(
            &mut Self,
            usize,
            Vec<&ast::Expr>,
        ) -> Result<Vec<(Vec<Expr>, SqlType)>>,
    ) -> Result<Bound> {
        let Ok(width) = values.iter().map(Vec::len).all_equal_value() else {
            bail!(SYNTAX_ERROR, "VALUES lists must all be the same length");
        };
        self.within(Scope::bare(Namespace::default(), "VALUES"), |binder| {
            let (mut rows, mut columns) =
                (vec![Vec::with_capacity(width); values.len()], Vec::new());
            for place in 0..width {
                for (exprs, sql_type) in bind_cells(
                    binder,
                    place,
                    values.iter().map(|row| &row[place]).collect(),
                )? {
                    rows.iter_mut()
                        .zip(exprs)
                        .for_each(|(row, expr)| row.push(expr));
                    columns.push(binder.new_column(&format!("column{}", place + 1), sql_type));
                }
            }
            Ok(Bound {
                plan: binder.rows_in_order(rows, columns.clone())?,
                columns,
            })
        })
    }

    fn rows_in_order(
        &mut self,
        mut rows: Vec<Vec<Expr>>,
        mut columns: Vec<Output>,
    ) -> Result<LogicalPlan> {
        let is_constant = |row: &Vec<Expr>| row.iter().all(|expr| expr.as_literal().is_some());
        let mut order = Vec::new();
        // The branches of a union finish in any order.
        if rows.len() > 1 && !rows.iter().all(is_constant) {
            (0_i64..)
                .zip(&mut rows)
                .for_each(|(position, row)| row.push(lit(position)));
            let position = self.new_column("position", SqlType::BigInt);
            order.push(column(&position.id).sort(true, false));
            columns.push(position);
        }
        let mut inputs = Vec::new();
        for (is_constant, run) in &rows.into_iter().chunk_by(is_constant) {
            if is_constant {
                inputs.push(constant_rows(&run.collect::<Vec<_>>(), &columns)?);
                continue;
            }
            for row in run {
                let (input, draws) = (
                    self.supply(build::one_row(), &row)?,
                    row.iter().any(has_effect),
                );
                let plan = build::project(
                    input,
                    row.into_iter()
                        .zip(&columns)
                        .map(|(expr, column)| expr.alias(&column.id)),
                )?;
                // Steps run one after another, so the rows get their numbers in order.
                inputs.push(
                    match draws && !order.is_empty() && outer_columns(&plan).is_empty() {
                        true => self.steps.share(
                            plan,
                            columns.iter().map(|column| column.id.clone()).collect(),
                        )?,
                        false => plan,
                    },
                );
            }
        }
        Ok(build::sort(build::union(inputs)?, order))
    }
}

fn constant_rows(rows: &[Vec<Expr>], columns: &[Output]) -> Result<LogicalPlan> {
    let array = |place: usize| {
        ScalarValue::iter_to_array(
            rows.iter()
                .filter_map(|row| row[place].as_literal().cloned()),
        )
    };
    let arrays: Vec<_> = (0..columns.len()).map(array).collect::<Result<_, _>>()?;
    let fields: Vec<_> = columns
        .iter()
        .zip(&arrays)
        .map(|(column, array)| {
            Field::new(&column.id, column.sql_type.arrow(), array.null_count() > 0)
        })
        .collect();
    Leaf::plan(
        Source::Rows(vec![RecordBatch::try_new(
            Arc::new(Schema::new(fields.clone())),
            arrays,
        )?]),
        fields,
    )
}
