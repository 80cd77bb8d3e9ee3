//! The statements that change no rows: queries, `EXPLAIN` and `LOCK TABLE`.

use std::time::Instant;

use covey_planner::bind::{Relation, ResultColumn};
use covey_sql::ast::{Kind, LockMode, Moment, ObjectName, Query, Statement};
use covey_sql::error::{Error, Result, bail};
use covey_sql::explain_options::{ExplainFormat, ExplainOptions};
use covey_sql::types::{SqlType, Value};
use covey_storage::catalog::Privilege::{self, Delete, Select, Truncate, Update};

use crate::context::{Outcome, Queue, StatementContext, Tag};

/// Starts a query. One that reads only system tables runs in the system's pool, not the session's.
pub(crate) async fn run_query(
    cx: &mut StatementContext<'_>,
    query: &Query,
    moment: &Moment,
    parameters: &[Value],
) -> Result<Outcome> {
    cx.go_back_to(moment)?;
    let (select, reads_only_system) = cx.bind(parameters, |binder| {
        let select = binder.select_statement(query)?;
        Ok((select, binder.reads.is_only_system()))
    })?;
    let queue = if reads_only_system {
        Queue::System
    } else {
        Queue::Session
    };
    cx.enter_pool(queue).await?;
    let rows = cx.runner()?.rows_for_client(select.query).await?;
    Ok(Outcome::Rows {
        columns: select.columns,
        rows,
        tag: Tag::Select,
    })
}

/// Describes the result of an `EXPLAIN`. There is no type for XML, so that is given as text.
pub(crate) fn plan_columns(options: &ExplainOptions) -> Vec<ResultColumn> {
    let sql_type = match options.format {
        ExplainFormat::Json => SqlType::Json,
        ExplainFormat::Text | ExplainFormat::Yaml | ExplainFormat::Xml => SqlType::Text,
    };
    vec![ResultColumn {
        name: "QUERY PLAN".into(),
        sql_type,
        origin: None,
    }]
}

/// Runs an `EXPLAIN` of this statement.
pub(crate) async fn explain(
    cx: &mut StatementContext<'_>,
    statement: &Statement,
    options: ExplainOptions,
    parameters: &[Value],
) -> Result<Outcome> {
    let started = Instant::now();
    let query = match &*statement.kind {
        Kind::Query(query, moment) => {
            cx.go_back_to(moment)?;
            let select = cx.bind(parameters, |binder| binder.select_statement(query))?;
            select.query
        }
        Kind::Modify(modify) if !options.analyze => {
            let modification = cx.bind(parameters, |binder| binder.modification(modify))?;
            modification.query
        }
        _ if options.analyze => {
            return Err(Error::unsupported("EXPLAIN ANALYZE of this statement"));
        }
        _ => return Err(Error::unsupported("EXPLAIN of this statement")),
    };
    let runner = cx.runner()?;
    let report = runner
        .explain(query, options, cx.settings(), started)
        .await?;
    Outcome::text(plan_columns(&options), vec![report.rows()], "EXPLAIN")
}

/// Runs `LOCK TABLE`, which never waits. A mode that excludes writers makes the commit fail if one
/// gets in.
pub(crate) fn lock_tables(
    cx: &mut StatementContext,
    names: &[ObjectName],
    mode: LockMode,
) -> Result<()> {
    if !cx.is_in_block() {
        bail!(
            NO_ACTIVE_SQL_TRANSACTION,
            "LOCK TABLE can only be used in transaction blocks"
        );
    }
    let any_of: &[Privilege] = if mode == LockMode::AccessShare {
        &[Select, Update, Delete, Truncate]
    } else {
        &[Update, Delete, Truncate]
    };
    for name in names {
        let Relation::Stored(object) = cx.with_context(|context| context.relation(name))? else {
            continue;
        };
        cx.rights()?.check(any_of, object.id)?;
        if mode == LockMode::ExcludesWriters {
            cx.work()?.depend_on(object.id);
        }
    }
    Ok(())
}
