//! Places sorts and limits.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::ordered::OrderedExec;
use covey_exec::operators::sort::SortExec;
use covey_sql::error::{Error, Result, bail};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Limit, LogicalPlan, Sort, SortExpr};
use datafusion::physical_expr::{LexOrdering, create_physical_sort_exprs};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::sorts::sort::SortExec as TopNExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::known_order::is_sorted_by;
use super::operators::{no_rows, one_partition, partition_count, schema_of};
use super::placer::{Placed, Placer};
use super::stored_order::RequiredOrdering;
use crate::plan::expr::PROPS;
use crate::plan::{ColumnSet, build, with_columns_read_by};

/// A larger limit is cheaper to apply after a plain sort than through a heap.
const MAX_HEAP_ROWS: usize = 100_000;
/// A plan carries a limit's counts to other nodes in 32 bits.
const MAX_SHIPPED_COUNT: usize = u32::MAX as usize;

impl Placer<'_> {
    /// Has each task sort its rows, and the initiator merge them. If `fetch` is set, only that many
    /// of the first rows are wanted.
    pub(super) fn sort(
        &mut self,
        sort: &Sort,
        fetch: Option<usize>,
        needed: &ColumnSet,
    ) -> Result<Placed> {
        let read = with_columns_read_by(needed, sort.expr.iter().map(|key| &key.expr));
        let required = fetch.and_then(|count| RequiredOrdering::for_top_n(sort, count));
        let input = self.place_in_order(&sort.input, &read, required)?;
        let mut placed = input.trimmed(&read)?;
        let Some(ordering) = compile_ordering(&placed.plan, &sort.expr)? else {
            return Ok(placed);
        };
        let sorted = sort_partitions(placed.plan, &ordering, fetch);
        placed.plan = merge_partitions(sorted, &ordering, fetch);
        if placed.distribution.is_on_team() {
            placed = self.gather(placed)?;
            placed.plan = merge_partitions(placed.plan, &ordering, fetch);
        }
        Ok(placed)
    }

    pub(super) fn limit(&mut self, limit: &Limit, needed: &ColumnSet) -> Result<Placed> {
        let (skip, fetch) = build::limits_of(limit)?;
        if skip > MAX_SHIPPED_COUNT {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "OFFSET may be at most {MAX_SHIPPED_COUNT}"
            );
        }
        if fetch == Some(0) {
            return Ok(Placed::at_initiator(no_rows(limit.input.schema())));
        }
        let wanted_rows = fetch.map(|fetch| fetch.saturating_add(skip));
        let mut input = match &*limit.input {
            LogicalPlan::Sort(sort) => self.sort(sort, wanted_rows, needed)?,
            other => self.place(other, needed)?.trimmed(needed)?,
        };
        if input.distribution.is_on_team() {
            if let Some(rows) = wanted_rows
                && rows <= MAX_SHIPPED_COUNT
            {
                input.plan = Arc::new(LocalLimitExec::new(one_partition(input.plan), rows));
            }
            input = self.gather(input)?;
        }
        Ok(Placed {
            plan: Arc::new(GlobalLimitExec::new(one_partition(input.plan), skip, fetch)),
            distribution: input.distribution.run_once(),
        })
    }
}

/// Compiles sort keys for the input's rows. The result is `None` if all the keys are constants.
pub(super) fn compile_ordering(input: &Plan, keys: &[SortExpr]) -> Result<Option<LexOrdering>> {
    // Sorts and merges compute a key more than once, so the binder makes a column of any key that
    // would then differ.
    if keys.iter().any(|key| key.expr.is_volatile()) {
        return Err(Error::bug("a sort key is volatile"));
    }
    let mut keys = keys.to_vec();
    keys.retain(|key| key.expr.as_literal().is_none());
    let context = PhysicalPlanningContext::default();
    let keys = create_physical_sort_exprs(&keys, &schema_of(input)?, &PROPS, &context)?;
    Ok(LexOrdering::new(keys))
}

/// Sorts each partition by itself, unless it is sorted already.
pub(super) fn sort_partitions(input: Plan, ordering: &LexOrdering, fetch: Option<usize>) -> Plan {
    if is_sorted_by(&input, ordering) {
        return input;
    }
    if fetch.is_none_or(|rows| rows > MAX_HEAP_ROWS) {
        return SortExec::plan(ordering.clone(), input);
    }
    let top_n = TopNExec::new(ordering.clone(), OrderedExec::plan(None, input));
    Arc::new(top_n.with_preserve_partitioning(true).with_fetch(fetch))
}

fn merge_partitions(sorted: Plan, ordering: &LexOrdering, fetch: Option<usize>) -> Plan {
    if partition_count(&sorted) == 1 {
        return sorted;
    }
    Arc::new(SortPreservingMergeExec::new(ordering.clone(), sorted).with_fetch(fetch))
}
