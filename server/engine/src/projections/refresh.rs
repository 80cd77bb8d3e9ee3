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

use super::derive::{derive_deletes, load_derived, run_inner, stage_derived};
use crate::context::{SessionHandle, StatementContext};
use crate::retries::MAX_ATTEMPTS;
use crate::retries::pause_before;

/// A large table is read in several passes, each for a range of the sort key. A container then covers only one range,
/// and a filter on the key reads few of them.
const ROWS_IN_PASS: u64 = 2 << 20;
const MAX_PASSES: u64 = 16;
const SAMPLED_KEYS: f64 = 4096.0;

/// The `application_name` of the sessions that fill projections.
pub(crate) const REFRESH_APPLICATION: &str = "refresh";

/// Fills the committed projections of these tables, in a session that has no transaction.
pub(crate) async fn refresh_in(
    session: &mut dyn SessionHandle,
    tables: Vec<ObjectId>,
) -> Result<String> {
    refresh_online(&mut StatementContext::new(session), tables).await
}

/// Gives a line for each projection that it filled.
pub(crate) async fn refresh_tables(
    cx: &mut StatementContext<'_>,
    tables: Vec<Arc<Table>>,
) -> Result<String> {
    let (committed, own_report) = refresh_uncommitted(cx, tables).await?;
    let mut session = cx.open_session(REFRESH_APPLICATION)?;
    let report = refresh_in(session.as_mut(), committed).await?;
    Ok(format!("Refresh completed{own_report}{report}"))
}

pub(crate) async fn start_refresh(
    cx: &mut StatementContext<'_>,
    tables: Vec<Arc<Table>>,
) -> Result<String> {
    let (committed, _) = refresh_uncommitted(cx, tables).await?;
    let mut session = cx.open_session(REFRESH_APPLICATION)?;
    let terminated = session.state().backend.terminated.clone();
    let cancelled = session
        .state_mut()
        .begin_activity(Some("SELECT refresh()".into()));
    tokio::spawn(async move {
        let refreshing = cancelled.run_until_cancelled(refresh_in(session.as_mut(), committed));
        if let Some(Some(Err(error))) = terminated.run_until_cancelled(refreshing).await {
            tracing::warn!("a refresh has failed: {:?}", error.message);
        }
    });
    Ok("Starting refresh background process.".into())
}

/// No other session can see a projection that this transaction made, so it is filled within the transaction.
/// Gives the tables that have others to fill.
async fn refresh_uncommitted(
    cx: &mut StatementContext<'_>,
    tables: Vec<Arc<Table>>,
) -> Result<(Vec<ObjectId>, String)> {
    let (catalog, mut shared, mut report) = (cx.catalog()?, Vec::new(), String::new());
    for table in tables {
        for (derived, _) in catalog
            .derived(&table)
            .filter(|(_, rows)| rows.freshness() != Freshness::Current)
        {
            if cx.work()?.snapshot().table(derived.id).is_some() {
                shared.push(table.id);
                continue;
            }
            cx.work()?.exclude_writers(table.id)?;
            stage_derived(cx, derived.id, Derivation::BeginRefresh)?;
            // The commit derives the rows that the transaction has added.
            let added =
                BTreeSet::from_iter(cx.work()?.written().remove(&table.id).unwrap_or_default());
            let older = table
                .containers()
                .map(|stored| stored.container.id)
                .filter(|id| !added.contains(id));
            fill_derived(cx, &Arc::new(table.part(older)), derived, Epoch::LAST).await?;
            stage_derived(cx, derived.id, Derivation::FinishRefresh)?;
            report += &report_line(cx, &table, derived)?;
        }
    }
    Ok((shared, report))
}

fn report_line(cx: &mut StatementContext, table: &Table, derived: &Derived) -> Result<String> {
    let catalog = cx.catalog()?;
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
async fn refresh_online(cx: &mut StatementContext<'_>, tables: Vec<ObjectId>) -> Result<String> {
    let (catalog, mut report) = (
        cx.engine().storage.log.latest().await?.as_ref().clone(),
        String::new(),
    );
    let projections = tables
        .into_iter()
        .unique()
        .filter_map(|id| catalog.table(id))
        .flat_map(|table| &table.definition.derived);
    for projection in projections.map(|derived| derived.id).collect_vec() {
        report += &refresh_projection(cx, projection).await?;
    }
    Ok(report)
}

/// If it fails, writers stop maintaining the projection, since what failed here might fail them too.
async fn refresh_projection(cx: &mut StatementContext<'_>, id: ObjectId) -> Result<String> {
    let mut reached = None;
    let outcome = take_steps(cx, id, &mut reached).await;
    if let (Err(_), Some((generation, _))) = (&outcome, reached) {
        let change = Change::Derive {
            projection: id,
            generation,
            step: Derivation::AbandonRefresh,
        };
        // It is refused if another refresh has taken over.
        cx.engine().storage.commit(change).await.ok();
    }
    outcome
}

/// Takes the next step that the projection needs, each in a transaction of its own, until it is up to date or gone.
/// `reached` has the generation that the last step made, and whether that step was the fill.
async fn take_steps(
    cx: &mut StatementContext<'_>,
    id: ObjectId,
    reached: &mut Option<(u32, bool)>,
) -> Result<String> {
    for attempt in 1..MAX_ATTEMPTS {
        cx.restart_transaction().await?;
        let catalog = cx.catalog()?;
        let Some(origin) = catalog.table(id).and_then(|rows| rows.origin) else {
            return Ok(String::new());
        };
        let table = cx.table(origin.anchor)?;
        let derived = table
            .definition
            .derived
            .iter()
            .find(|derived| derived.id == id)
            .ok_or(StorageError::Dropped)?;
        let is_filled = match (origin.freshness, *reached) {
            (Freshness::Current, None) => return Ok(String::new()),
            (Freshness::Current, _) => return report_line(cx, &table, derived),
            (Freshness::Stale, _) | (_, None) => {
                stage_derived(cx, id, Derivation::BeginRefresh).map(|()| false)?
            }
            (_, Some((own, _))) if own != origin.generation => {
                bail!(
                    OBJECT_IN_USE,
                    "another refresh has taken over projection \"{}\"",
                    derived.projection.name
                )
            }
            (Freshness::Refreshing { since }, Some((_, false))) => {
                fill_derived(cx, &table, derived, Epoch(since.0 - 1))
                    .await
                    .map(|()| true)?
            }
            (Freshness::Refreshing { since }, Some((_, true))) => {
                derive_deletes(cx, &table, derived, since).await?;
                stage_derived(cx, id, Derivation::FinishRefresh).map(|()| true)?
            }
        };
        let made = cx
            .table(id)?
            .origin
            .map(|origin| (origin.generation, is_filled));
        match cx.work()?.commit().await {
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
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    epoch: Epoch,
) -> Result<()> {
    let mut loaded = Loaded::default();
    let cuts = range_cuts(cx, table, derived).await?.into_iter().map(Some);
    for (low, high) in [None]
        .into_iter()
        .chain(cuts)
        .chain([None])
        .tuple_windows()
        .collect_vec()
    {
        loaded.merge(load_derived(cx, table, derived, Among::Between(low, high), epoch).await?);
    }
    stage_derived(cx, derived.id, Derivation::Fill(loaded))
}

/// Values of the projection's first sort key that part the table's rows evenly.
async fn range_cuts(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
) -> Result<Vec<ScalarValue>> {
    let passes = if cx.settings().forces_distribution() {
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
        run_inner(cx, Epoch::LAST, |binder| {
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
