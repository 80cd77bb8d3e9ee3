//! Builds the simple operators that the rest of placement puts between its own.

use std::sync::Arc;

use arrow::datatypes::Schema;
use covey_exec::operators::throttle::ThrottleExec;
use covey_exec::operators::width::{constant_bytes, repeated_constant_bytes, rows_per_batch};
use covey_exec::operators::{BATCH_ROWS, Plan, has_nested_column};
use covey_sql::error::Result;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use itertools::Itertools;

use crate::plan::expr::{all, column, may_fail, name_of, physical};

/// This many predicates that may fail get a filter each. Any more share the last one.
const MAX_SEPARATE_FILTERS: usize = 16;
/// A value of a type with no fixed width is taken to be this long.
const VARIABLE_WIDTH_BYTES: usize = 32;

/// One column of a projection's output.
pub(super) struct Output {
    pub(super) value: Expr,
    pub(super) name: String,
}

impl Output {
    pub(super) fn unchanged(name: &str) -> Self {
        Self {
            value: column(name),
            name: name.to_owned(),
        }
    }

    fn is_unchanged(&self) -> bool {
        name_of(&self.value) == Some(&self.name)
    }
}

pub(super) fn column_names(plan: &Plan) -> Vec<String> {
    let schema = plan.schema();
    let fields = schema.fields().iter();
    fields.map(|field| field.name().clone()).collect()
}

pub(super) fn schema_of(plan: &Plan) -> Result<DFSchema> {
    Ok(DFSchema::try_from(plan.schema())?)
}

pub(crate) fn partition_count(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

/// Estimates the size of one of the plan's rows.
pub(crate) fn row_width_bytes(plan: &Plan) -> usize {
    let schema = plan.schema();
    let widths = schema.fields().iter().map(|field| {
        let width = field.data_type().primitive_width();
        width.unwrap_or(VARIABLE_WIDTH_BYTES)
    });
    widths.sum()
}

/// Makes one row of no columns.
pub(super) fn one_row() -> Plan {
    Arc::new(PlaceholderRowExec::new(Arc::new(Schema::empty())))
}

pub(super) fn no_rows(schema: &DFSchema) -> Plan {
    Arc::new(EmptyExec::new(schema.inner().clone()))
}

pub(super) fn one_partition(plan: Plan) -> Plan {
    if partition_count(&plan) == 1 {
        plan
    } else {
        Arc::new(CoalescePartitionsExec::new(plan))
    }
}

/// Puts the rows that have equal keys in the same partition.
pub(super) fn repartition(input: Plan, keys: &[Expr], partition_count: usize) -> Result<Plan> {
    let schema = schema_of(&input)?;
    let keys = keys
        .iter()
        .map(|key| physical(key, &schema))
        .try_collect()?;
    let partitioning = Partitioning::Hash(keys, partition_count);
    Ok(Arc::new(RepartitionExec::try_new(input, partitioning)?))
}

pub(super) fn project(input: Plan, outputs: Vec<Output>) -> Result<Plan> {
    let output_names = outputs.iter().map(|output| &output.name);
    if outputs.iter().all(Output::is_unchanged) && output_names.eq(&column_names(&input)) {
        return Ok(input);
    }
    let schema = schema_of(&input)?;
    let mut items = Vec::new();
    let mut repeated_bytes = 0;
    for output in outputs {
        let value = physical(&output.value, &schema)?;
        repeated_bytes +=
            constant_bytes(&value)? + repeated_constant_bytes(&value, schema.inner())?;
        items.push((value, output.name));
    }
    let input = throttled(input, repeated_bytes);
    Ok(Arc::new(ProjectionExec::try_new(items, input)?))
}

/// Keeps just the named columns, in this order.
pub(super) fn select<'n>(input: Plan, names: impl IntoIterator<Item = &'n String>) -> Result<Plan> {
    let outputs = names.into_iter().map(|name| Output::unchanged(name));
    project(input, outputs.collect())
}

/// Filters rows so that a predicate which may fail sees only those that passed the others, as
/// `b <> 0 AND a / b > 1` needs.
pub(super) fn filter(input: Plan, predicates: Vec<Expr>) -> Result<Plan> {
    let (mut fallible, safe): (Vec<_>, Vec<_>) = predicates.into_iter().partition(may_fail);
    let overflow = fallible.split_off(fallible.len().min(MAX_SEPARATE_FILTERS));
    let mut plan = one_filter(input, safe)?;
    for predicate in fallible {
        plan = one_filter(plan, vec![predicate])?;
    }
    one_filter(plan, overflow)
}

fn one_filter(input: Plan, predicates: Vec<Expr>) -> Result<Plan> {
    if predicates.is_empty() {
        return Ok(input);
    }
    let predicate = physical(&all(predicates), &schema_of(&input)?)?;
    let schema = input.schema();
    let input = throttled(input, repeated_constant_bytes(&predicate, &schema)?);
    let mut filter = FilterExec::try_new(predicate, input)?;
    if has_nested_column(&schema) {
        // A filter joins short batches until they have this many rows, and batches of large arrays
        // are short on purpose. It passes longer ones on whole.
        filter = filter.with_batch_size(1)?;
    }
    Ok(Arc::new(filter))
}

/// Shortens the batches of an operator that copies so many bytes of constants for each row.
fn throttled(input: Plan, repeated_bytes: usize) -> Plan {
    let max_rows = rows_per_batch(repeated_bytes);
    if max_rows < BATCH_ROWS {
        ThrottleExec::with_max_rows(max_rows, input)
    } else {
        input
    }
}
