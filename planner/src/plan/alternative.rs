//! A derived projection, as expressions over its table's columns.

use std::sync::Arc;

use covey_sql::error::Result;
use covey_storage::catalog::{Derived, Shape, Table};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, lit};

use super::expr::{column, replace, row_number};
use super::{Names, build};

#[derive(Clone, Debug)]
pub struct Alternative {
    pub derived: Derived,
    /// The table that keeps its rows.
    pub rows: Arc<Table>,
    pub row_count: f64,
    /// For each of its columns. Those of an aggregate projection may hold a call of an aggregate.
    pub values: Vec<Expr>,
    /// What rows of one group have alike.
    pub keys: Vec<Expr>,
    /// Which of a group's rows are first.
    pub order: Vec<SortExpr>,
}

impl Alternative {
    /// Its rows, for those of `input`. Each is followed by the `extra` values, which keep rows apart like more keys.
    pub fn over(
        &self,
        mut input: LogicalPlan,
        extra: Vec<Expr>,
        names: &Names,
    ) -> Result<LogicalPlan> {
        let columns = self
            .rows
            .definition
            .columns
            .iter()
            .map(|column| column.name.as_str());
        let mut items: Vec<_> = (self.values.iter().chain(&extra).cloned())
            .zip(
                columns
                    .chain(std::iter::repeat("extra"))
                    .map(|name| names.fresh(name)),
            )
            .collect();
        match self.derived.shape {
            Shape::Rows => {}
            Shape::FirstRows { count, .. } => {
                let (rank, keys) = (
                    names.fresh("row_number"),
                    [self.keys.clone(), extra].concat(),
                );
                let ranked =
                    build::window(input, row_number(keys, self.order.clone()).alias(&rank))?;
                input = build::filter(ranked, vec![column(rank).lt_eq(lit(count))])?;
            }
            Shape::Groups => {
                let (mut keys, mut key_names, mut calls) = (Vec::new(), Vec::new(), Vec::new());
                for (place, (value, name)) in items.iter_mut().enumerate() {
                    let (inner, whole) = (names.fresh(name), std::mem::take(value));
                    *value = if self
                        .derived
                        .columns
                        .get(place)
                        .is_some_and(|&id| self.derived.is_aggregate(id))
                    {
                        replace(whole, |part| {
                            let call = matches!(part, Expr::AggregateFunction(_))
                                .then(|| part.clone().alias(&inner));
                            calls.push(call?);
                            Some(column(&inner))
                        })?
                    } else {
                        keys.push(whole.alias(&inner));
                        key_names.push(inner.clone());
                        column(inner)
                    };
                }
                input = build::aggregate(build::extend(input, keys)?, &key_names, calls)?;
            }
        }
        build::project(
            input,
            items.into_iter().map(|(value, name)| value.alias(name)),
        )
    }
}
