//! The queries that make a projection's rows from its table's, and that find the ones to take out.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use covey_exec::functions::hash::HASH;
use covey_sql::error::Result;
use covey_sql::types::{SqlType, Style};
use covey_storage::catalog::{Column, Derived, Shape, Table};
use covey_storage::ids::ColumnId;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::bind::expr::Typed;
use crate::bind::expr::cast::output_text;
use crate::bind::{Binder, Bound};
use crate::plan::expr::{any, column, count_rows};
use crate::plan::{Alternative, Leaf, Query, Source, build};

/// Some of a table's rows, as one of its projections tells them apart.
#[derive(Clone)]
pub enum Among {
    All,
    /// Each batch has one column, of rows' ids.
    Ids(Vec<RecordBatch>),
    /// Each batch has a column for each of the projection's keys.
    Groups(Vec<RecordBatch>),
    /// Those whose first sort key is at least the one value, and less than the other. With no upper end, NULL too.
    Between(Option<ScalarValue>, Option<ScalarValue>),
    /// About this share of the projection's rows.
    Sample(f64),
}

/// A table's rows, and one of its projections over them.
struct Feed {
    plan: LogicalPlan,
    alternative: Alternative,
    id: Expr,
    partition: Option<Expr>,
    first_key: Option<Expr>,
}

fn in_sample(keys: Vec<Expr>, share: f64) -> Expr {
    let hash = HASH
        .call(SqlType::BigInt)
        .on_untyped([keys, vec![crate::plan::expr::text("sample")]].concat());
    hash.lt(lit((share * 2_f64.powi(32)) as i64))
}

impl Binder<'_> {
    /// The table may have rows that are older than a column's NOT NULL.
    fn located_rows(&mut self, table: &Arc<Table>) -> Result<(Bound, [Expr; 2])> {
        self.context.is_past = true;
        let mut bound = self.table_rows(table, Column::locators())?;
        let locators = bound.columns.split_off(table.definition.columns.len());
        Ok((bound, [0, 1].map(|place| column(&locators[place].id))))
    }

    fn feed(&mut self, table: &Arc<Table>, derived: &Derived, among: Among) -> Result<Feed> {
        let (Bound { plan, columns }, [_, id]) = self.located_rows(table)?;
        let rows = Arc::new(Table::new(
            derived.id,
            derived.definition(&table.definition).into(),
        ));
        let alternative = self.alternative(table, derived, rows.clone(), &columns)?;
        let first_key = rows
            .definition
            .positions(&derived.projection.order_by)
            .first()
            .copied();
        // Ranges of any other column would cut a group in two.
        let first_key = first_key
            .filter(|&place| {
                derived
                    .group_keys()
                    .is_none_or(|keys| keys.contains(&derived.columns[place]))
            })
            .map(|place| {
                Typed::new(
                    alternative.values[place].clone(),
                    rows.definition.columns[place].sql_type,
                )
                .key()
            });
        let plan = match (among, &first_key) {
            (Among::All, _) | (Among::Between(..), None) => plan,
            (Among::Ids(ids), _) => self.matching(plan, vec![id.clone()], ids)?,
            (Among::Groups(groups), _) => self.matching(plan, alternative.keys.clone(), groups)?,
            (Among::Sample(share), _) => {
                let keys = if derived.shape == Shape::Rows {
                    vec![id.clone()]
                } else {
                    alternative.keys.clone()
                };
                build::filter(
                    plan,
                    Vec::from_iter((share < 1.0).then(|| in_sample(keys, share))),
                )?
            }
            (Among::Between(low, high), Some(key)) => {
                let from = low.map(|low| key.clone().gt_eq(lit(low)));
                let tests = match high {
                    Some(high) => from
                        .into_iter()
                        .chain([key.clone().lt(lit(high))])
                        .collect(),
                    None => from
                        .into_iter()
                        .map(|from| any(vec![from, key.clone().is_null()]))
                        .collect(),
                };
                build::filter(plan, tests)?
            }
        };
        let partition = self.partition_of(table, &columns)?.map(|value| value.expr);
        Ok(Feed {
            plan,
            alternative,
            id,
            partition,
            first_key,
        })
    }

    /// The rows of the plan whose values are those of a row of `wanted`.
    fn matching(
        &mut self,
        plan: LogicalPlan,
        values: Vec<Expr>,
        wanted: Vec<RecordBatch>,
    ) -> Result<LogicalPlan> {
        if values.is_empty() {
            return Ok(plan);
        }
        let (mut fields, mut tests) = (Vec::new(), Vec::new());
        for (place, value) in values.into_iter().enumerate() {
            // Only a strict key can filter the scan.
            let has_nulls = wanted
                .iter()
                .any(|rows| rows.column(place).null_count() > 0);
            let field = Field::new(
                self.names.fresh("wanted"),
                value.get_type(plan.schema())?,
                true,
            );
            let operator = if has_nulls {
                Operator::IsNotDistinctFrom
            } else {
                Operator::Eq
            };
            tests.push(binary_expr(value, operator, column(field.name())));
            fields.push(field);
        }
        let places = Vec::from_iter(0..fields.len());
        let wanted = wanted
            .iter()
            .map(|rows| rows.project(&places))
            .collect::<Result<_, _>>()?;
        build::join(
            plan,
            Leaf::plan(Source::Rows(wanted), fields)?,
            JoinType::LeftSemi,
            tests,
        )
    }

    fn query_of(
        &mut self,
        plan: LogicalPlan,
        values: impl IntoIterator<Item = Expr>,
    ) -> Result<Query> {
        let plan = build::project(
            plan,
            values
                .into_iter()
                .map(|value| value.alias(self.names.fresh("value"))),
        )?;
        Ok(self.finish(plan))
    }

    /// Rows for the table that keeps the projection. Their partitions follow them, unless they are a sample.
    pub fn derived_rows(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        among: Among,
    ) -> Result<Query> {
        let is_sample = matches!(among, Among::Sample(_));
        let Feed {
            plan,
            alternative,
            id,
            partition,
            ..
        } = self.feed(table, derived, among)?;
        let extra = (derived.shape == Shape::Rows)
            .then_some(id)
            .into_iter()
            .chain(partition.filter(|_| !is_sample));
        let extra: Vec<_> = extra.collect();
        let width = alternative.values.len() + extra.len();
        // 0 and -0 are one key, but an expression can tell them apart. So a float is grouped by its text too.
        let (columns, keys) = (
            &alternative.rows.definition.columns,
            derived.group_keys().unwrap_or_default(),
        );
        let is_float = |own: &Column| {
            keys.contains(&own.id) && matches!(own.sql_type, SqlType::Real | SqlType::Double)
        };
        let floats: Vec<_> = columns.iter().positions(is_float).collect();
        let text = |&place: &usize| {
            output_text(
                Typed::new(alternative.values[place].clone(), columns[place].sql_type),
                &Style::STORED,
            )
            .expr
        };
        let plan = alternative.over(
            plan,
            extra.into_iter().chain(floats.iter().map(text)).collect(),
            &self.names,
        )?;
        let mut stored: Vec<_> = build::names_of(&plan).map(column).collect();
        for (&place, text) in floats.iter().zip(stored.split_off(width)) {
            let float =
                self.explicit_cast(Typed::new(text, SqlType::Text), columns[place].sql_type)?;
            stored[place] = float.expr.alias(self.names.fresh("key"));
        }
        let plan = build::project(plan, stored)?;
        // With no keys, an aggregate makes a row even of none.
        let count = alternative
            .values
            .iter()
            .zip(build::names_of(&plan))
            .find(|(value, _)| **value == count_rows());
        let has_rows = count.map(|(_, name)| column(name).gt(lit(0_i64)));
        Ok(self.finish(build::filter(plan, Vec::from_iter(has_rows))?))
    }

    /// The keys of the groups that these rows are in.
    pub fn derived_groups(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        among: Among,
    ) -> Result<Query> {
        let Feed {
            plan, alternative, ..
        } = self.feed(table, derived, among)?;
        // The constant is for a projection with no keys, which has one group.
        let keys = self
            .query_of(plan, alternative.keys.into_iter().chain([lit(true)]))?
            .plan;
        let names: Vec<_> = build::names_of(&keys).cloned().collect();
        Ok(self.finish(build::aggregate(keys, &names, Vec::new())?))
    }

    /// The projection's first sort key, in order, for about this share of the table's rows.
    pub fn sampled_keys(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        share: f64,
    ) -> Result<Query> {
        let Feed {
            plan,
            id,
            first_key,
            ..
        } = self.feed(table, derived, Among::All)?;
        let Some(key) = first_key else {
            return self.query_of(build::limit(plan, 0, Some(0)), [id]);
        };
        let sample = build::filter(
            plan,
            vec![in_sample(vec![id], share), key.clone().is_not_null()],
        )?;
        self.query_of(
            build::sort(sample, vec![key.clone().sort(true, false)]),
            [key],
        )
    }

    /// The locators of some of the rows that a projection has now.
    pub fn derived_locators(
        &mut self,
        rows: &Arc<Table>,
        derived: &Derived,
        among: Among,
    ) -> Result<Query> {
        let (Bound { plan, columns }, locators) = self.located_rows(rows)?;
        let key = |id: ColumnId| {
            Some(
                columns[*rows.definition.positions(&[id]).first()?]
                    .typed()
                    .key(),
            )
        };
        let plan = match among {
            Among::Ids(ids) => self.matching(plan, vec![locators[1].clone()], ids)?,
            Among::Groups(groups) => self.matching(
                plan,
                derived
                    .group_keys()
                    .into_iter()
                    .flatten()
                    .filter_map(key)
                    .collect(),
                groups,
            )?,
            _ => plan,
        };
        self.query_of(plan, locators)
    }
}
