//! Describes a derived projection by expressions over its table's columns.

use std::sync::Arc;

use covey_sql::error::Result;
use covey_storage::catalog::{Derived, Shape, Table};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, lit};

use super::expr::{column, replace, row_number};
use super::{Names, build};

/// A projection that a plan may read in place of its table.
#[derive(Clone, Debug)]
pub struct Alternative {
    pub derived: Derived,
    /// This table keeps the projection's rows.
    pub rows: Arc<Table>,
    pub row_count: f64,
    /// Each of the projection's columns has one value, which may contain a call of an aggregate.
    pub values: Vec<Expr>,
    /// The rows of one group agree in these keys.
    pub keys: Vec<Expr>,
    /// This order decides which of a group's rows a top-K projection keeps.
    pub order: Vec<SortExpr>,
}

impl Alternative {
    /// Plans the projection's rows for the table rows of `input`. Each row is followed by the
    /// `extra` values, which keep rows apart as further keys would.
    pub fn over(&self, input: LogicalPlan, extra: Vec<Expr>, names: &Names) -> Result<LogicalPlan> {
        let mut outputs = Vec::new();
        for (value, column) in self.values.iter().zip(&self.rows.definition.columns) {
            outputs.push(Output {
                value: value.clone(),
                name: names.fresh(&column.name),
            });
        }
        for value in &extra {
            outputs.push(Output {
                value: value.clone(),
                name: names.fresh("extra"),
            });
        }
        let rows = match self.derived.shape {
            Shape::Rows => input,
            Shape::FirstRows { count, .. } => {
                let rank = names.fresh("row_number");
                let keys = [self.keys.clone(), extra].concat();
                let call = row_number(keys, self.order.clone());
                let ranked = build::window(input, call.alias(&rank))?;
                build::filter(ranked, vec![column(rank).lt_eq(lit(count))])?
            }
            Shape::Groups => self.grouped(input, &mut outputs, names)?,
        };
        let outputs = outputs
            .into_iter()
            .map(|output| output.value.alias(output.name));
        build::project(rows, outputs)
    }

    /// Aggregates the input, and rewrites the outputs to read the aggregate's columns.
    fn grouped(
        &self,
        input: LogicalPlan,
        outputs: &mut [Output],
        names: &Names,
    ) -> Result<LogicalPlan> {
        let mut keys = Vec::new();
        let mut key_names = Vec::new();
        let mut calls = Vec::new();
        for (position, output) in outputs.iter_mut().enumerate() {
            let name = names.fresh(&output.name);
            let value = std::mem::take(&mut output.value);
            let id = self.derived.columns.get(position);
            if id.is_some_and(|&id| self.derived.is_aggregate(id)) {
                output.value = replace(value, |part| {
                    if !matches!(part, Expr::AggregateFunction(_)) {
                        return None;
                    }
                    calls.push(part.clone().alias(&name));
                    Some(column(&name))
                })?;
            } else {
                output.value = column(&name);
                keys.push(value.alias(&name));
                key_names.push(name);
            }
        }
        build::aggregate(build::extend(input, keys)?, &key_names, calls)
    }
}

struct Output {
    value: Expr,
    name: String,
}
