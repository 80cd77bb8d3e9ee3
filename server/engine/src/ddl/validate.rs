//! Checks the rows that a table has against the constraints that a statement adds.

use std::future::ready;
use std::sync::Arc;

use covey_planner::plan::Query;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::{Change, Column, Constraint, Rule, Table, TableDefinition};
use futures::TryStreamExt;

use super::draft::Draft;
use super::temporary::check_needs_nothing_temporary;
use crate::context::StatementContext;

/// Stages a draft, and checks the table's rows against whatever it newly asks of them.
pub(super) async fn stage_and_validate(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
) -> Result<()> {
    let before = cx.table(draft.id)?.definition.clone();
    let not_null_positions = newly_not_null(&before, &draft.definition);
    let constraints = newly_enforced(&before, &draft.definition);
    if !not_null_positions.is_empty() || !constraints.is_empty() {
        // Rows that others add meanwhile would go unchecked, so either their commit must fail, or
        // this one.
        draft.definition.design += 1;
        cx.work()?.depend_on(draft.id);
    }
    let object = draft.to_object();
    check_needs_nothing_temporary(cx, &object)?;
    cx.stage(Change::Alter(object))?;

    let table = cx.table(draft.id)?;
    for position in not_null_positions {
        validate_not_null(cx, &table, position).await?;
    }
    for constraint in &constraints {
        validate_constraint(cx, &table, constraint).await?;
    }
    Ok(())
}

/// Gives the positions of the `NOT NULL` columns in which existing rows may have a NULL.
fn newly_not_null(before: &TableDefinition, after: &TableDefinition) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, column) in after.columns.iter().enumerate() {
        if column.not_null && may_hold_null(before, column) {
            positions.push(position);
        }
    }
    positions
}

fn may_hold_null(before: &TableDefinition, column: &Column) -> bool {
    match before.columns.iter().find(|old| old.id == column.id) {
        Some(old) => !old.not_null,
        // The column is new, so existing rows read its `missing` value.
        None => column.missing.is_none(),
    }
}

/// Gives the new constraints, other than foreign keys and plain indexes, which ask nothing of rows.
fn newly_enforced(before: &TableDefinition, after: &TableDefinition) -> Vec<Constraint> {
    let mut constraints = Vec::new();
    for constraint in &after.constraints {
        let is_enforced = match &constraint.rule {
            Rule::Unique(_) | Rule::Check(_) => true,
            Rule::Index { key, .. } => key.is_some(),
            Rule::ForeignKey { .. } => false,
        };
        if is_enforced && !before.constraints.contains(constraint) {
            constraints.push(constraint.clone());
        }
    }
    constraints
}

async fn validate_not_null(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    position: usize,
) -> Result<()> {
    let search = cx.bind(&[], |binder| binder.null_search(table, position))?;
    if returns_any_row(cx, search).await? {
        bail!(
            NOT_NULL_VIOLATION,
            "column \"{}\" of relation \"{}\" contains null values",
            table.definition.columns[position].name,
            table.name
        );
    }
    Ok(())
}

async fn validate_constraint(
    cx: &mut StatementContext<'_>,
    table: &Arc<Table>,
    constraint: &Constraint,
) -> Result<()> {
    let Constraint { name, rule } = constraint;
    if let Some(key) = rule.key() {
        let checked = cx.work()?.check_key(table.id, key).await;
        return checked.map_err(|error| reword_for_new_key(error.into(), name));
    }
    let search = cx.bind(&[], |binder| binder.violation_search(table, rule))?;
    if returns_any_row(cx, search).await? {
        bail!(
            CHECK_VIOLATION,
            "check constraint \"{name}\" of relation \"{}\" is violated by some row",
            table.name
        );
    }
    Ok(())
}

async fn returns_any_row(cx: &mut StatementContext<'_>, query: Query) -> Result<bool> {
    let runner = cx.runner()?;
    let batches = runner.rows(query).await?;
    batches.try_any(|batch| ready(batch.num_rows() > 0)).await
}

/// Turns a unique violation, which is worded for a new row, into one for a new constraint.
fn reword_for_new_key(error: Error, constraint: &str) -> Error {
    if error.state != SqlState::UNIQUE_VIOLATION {
        return error;
    }
    let Some(detail) = &error.detail else {
        return error;
    };
    let key = detail.trim_end_matches(" already exists.");
    let message = format!("could not create unique constraint \"{constraint}\"");
    SqlState::UNIQUE_VIOLATION
        .error(message)
        .with_detail(format!("{key} is duplicated."))
}
