//! Brings projections up to date, while writes go on.
//!
//! A refresh is three commits, which `storage/src/catalog/derivation.rs` explains. They are made
//! in a session of their own, so they last whatever becomes of the caller's transaction.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_sql::error::{Result, bail};
use covey_storage::Error as StorageError;
use covey_storage::catalog::{Change, Derivation, Derived, Freshness, Origin, Table};
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::retry::Backoff;
use itertools::Itertools;

use super::derive::{derive_deletes, stage_derived};
use super::fill::fill_derived;
use crate::context::{SessionHandle, StatementContext};

/// The `application_name` of the sessions that fill projections.
const REFRESH_APPLICATION: &str = "refresh";

/// Refreshes the tables' projections. Gives a report with a line for each one that it filled.
pub(crate) async fn refresh_tables(
    cx: &mut StatementContext<'_>,
    tables: Vec<Arc<Table>>,
) -> Result<String> {
    let local = refresh_uncommitted(cx, tables).await?;
    let mut session = open_refresh_session(cx)?;
    let report = refresh_in(session.as_mut(), local.remaining_tables).await?;
    Ok(format!("Refresh completed{}{report}", local.report))
}

/// Refreshes the tables' projections, and leaves the committed ones to a task in the background.
pub(crate) async fn start_refresh(
    cx: &mut StatementContext<'_>,
    tables: Vec<Arc<Table>>,
) -> Result<String> {
    let local = refresh_uncommitted(cx, tables).await?;
    let mut session = open_refresh_session(cx)?;
    let state = session.state_mut();
    let terminated = state.backend.terminated.clone();
    let cancelled = state.begin_activity(Some("SELECT refresh()".into()));
    tokio::spawn(async move {
        let refresh = refresh_in(session.as_mut(), local.remaining_tables);
        let refresh = cancelled.run_until_cancelled(refresh);
        let outcome = terminated.run_until_cancelled(refresh).await.flatten();
        if let Some(Err(error)) = outcome {
            tracing::warn!("a refresh has failed: {:?}", error.message);
        }
    });
    Ok("Starting refresh background process.".into())
}

pub(crate) fn open_refresh_session(cx: &StatementContext) -> Result<Box<dyn SessionHandle>> {
    cx.open_session(REFRESH_APPLICATION)
}

/// Refreshes the committed projections of these tables, in a session that has no transaction.
/// Gives a line for each one that it filled.
pub(crate) async fn refresh_in(
    session: &mut dyn SessionHandle,
    tables: Vec<ObjectId>,
) -> Result<String> {
    let cx = &mut StatementContext::new(session);
    let projections = committed_projections(cx, tables).await?;
    let mut report = String::new();
    for projection in projections {
        report += &refresh_projection(cx, projection).await?;
    }
    Ok(report)
}

/// The part of a refresh that is done within the caller's transaction.
#[derive(Default)]
struct LocalRefresh {
    /// A line for each projection that was filled.
    report: String,
    /// The tables that have committed projections to fill.
    remaining_tables: Vec<ObjectId>,
}

/// Fills the projections that this transaction has made, which no other session can see.
async fn refresh_uncommitted(
    cx: &mut StatementContext<'_>,
    tables: Vec<Arc<Table>>,
) -> Result<LocalRefresh> {
    let catalog = cx.catalog()?;
    let mut local = LocalRefresh::default();
    for table in tables {
        for (derived, stored) in catalog.derived(&table) {
            if stored.freshness() == Freshness::Current {
                continue;
            }
            let is_committed = cx.work()?.snapshot().table(derived.id).is_some();
            if is_committed {
                local.remaining_tables.push(table.id);
            } else {
                fill_uncommitted(cx, &table, derived).await?;
                local.report += &report_line(cx, &table, derived)?;
            }
        }
    }
    Ok(local)
}

async fn fill_uncommitted(
    cx: &mut StatementContext<'_>,
    table: &Table,
    derived: &Derived,
) -> Result<()> {
    cx.work()?.exclude_writers(table.id)?;
    stage_derived(cx, derived.id, Derivation::BeginRefresh)?;
    // The commit derives the rows that the transaction has added.
    let added = cx.work()?.written().remove(&table.id).unwrap_or_default();
    let added = BTreeSet::from_iter(added);
    let older = table
        .containers()
        .map(|stored| stored.container.id)
        .filter(|id| !added.contains(id));
    let older = Arc::new(table.part(older));
    fill_derived(cx, &older, derived, Epoch::LAST).await?;
    stage_derived(cx, derived.id, Derivation::FinishRefresh)
}

/// Gives only the projections' ids, since a catalog that is held keeps files from being deleted.
async fn committed_projections(
    cx: &StatementContext<'_>,
    tables: Vec<ObjectId>,
) -> Result<Vec<ObjectId>> {
    let catalog = cx.storage().log.latest().await?;
    let mut projections = Vec::new();
    for id in tables.into_iter().unique() {
        if let Some(table) = catalog.table(id) {
            projections.extend(table.definition.derived.iter().map(|derived| derived.id));
        }
    }
    Ok(projections)
}

/// One of the three commits of a refresh. Writers maintain the projection from the epoch `since`.
#[derive(Clone, Copy)]
enum Step {
    Begin,
    Fill { since: Epoch },
    Finish { since: Epoch },
}

/// How far a refresh has come, by the last step that it committed.
#[derive(Clone, Copy)]
struct Progress {
    /// The generation in which that step left the projection.
    generation: u32,
    is_filled: bool,
}

/// Refreshes one projection. After a failure, writers stop maintaining the projection, since what
/// failed here might fail them too.
async fn refresh_projection(cx: &mut StatementContext<'_>, id: ObjectId) -> Result<String> {
    let mut progress = None;
    let outcome = take_steps(cx, id, &mut progress).await;
    if outcome.is_err()
        && let Some(Progress { generation, .. }) = progress
    {
        let abandon = Change::Derive {
            projection: id,
            generation,
            step: Derivation::AbandonRefresh,
        };
        // The change is refused if another refresh has taken over.
        cx.storage().commit(abandon).await.ok();
    }
    outcome
}

/// Takes the steps that a projection needs, each in a transaction of its own, until the projection
/// is up to date or gone. Gives its line of the report, or nothing if it was not refreshed.
async fn take_steps(
    cx: &mut StatementContext<'_>,
    id: ObjectId,
    progress: &mut Option<Progress>,
) -> Result<String> {
    let mut retry = Backoff::CONFLICT.start();
    // Steps that commit count too, since others can make the projection stale again and again.
    for _ in 0..Backoff::CONFLICT.max_attempts {
        cx.restart_transaction().await?;
        let Some(origin) = cx.catalog()?.table(id).and_then(|stored| stored.origin) else {
            return Ok(String::new());
        };
        let table = cx.table(origin.anchor)?;
        let mut projections = table.definition.derived.iter();
        let derived = projections
            .find(|derived| derived.id == id)
            .ok_or(StorageError::Dropped)?;
        let Some(step) = next_step(derived, origin, *progress)? else {
            return match progress {
                Some(_) => report_line(cx, &table, derived),
                None => Ok(String::new()),
            };
        };

        stage_step(cx, &table, derived, step).await?;
        let staged = cx.table(id)?.origin.map(|origin| Progress {
            generation: origin.generation,
            is_filled: !matches!(step, Step::Begin),
        });
        match cx.work()?.commit().await {
            Ok(_) => *progress = staged,
            Err(StorageError::Underived) => retry.pause().await,
            Err(error) => return Err(error.into()),
        }
    }
    bail!(
        SERIALIZATION_FAILURE,
        "a refresh could not catch up with concurrent changes"
    )
}

/// Decides what a refresh does next. Gives `None` if the projection is up to date.
fn next_step(
    derived: &Derived,
    origin: Origin,
    progress: Option<Progress>,
) -> Result<Option<Step>> {
    let since = match origin.freshness {
        Freshness::Current => return Ok(None),
        Freshness::Stale => return Ok(Some(Step::Begin)),
        Freshness::Refreshing { since } => since,
    };
    let Some(progress) = progress else {
        return Ok(Some(Step::Begin));
    };
    if progress.generation != origin.generation {
        bail!(
            OBJECT_IN_USE,
            "another refresh has taken over projection \"{}\"",
            derived.projection.name
        );
    }
    if progress.is_filled {
        Ok(Some(Step::Finish { since }))
    } else {
        Ok(Some(Step::Fill { since }))
    }
}

async fn stage_step(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    derived: &Derived,
    step: Step,
) -> Result<()> {
    match step {
        Step::Begin => stage_derived(cx, derived.id, Derivation::BeginRefresh),
        Step::Fill { since } => fill_derived(cx, table, derived, Epoch(since.0 - 1)).await,
        Step::Finish { since } => {
            derive_deletes(cx, table, derived, since).await?;
            stage_derived(cx, derived.id, Derivation::FinishRefresh)
        }
    }
}

fn report_line(cx: &mut StatementContext, table: &Table, derived: &Derived) -> Result<String> {
    let catalog = cx.catalog()?;
    let schema = catalog.objects().parent_of(table.id);
    let schema = schema.map_or("", |schema| &schema.name);
    Ok(format!(
        "\n(Table: {schema}.{}) (Projection: {schema}.{}) refreshed",
        table.name, derived.projection.name
    ))
}
