//! The management functions of physical design, which deploy and refresh tables' projections.

use std::sync::Arc;

use covey_sql::error::Result;
use covey_sql::parser::parse;
use covey_storage::catalog::{Catalog, Table};
use covey_storage::ids::ObjectId;

use crate::context::StatementContext;
use crate::designer::{Request, propose};
use crate::projections::refresh::{
    open_refresh_session, refresh_in, refresh_tables, start_refresh,
};

/// Creates and fills the projections that the designer proposes.
pub(super) async fn deploy(cx: &mut StatementContext<'_>, args: &[Option<&str>]) -> Result<String> {
    let request = Request::new(args)?;
    let viewpoint = cx.viewpoint()?;
    let proposals = propose(&cx.runner()?, &viewpoint, &request).await?;
    let mut session = open_refresh_session(cx)?;
    let mut tables = Vec::new();
    for proposal in proposals.iter().filter(|proposal| proposal.is_deployed()) {
        for statement in parse(proposal.ddl.as_deref().unwrap_or_default())? {
            StatementContext::new(session.as_mut())
                .execute(&statement, &[])
                .await?;
            session.commit_implicit().await?;
        }
        tables.push(proposal.table);
    }
    let count = tables.len();
    let report = refresh_in(session.as_mut(), tables).await?;
    Ok(format!("Deployed {count} projections{report}"))
}

pub(super) async fn refresh(cx: &mut StatementContext<'_>, list: Option<&str>) -> Result<String> {
    let tables = tables_named(cx, list)?;
    refresh_tables(cx, tables).await
}

pub(super) async fn refresh_in_background(cx: &mut StatementContext<'_>) -> Result<String> {
    let tables = tables_named(cx, None)?;
    start_refresh(cx, tables).await
}

/// Only checks the tables' names, since counts and sketches are kept current as rows are loaded.
pub(super) fn analyze_statistics(cx: &mut StatementContext, list: &str) -> Result<String> {
    tables_named(cx, Some(list))?;
    Ok("0".into())
}

/// Finds the tables of a list with commas. An absent or empty list means all of the database's.
pub(super) fn tables_named(
    cx: &mut StatementContext,
    list: Option<&str>,
) -> Result<Vec<Arc<Table>>> {
    let database = cx.home().database;
    cx.with_context(|context| {
        let list = list.unwrap_or_default();
        if list.trim().is_empty() {
            return Ok(tables_of_database(context.catalog, database));
        }
        let names = covey_sql::parser::parse_names(list)?;
        names.iter().map(|name| context.table(name)).collect()
    })
}

fn tables_of_database(catalog: &Catalog, database: ObjectId) -> Vec<Arc<Table>> {
    let mut tables = Vec::new();
    for table in catalog.tables() {
        let schema = catalog.objects().parent_of(table.id);
        if schema.is_some_and(|schema| schema.parent == database) {
            tables.push(table.clone());
        }
    }
    tables
}
