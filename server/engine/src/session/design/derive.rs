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
use covey_storage::values::RowSet;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::cluster::load;
use crate::session::statements::rerun_pauses;
use crate::session::{RowStream, Session};

/// So many ids are looked for at once.
const IDS_IN_SEARCH: usize = 1 << 22;
/// A projection of groups is made anew when it has gained as many rows as it had, and at least this many.
const LEAST_PARTIAL_ROWS: u64 = 1024;
/// And at least one for so many of the table's, which must all be read.
const ROWS_PER_PARTIAL_ROW: u64 = 1000;

impl Session {
    /// Whether [`Self::prepare_commit`] may take long.
    pub fn has_work_before_commit(&self) -> bool {
        let derives = self
            .transaction
            .as_ref()
            .and_then(|open| open.work.as_ref())
            .is_some_and(|work| {
                let mut written = work
                    .written()
                    .into_keys()
                    .filter_map(|id| work.view().table(id));
                written.any(|table| work.view().maintained(table).next().is_some())
            });
        derives || self.has_cursors()
    }

    /// Does nothing if it has been done.
    pub(in crate::session) async fn derive(&mut self) -> Result<()> {
        if self.transaction().before_derivation.is_some() {
            return Ok(());
        }
        let (before, mut pauses) = (self.work()?.savepoint(), rerun_pauses());
        loop {
            match self.derive_once().await {
                Err(error)
                    if error.is_node_loss
                        && let Some(pause) = pauses.next() =>
                {
                    tokio::time::sleep(pause).await
                }
                outcome => {
                    return outcome.map(|()| self.transaction().before_derivation = Some(before));
                }
            }
            self.work()?.roll_back_to(before.clone())?;
        }
    }

    async fn derive_once(&mut self) -> Result<()> {
        let catalog = self.catalog()?;
        for (table, added) in self.work()?.written() {
            let Some(table) = catalog.table(table) else {
                continue;
            };
            for (derived, rows) in catalog.maintained(table) {
                let whole_count = rows.origin.map_or(0, |origin| origin.whole_row_count);
                let allowed = whole_count
                    .max(LEAST_PARTIAL_ROWS)
                    .max(table.row_count() / ROWS_PER_PARTIAL_ROW);
                let is_due =
                    derived.shape != Shape::Rows && rows.row_count() > whole_count + allowed;
                if is_due && rows.freshness() == Freshness::Current {
                    self.replace_derived(table, derived, Among::All).await?;
                    self.stage_derived(derived.id, Derivation::MarkWhole)?;
                    continue;
                }
                let new = Arc::new(table.part(added.iter().copied()));
                let loaded = self
                    .load_derived(&new, derived, Among::All, Epoch::LAST)
                    .await?;
                self.stage_derived(derived.id, Derivation::Add(loaded))?;
                self.derive_deletes(table, derived, catalog.history().current_epoch())
                    .await?;
            }
        }
        Ok(())
    }

    /// Takes out of a projection the rows that the table has lost in this epoch or since.
    pub(super) async fn derive_deletes(
        &mut self,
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
                RecordBatch::try_from_iter([(
                    "id",
                    Arc::new(Int64Array::from_iter_values(ids)) as _,
                )])
            };
            let some = ids
                .by_ref()
                .take(IDS_IN_SEARCH)
                .chunks(BATCH_ROWS)
                .into_iter()
                .map(batch)
                .try_collect()?;
            if derived.shape == Shape::Rows {
                self.remove_derived(derived, Among::Ids(some)).await?;
                continue;
            }
            let groups = self.run_inner(Epoch::LAST, |binder| {
                binder.derived_groups(&hit, derived, Among::Ids(some))
            });
            let groups = groups.await?.try_collect().await?;
            self.replace_derived(table, derived, Among::Groups(groups))
                .await?;
        }
        Ok(())
    }

    async fn replace_derived(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        among: Among,
    ) -> Result<()> {
        self.remove_derived(derived, among.clone()).await?;
        let loaded = self
            .load_derived(table, derived, among, Epoch::LAST)
            .await?;
        self.stage_derived(derived.id, Derivation::Add(loaded))
    }

    async fn remove_derived(&mut self, derived: &Derived, among: Among) -> Result<()> {
        let (rows, mut removed) = (self.table(derived.id)?, BTreeMap::<_, RowSet>::new());
        let mut found = self
            .run_inner(Epoch::LAST, |binder| {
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
        self.stage_derived(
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
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        among: Among,
        epoch: Epoch,
    ) -> Result<Loaded> {
        if table.container_count() == 0 {
            return Ok(Loaded::default());
        }
        let rows = self
            .run_inner(epoch, |binder| binder.derived_rows(table, derived, among))
            .await?;
        let (runner, kept, begun) = (
            self.runner()?,
            self.table(derived.id)?,
            self.work()?.begun(),
        );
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
        &mut self,
        epoch: Epoch,
        bind: impl FnOnce(&mut Binder) -> Result<Query>,
    ) -> Result<RowStream> {
        let query =
            self.with_context(|context| bind(&mut Binder::new(context, Parameters::Given(&[]))))?;
        let mut runner = self.runner()?;
        runner.epoch = epoch;
        runner.rows(query).await
    }

    pub(super) fn stage_derived(&mut self, projection: ObjectId, step: Derivation) -> Result<()> {
        let generation = self
            .table(projection)?
            .origin
            .map_or(0, |origin| origin.generation);
        self.stage(Change::Derive {
            projection,
            generation,
            step,
        })
    }
}
