//! Writes all of a table's rows, when the table is made from a query or its layout changes.

use std::future::ready;

use covey_planner::plan::Query;
use covey_sql::ast::{self, Written};
use covey_sql::error::Result;
use covey_storage::catalog::Change;
use covey_storage::ids::{ColumnId, ObjectId};
use futures::TryStreamExt;

use super::draft::Draft;
use super::temporary::check_needs_nothing_temporary;
use crate::context::StatementContext;
use crate::dml::write::add_rows;

/// Partitions a table by an expression, or removes its partitioning if there is none.
pub(super) async fn set_partitioning(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    expr: Option<&Written<ast::Expr>>,
) -> Result<()> {
    let columns = &draft.definition.columns;
    draft.definition.partition_by = match expr {
        Some(expr) => Some(cx.bind(&[], |binder| binder.new_partitioning(expr, columns))?),
        None => None,
    };
    rewrite_table(cx, draft, None, None).await
}

/// Stages a draft and replaces every row of its table.
///
/// `changed_column` is new or has a new type, and `using` may compute its values. With no such
/// column, only the partitioning has changed.
pub(super) async fn rewrite_table(
    cx: &mut StatementContext<'_>,
    mut draft: Draft,
    changed_column: Option<ColumnId>,
    using: Option<&ast::Expr>,
) -> Result<()> {
    let old_table = cx.table(draft.id)?;
    let query = cx.bind(&[], |binder| {
        binder.rewritten(&old_table, &draft.definition.columns, changed_column, using)
    })?;
    // The new rows store a value for every column, in today's form.
    for column in &mut draft.definition.columns {
        column.missing = None;
        column.format_1 = None;
    }
    draft.definition.design += 1;
    let table = draft.to_object();
    check_needs_nothing_temporary(cx, &table)?;
    cx.work()?.depend_on(draft.id);
    cx.stage(Change::Truncate(draft.id))?;
    cx.stage(Change::Alter(table))?;
    fill_table(cx, draft.id, query).await?;
    Ok(())
}

/// Adds the rows of a query that has the table's columns, and gives their count.
pub(super) async fn fill_table(
    cx: &mut StatementContext<'_>,
    table: ObjectId,
    query: Query,
) -> Result<u64> {
    let runner = cx.runner()?;
    let table = cx.table(table)?;
    let rules = cx.bind(&[], |binder| binder.row_rules(&table))?;
    let batches = runner.rows(query).await?;
    let checked = batches.and_then(move |batch| {
        let (_, columns, _) = batch.into_parts();
        ready(rules.admit(columns))
    });
    add_rows(cx, &runner, &table, checked).await
}
