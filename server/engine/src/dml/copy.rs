//! `COPY`, in and out.

use bytes::Bytes;
use covey_planner::bind::places_of;
use covey_planner::rights::denied;
use covey_sql::ast::{Copy, CopySubject, ObjectName, OptionValue};
use covey_sql::error::{Result, bail};
use covey_sql::types::parse_boolean;
use covey_storage::catalog::Privilege;
use covey_storage::container::Loaded;
use covey_storage::ids::ObjectId;
use futures::stream::BoxStream;

use super::write::stage_rows;
use crate::context::{CopyIn, Outcome, StatementContext};
use crate::copy::{CopyOut, Format, Layout, Loader, Tally, load_files, matching_files, write_file};

/// No row needs freezing here, but the option is allowed only where PostgreSQL allows it.
fn check_freeze(cx: &mut StatementContext, copy: &Copy, table: ObjectId) -> Result<()> {
    let freezes = match copy.options.iter().find(|(name, _)| name == "freeze") {
        Some((_, OptionValue::Text(word))) => parse_boolean(word)?,
        other => other.is_some(),
    };
    if freezes && !cx.transaction().has_just_emptied(table) {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "cannot perform COPY FREEZE because the table was not created or truncated in the current subtransaction"
        );
    }
    Ok(())
}

pub(crate) async fn run_copy(cx: &mut StatementContext<'_>, copy: &Copy) -> Result<Outcome> {
    let (role, name) = match copy.is_inward {
        true => (ObjectId::READ_SERVER_FILES, "pg_read_server_files"),
        false => (ObjectId::WRITE_SERVER_FILES, "pg_write_server_files"),
    };
    if copy.location.is_some() && !cx.rights()?.acts_as(role) {
        return Err(denied(format!(
            "must be superuser or have privileges of the {name} role to COPY with a file or URL"
        ))
        .with_hint("Anyone can COPY from STDIN or to STDOUT, as psql's \\copy does."));
    }
    let select = match &copy.subject {
        CopySubject::Table { name, columns } if copy.is_inward => {
            return copy_from(cx, name, columns, copy).await;
        }
        CopySubject::Table { name, columns } => {
            cx.bind(&[], |binder| binder.select_columns(name, columns))?
        }
        CopySubject::Query(query) => cx.bind(&[], |binder| binder.select_statement(query))?,
    };
    let format = Format::new(
        &copy.options,
        &select
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .collect::<Vec<_>>(),
        false,
    )?;
    let (runner, style, parallelism) = (cx.runner()?, cx.style(), cx.engine().parallelism);
    let Some(location) = &copy.location else {
        format.check_for_client()?;
        let rows = runner.rows_for_client(select.query).await?;
        return Ok(Outcome::CopyOut(Box::new(CopyOut::new(
            format,
            select.columns,
            style,
            rows,
            parallelism,
        ))));
    };
    let row_count = write_file(
        location,
        format,
        select.columns,
        style,
        runner.rows_when_asked(select.query),
        parallelism,
    )
    .await?;
    Ok(Outcome::Done(format!("COPY {row_count}")))
}

async fn copy_from(
    cx: &mut StatementContext<'_>,
    name: &ObjectName,
    columns: &[String],
    copy: &Copy,
) -> Result<Outcome> {
    let table = cx.with_context(|context| context.table(name))?;
    cx.rights()?.check(&[Privilege::Insert], table.id)?;
    cx.check_writable_table("COPY FROM", &table)?;
    let all = &table.definition.columns;
    let places = places_of(&table.name, all.iter().map(|column| &column.name), columns)?;
    let format = Format::new(
        &copy.options,
        &places
            .iter()
            .map(|&place| all[place].name.as_str())
            .collect::<Vec<_>>(),
        true,
    )?;
    check_freeze(cx, copy, table.id)?;
    let layout = Layout {
        table: table.clone(),
        places,
        format,
        style: cx.style(),
        file: None,
    };
    let loader = cx.bind(&[], |binder| Loader::new(binder, layout))?;
    let Some(location) = &copy.location else {
        return loader
            .layout
            .format
            .check_for_client()
            .map(|()| Outcome::CopyIn(Box::new(CopyIn { loader })));
    };
    let (files, runner, begun) = (
        matching_files(location).await?,
        cx.runner()?,
        cx.work()?.begun(),
    );
    let loaded = load_files(
        &runner.engine,
        (&runner.team, &runner.participation),
        begun,
        &loader,
        &copy.options,
        files,
    )
    .await?;
    Ok(Outcome::Done(format!(
        "COPY {}",
        conclude_load(cx, &loader, loaded).await?
    )))
}

/// Loads the data of a `COPY … FROM STDIN`, and gives the count of rows.
pub(crate) async fn copy_in(
    cx: &mut StatementContext<'_>,
    CopyIn { loader }: CopyIn,
    data: BoxStream<'_, Result<Bytes>>,
) -> Result<u64> {
    let (runner, begun) = (cx.runner()?, cx.work()?.begun());
    let loaded = loader
        .load_stream(&runner.engine, &runner.team, begun, data)
        .await?;
    conclude_load(cx, &loader, loaded).await
}

async fn conclude_load(
    cx: &mut StatementContext<'_>,
    loader: &Loader,
    (loaded, tally): (Loaded, Tally),
) -> Result<u64> {
    tally
        .into_notices()
        .into_iter()
        .for_each(|notice| cx.notify_with(notice));
    stage_rows(cx, &loader.layout.table, loaded).await
}
