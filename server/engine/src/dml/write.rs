//! Turns the rows of a modification's query into deletes and new containers, and stages them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter, filter_record_batch};
use arrow::datatypes::Int64Type;
use covey_planner::bind::{Modification, Repeats, RowRules};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::syntax::{Modify, Verb};
use covey_sql::types::Value;
use covey_storage::catalog::{Change, Privilege, Table, UniqueKey};
use covey_storage::container::Loaded;
use covey_storage::ids::{ObjectId, StorageId};
use covey_storage::values::{RowSet, fingerprints};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::backend::TransactionStatus;
use crate::cluster::load;
use crate::context::{Outcome, StatementContext, Tag};
use crate::run::Runner;

/// Takes a modification's rows apart.
struct Sorter<'a> {
    table: &'a Table,
    removes: bool,
    rules: Option<RowRules>,
    repeats: Repeats,
    removed: BTreeMap<StorageId, RowSet>,
    /// The fingerprints of new rows, for each key of `repeats`.
    seen: Vec<HashSet<u128>>,
    returned: Vec<RecordBatch>,
    row_count: usize,
}

impl Sorter<'_> {
    /// Where the row to add lies among the columns.
    fn added_places(&self) -> std::ops::Range<usize> {
        match (self.removes, self.rules.is_some()) {
            (true, false) => 2..2,
            (true, true) => 3..3 + self.table.definition.columns.len(),
            (false, _) => 0..self.table.definition.columns.len(),
        }
    }

    /// Gives the rows to add, if there are any.
    fn take(&mut self, rows: RecordBatch) -> Result<Option<Vec<ArrayRef>>> {
        let (rows, places) = (self.without_repeats(rows)?, self.added_places());
        self.row_count += rows.num_rows();
        if places.end < rows.num_columns() {
            self.returned
                .push(rows.project(&(places.end..rows.num_columns()).collect::<Vec<_>>())?);
        }
        let Some(rules) = &self.rules else {
            return Ok(None);
        };
        let mut added = rows.columns()[places].to_vec();
        if self.removes {
            added = added
                .iter()
                .map(|values| filter(values, rows.column(2).as_boolean()))
                .collect::<Result<_, _>>()?;
        }
        rules.admit(added).map(Some)
    }

    /// Notes the rows that are removed.
    fn without_repeats(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        if !self.removes && self.repeats.keys.is_empty() {
            return Ok(rows);
        }
        let added = &rows.columns()[self.added_places()];
        let of_key = |key: &UniqueKey| {
            let columns: Vec<_> = self
                .table
                .definition
                .positions(&key.columns)
                .into_iter()
                .map(|place| added[place].clone())
                .collect();
            fingerprints(&columns, key.nulls_are_equal)
        };
        let keys: Vec<_> = self
            .repeats
            .keys
            .iter()
            .map(of_key)
            .collect::<Result<_, _>>()?;
        let locators = self
            .removes
            .then(|| [0, 1].map(|place| rows.column(place).as_primitive::<Int64Type>()));
        let is_first =
            |row: usize| match locators.filter(|[containers, _]| containers.is_valid(row)) {
                Some([containers, ids]) => self
                    .removed
                    .entry(StorageId(containers.value(row).cast_unsigned()))
                    .or_default()
                    .0
                    .insert(ids.value(row).cast_unsigned()),
                None => {
                    let is_new = keys
                        .iter()
                        .zip(&self.seen)
                        .all(|(keys, seen)| keys[row].is_none_or(|key| !seen.contains(&key)));
                    keys.iter()
                        .zip(&mut self.seen)
                        .filter(|_| is_new)
                        .for_each(|(keys, seen)| seen.extend(keys[row]));
                    is_new
                }
            };
        let kept: BooleanArray = (0..rows.num_rows()).map(is_first).map(Some).collect();
        match self.repeats.refused_by {
            Some(command) if kept.has_false() => Err((SqlState::CARDINALITY_VIOLATION
                .error(format!("{command} command cannot affect row a second time")))
            .with_hint("Make sure that no two of the source's rows have the same key.")),
            _ => Ok(filter_record_batch(&rows, &kept)?),
        }
    }
}

pub(crate) async fn run_modification(
    cx: &mut StatementContext<'_>,
    modify: &Modify,
    parameters: &[Value],
) -> Result<Outcome> {
    let modification = cx.bind(parameters, |binder| binder.modification(modify))?;
    let table = modification.table.id;
    let outcome = apply_modification(cx, modify, modification).await;
    without_hidden_values(cx, table, outcome)
}

/// For a change to a table. The detail of a broken constraint shows its values, as may a conflict at the commit.
fn without_hidden_values<T>(
    cx: &mut StatementContext,
    table: ObjectId,
    outcome: Result<T>,
) -> Result<T> {
    if cx.rights()?.may(Privilege::Select, table) {
        return outcome;
    }
    cx.transaction().hides_keys = true;
    outcome.map_err(|error| {
        if error.state.code().starts_with("23") {
            error.without_detail()
        } else {
            error
        }
    })
}

async fn apply_modification(
    cx: &mut StatementContext<'_>,
    modify: &Modify,
    modification: Modification,
) -> Result<Outcome> {
    let Modification {
        table,
        query,
        removes,
        rules,
        keys,
        repeats,
        returning,
    } = modification;
    cx.check_writable_table(modify.verb.word(), &table)?;
    cx.transaction().resolves_conflicts |= !repeats.keys.is_empty();
    let (runner, seen) = (cx.runner()?, vec![HashSet::new(); repeats.keys.len()]);
    let mut sorter = Sorter {
        table: &table,
        removes,
        rules,
        repeats,
        removed: BTreeMap::new(),
        seen,
        returned: Vec::new(),
        row_count: 0,
    };

    let added = runner
        .rows(query)
        .await?
        .try_filter_map(|rows| std::future::ready(sorter.take(rows)));
    let begun = cx.work()?.begun();
    let loaded = load(&runner.engine, &runner.team, &table, begun, added).await?;
    let Sorter {
        removed,
        returned,
        row_count,
        ..
    } = sorter;
    // A lone statement meets its conflict at the commit, where it is run again.
    let fails_early =
        cx.settings().keeps_snapshot() && cx.transaction_status() == TransactionStatus::Open;
    let work = cx.work()?;
    if !removed.is_empty() {
        let rows: BTreeMap<_, _> = removed
            .into_iter()
            .map(|(id, rows)| (id, Arc::new(rows)))
            .collect();
        if fails_early {
            work.check_unchanged(table.id, rows.clone()).await?;
        }
        work.stage(Change::Delete {
            table: table.id,
            rows,
        })?;
    }
    work.load(table.id, loaded, &keys).await?;

    let tag = format!(
        "{}{} {row_count}",
        modify.verb.word(),
        if matches!(modify.verb, Verb::Insert(_)) {
            " 0"
        } else {
            ""
        }
    );
    Ok(match returning {
        Some(columns) => Outcome::Rows {
            columns,
            rows: futures::stream::iter(returned).map(Ok).boxed(),
            tag: Tag::Whole(tag),
        },
        None => Outcome::Done(tag),
    })
}

/// Stages rows that satisfy the table's checks, and gives their count.
pub(crate) async fn add_rows(
    cx: &mut StatementContext<'_>,
    runner: &Runner,
    table: &Table,
    rows: impl Stream<Item = Result<Vec<ArrayRef>>>,
) -> Result<u64> {
    let begun = cx.work()?.begun();
    stage_rows(
        cx,
        table,
        load(&runner.engine, &runner.team, table, begun, rows).await?,
    )
    .await
}

pub(super) async fn stage_rows(
    cx: &mut StatementContext<'_>,
    table: &Table,
    loaded: Loaded,
) -> Result<u64> {
    let (row_count, keys): (_, Vec<_>) = (
        loaded.row_count(),
        table
            .definition
            .unique_keys()
            .map(|(_, key)| key.clone())
            .collect(),
    );
    let outcome = cx
        .work()?
        .load(table.id, loaded, &keys)
        .await
        .map_err(Error::from);
    without_hidden_values(cx, table.id, outcome)?;
    Ok(row_count)
}
