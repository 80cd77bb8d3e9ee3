//! Makes the queries that derive a projection's rows from its table's, and that find the rows to
//! take out.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use covey_exec::functions::hash::HASH;
use covey_sql::error::Result;
use covey_sql::types::{SqlType, Style};
use covey_storage::catalog::{Derived, Shape, Table};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::alternatives::empty_rows;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::output_text;
use crate::bind::sample::hash_in_fraction;
use crate::bind::scan::Nullability;
use crate::bind::{Binder, Bound};
use crate::plan::expr::{any, column, count_rows, text};
use crate::plan::{Alternative, Leaf, Query, Source, build};

/// Some of a table's rows, as one of its projections tells them apart.
#[derive(Clone)]
pub enum RowSelection {
    All,
    /// The rows that have these ids. Each batch has one column.
    Ids(Vec<RecordBatch>),
    /// The rows of these groups. Each batch has a column for each of the projection's keys.
    Groups(Vec<RecordBatch>),
    /// The rows whose first sort key is at least the one value, and less than the other. A range
    /// with no upper end also has the rows whose key is NULL.
    Between(Option<ScalarValue>, Option<ScalarValue>),
    /// The rows that make up about this fraction of the projection's.
    Sample(f64),
}

/// Some of a table's rows, and one of its projections over them.
struct ProjectionInput {
    plan: LogicalPlan,
    alternative: Alternative,
    row_id: Expr,
    partition: Option<Expr>,
}

fn in_sample(mut keys: Vec<Expr>, fraction: f64) -> Expr {
    keys.push(text("sample"));
    hash_in_fraction(HASH.call(SqlType::BigInt).on_untyped(keys), fraction)
}

/// Makes the predicates of [`RowSelection::Between`].
fn in_range(key: Expr, low: Option<ScalarValue>, high: Option<ScalarValue>) -> Vec<Expr> {
    match (low, high) {
        (None, None) => Vec::new(),
        (None, Some(high)) => vec![key.lt(lit(high))],
        (Some(low), None) => vec![any(vec![key.clone().gt_eq(lit(low)), key.is_null()])],
        (Some(low), Some(high)) => vec![key.clone().gt_eq(lit(low)), key.lt(lit(high))],
    }
}

fn typed_value(alternative: &Alternative, position: usize) -> Typed {
    let sql_type = alternative.rows.definition.columns[position].sql_type;
    Typed::new(alternative.values[position].clone(), sql_type)
}

/// Gives the projection's first sort key, unless ranges of that would cut a group in two.
fn range_key(alternative: &Alternative) -> Option<Expr> {
    let Alternative { derived, rows, .. } = alternative;
    let sort_positions = rows.definition.positions(&derived.projection.order_by);
    let position = *sort_positions.first()?;
    if let Some(group_keys) = derived.group_keys()
        && !group_keys.contains(&derived.columns[position])
    {
        return None;
    }
    Some(typed_value(alternative, position).key())
}

/// Finds the positions of those of a projection's group keys that have some types.
pub(super) fn key_positions(
    alternative: &Alternative,
    is_wanted: fn(SqlType) -> bool,
) -> Vec<usize> {
    let keys = alternative.derived.group_keys().unwrap_or_default();
    let columns = alternative.rows.definition.columns.iter();
    columns
        .positions(|column| keys.contains(&column.id) && is_wanted(column.sql_type))
        .collect()
}

/// Drops the row that an aggregate with no keys makes even of no rows.
fn without_empty_group(plan: LogicalPlan, alternative: &Alternative) -> Result<LogicalPlan> {
    let count = count_rows();
    let mut predicates = Vec::new();
    for (value, name) in alternative.values.iter().zip(build::names_of(&plan)) {
        if *value == count {
            predicates.push(column(name).gt(lit(0_i64)));
            break;
        }
    }
    build::filter(plan, predicates)
}

impl Binder<'_> {
    /// Selects rows for the table that keeps the projection. Each row's partition follows it,
    /// unless the rows are a sample.
    pub fn derived_rows(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        among: RowSelection,
    ) -> Result<Query> {
        let is_sample = matches!(among, RowSelection::Sample(_));
        let input = self.projection_input(table, derived, among)?;
        let mut extra = Vec::new();
        if derived.shape == Shape::Rows {
            extra.push(input.row_id);
        }
        if !is_sample && let Some(partition) = input.partition {
            extra.push(partition);
        }
        let plan = self.projected_rows(input.plan, &input.alternative, extra)?;
        Ok(self.finish(without_empty_group(plan, &input.alternative)?))
    }

    /// Plans a projection's rows, each followed by the `extra` values.
    ///
    /// 0 and -0 are one key, but an expression can tell them apart. So a float is grouped by its
    /// text too, and is then read back from that. Likewise 1.0 and 1.00 are kept apart by their
    /// bytes.
    fn projected_rows(
        &mut self,
        input: LogicalPlan,
        alternative: &Alternative,
        mut extra: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let stored_count = alternative.values.len() + extra.len();
        let float_positions = key_positions(alternative, SqlType::is_float);
        for &position in &float_positions {
            let float = typed_value(alternative, position);
            extra.push(output_text(float, &Style::STORED).expr);
        }
        // An aggregate projection's rows are grouped by the bytes of their keys already.
        if alternative.derived.shape != Shape::Groups {
            for position in key_positions(alternative, SqlType::is_variable_numeric) {
                extra.push(alternative.values[position].clone());
            }
        }
        let plan = alternative.over(input, extra, &self.names)?;
        let mut stored: Vec<_> = build::names_of(&plan).map(column).collect();
        let float_texts = stored.split_off(stored_count);
        for (position, float_text) in float_positions.into_iter().zip(float_texts) {
            let sql_type = alternative.rows.definition.columns[position].sql_type;
            let float = self.explicit_cast(Typed::new(float_text, SqlType::Text), sql_type)?;
            stored[position] = float.expr.alias(self.names.fresh("key"));
        }
        build::project(plan, stored)
    }

    /// Selects the keys of the groups that these rows are in.
    pub fn derived_groups(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        among: RowSelection,
    ) -> Result<Query> {
        let input = self.projection_input(table, derived, among)?;
        let mut keys = input.alternative.keys;
        // The constant is for a projection with no keys, which has one group.
        keys.push(lit(true));
        let plan = self.project_values(input.plan, keys)?;
        let names: Vec<_> = build::names_of(&plan).cloned().collect();
        Ok(self.finish(build::aggregate(plan, &names, Vec::new())?))
    }

    /// Selects the projection's first sort key, in order, for about this fraction of the table's
    /// rows.
    pub fn sampled_keys(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        fraction: f64,
    ) -> Result<Query> {
        let input = self.projection_input(table, derived, RowSelection::All)?;
        let Some(key) = range_key(&input.alternative) else {
            let no_rows = build::limit(input.plan, 0, Some(0));
            return self.select_values(no_rows, vec![input.row_id]);
        };
        let is_sampled = in_sample(vec![input.row_id], fraction);
        let sample = build::filter(input.plan, vec![is_sampled, key.clone().is_not_null()])?;
        let sorted = build::sort(sample, vec![key.clone().sort(true, false)]);
        self.select_values(sorted, vec![key])
    }

    /// Selects the locators of some of the `rows` that a projection has stored.
    pub fn derived_locators(
        &mut self,
        rows: &Arc<Table>,
        derived: &Derived,
        among: RowSelection,
    ) -> Result<Query> {
        let (Bound { plan, columns }, locators) = self.located_rows(rows, Nullability::Any)?;
        let row_id = column(locators.row_id.id);
        let plan = match among {
            RowSelection::Ids(ids) => self.rows_matching(plan, vec![row_id.clone()], ids)?,
            RowSelection::Groups(groups) => {
                let key_ids = derived.group_keys().unwrap_or_default();
                let mut keys = Vec::new();
                for position in rows.definition.positions(&key_ids) {
                    keys.push(columns[position].typed().key());
                }
                self.rows_matching(plan, keys, groups)?
            }
            RowSelection::All | RowSelection::Between(..) | RowSelection::Sample(_) => plan,
        };
        self.select_values(plan, vec![column(locators.container.id), row_id])
    }

    fn projection_input(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        among: RowSelection,
    ) -> Result<ProjectionInput> {
        let (Bound { plan, columns }, locators) = self.located_rows(table, Nullability::Any)?;
        let row_id = column(locators.row_id.id);
        let alternative = self.alternative(table, derived, empty_rows(table, derived), &columns)?;
        let plan = self.rows_among(plan, among, &alternative, row_id.clone())?;
        let partition = self.partition_of(table, &columns)?;
        Ok(ProjectionInput {
            plan,
            alternative,
            row_id,
            partition: partition.map(|key| key.expr),
        })
    }

    fn rows_among(
        &self,
        plan: LogicalPlan,
        among: RowSelection,
        alternative: &Alternative,
        row_id: Expr,
    ) -> Result<LogicalPlan> {
        match among {
            RowSelection::Ids(ids) => self.rows_matching(plan, vec![row_id], ids),
            RowSelection::Groups(groups) => {
                self.rows_matching(plan, alternative.keys.clone(), groups)
            }
            RowSelection::Between(low, high) => match range_key(alternative) {
                Some(key) => build::filter(plan, in_range(key, low, high)),
                None => Ok(plan),
            },
            RowSelection::Sample(fraction) if fraction < 1.0 => {
                let keys = match alternative.derived.shape {
                    Shape::Rows => vec![row_id],
                    _ => alternative.keys.clone(),
                };
                build::filter(plan, vec![in_sample(keys, fraction)])
            }
            RowSelection::All | RowSelection::Sample(_) => Ok(plan),
        }
    }

    /// Keeps the rows of the plan whose values are those of some row of `wanted`.
    fn rows_matching(
        &self,
        plan: LogicalPlan,
        values: Vec<Expr>,
        wanted: Vec<RecordBatch>,
    ) -> Result<LogicalPlan> {
        if values.is_empty() {
            return Ok(plan);
        }
        let mut fields = Vec::new();
        let mut conditions = Vec::new();
        for (position, value) in values.into_iter().enumerate() {
            // Only a plain equality can filter the scan, so it is used wherever it will do.
            let has_nulls = wanted
                .iter()
                .any(|batch| batch.column(position).null_count() > 0);
            let operator = if has_nulls {
                Operator::IsNotDistinctFrom
            } else {
                Operator::Eq
            };
            let name = self.names.fresh("wanted");
            fields.push(Field::new(&name, value.get_type(plan.schema())?, true));
            conditions.push(binary_expr(value, operator, column(name)));
        }
        let positions: Vec<_> = (0..fields.len()).collect();
        let mut batches = Vec::new();
        for batch in wanted {
            batches.push(batch.project(&positions)?);
        }
        let wanted_rows = Leaf::plan(Source::Rows(batches), fields)?;
        build::join(plan, wanted_rows, JoinType::LeftSemi, conditions)
    }

    fn project_values(&self, plan: LogicalPlan, values: Vec<Expr>) -> Result<LogicalPlan> {
        let with_name = |value: Expr| value.alias(self.names.fresh("value"));
        build::project(plan, values.into_iter().map(with_name))
    }

    fn select_values(&mut self, plan: LogicalPlan, values: Vec<Expr>) -> Result<Query> {
        let plan = self.project_values(plan, values)?;
        Ok(self.finish(plan))
    }
}
