//! Uses the order in which containers keep their rows: to stop early, to aggregate as a stream, and to join by merging.

use covey_exec::operators::scan::Wanted;
use covey_storage::catalog::{Cluster, StoredContainer, TableDefinition};
use covey_storage::ids::{ColumnId, ShardId};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use itertools::Itertools;

use crate::plan::expr::name_of;
use crate::plan::{Leaf, Source, build};

/// Past these, merging costs more than it saves.
const MAX_RUNS: usize = 4;
const MAX_LANES: usize = 64;
/// So many keys are sorted again for each chunk that adds one.
const MAX_SIFTED_ROWS: usize = 2000;

/// What an operator asks of the scan just below it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wish {
    /// So many rows from the start of each container will do, or from its end.
    First { count: usize, is_from_end: bool },
    /// Only the first rows in another order are wanted.
    Sifted(Wanted),
    /// A partition for each shard, sorted by so many of the sort keys.
    Merged { key_count: usize },
}

/// A table that is only filtered, and the columns of it that some values are.
pub(super) struct Scanned<'p> {
    table: &'p TableDefinition,
    columns: Vec<ColumnId>,
}

impl<'p> Scanned<'p> {
    pub(super) fn of<'e>(
        mut plan: &'p LogicalPlan,
        values: impl IntoIterator<Item = &'e Expr>,
    ) -> Option<Self> {
        let mut names: Vec<_> = values
            .into_iter()
            .map(|value| name_of(value).cloned())
            .collect::<Option<_>>()?;
        while let LogicalPlan::Projection(projection) = plan {
            for name in &mut names {
                let item = projection.expr[build::names_of(plan).position(|own| own == name)?]
                    .clone()
                    .unalias();
                name.clone_from(name_of(&item)?);
            }
            plan = &projection.input;
        }
        while let LogicalPlan::Filter(filter) = plan {
            plan = &filter.input;
        }
        let Leaf {
            source: Source::Table(table),
            ..
        } = Leaf::of(plan)?
        else {
            return None;
        };
        let id = |name| {
            Some(
                table
                    .definition
                    .columns
                    .get(build::names_of(plan).position(|own| own == name)?)?
                    .id,
            )
        };
        let columns = names
            .iter()
            .map(id)
            .collect::<Option<Vec<_>>>()
            .filter(|columns| !columns.is_empty())?;
        Some(Self {
            table: &table.definition,
            columns,
        })
    }

    fn order(&self) -> &[ColumnId] {
        &self.table.superprojection.order_by
    }

    /// For each of the leading sort keys, its place among the values. `None` unless they are just those keys.
    pub(super) fn places_in_order(&self) -> Option<Vec<usize>> {
        self.order()
            .get(..self.columns.len())?
            .iter()
            .map(|id| self.columns.iter().position(|own| own == id))
            .collect()
    }

    /// For each value that is hashed, its place among the values. `None` unless rows that agree in them share a shard.
    pub(super) fn hashed_places(&self) -> Option<Vec<usize>> {
        let hashed = self.table.superprojection.segmented_by.as_ref()?;
        hashed
            .iter()
            .map(|id| self.columns.iter().position(|own| own == id))
            .collect()
    }
}

/// For a sort of which only so many rows are wanted.
pub(super) fn first_rows(input: &LogicalPlan, keys: &[SortExpr], count: usize) -> Option<Wish> {
    let in_order = || {
        let scanned = Scanned::of(input, keys.iter().map(|key| &key.expr))?;
        let is_from_end = keys
            .iter()
            .flat_map(|key| [!key.asc, key.nulls_first])
            .all_equal_value()
            .ok()?;
        scanned
            .order()
            .starts_with(&scanned.columns)
            .then_some(Wish::First { count, is_from_end })
    };
    in_order().or_else(|| {
        let key = keys.first().filter(|_| count <= MAX_SIFTED_ROWS)?;
        let column = Scanned::of(input, [&key.expr])?.columns[0];
        Some(Wish::Sifted(Wanted {
            count,
            column,
            descends: !key.asc,
            nulls_first: key.nulls_first,
        }))
    })
}

/// For each of these shards, its containers as runs that can each be read in turn. `None` if there are too many.
pub(super) fn lanes<'c>(
    containers: &[&'c StoredContainer],
    shards: &[ShardId],
    cluster: &Cluster,
    keys: &[ColumnId],
) -> Option<Vec<Vec<Vec<&'c StoredContainer>>>> {
    let range = |stored: &'c StoredContainer| {
        stored
            .container
            .bounds
            .get(&keys[0])
            .filter(|own| own.null_count == 0)?
            .range
            .as_ref()
    };
    let follows = |earlier: &'c StoredContainer, later: &'c StoredContainer| {
        range(earlier)
            .zip(range(later))
            .is_some_and(|((_, end), (start, _))| end < start || end == start && keys.len() == 1)
    };
    let lane = |&shard: &ShardId| {
        let own = containers
            .iter()
            .copied()
            .filter(|stored| cluster.home_of(stored.container.shard) == shard);
        let (files, logged): (Vec<_>, Vec<_>) =
            own.partition(|stored| stored.container.file().is_some());
        let mut runs: Vec<Vec<_>> = Vec::new();
        for stored in files.into_iter().sorted_by_key(|&stored| range(stored)) {
            match runs
                .iter_mut()
                .find(|run| run.last().is_some_and(|&last| follows(last, stored)))
            {
                Some(run) => run.push(stored),
                None => runs.push(vec![stored]),
            }
        }
        // Rows from the log are joined, and sorted as they are read.
        (runs.len() <= MAX_RUNS).then(|| {
            runs.into_iter()
                .chain((!logged.is_empty()).then_some(logged))
                .collect()
        })
    };
    let is_whole = containers.iter().all(|stored| {
        !cluster.straddles(stored.container.shard)
            && shards.contains(&cluster.home_of(stored.container.shard))
    });
    (is_whole && shards.len() <= MAX_LANES).then(|| shards.iter().map(lane).collect())?
}
