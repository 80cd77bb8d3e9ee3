//! Works out, just before a commit, what the transaction's writes mean for its tables' projections.
//!
//! New rows are read back and added. Deleted rows are found by their ids. A projection of groups loses each group that
//! a delete hit, and gets it again from the rows that are left.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use covey_exec::operators::BATCH_ROWS;
use covey_planner::bind::{Among, Binder, Parameters};
use covey_planner::plan::Query;
use covey_sql::error::Result;
use covey_storage::catalog::{Change, Derivation, Derived, Freshness, Shape, Table};
use covey_storage::container::Loaded;
use covey_storage::ids::{Epoch, ObjectId, StorageId};
use covey_storage::transaction::Transaction as Work;
use covey_storage::values::RowSet;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::cluster::load;
use crate::context::StatementContext;
use crate::retries::rerun_pauses;
use crate::rows::RowStream;

/// So many ids are looked for at once.
const IDS_IN_SEARCH: usize = 1 << 22;
/// A projection of groups is made anew when it has gained as many rows as it had, and at least this many.
const LEAST_PARTIAL_ROWS: u64 = 1024;
/// And at least one for so many of the table's, which must all be read.
const ROWS_PER_PARTIAL_ROW: u64 = 1000;

/// Does nothing if it has been done.
pub(crate) async fn derive_changes(cx: &mut StatementContext<'_>) -> Result<()> {
    if cx.transaction().before_derivation.is_some() {
        return Ok(());
    }
    let (before, mut pauses) = (cx.work()?.savepoint(), rerun_pauses());
    loop {
        match derive_once(cx).await {
            Err(error)
                if error.is_node_loss
                    && let Some(pause) = pauses.next() =>
            {
                tokio::time::sleep(pause).await
            }
            outcome => {
                return outcome.map(|()| cx.transaction().before_derivation = Some(before));
            }
        }
        cx.work()?.roll_back_to(before.clone())?;
    }
}

async fn derive_once(cx: &mut StatementContext<'_>) -> Result<()> {
    let catalog = cx.catalog()?;
    for (table, added) in cx.work()?.written() {
        let Some(table) = catalog.table(table) else {
            continue;
        };
        for (derived, rows) in catalog.maintained(table) {
            let whole_count = rows.origin.map_or(0, |origin| origin.whole_row_count);
            let allowed = whole_count
                .max(LEAST_PARTIAL_ROWS)
                .max(table.row_count() / ROWS_PER_PARTIAL_ROW);
            let is_due = derived.shape != Shape::Rows && rows.row_count() > whole_count + allowed;
            if is_due && rows.freshness() == Freshness::Current {
                replace_derived(cx, table, derived, Among::All).await?;
                stage_derived(cx, derived.id, Derivation::MarkWhole)?;
                continue;
            }
            let new = Arc::new(table.part(added.iter().copied()));
            let loaded = load_derived(cx, &new, derived, Among::All, Epoch::LAST).await?;
            stage_derived(cx, derived.id, Derivation::Add(loaded))?;
            derive_deletes(cx, table, derived, catalog.history().current_epoch()).await?;
        }
    }
    Ok(())
}

/// Takes out of a projection the rows that the table has lost in this epoch or since.
pub(super) async fn derive_deletes(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    since: Epoch,
) -> Result<()> {
    let (ids, hit) = table.deleted_since(since);
    let (hit, mut ids) = (
        Arc::new(hit),
        ids.0.into_iter().map(u64::cast_signed).peekable(),
    );
    while ids.peek().is_some() {
        let batch = |ids| {
            RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as _)])
        };
        let some = ids
            .by_ref()
            .take(IDS_IN_SEARCH)
            .chunks(BATCH_ROWS)
            .into_iter()
            .map(batch)
            .try_collect()?;
        if derived.shape == Shape::Rows {
            remove_derived(cx, derived, Among::Ids(some)).await?;
            continue;
        }
        let groups = run_inner(cx, Epoch::LAST, |binder| {
            binder.derived_groups(&hit, derived, Among::Ids(some))
        });
        let groups = groups.await?.try_collect().await?;
        replace_derived(cx, table, derived, Among::Groups(groups)).await?;
    }
    Ok(())
}

async fn replace_derived(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    among: Among,
) -> Result<()> {
    remove_derived(cx, derived, among.clone()).await?;
    let loaded = load_derived(cx, table, derived, among, Epoch::LAST).await?;
    stage_derived(cx, derived.id, Derivation::Add(loaded))
}

async fn remove_derived(
    cx: &mut StatementContext<'_>,
    derived: &Derived,
    among: Among,
) -> Result<()> {
    let (rows, mut removed) = (cx.table(derived.id)?, BTreeMap::<_, RowSet>::new());
    let mut found = run_inner(cx, Epoch::LAST, |binder| {
        binder.derived_locators(&rows, derived, among)
    })
    .await?;
    while let Some(locators) = found.try_next().await? {
        let [containers, ids] =
            [0, 1].map(|place| locators.column(place).as_primitive::<Int64Type>().values());
        for (container, id) in containers.iter().zip(ids) {
            removed
                .entry(StorageId(container.cast_unsigned()))
                .or_default()
                .0
                .insert(id.cast_unsigned());
        }
    }
    stage_derived(
        cx,
        derived.id,
        Derivation::Remove(
            removed
                .into_iter()
                .map(|(id, rows)| (id, rows.into()))
                .collect(),
        ),
    )
}

pub(super) async fn load_derived(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    among: Among,
    epoch: Epoch,
) -> Result<Loaded> {
    if table.container_count() == 0 {
        return Ok(Loaded::default());
    }
    let rows = run_inner(cx, epoch, |binder| {
        binder.derived_rows(table, derived, among)
    })
    .await?;
    let (runner, kept, begun) = (cx.runner()?, cx.table(derived.id)?, cx.work()?.begun());
    let rows = rows.map_ok(|rows| rows.into_parts().1).map_err(|error| {
        match error.state.code().starts_with("22") {
            true => error.with_detail(format!(
                "It came from projection \"{}\".",
                derived.projection.name
            )),
            false => error,
        }
    });
    load(&runner.engine, &runner.team, &kept, begun, rows).await
}

/// Runs a query that is not the user's, and so does not count among the transaction's reads.
pub(super) async fn run_inner(
    cx: &mut StatementContext<'_>,
    epoch: Epoch,
    bind: impl FnOnce(&mut Binder) -> Result<Query>,
) -> Result<RowStream> {
    let query =
        cx.with_context(|context| bind(&mut Binder::new(context, Parameters::Given(&[]))))?;
    let mut runner = cx.runner()?;
    runner.epoch = epoch;
    runner.rows(query).await
}

pub(crate) fn stage_derived(
    cx: &mut StatementContext,
    projection: ObjectId,
    step: Derivation,
) -> Result<()> {
    let generation = cx
        .table(projection)?
        .origin
        .map_or(0, |origin| origin.generation);
    cx.stage(Change::Derive {
        projection,
        generation,
        step,
    })
}

/// Whether the transaction has written to a table that has projections to maintain.
pub(crate) fn has_work_to_derive(work: &Work) -> bool {
    let catalog = work.view();
    let mut written = work
        .written()
        .into_keys()
        .filter_map(|id| catalog.table(id));
    written.any(|table| catalog.maintained(table).next().is_some())
}
