//! The management functions of physical design.

use std::sync::Arc;

use covey_planner::bind::has_outdated_partitions;
use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::{parse, parse_name};
use covey_sql::types::datetime::is_infinite;
use covey_sql::types::numeric::Written;
use covey_sql::types::{SqlType, Style, TIMESTAMP, parse_value, without_modifier};
use covey_storage::catalog::{Change, Derivation, Table};
use covey_storage::values::{DAY_MICROS, Key, Numeric};

use crate::context::StatementContext;
use crate::designer::{Request, propose};
use crate::projections::derive::stage_derived;
use crate::projections::refresh::{REFRESH_APPLICATION, refresh_in};

/// An end of a range is never rounded, since the range might then take in another partition.
fn partition_key(text: &str, sql_type: SqlType, style: &Style) -> Result<Option<Key>> {
    let read = |sql_type| {
        Ok::<_, Error>(Key::of(
            &parse_value(text, sql_type, style)?.scalar.to_array()?,
            0,
        ))
    };
    let (key, is_exact) = match sql_type {
        SqlType::Numeric(numeric) => {
            let (digits, is_exact) =
                Written::parse(text)?.round(Numeric::MAX_DIGITS, numeric.scale)?;
            (Some(Key::Number(digits)), is_exact)
        }
        SqlType::Date => {
            let has_time = |micros: i64| !is_infinite(micros) && micros % DAY_MICROS != 0;
            (
                read(sql_type)?,
                !matches!(read(TIMESTAMP)?, Some(Key::Number(micros)) if has_time(micros as i64)),
            )
        }
        _ => (read(without_modifier(sql_type))?, true),
    };
    if !is_exact {
        bail!(
            INVALID_PARAMETER_VALUE,
            "\"{text}\" lies between two values of the partitions' type, {}",
            sql_type.name()
        );
    }
    Ok(key)
}

pub(super) async fn deploy_design(
    cx: &mut StatementContext<'_>,
    request: Request,
) -> Result<String> {
    let viewpoint = cx.viewpoint()?;
    let proposals = propose(&cx.runner()?, &viewpoint, &request).await?;
    let mut session = cx.open_session(REFRESH_APPLICATION)?;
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

/// Those of a list with commas, or all of the database's if it is empty.
pub(super) fn tables_named(
    cx: &mut StatementContext,
    list: Option<&str>,
) -> Result<Vec<Arc<Table>>> {
    let database = cx.home().database;
    cx.with_context(
        |context| match list.filter(|list| !list.trim().is_empty()) {
            Some(list) => covey_sql::syntax::parse_names(list)?
                .iter()
                .map(|name| context.table(name))
                .collect(),
            None => {
                let is_here = |table: &&Arc<Table>| {
                    context
                        .catalog
                        .objects()
                        .parent_of(table.id)
                        .is_some_and(|schema| schema.parent == database)
                };
                Ok(context.catalog.tables().filter(is_here).cloned().collect())
            }
        },
    )
}

/// Like `TRUNCATE`, it is part of the transaction.
pub(super) fn drop_partitions(
    cx: &mut StatementContext,
    name: &str,
    ends: [&str; 2],
) -> Result<String> {
    let (table, style) = (
        cx.with_context(|context| context.table(&parse_name(name)?))?,
        cx.style(),
    );
    let Some(sql_type) = cx.bind(&[], |binder| binder.partition_type(&table))? else {
        bail!(
            WRONG_OBJECT_TYPE,
            "table \"{}\" is not partitioned",
            table.name
        )
    };
    let key = |text| partition_key(text, sql_type, &style);
    let (first, last) = match (key(ends[0])?, key(ends[1])?) {
        (Some(first), Some(last)) if first <= last => (first, last),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "the first partition, {}, is after the last, {}",
            ends[0],
            ends[1]
        ),
    };
    cx.spare_later_rows(table.id)?;
    cx.stage(Change::DropPartitions {
        table: table.id,
        design: table.definition.design,
        first,
        last,
    })?;
    // A projection was filled by today's rules, so it has not lost the same rows.
    let catalog = cx.catalog()?;
    if has_outdated_partitions(&table, &catalog)? {
        for derived in &table.definition.derived {
            stage_derived(cx, derived.id, Derivation::AbandonRefresh)?;
        }
    }
    Ok("Partition dropped".into())
}
