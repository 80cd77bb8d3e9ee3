//! Turns the rows of a modification's query into deletes and new containers, and stages them.

use arrow::array::ArrayRef;
use covey_planner::bind::Modification;
use covey_sql::ast::{Modify, Verb};
use covey_sql::error::{Error, Result};
use covey_sql::types::Value;
use covey_storage::catalog::{Change, Privilege, Table};
use covey_storage::container::Loaded;
use covey_storage::ids::ObjectId;
use futures::{Stream, StreamExt, TryStreamExt};

use super::splitter::Splitter;
use crate::backend::TransactionStatus;
use crate::cluster::load;
use crate::context::{Outcome, StatementContext, Tag};
use crate::locators::Deletes;
use crate::run::Runner;

/// The class of SQLSTATE for integrity constraint violations.
const CONSTRAINT_VIOLATION_CLASS: &str = "23";

/// Runs an `INSERT`, `UPDATE`, `DELETE` or `MERGE`.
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

/// Loads and stages rows that satisfy the table's checks, and gives their count.
pub(crate) async fn add_rows(
    cx: &mut StatementContext<'_>,
    runner: &Runner,
    table: &Table,
    rows: impl Stream<Item = Result<Vec<ArrayRef>>>,
) -> Result<u64> {
    let begun = cx.work()?.begun();
    let loaded = load(&runner.engine, &runner.team, table, begun, rows).await?;
    stage_rows(cx, table, loaded).await
}

/// Stages loaded rows, checks all of the table's unique keys, and gives the count of rows.
pub(super) async fn stage_rows(
    cx: &mut StatementContext<'_>,
    table: &Table,
    loaded: Loaded,
) -> Result<u64> {
    let row_count = loaded.row_count();
    let keys: Vec<_> = table
        .definition
        .unique_keys()
        .map(|(_, key)| key.clone())
        .collect();
    let outcome = cx.work()?.load(table.id, loaded, &keys).await;
    without_hidden_values(cx, table.id, outcome.map_err(Error::from))?;
    Ok(row_count)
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
    if !repeats.keys.is_empty() {
        cx.transaction().note_on_conflict();
    }

    let runner = cx.runner()?;
    let mut splitter = Splitter::new(&table, removes, rules, repeats);
    let rows = runner.rows(query).await?;
    let added = rows.try_filter_map(|batch| std::future::ready(splitter.split(batch)));
    let begun = cx.work()?.begun();
    let loaded = load(&runner.engine, &runner.team, &table, begun, added).await?;
    let collected = splitter.finish();

    stage_deletes(cx, table.id, collected.deletes).await?;
    cx.work()?.load(table.id, loaded, &keys).await?;

    let tag = command_tag(modify, collected.row_count);
    Ok(match returning {
        Some(columns) => Outcome::Rows {
            columns,
            rows: futures::stream::iter(collected.returned).map(Ok).boxed(),
            tag: Tag::Whole(tag),
        },
        None => Outcome::Done(tag),
    })
}

async fn stage_deletes(
    cx: &mut StatementContext<'_>,
    table: ObjectId,
    deletes: Deletes,
) -> Result<()> {
    if deletes.is_empty() {
        return Ok(());
    }
    let rows = deletes.into_row_sets();
    // A lone statement meets its conflict at the commit, where it is run again.
    let fails_early =
        cx.settings().keeps_snapshot() && cx.transaction_status() == TransactionStatus::Open;
    let work = cx.work()?;
    if fails_early {
        work.check_unchanged(table, rows.clone()).await?;
    }
    work.stage(Change::Delete { table, rows })?;
    Ok(())
}

/// Gives the command tag. The protocol puts an OID in that of an `INSERT`, which is always 0.
fn command_tag(modify: &Modify, row_count: usize) -> String {
    let verb = modify.verb.word();
    if matches!(modify.verb, Verb::Insert(_)) {
        format!("{verb} 0 {row_count}")
    } else {
        format!("{verb} {row_count}")
    }
}

/// Keeps a table's values from a user who may change the table but not read it. The detail of a
/// broken constraint would show them, and so might a conflict at the commit.
fn without_hidden_values<T>(
    cx: &mut StatementContext,
    table: ObjectId,
    outcome: Result<T>,
) -> Result<T> {
    if cx.rights()?.has_privilege(Privilege::Select, table) {
        return outcome;
    }
    cx.transaction().hide_keys();
    match outcome {
        Err(error) if error.state.code().starts_with(CONSTRAINT_VIOLATION_CLASS) => {
            Err(error.without_detail())
        }
        other => other,
    }
}
