//! Places sorts and limits.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::ordered::OrderedExec;
use covey_exec::operators::sort::SortExec;
use covey_sql::error::{Error, Result, SqlState};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Limit, LogicalPlan, Sort, SortExpr};
use datafusion::physical_expr::{LexOrdering, create_physical_sort_exprs};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::sorts::sort::SortExec as TopExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::known_order::is_sorted_by;
use super::sorted::first_rows;
use super::{
    Needed, Placed, Placer, Spread, also, one_partition, partition_count, schema_of, trim,
};
use crate::plan::build;
use crate::plan::expr::PROPS;

/// A larger limit is cheaper to apply after a plain sort than through a heap.
const MAX_HEAP_ROWS: usize = 100_000;

/// `None` if there are no keys but constants.
pub(super) fn ordering(input: &Plan, keys: &[SortExpr]) -> Result<Option<LexOrdering>> {
    // Sorts and merges work out a key more than once, so the binder makes a column of any that would then differ.
    if keys.iter().any(|key| key.expr.is_volatile()) {
        return Err(Error::bug("a sort key is volatile"));
    }
    let keys: Vec<_> = keys
        .iter()
        .filter(|key| key.expr.as_literal().is_none())
        .cloned()
        .collect();
    let keys = create_physical_sort_exprs(
        &keys,
        &schema_of(input)?,
        &PROPS,
        &PhysicalPlanningContext::default(),
    )?;
    Ok(LexOrdering::new(keys))
}

pub(super) fn sort_partitions(input: Plan, ordering: &LexOrdering, fetch: Option<usize>) -> Plan {
    if is_sorted_by(&input, ordering) {
        return input;
    }
    match fetch.filter(|&rows| rows <= MAX_HEAP_ROWS) {
        None => SortExec::plan(ordering.clone(), input),
        fetch => {
            let top = TopExec::new(ordering.clone(), OrderedExec::plan(None, input));
            Arc::new(top.with_preserve_partitioning(true).with_fetch(fetch))
        }
    }
}

impl Placer<'_> {
    /// Each task sorts its rows, and the initiator merges them. Only the first `fetch` are wanted.
    pub(super) fn sort(
        &mut self,
        sort: &Sort,
        fetch: Option<usize>,
        needed: &Needed,
    ) -> Result<Placed> {
        let read = also(needed, sort.expr.iter().map(|key| &key.expr));
        let wish = fetch.and_then(|count| first_rows(&sort.input, &sort.expr, count));
        let input = trim(self.place_wishing(&sort.input, &read, wish)?.0, &read)?;
        let Some(ordering) = ordering(&input.plan, &sort.expr)? else {
            return Ok(input);
        };
        let merge = |plan: Plan| -> Plan {
            if partition_count(&plan) == 1 {
                plan
            } else {
                Arc::new(SortPreservingMergeExec::new(ordering.clone(), plan).with_fetch(fetch))
            }
        };
        let sorted = Placed {
            plan: merge(sort_partitions(input.plan, &ordering, fetch)),
            spread: input.spread,
        };
        if !matches!(sorted.spread, Spread::Team(_)) {
            return Ok(sorted);
        }
        Ok(Placed {
            plan: merge(self.gather(sorted)?.plan),
            spread: Spread::Initiator,
        })
    }

    pub(super) fn limit(&mut self, limit: &Limit, needed: &Needed) -> Result<Placed> {
        let (skip, fetch) = build::limits_of(limit)?;
        // A plan carries these to other nodes in 32 bits.
        if u32::try_from(skip).is_err() {
            return Err(SqlState::PROGRAM_LIMIT_EXCEEDED
                .error(format!("OFFSET may be at most {}", u32::MAX)));
        }
        let wanted = fetch.map(|fetch| fetch.saturating_add(skip));
        let mut input = match &*limit.input {
            LogicalPlan::Sort(sort) => self.sort(sort, wanted.filter(|&rows| rows > 0), needed)?,
            other => trim(self.place(other, needed)?, needed)?,
        };
        if matches!(input.spread, Spread::Team(_)) {
            if let Some(wanted) = wanted.filter(|&rows| u32::try_from(rows).is_ok()) {
                input.plan = Arc::new(LocalLimitExec::new(one_partition(input.plan), wanted));
            }
            input = self.gather(input)?;
        }
        Ok(Placed {
            plan: Arc::new(GlobalLimitExec::new(one_partition(input.plan), skip, fetch)),
            spread: input.spread.run_once(),
        })
    }
}
