//! Fills projections that are out of date, while writes go on. `storage/src/catalog/derivation.rs` has the steps.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_planner::bind::Among;
use covey_sql::error::{Result, SqlState, bail};
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Change, Derivation, Derived, Freshness, Table};
use covey_storage::container::Loaded;
use covey_storage::ids::{Epoch, ObjectId};
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::session::Session;
use crate::session::transaction::{MAX_ATTEMPTS, pause_before};

/// A large table is read in several passes, each for a range of the sort key. A container then covers only one range,
/// and a filter on the key reads few of them.
const ROWS_IN_PASS: u64 = 2 << 20;
const MAX_PASSES: u64 = 16;
const SAMPLED_KEYS: f64 = 4096.0;

impl Session {
    /// Gives a line for each projection that it filled.
    pub(in crate::session) async fn refresh(&mut self, tables: Option<&str>) -> Result<String> {
        let (shared, report) = self.refresh_uncommitted(tables).await?;
        Ok(format!(
            "Refresh completed{report}{}",
            self.helper()?.refresh_online(shared).await?
        ))
    }

    pub(in crate::session) async fn start_refresh(&mut self) -> Result<String> {
        let (shared, mut helper) = (self.refresh_uncommitted(None).await?.0, self.helper()?);
        let (terminated, cancelled) = (helper.termination(), helper.begin_statement(None, false));
        helper.backend.activity.lock().statement = "SELECT refresh()".into();
        tokio::spawn(async move {
            let refreshed = terminated
                .run_until_cancelled(cancelled.run_until_cancelled(helper.refresh_online(shared)));
            if let Some(Some(Err(error))) = refreshed.await {
                tracing::warn!("a refresh has failed: {:?}", error.message);
            }
        });
        Ok("Starting refresh background process.".into())
    }

    /// No other session can see a projection that this transaction made, so it is filled within the transaction.
    /// Gives the tables that have others to fill.
    async fn refresh_uncommitted(
        &mut self,
        tables: Option<&str>,
    ) -> Result<(Vec<ObjectId>, String)> {
        let (catalog, mut shared, mut report) = (self.catalog()?, Vec::new(), String::new());
        for table in self.tables_named(tables)? {
            for (derived, _) in catalog
                .derived(&table)
                .filter(|(_, rows)| rows.freshness() != Freshness::Current)
            {
                if self.work()?.snapshot().table(derived.id).is_some() {
                    shared.push(table.id);
                    continue;
                }
                self.work()?.exclude_writers(table.id)?;
                self.stage_derived(derived.id, Derivation::BeginRefresh)?;
                // The commit derives the rows that the transaction has added.
                let added = BTreeSet::from_iter(
                    self.work()?.written().remove(&table.id).unwrap_or_default(),
                );
                let older = table
                    .containers()
                    .map(|stored| stored.container.id)
                    .filter(|id| !added.contains(id));
                self.fill_derived(&Arc::new(table.part(older)), derived, Epoch::LAST)
                    .await?;
                self.stage_derived(derived.id, Derivation::FinishRefresh)?;
                report += &self.refreshed(&table, derived)?;
            }
        }
        Ok((shared, report))
    }

    fn refreshed(&mut self, table: &Table, derived: &Derived) -> Result<String> {
        let catalog = self.catalog()?;
        let schema = catalog
            .objects()
            .parent_of(table.id)
            .map_or("", |schema| &schema.name);
        Ok(format!(
            "\n(Table: {schema}.{}) (Projection: {schema}.{}) refreshed",
            table.name, derived.projection.name
        ))
    }

    /// For a session with no transaction.
    pub(in crate::session) async fn refresh_online(
        &mut self,
        tables: Vec<ObjectId>,
    ) -> Result<String> {
        let (catalog, mut report) = (
            self.engine.storage.log.latest().await?.as_ref().clone(),
            String::new(),
        );
        let projections = tables
            .into_iter()
            .unique()
            .filter_map(|id| catalog.table(id))
            .flat_map(|table| &table.definition.derived);
        for projection in projections.map(|derived| derived.id).collect_vec() {
            report += &self.refresh_projection(projection).await?;
        }
        Ok(report)
    }

    /// If it fails, writers stop maintaining the projection, since what failed here might fail them too.
    async fn refresh_projection(&mut self, id: ObjectId) -> Result<String> {
        let mut reached = None;
        let outcome = self.take_steps(id, &mut reached).await;
        if let (Err(_), Some((generation, _))) = (&outcome, reached) {
            let change = Change::Derive {
                projection: id,
                generation,
                step: Derivation::AbandonRefresh,
            };
            // It is refused if another refresh has taken over.
            self.engine.storage.commit(change).await.ok();
        }
        outcome
    }

    /// Takes the next step that the projection needs, each in a transaction of its own, until it is up to date or gone.
    /// `reached` has the generation that the last step made, and whether that step was the fill.
    async fn take_steps(
        &mut self,
        id: ObjectId,
        reached: &mut Option<(u32, bool)>,
    ) -> Result<String> {
        for attempt in 1..MAX_ATTEMPTS {
            self.transaction = None;
            self.take_snapshot().await?;
            let catalog = self.catalog()?;
            let Some(origin) = catalog.table(id).and_then(|rows| rows.origin) else {
                return Ok(String::new());
            };
            let table = self.table(origin.anchor)?;
            let derived = table
                .definition
                .derived
                .iter()
                .find(|derived| derived.id == id)
                .ok_or(StorageError::Dropped)?;
            let is_filled = match (origin.freshness, *reached) {
                (Freshness::Current, None) => return Ok(String::new()),
                (Freshness::Current, _) => return self.refreshed(&table, derived),
                (Freshness::Stale, _) | (_, None) => self
                    .stage_derived(id, Derivation::BeginRefresh)
                    .map(|()| false)?,
                (_, Some((own, _))) if own != origin.generation => {
                    bail!(
                        OBJECT_IN_USE,
                        "another refresh has taken over projection \"{}\"",
                        derived.projection.name
                    )
                }
                (Freshness::Refreshing { since }, Some((_, false))) => self
                    .fill_derived(&table, derived, Epoch(since.0 - 1))
                    .await
                    .map(|()| true)?,
                (Freshness::Refreshing { since }, Some((_, true))) => {
                    self.derive_deletes(&table, derived, since).await?;
                    self.stage_derived(id, Derivation::FinishRefresh)
                        .map(|()| true)?
                }
            };
            let made = self
                .table(id)?
                .origin
                .map(|origin| (origin.generation, is_filled));
            match self.work()?.commit().await {
                Ok(_) => *reached = made,
                Err(StorageError::Underived) => tokio::time::sleep(pause_before(attempt)).await,
                Err(error) => return Err(error.into()),
            }
        }
        Err(SqlState::SERIALIZATION_FAILURE
            .error("a refresh could not catch up with concurrent changes"))
    }

    /// Stages the rows that the table had when this epoch closed.
    async fn fill_derived(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
        epoch: Epoch,
    ) -> Result<()> {
        let mut loaded = Loaded::default();
        let cuts = self.range_cuts(table, derived).await?.into_iter().map(Some);
        for (low, high) in [None]
            .into_iter()
            .chain(cuts)
            .chain([None])
            .tuple_windows()
            .collect_vec()
        {
            loaded.merge(
                self.load_derived(table, derived, Among::Between(low, high), epoch)
                    .await?,
            );
        }
        self.stage_derived(derived.id, Derivation::Fill(loaded))
    }

    /// Values of the projection's first sort key that part the table's rows evenly.
    async fn range_cuts(
        &mut self,
        table: &Arc<Table>,
        derived: &Derived,
    ) -> Result<Vec<ScalarValue>> {
        let passes = if self.settings.forces_distribution() {
            3
        } else {
            table.row_count() / ROWS_IN_PASS
        };
        let (passes, share) = (
            passes.min(MAX_PASSES) as usize,
            (SAMPLED_KEYS / table.row_count() as f64).min(1.0),
        );
        if passes < 2 {
            return Ok(Vec::new());
        }
        let (mut sample, mut keys) = (
            self.run_inner(Epoch::LAST, |binder| {
                binder.sampled_keys(table, derived, share)
            })
            .await?,
            Vec::new(),
        );
        while let Some(rows) = sample.try_next().await? {
            for row in 0..rows.num_rows() {
                keys.push(ScalarValue::try_from_array(rows.column(0), row)?);
            }
        }
        Ok((1..passes)
            .filter_map(|pass| keys.get(pass * keys.len() / passes).cloned())
            .dedup()
            .collect())
    }
}
