//! Works out, just before a commit, what the transaction's writes mean for its tables' projections.
//!
//! New rows are read back and added. Deleted rows are found by their ids. A projection of groups
//! loses each group that a delete hit, and gets it again from the rows that are left.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use covey_exec::operators::BATCH_ROWS;
use covey_planner::bind::{Binder, Parameters, RowSelection};
use covey_planner::plan::Query;
use covey_sql::error::{Error, Result};
use covey_storage::catalog::{Change, Derivation, Derived, Freshness, Shape, Table};
use covey_storage::container::Loaded;
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::transaction::Transaction as Work;
use covey_storage::values::RowSet;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::cluster::load;
use crate::context::StatementContext;
use crate::locators::{Deletes, Locators};
use crate::retries;
use crate::rows::RowStream;

/// One query looks for at most this many deleted rows.
const MAX_IDS_PER_QUERY: usize = 1 << 22;
/// A projection of groups may always gain this many rows before it is rebuilt.
const MIN_PARTIAL_ROWS: u64 = 1024;
/// A projection of groups may gain one row for this many of its table's before it is rebuilt,
/// since a rebuild reads them all.
const TABLE_ROWS_PER_PARTIAL_ROW: u64 = 1000;

/// Whether the transaction has written to a table that has projections to maintain.
pub(crate) fn has_work_to_derive(work: &Work) -> bool {
    let catalog = work.view();
    work.written()
        .into_keys()
        .filter_map(|id| catalog.table(id))
        .any(|table| catalog.maintained(table).next().is_some())
}

/// Stages the changes that follow for projections, unless the transaction has them already.
pub(crate) async fn derive_changes(cx: &mut StatementContext<'_>) -> Result<()> {
    if cx.transaction().has_derivation() {
        return Ok(());
    }
    let before = cx.work()?.savepoint();
    let mut retry = retries::NODE_LOSS.start();
    loop {
        match derive_once(cx).await {
            Ok(()) => break,
            Err(error) if error.is_node_loss && retry.has_attempts_left() => retry.pause().await,
            Err(error) => return Err(error),
        }
        cx.work()?.roll_back_to(before.clone())?;
    }
    cx.transaction().note_derivation(before);
    Ok(())
}

async fn derive_once(cx: &mut StatementContext<'_>) -> Result<()> {
    let catalog = cx.catalog()?;
    let epoch = catalog.history().current_epoch();
    for (table, added_containers) in cx.work()?.written() {
        let Some(table) = catalog.table(table) else {
            continue;
        };
        if catalog.maintained(table).next().is_none() {
            continue;
        }
        let added = Arc::new(table.part(added_containers.iter().copied()));
        for (derived, stored) in catalog.maintained(table) {
            if is_due_for_rebuild(table, derived, stored) {
                replace_derived(cx, table, derived, RowSelection::All).await?;
                stage_derived(cx, derived.id, Derivation::MarkWhole)?;
                continue;
            }
            let loaded = load_derived(cx, &added, derived, RowSelection::All, Epoch::LAST).await?;
            stage_derived(cx, derived.id, Derivation::Add(loaded))?;
            derive_deletes(cx, table, derived, epoch).await?;
        }
    }
    Ok(())
}

/// Whether a projection of groups has gained so many partial rows that it should be made anew.
/// It may gain as many as it had when it was last whole. `stored` holds the projection's rows.
fn is_due_for_rebuild(table: &Table, derived: &Derived, stored: &Table) -> bool {
    if derived.shape == Shape::Rows || stored.freshness() != Freshness::Current {
        return false;
    }
    let whole_row_count = stored.origin.map_or(0, |origin| origin.whole_row_count);
    let max_partial_rows = whole_row_count
        .max(MIN_PARTIAL_ROWS)
        .max(table.row_count() / TABLE_ROWS_PER_PARTIAL_ROW);
    stored.row_count() > whole_row_count + max_partial_rows
}

/// Takes out of a projection the rows that the table has lost in the epoch `since` or later.
pub(super) async fn derive_deletes(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    since: Epoch,
) -> Result<()> {
    let (RowSet(deleted_ids), affected) = table.deleted_since(since);
    let affected = Arc::new(affected);
    let mut deleted_ids = deleted_ids.into_iter().peekable();
    while deleted_ids.peek().is_some() {
        let ids = RowSelection::Ids(id_batches(deleted_ids.by_ref().take(MAX_IDS_PER_QUERY))?);
        if derived.shape == Shape::Rows {
            remove_derived(cx, derived, ids).await?;
            continue;
        }
        let bind = |binder: &mut Binder| binder.derived_groups(&affected, derived, ids);
        let groups = run_internal_query(cx, Epoch::LAST, bind).await?;
        let groups = RowSelection::Groups(groups.try_collect().await?);
        replace_derived(cx, table, derived, groups).await?;
    }
    Ok(())
}

fn id_batches(ids: impl Iterator<Item = u64>) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for chunk in &ids.chunks(BATCH_ROWS) {
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values(chunk.map(u64::cast_signed)));
        batches.push(RecordBatch::try_from_iter([("id", column)])?);
    }
    Ok(batches)
}

/// Removes some of a projection's rows, and derives them again from the table.
async fn replace_derived(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    among: RowSelection,
) -> Result<()> {
    remove_derived(cx, derived, among.clone()).await?;
    let loaded = load_derived(cx, table, derived, among, Epoch::LAST).await?;
    stage_derived(cx, derived.id, Derivation::Add(loaded))
}

async fn remove_derived(
    cx: &mut StatementContext<'_>,
    derived: &Derived,
    among: RowSelection,
) -> Result<()> {
    let stored = cx.table(derived.id)?;
    let bind = |binder: &mut Binder| binder.derived_locators(&stored, derived, among);
    let mut found = run_internal_query(cx, Epoch::LAST, bind).await?;
    let mut deletes = Deletes::default();
    while let Some(batch) = found.try_next().await? {
        let locators = Locators::of(&batch);
        for row in 0..batch.num_rows() {
            deletes.insert(&locators, row);
        }
    }
    stage_derived(cx, derived.id, Derivation::Remove(deletes.into_row_sets()))
}

/// Derives a projection's rows from the table as it was at `epoch`, and writes them to containers.
pub(super) async fn load_derived(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    among: RowSelection,
    epoch: Epoch,
) -> Result<Loaded> {
    if table.container_count() == 0 {
        return Ok(Loaded::default());
    }
    let bind = |binder: &mut Binder| binder.derived_rows(table, derived, among);
    let rows = run_internal_query(cx, epoch, bind).await?;
    let runner = cx.runner()?;
    let stored = cx.table(derived.id)?;
    let begun = cx.work()?.begun();
    let columns = rows
        .map_ok(|batch| batch.columns().to_vec())
        .map_err(|error| naming_projection(error, derived));
    load(&runner.engine, &runner.team, &stored, begun, columns).await
}

/// Adds the projection's name to a data exception, which the user's statement does not explain.
fn naming_projection(error: Error, derived: &Derived) -> Error {
    if !error.state.is_data_exception() {
        return error;
    }
    let name = &derived.projection.name;
    error.with_detail(format!("It came from projection \"{name}\"."))
}

/// Runs a query that is not the user's, and so does not count among the transaction's reads.
pub(super) async fn run_internal_query(
    cx: &mut StatementContext<'_>,
    epoch: Epoch,
    bind: impl FnOnce(&mut Binder) -> Result<Query>,
) -> Result<RowStream> {
    let query = cx.with_context(|context| {
        let mut binder = Binder::new(context, Parameters::Given(&[]));
        bind(&mut binder)
    })?;
    let mut runner = cx.runner()?;
    runner.epoch = epoch;
    runner.rows(query).await
}

/// Stages a change to a projection, for the generation in which the transaction sees it.
pub(crate) fn stage_derived(
    cx: &mut StatementContext,
    projection: ObjectId,
    step: Derivation,
) -> Result<()> {
    let origin = cx.table(projection)?.origin;
    cx.stage(Change::Derive {
        projection,
        generation: origin.map_or(0, |origin| origin.generation),
        step,
    })
}
