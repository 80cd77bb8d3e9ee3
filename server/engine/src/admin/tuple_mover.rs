//! The management functions that make the Tuple Mover work at once, or let it purge more.

use covey_planner::place::check_safe;
use covey_sql::error::{Result, SqlState};
use covey_storage::catalog::{Change, Cluster};
use covey_storage::ids::ObjectId;
use covey_storage::upkeep::Goal;

use super::design::tables_named;
use crate::cluster::{Engine, requests};
use crate::context::StatementContext;

/// Moves the Ancient History Mark up to the last epoch that has closed.
pub(super) async fn advance_ahm(cx: &StatementContext<'_>) -> Result<String> {
    let storage = cx.storage();
    let last_closed = storage.log.latest().await?.history().last_closed();
    let committed = storage.commit(Change::AdvanceAhm(last_closed)).await?;
    let ahm = committed.after.history().ahm();
    Ok(format!("AHM set (New AHM Epoch: {ahm})"))
}

pub(super) async fn run_task(
    cx: &mut StatementContext<'_>,
    task: &str,
    tables: Option<&str>,
) -> Result<String> {
    let lowercase_task = task.to_lowercase();
    let goal = match lowercase_task.as_str() {
        "mergeout" => Goal::FewestContainers,
        "moveout" => Goal::FilesOnly,
        _ => {
            return Err(SqlState::INVALID_PARAMETER_VALUE
                .error(format!("unknown Tuple Mover task \"{task}\""))
                .with_hint("The tasks are mergeout and moveout."));
        }
    };
    move_tuples(cx, &lowercase_task, goal, tables).await
}

pub(super) async fn purge(cx: &mut StatementContext<'_>, tables: Option<&str>) -> Result<String> {
    move_tuples(cx, "purge operation", Goal::Purge, tables).await
}

/// Has the Tuple Mover work on the listed tables, or on all of the database's, and then on their
/// projections.
async fn move_tuples(
    cx: &mut StatementContext<'_>,
    task: &str,
    goal: Goal,
    tables: Option<&str>,
) -> Result<String> {
    let catalog = cx.catalog()?;
    let mut tables = tables_named(cx, tables)?;
    let projections: Vec<_> = tables
        .iter()
        .flat_map(|table| catalog.derived(table))
        .map(|(_, stored)| stored.clone())
        .collect();
    tables.extend(projections);

    let engine = cx.engine();
    let cluster = engine.cluster();
    check_safe(&cluster)?;
    let mut report = format!("Task: {task}");
    for table in tables {
        ask_primaries(engine, &cluster, goal, table.id).await?;
        let schema = catalog.objects().parent_of(table.anchor());
        let schema = schema.map_or("", |schema| &schema.name);
        report += &format!(
            "\n(Table: {schema}.{}) (Projection: {schema}.{})",
            table.name, table.definition.superprojection.name
        );
    }
    Ok(report)
}

/// Has each node work on the table in the shards whose primary it is, and waits for them all.
async fn ask_primaries(
    engine: &Engine,
    cluster: &Cluster,
    goal: Goal,
    table: ObjectId,
) -> Result<()> {
    let mut calls = Vec::new();
    for node in cluster.nodes() {
        let shards: Vec<_> = node.primary_shards().collect();
        if shards.is_empty() {
            continue;
        }
        let request = requests::MoveTuples {
            goal,
            table,
            shards,
        };
        calls.push(async move { engine.ask(node, &request).await });
    }
    futures::future::try_join_all(calls).await?;
    Ok(())
}
