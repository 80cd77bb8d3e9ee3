//! Connects a join's build side to the scans on its probe side that its keys can filter.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::group::aggregate_of;
use covey_exec::operators::integers::is_integer;
use covey_exec::operators::join::{BUILD, JoinExec};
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

use super::Placer;
use super::join::Side;
use crate::plan::expr::name_of;

impl Placer<'_> {
    pub(super) fn add_key_filters(
        &self,
        build: &mut Side,
        probe: &mut Side,
        kind: JoinType,
        nulls: NullEquality,
    ) -> Result<()> {
        let keeps_unmatched_probes = matches!(
            kind,
            JoinType::Right | JoinType::Full | JoinType::RightAnti | JoinType::RightMark
        );
        if keeps_unmatched_probes || nulls == NullEquality::NullEqualsNull {
            return Ok(());
        }
        let mut filters = Vec::new();
        for (build_key, probe_key) in build.keys.iter().zip(&probe.keys) {
            let (Some(source), Some(target)) = (name_of(build_key), name_of(probe_key)) else {
                continue;
            };
            let filter = FilterId {
                id: Uuid::new_v4(),
                is_complete: build.is_copied,
            };
            if is_integer(build.plan.schema().field_with_name(source)?.data_type())
                && let Some(filtered) = attach(&probe.plan, target, filter)?
            {
                probe.plan = filtered;
                filters.push((source.clone(), filter));
            }
        }
        if !filters.is_empty() {
            build.plan = CollectKeysExec::plan(filters, build.plan.clone());
        }
        Ok(())
    }
}

fn column_name(expr: &Arc<dyn PhysicalExpr>) -> Option<&str> {
    expr.downcast_ref::<Column>().map(Column::name)
}

/// The plan with the filter in every scan that this column's values come from or are matched with.
/// `None` if there is no such scan.
#[recursive::recursive]
fn attach(plan: &Plan, name: &str, filter: FilterId) -> Result<Option<Plan>> {
    if let Some(exec) = plan.downcast_ref::<ScanExec>() {
        let Some(place) = exec
            .scan
            .columns
            .iter()
            .position(|column| column.name == name)
        else {
            return Ok(None);
        };
        let mut scan = exec.scan.as_ref().clone();
        scan.key_filters.push((place, filter));
        return Ok(Some(ScanExec::plan(scan, exec.predicates.clone())));
    }
    let mut inputs: Vec<Plan> = plan.children().into_iter().cloned().collect();
    let mut is_attached = false;
    for (input, name) in sources(plan, name, filter) {
        if let Some(filtered) = attach(&inputs[input], name, filter)? {
            (inputs[input], is_attached) = (filtered, true);
        }
    }
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
    Ok(is_attached
        .then(|| plan.clone().replace_children(inputs, options))
        .transpose()?)
}

/// The columns of an operator's inputs whose rows can be dropped when `name`'s are not wanted.
fn sources<'p>(plan: &'p Plan, name: &'p str, filter: FilterId) -> Vec<(usize, &'p str)> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let source = projection
            .expr()
            .iter()
            .find(|item| item.alias == name)
            .and_then(|item| column_name(&item.expr));
        return source.map(|source| (0, source)).into_iter().collect();
    }
    if let Some(JoinExec { join, .. }) = plan.downcast_ref() {
        let side = usize::from(plan.children()[BUILD].schema().index_of(name).is_err());
        let is_null_extended = matches!(
            (join.kind, side),
            (JoinType::Full, _) | (JoinType::Left, 1) | (JoinType::Right, 0)
        );
        let keys = join
            .keys
            .iter()
            .filter_map(|[left, right]| Some([column_name(left)?, column_name(right)?]));
        let matched = keys
            .filter(|pair| pair[side] == name)
            .map(|pair| (1 - side, pair[1 - side]));
        return if is_null_extended {
            Vec::new()
        } else {
            matched.chain([(side, name)]).collect()
        };
    }
    let passes_rows_on = match aggregate_of(plan) {
        Some(aggregate) => aggregate
            .group_expr()
            .expr()
            .iter()
            .any(|(_, key)| key == name),
        // Another stage's scans serve every task, so only a filter with all the keys will do.
        None if plan.is_network_boundary() => filter.is_complete,
        // One task's filter must not thin out keys that are offered to others as complete.
        None if let Some(collect) = plan.downcast_ref::<CollectKeysExec>() => {
            filter.is_complete || collect.filters.iter().all(|(_, own)| !own.is_complete)
        }
        None => {
            plan.is::<FilterExec>()
                || plan.is::<OrderedExec>()
                || plan.is::<RepartitionExec>()
                || plan.is::<CoalescePartitionsExec>()
                || plan.is::<UnionExec>()
                || plan.is::<StageExec>()
                || plan.is::<BroadcastExec>()
        }
    };
    (0..plan.children().len())
        .filter(|_| passes_rows_on)
        .map(|input| (input, name))
        .collect()
}
