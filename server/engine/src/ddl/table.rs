//! `CREATE TABLE` and `CREATE TABLE AS`.

use std::sync::Arc;

use covey_planner::bind::ResultColumn;
use covey_sql::ast::CreateTable;
use covey_sql::error::{Result, bail};
use covey_sql::types::{SqlType, Value};
use covey_storage::catalog::{Change, Column, ObjectKind, Projection, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};
use covey_storage::values::Numeric;
use itertools::Itertools;

use super::column::{check_column_count, set_default};
use super::constraint::add_constraints;
use super::create::{FreeName, new_relation, resolve_new_name};
use super::draft::Draft;
use super::like::LikeSource;
use super::rewrite::fill_table;
use super::superprojection::first_superprojection;
use super::temporary::check_needs_nothing_temporary;
use crate::context::StatementContext;

/// A column of a new table, before it has an id.
struct NewColumn<'a> {
    name: &'a str,
    sql_type: SqlType,
}

/// Creates a table. If the statement fills it from a query, this gives the count of rows.
pub(super) async fn create_table(
    cx: &mut StatementContext<'_>,
    create: &CreateTable,
    parameters: &[Value],
) -> Result<Option<u64>> {
    let select = match &create.query {
        Some(query) => Some(cx.bind(parameters, |binder| binder.select_for_table(query))?),
        None => None,
    };
    let Some(name) = resolve_new_name(cx, &create.name)? else {
        return Ok(None);
    };
    let query_columns = select.as_ref().map(|select| select.columns.as_slice());
    let table = stage_table(cx, create, name, query_columns)?;
    if let Some(select) = select
        && !create.with_no_data
    {
        let row_count = fill_table(cx, table, select.query).await?;
        return Ok(Some(row_count));
    }
    Ok(None)
}

/// Builds the table's definition, stages the empty table, and gives its id.
fn stage_table(
    cx: &mut StatementContext,
    create: &CreateTable,
    name: FreeName,
    query_columns: Option<&[ResultColumn]>,
) -> Result<ObjectId> {
    if create.on_commit.is_some() && name.schema != cx.home().temporary_schema {
        bail!(
            INVALID_TABLE_DEFINITION,
            "ON COMMIT can only be used on temporary tables"
        );
    }
    let mut like_sources = Vec::new();
    for like in &create.likes {
        like_sources.push(LikeSource::find(cx, like)?);
    }
    let listed = match query_columns {
        Some(query_columns) => columns_of_query(query_columns, &create.column_names)?,
        None => written_columns(create)?,
    };
    let columns = all_columns(listed, &like_sources)?;
    let mut draft = new_draft(cx, create, name, columns)?;

    for element in &create.columns {
        let position = draft.column_position(&element.name)?;
        draft.definition.columns[position].not_null = element.not_null;
        set_default(cx, &mut draft, position, element.default.as_ref())?;
    }
    for source in &like_sources {
        source.copy_properties(cx, &mut draft)?;
    }
    let column_constraints = create.columns.iter().flat_map(|column| &column.constraints);
    let constraints = column_constraints.chain(&create.constraints);
    add_constraints(cx, &mut draft, constraints)?;
    draft.definition.superprojection = first_superprojection(cx, &draft, create)?;

    let table = draft.to_object();
    check_needs_nothing_temporary(cx, &table)?;
    cx.stage(Change::Create(table))?;
    Ok(draft.id)
}

fn written_columns(create: &CreateTable) -> Result<Vec<NewColumn<'_>>> {
    let mut columns = Vec::new();
    for element in &create.columns {
        columns.push(NewColumn {
            name: &element.name,
            sql_type: element.data_type.column_type()?,
        });
    }
    Ok(columns)
}

/// Gives a query's columns, the first of which take the names that the statement lists.
fn columns_of_query<'a>(
    query_columns: &'a [ResultColumn],
    names: &'a [String],
) -> Result<Vec<NewColumn<'a>>> {
    if names.len() > query_columns.len() {
        bail!(SYNTAX_ERROR, "too many column names were specified");
    }
    let mut columns = Vec::new();
    for (position, column) in query_columns.iter().enumerate() {
        columns.push(NewColumn {
            name: names.get(position).unwrap_or(&column.name),
            sql_type: column.sql_type,
        });
    }
    Ok(columns)
}

/// Puts the columns of each `LIKE` among the listed ones, checks them all, and gives them ids.
fn all_columns<'a>(
    mut listed: Vec<NewColumn<'a>>,
    like_sources: &'a [LikeSource],
) -> Result<Vec<Column>> {
    // Going backward keeps the positions of the earlier clauses valid.
    for source in like_sources.iter().rev() {
        let position = source.like.position;
        let copied = source.columns.iter().map(|column| NewColumn {
            name: &column.name,
            sql_type: type_for_table(column.sql_type),
        });
        listed.splice(position..position, copied);
    }
    check_column_count(listed.len())?;
    check_distinct_names(listed.iter().map(|column| column.name))?;
    let mut columns = Vec::new();
    for (number, NewColumn { name, sql_type }) in (1..).zip(listed) {
        columns.push(Column::new(ColumnId(number), name.to_owned(), sql_type));
    }
    Ok(columns)
}

/// A view's computed numeric has no modifier, so a column like it must take any value.
fn type_for_table(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::Numeric(Numeric::Computed(_)) => SqlType::Numeric(Numeric::Bare),
        other => other,
    }
}

/// Checks that no two columns of a new relation have the same name.
pub(super) fn check_distinct_names<'n>(names: impl Iterator<Item = &'n str>) -> Result<()> {
    if let Some(name) = names.duplicates().next() {
        bail!(
            DUPLICATE_COLUMN,
            "column \"{name}\" specified more than once"
        );
    }
    Ok(())
}

/// Makes a draft that has the table's columns and partitioning, but no defaults or constraints.
fn new_draft(
    cx: &mut StatementContext,
    create: &CreateTable,
    name: FreeName,
    columns: Vec<Column>,
) -> Result<Draft> {
    let partition_by = match &create.design.partition_by {
        Some(expr) => Some(cx.bind(&[], |binder| binder.new_partitioning(expr, &columns))?),
        None => None,
    };
    let definition = TableDefinition {
        on_commit: create.on_commit.unwrap_or_default(),
        partition_by,
        ..TableDefinition::new(columns, Projection::default())
    };
    let table = new_relation(cx, name, ObjectKind::Table(Arc::new(definition)))?;
    Draft::of(&table)
}
