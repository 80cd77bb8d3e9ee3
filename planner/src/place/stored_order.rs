//! Uses the order in which containers keep their rows: to stop early, to aggregate as a stream, and
//! to join by merging.

use covey_exec::operators::Plan;
use covey_exec::operators::scan::{Order, ScanExec, TopN};
use covey_storage::catalog::{Cluster, StoredContainer, TableDefinition};
use covey_storage::ids::{ColumnId, ShardId};
use covey_storage::values::Key;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use crate::plan::build;
use crate::plan::expr::name_of;

// With more runs or shards than these, merging costs more than it saves.
const MAX_RUNS_PER_SHARD: usize = 4;
const MAX_MERGED_SHARDS: usize = 64;
/// A scan with a cutoff sorts the keys that it keeps again for each chunk that adds one.
const MAX_CUTOFF_ROWS: usize = 2000;

/// The ordering that an operator asks of the scan just below it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RequiredOrdering {
    /// Only `count` rows from the start of each container are needed, or from its end.
    FirstStored { count: usize, is_from_end: bool },
    /// Only the first rows in an order other than the stored one are needed.
    TopN(TopN),
    /// Each shard must be one partition, sorted by the first `key_count` of the table's sort keys.
    Merged { key_count: usize },
}

impl RequiredOrdering {
    /// Returns what a sort can ask of its scan, if only its first `count` rows are wanted.
    pub(super) fn for_top_n(sort: &Sort, count: usize) -> Option<Self> {
        if let Some(is_from_end) = is_reverse_of_stored_order(sort) {
            return Some(Self::FirstStored { count, is_from_end });
        }
        if count > MAX_CUTOFF_ROWS {
            return None;
        }
        let key = sort.expr.first()?;
        let stored = StoredKeys::of(&sort.input, [&key.expr])?;
        Some(Self::TopN(TopN {
            count,
            column: stored.columns[0],
            descends: !key.asc,
            nulls_first: key.nulls_first,
        }))
    }
}

/// Tells whether a sort's order is the reverse of its table's. The result is `None` if it is
/// neither that nor the table's own order.
fn is_reverse_of_stored_order(sort: &Sort) -> Option<bool> {
    let keys = StoredKeys::of(&sort.input, sort.expr.iter().map(|key| &key.expr))?;
    if !keys.sort_order().starts_with(&keys.columns) {
        return None;
    }
    // Containers are sorted ascending, with NULLs last.
    let mut reversals = sort.expr.iter().flat_map(|key| [!key.asc, key.nulls_first]);
    reversals.all_equal_value().ok()
}

/// Tells whether a plan only projects a scan that has met a [`RequiredOrdering::Merged`].
pub(super) fn is_merged_scan(mut plan: &Plan) -> bool {
    while let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        plan = projection.input();
    }
    let scan = plan.downcast_ref::<ScanExec>();
    scan.is_some_and(|exec| matches!(exec.scan.order, Order::Merged { .. }))
}

/// An operator's keys, as columns of the table that its input only filters and projects.
pub(super) struct StoredKeys<'p> {
    table: &'p TableDefinition,
    /// There is one column for each key, and at least one.
    columns: Vec<ColumnId>,
}

impl<'p> StoredKeys<'p> {
    pub(super) fn of(
        mut plan: &'p LogicalPlan,
        keys: impl IntoIterator<Item = &'p Expr>,
    ) -> Option<Self> {
        let mut names: Vec<&String> = keys.into_iter().map(name_of).collect::<Option<_>>()?;
        if names.is_empty() {
            return None;
        }
        while let LogicalPlan::Projection(projection) = plan {
            for name in &mut names {
                *name = name_of(build::definition_of(projection, name)?)?;
            }
            plan = &projection.input;
        }
        while let LogicalPlan::Filter(filter) = plan {
            plan = &filter.input;
        }
        let (_, table) = build::table_of(plan)?;
        let mut columns = Vec::new();
        for name in names {
            let position = build::names_of(plan).position(|column| column == name)?;
            let column = table.definition.columns.get(position)?;
            // Nested values are neither sorted nor segmented by value.
            if column.sql_type.is_nested() {
                return None;
            }
            columns.push(column.id);
        }
        Some(Self {
            table: &table.definition,
            columns,
        })
    }

    fn sort_order(&self) -> &[ColumnId] {
        &self.table.superprojection.order_by
    }

    /// Returns the index among the keys of each of the table's leading sort columns. The result is
    /// `None` unless the keys are just those columns.
    pub(super) fn indexes_in_sort_order(&self) -> Option<Vec<usize>> {
        self.indexes_of(self.sort_order().get(..self.columns.len())?)
    }

    /// Returns the index among the keys of each column that the table is segmented by. The result
    /// is `None` unless rows that agree in the keys are in one shard.
    pub(super) fn indexes_in_hash_order(&self) -> Option<Vec<usize>> {
        self.indexes_of(self.table.superprojection.segmented_by.as_ref()?)
    }

    fn indexes_of(&self, columns: &[ColumnId]) -> Option<Vec<usize>> {
        let index_of = |id| self.columns.iter().position(|key| key == id);
        columns.iter().map(index_of).collect()
    }
}

/// Containers whose rows are in order when they are read one after another.
pub(super) type SortedRun<'c> = Vec<&'c StoredContainer>;

/// Arranges the containers of each of these shards into runs that are sorted by the keys. The
/// result is `None` if a container is not of one of the shards, or if there is too much to merge.
pub(super) fn sorted_runs_by_shard<'c>(
    containers: &[&'c StoredContainer],
    shards: &[ShardId],
    cluster: &Cluster,
    keys: &[ColumnId],
) -> Option<Vec<Vec<SortedRun<'c>>>> {
    if shards.len() > MAX_MERGED_SHARDS {
        return None;
    }
    let mut by_shard = vec![Vec::new(); shards.len()];
    for &stored in containers {
        if cluster.straddles(stored.container.shard) {
            return None;
        }
        let home = cluster.home_of(stored.container.shard);
        let index = shards.iter().position(|&shard| shard == home)?;
        by_shard[index].push(stored);
    }
    by_shard
        .into_iter()
        .map(|containers| sorted_runs(containers, keys))
        .collect()
}

fn sorted_runs<'c>(
    containers: Vec<&'c StoredContainer>,
    keys: &[ColumnId],
) -> Option<Vec<SortedRun<'c>>> {
    let (mut files, logged): (Vec<_>, Vec<_>) = containers
        .into_iter()
        .partition(|stored| stored.container.file().is_some());
    files.sort_by_key(|&stored| range_of(stored, keys[0]));
    let mut runs: Vec<SortedRun> = Vec::new();
    for stored in files {
        let can_follow =
            |run: &SortedRun| run.last().is_some_and(|last| precedes(last, stored, keys));
        match runs.iter().position(can_follow) {
            Some(index) => runs[index].push(stored),
            None => runs.push(vec![stored]),
        }
    }
    if runs.len() > MAX_RUNS_PER_SHARD {
        return None;
    }
    // The rows from the commit log are put together, and sorted as they are read.
    if !logged.is_empty() {
        runs.push(logged);
    }
    Some(runs)
}

/// Returns the minimum and maximum of a container's column, unless that has NULLs.
fn range_of(stored: &StoredContainer, column: ColumnId) -> Option<&(Key, Key)> {
    let bounds = stored.container.bounds.get(&column)?;
    // The key of a variable numeric leaves out its scale, which its stored order goes by too.
    if bounds.null_count > 0 || matches!(bounds.range, Some((Key::Decimal(_), _))) {
        return None;
    }
    bounds.range.as_ref()
}

/// Tells whether no row of `earlier` sorts after a row of `later`.
fn precedes(earlier: &StoredContainer, later: &StoredContainer, keys: &[ColumnId]) -> bool {
    match (range_of(earlier, keys[0]), range_of(later, keys[0])) {
        // A tie in the first key leaves the order open, unless there is no second key.
        (Some((_, max)), Some((min, _))) => max < min || (max == min && keys.len() == 1),
        _ => false,
    }
}
