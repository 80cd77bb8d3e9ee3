//! `VALUES` lists.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use sqlparser::ast;

use crate::bind::expr::Typed;
use crate::bind::scope::{Namespace, Output, Scope};
use crate::bind::{Binder, Bound};
use crate::error::{Result, bail};
use crate::plan::{Leaf, Source, build};
use crate::types::SqlType;

impl Binder<'_> {
    pub(super) fn values(&mut self, values: &ast::Values) -> Result<Bound> {
        self.values_with(values, |binder, _, column| binder.unify("VALUES", column))
    }

    /// `type_column` gives one type to the values at a place in the rows.
    pub(in crate::bind) fn values_with(
        &mut self,
        values: &ast::Values,
        type_column: impl Fn(&mut Self, usize, Vec<Typed>) -> Result<(Vec<Expr>, SqlType)>,
    ) -> Result<Bound> {
        let width = match values.rows.iter().map(|row| row.len()).all_equal_value() {
            Ok(0) => bail!(SYNTAX_ERROR, "syntax error at or near \")\""),
            Ok(width) => width,
            Err(_) => bail!(SYNTAX_ERROR, "VALUES lists must all be the same length"),
        };
        self.within(Scope::bare(Namespace::default(), "VALUES"), |binder| {
            let (mut rows, mut columns) = (vec![Vec::with_capacity(width); values.rows.len()], Vec::new());
            for place in 0..width {
                let bind = |expr: &ast::Expr| match expr {
                    // No column has a default but NULL.
                    ast::Expr::Identifier(word)
                        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") =>
                    {
                        Ok(Typed::unknown(crate::bind::expr::Untyped::Null))
                    }
                    _ => binder.expr(expr),
                };
                let column = values.rows.iter().map(|row| &row[place]).map(bind).collect::<Result<_>>()?;
                let (exprs, sql_type) = type_column(binder, place, column)?;
                rows.iter_mut().zip(exprs).for_each(|(row, expr)| row.push(expr));
                columns.push(binder.new_column(&format!("column{}", place + 1), sql_type));
            }

            let mut inputs = Vec::new();
            let runs = rows.into_iter().chunk_by(|row| row.iter().all(|expr| expr.as_literal().is_some()));
            for (is_constant, run) in &runs {
                if is_constant {
                    inputs.push(constant_rows(&run.collect::<Vec<_>>(), &columns)?);
                    continue;
                }
                for row in run {
                    let input = binder.supply(build::one_row(), &row)?;
                    inputs.push(build::project(
                        input,
                        row.into_iter().zip(&columns).map(|(expr, column)| expr.alias(&column.id)),
                    )?);
                }
            }
            Ok(Bound { plan: build::union(inputs)?, columns })
        })
    }
}

fn constant_rows(rows: &[Vec<Expr>], columns: &[Output]) -> Result<datafusion::logical_expr::LogicalPlan> {
    let array =
        |place: usize| ScalarValue::iter_to_array(rows.iter().filter_map(|row| row[place].as_literal().cloned()));
    let arrays: Vec<_> = (0..columns.len()).map(array).collect::<Result<_, _>>()?;
    let fields: Vec<_> = columns
        .iter()
        .zip(&arrays)
        .map(|(column, array)| Field::new(&column.id, column.sql_type.arrow(), array.null_count() > 0))
        .collect();
    Leaf::plan(Source::Rows(vec![RecordBatch::try_new(Arc::new(Schema::new(fields.clone())), arrays)?]), fields)
}
