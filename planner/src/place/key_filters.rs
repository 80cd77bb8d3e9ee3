//! Connects a join's build input to the scans in its probe input that its keys can filter.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::group::aggregate_of;
use covey_exec::operators::integers::is_integer;
use covey_exec::operators::join::{BUILD, Join, JoinExec, PROBE};
use covey_exec::operators::key_filter::{CollectKeysExec, FilterId};
use covey_exec::operators::ordered::OrderedExec;
use covey_exec::operators::scan::ScanExec;
use covey_exec::operators::stage::StageExec;
use covey_sql::error::Result;
use datafusion::common::{JoinType, NullEquality};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ChildrenPropertiesMode, ReplaceChildrenOptions};
use datafusion_distributed::{BroadcastExec, NetworkBoundaryExt};
use uuid::Uuid;

use super::annotations::Annotations;
use super::colocate::Movement;
use super::join::BuildAndProbe;
use crate::plan::expr::name_of;

pub(super) fn add_key_filters(
    join: &mut BuildAndProbe,
    annotations: &mut Annotations,
) -> Result<()> {
    let keeps_unmatched_probe_rows = matches!(
        join.kind,
        JoinType::Right | JoinType::Full | JoinType::RightAnti | JoinType::RightMark
    );
    if keeps_unmatched_probe_rows || join.nulls == NullEquality::NullEqualsNull {
        return Ok(());
    }
    let BuildAndProbe { build, probe, .. } = join;
    let build_schema = build.placed.plan.schema();
    let mut filters = Vec::new();
    for (build_key, probe_key) in build.keys.iter().zip(&probe.keys) {
        let (Some(source), Some(target)) = (name_of(build_key), name_of(probe_key)) else {
            continue;
        };
        if !is_integer(build_schema.field_with_name(source)?.data_type()) {
            continue;
        }
        let filter = FilterId {
            id: Uuid::new_v4(),
            is_complete: build.movement == Movement::Broadcast,
        };
        if let Some(filtered) = push_down(&probe.placed.plan, target, filter, annotations)? {
            probe.placed.plan = filtered;
            filters.push((source.clone(), filter));
        }
    }
    if !filters.is_empty() {
        build.placed.plan = CollectKeysExec::plan(filters, build.placed.plan.clone());
    }
    Ok(())
}

/// Rebuilds a plan with the filter in every scan that the named column's values come from, or are
/// matched with. The result is `None` if there is no such scan.
#[recursive::recursive]
fn push_down(
    plan: &Plan,
    name: &str,
    filter: FilterId,
    annotations: &mut Annotations,
) -> Result<Option<Plan>> {
    let rebuilt = match plan.downcast_ref::<ScanExec>() {
        Some(scan) => with_key_filter(scan, name, filter),
        None => push_down_into_inputs(plan, name, filter, annotations)?,
    };
    if let Some(rebuilt) = &rebuilt {
        annotations.carry_over(plan, rebuilt);
    }
    Ok(rebuilt)
}

fn with_key_filter(exec: &ScanExec, name: &str, filter: FilterId) -> Option<Plan> {
    let mut columns = exec.scan.columns.iter();
    let index = columns.position(|column| column.name == name)?;
    let mut scan = exec.scan.as_ref().clone();
    scan.key_filters.push((index, filter));
    Some(ScanExec::plan(scan, exec.predicates.clone()))
}

fn push_down_into_inputs(
    plan: &Plan,
    name: &str,
    filter: FilterId,
    annotations: &mut Annotations,
) -> Result<Option<Plan>> {
    let mut inputs: Vec<Plan> = plan.children().into_iter().cloned().collect();
    let mut has_changed = false;
    for column in filterable_columns(plan, name, filter) {
        let input = &mut inputs[column.input];
        if let Some(filtered) = push_down(input, column.name, filter, annotations)? {
            *input = filtered;
            has_changed = true;
        }
    }
    if !has_changed {
        return Ok(None);
    }
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
    Ok(Some(plan.clone().replace_children(inputs, options)?))
}

/// A column of the operator's input that has this index.
struct InputColumn<'p> {
    input: usize,
    name: &'p str,
}

fn column_name(expr: &Arc<dyn PhysicalExpr>) -> Option<&str> {
    expr.downcast_ref::<Column>().map(Column::name)
}

/// Lists the columns of an operator's inputs to which a filter on its column `name` also applies.
fn filterable_columns<'p>(plan: &'p Plan, name: &'p str, filter: FilterId) -> Vec<InputColumn<'p>> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let item = projection.expr().iter().find(|item| item.alias == name);
        return match item.and_then(|item| column_name(&item.expr)) {
            Some(name) => vec![InputColumn { input: 0, name }],
            None => Vec::new(),
        };
    }
    if let Some(JoinExec { join, .. }) = plan.downcast_ref() {
        return filterable_columns_of_join(plan, join, name);
    }
    if !lets_filter_through(plan, name, filter) {
        return Vec::new();
    }
    let inputs = 0..plan.children().len();
    inputs.map(|input| InputColumn { input, name }).collect()
}

fn filterable_columns_of_join<'p>(
    plan: &Plan,
    join: &'p Join,
    name: &'p str,
) -> Vec<InputColumn<'p>> {
    let is_of_build = plan.children()[BUILD].schema().index_of(name).is_ok();
    let input = if is_of_build { BUILD } else { PROBE };
    let other_input = if is_of_build { PROBE } else { BUILD };
    let is_null_extended = matches!(
        (join.kind, input),
        (JoinType::Full, _) | (JoinType::Left, PROBE) | (JoinType::Right, BUILD)
    );
    if is_null_extended {
        return Vec::new();
    }
    let mut columns = Vec::new();
    for key in &join.keys {
        if column_name(&key[input]) == Some(name)
            && let Some(matched) = column_name(&key[other_input])
        {
            columns.push(InputColumn {
                input: other_input,
                name: matched,
            });
        }
    }
    columns.push(InputColumn { input, name });
    columns
}

/// Tells whether a filter on the named column may be applied below an operator, and not above it.
fn lets_filter_through(plan: &Plan, name: &str, filter: FilterId) -> bool {
    if let Some(aggregate) = aggregate_of(plan) {
        let keys = aggregate.group_expr().expr();
        return keys.iter().any(|(_, key_name)| key_name == name);
    }
    if plan.is_network_boundary() {
        // Another stage's scans serve every task, so only a filter with all the keys will do.
        return filter.is_complete;
    }
    if let Some(collect) = plan.downcast_ref::<CollectKeysExec>() {
        // One task's filter must not thin out keys that are offered to others as complete.
        let mut collected = collect.filters.iter();
        return filter.is_complete || collected.all(|(_, collected)| !collected.is_complete);
    }
    plan.is::<FilterExec>()
        || plan.is::<OrderedExec>()
        || plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<UnionExec>()
        || plan.is::<StageExec>()
        || plan.is::<BroadcastExec>()
}
