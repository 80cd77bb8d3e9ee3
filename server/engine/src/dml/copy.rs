//! Runs `COPY`, into a table or out of a table or a query.

use bytes::Bytes;
use covey_planner::bind::{ResultColumn, column_positions};
use covey_planner::plan::Query;
use covey_planner::rights::denied;
use covey_sql::ast::{Copy, CopyDirection, CopySubject, ObjectName, OptionValue};
use covey_sql::error::{Result, bail};
use covey_sql::types::parse_boolean;
use covey_storage::catalog::Privilege;
use covey_storage::container::Loaded;
use covey_storage::ids::ObjectId;
use futures::stream::BoxStream;

use super::write::stage_rows;
use crate::context::{CopyIn, Outcome, StatementContext};
use crate::copy::{CopyOut, Format, Layout, Loader, Tally, load_files, matching_files, write_file};

pub(crate) async fn run_copy(cx: &mut StatementContext<'_>, copy: &Copy) -> Result<Outcome> {
    if copy.location.is_some() {
        check_file_access(cx, copy)?;
    }
    let select = match &copy.subject {
        CopySubject::Table { name, columns } if copy.direction == CopyDirection::From => {
            return copy_from(cx, copy, name, columns).await;
        }
        CopySubject::Table { name, columns } => {
            cx.bind(&[], |binder| binder.select_columns(name, columns))?
        }
        CopySubject::Query(query) => cx.bind(&[], |binder| binder.select_statement(query))?,
    };
    copy_to(cx, copy, select.query, select.columns).await
}

/// Loads the data of a `COPY … FROM STDIN`, and gives the count of rows.
pub(crate) async fn copy_in(
    cx: &mut StatementContext<'_>,
    CopyIn { loader }: CopyIn,
    data: BoxStream<'_, Result<Bytes>>,
) -> Result<u64> {
    let runner = cx.runner()?;
    let begun = cx.work()?.begun();
    let (loaded, tally) = loader
        .load_stream(&runner.engine, &runner.team, begun, data)
        .await?;
    finish_load(cx, &loader, loaded, tally).await
}

/// Checks that the user may read or write the files and URLs that the server can reach.
fn check_file_access(cx: &mut StatementContext, copy: &Copy) -> Result<()> {
    let (role, role_name) = if copy.direction == CopyDirection::From {
        (ObjectId::READ_SERVER_FILES, "pg_read_server_files")
    } else {
        (ObjectId::WRITE_SERVER_FILES, "pg_write_server_files")
    };
    if cx.rights()?.acts_as(role) {
        return Ok(());
    }
    let message = format!(
        "must be superuser or have privileges of the {role_name} role to COPY with a file or URL"
    );
    Err(denied(message)
        .with_hint("Anyone can COPY from STDIN or to STDOUT, as psql's \\copy does."))
}

/// Writes a query's rows to a file, or gives the stream of them that the client is to be sent.
async fn copy_to(
    cx: &mut StatementContext<'_>,
    copy: &Copy,
    query: Query,
    columns: Vec<ResultColumn>,
) -> Result<Outcome> {
    let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
    let format = Format::new(&copy.options, &names, CopyDirection::To)?;
    let runner = cx.runner()?;
    let style = cx.style();
    let parallelism = cx.engine().parallelism;
    let Some(location) = &copy.location else {
        format.check_for_client()?;
        let rows = runner.rows_for_client(query).await?;
        let output = CopyOut::new(format, columns, style, rows, parallelism);
        return Ok(Outcome::CopyOut(Box::new(output)));
    };
    let rows = runner.rows_when_asked(query);
    let row_count = write_file(location, format, columns, style, rows, parallelism).await?;
    Ok(Outcome::Done(format!("COPY {row_count}")))
}

/// Loads files into a table, or asks for the client's data, which then goes to [`copy_in`].
async fn copy_from(
    cx: &mut StatementContext<'_>,
    copy: &Copy,
    table_name: &ObjectName,
    column_names: &[String],
) -> Result<Outcome> {
    let loader = new_loader(cx, copy, table_name, column_names)?;
    let Some(location) = &copy.location else {
        loader.layout.format.check_for_client()?;
        return Ok(Outcome::CopyIn(Box::new(CopyIn { loader })));
    };
    let files = matching_files(location).await?;
    let runner = cx.runner()?;
    let begun = cx.work()?.begun();
    let (loaded, tally) = load_files(&runner, begun, &loader, &copy.options, files).await?;
    let row_count = finish_load(cx, &loader, loaded, tally).await?;
    Ok(Outcome::Done(format!("COPY {row_count}")))
}

/// Checks a `COPY FROM` and the user's right to run it, and makes what turns its data into rows.
fn new_loader(
    cx: &mut StatementContext,
    copy: &Copy,
    table_name: &ObjectName,
    column_names: &[String],
) -> Result<Loader> {
    let table = cx.with_context(|context| context.table(table_name))?;
    cx.rights()?.check(&[Privilege::Insert], table.id)?;
    cx.check_writable_table("COPY FROM", &table)?;
    let columns = &table.definition.columns;
    let all_names = columns.iter().map(|column| &column.name);
    let positions = column_positions(&table.name, all_names, column_names)?;
    let copied_names: Vec<_> = positions
        .iter()
        .map(|&position| columns[position].name.as_str())
        .collect();
    let format = Format::new(&copy.options, &copied_names, CopyDirection::From)?;
    check_freeze(cx, copy, table.id)?;
    let layout = Layout {
        table,
        column_positions: positions,
        format,
        style: cx.style(),
        file: None,
    };
    cx.bind(&[], |binder| Loader::new(binder, layout))
}

/// Allows `FREEZE` only where PostgreSQL does, although no row needs freezing here.
fn check_freeze(cx: &mut StatementContext, copy: &Copy, table: ObjectId) -> Result<()> {
    let freezes = match copy.options.iter().find(|(name, _)| name == "freeze") {
        Some((_, OptionValue::Text(word))) => parse_boolean(word)?,
        Some(_) => true,
        None => false,
    };
    if freezes && !cx.transaction().has_just_emptied(table) {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot perform COPY FREEZE because the table was not created or truncated \
             in the current subtransaction"
        );
    }
    Ok(())
}

/// Passes on a load's notices, stages its rows, and gives their count.
async fn finish_load(
    cx: &mut StatementContext<'_>,
    loader: &Loader,
    loaded: Loaded,
    tally: Tally,
) -> Result<u64> {
    for notice in tally.into_notices() {
        cx.notify_with(notice);
    }
    stage_rows(cx, &loader.layout.table, loaded).await
}
