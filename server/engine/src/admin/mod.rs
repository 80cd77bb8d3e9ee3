//! The functions that manage the cluster. They act at once, on what is committed, whatever becomes of the transaction.

mod design;
pub(crate) mod elasticity;
mod time_zones;

use covey_planner::place::check_safe;
use covey_planner::settings::parameter_named;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::syntax::{Manage, parse_name};
use covey_sql::types::Value;
use covey_storage::catalog::Change;
use covey_storage::upkeep::Goal;
use itertools::Itertools;

use self::design::{deploy_design, drop_partitions, tables_named};
use self::elasticity::{cancel_rebalance, rebalance, remove_node, reshard, set_k_safety};
use self::time_zones::load_time_zones;
use crate::cluster::Ask;
use crate::context::StatementContext;
use crate::designer::Request;
use crate::projections::refresh::{refresh_tables, start_refresh};

pub(crate) async fn call_management_function(
    cx: &mut StatementContext<'_>,
    Manage { function, args, .. }: &Manage,
    parameters: &[Value],
) -> Result<String> {
    let command = format!("{function}()");
    if !["analyze_statistics", "export_objects"].contains(&function.as_str()) {
        cx.rights()?.check_superuser(&format!("call {command}"))?;
        cx.check_writable(&command)?;
    }
    let args: Vec<_> = cx.bind(parameters, |binder| {
        args.iter()
            .map(|arg| binder.constant_argument(function, arg))
            .try_collect()
    })?;
    let storage = cx.engine().storage.clone();
    match (
        function.as_str(),
        &args.iter().map(Option::as_deref).collect_vec()[..],
    ) {
        ("rebalance_shards" | "rebalance_cluster", []) => {
            rebalance(cx).await.map(|()| "REBALANCED SHARDS".into())
        }
        ("cancel_rebalance_cluster", []) => cancel_rebalance(cx).await,
        ("mark_design_ksafe", [Some(k)]) => set_k_safety(cx, k).await,
        ("remove_node", [Some(name)]) => {
            remove_node(cx, name).await.map(|()| "REMOVED NODE".into())
        }
        ("reshard_database", [Some(count)]) => reshard(cx, count)
            .await
            .map(|()| "RESHARDED DATABASE".into()),
        ("clear_data_depot", []) => cx
            .engine()
            .ask_all::<()>(&Ask::ClearDepot)
            .await
            .map(|_| "Depot cleared".into()),
        ("set_depot_pin_policy_table", [Some(table)]) => {
            pin(cx, table, true).await.map(|()| "Table pinned".into())
        }
        ("clear_depot_pin_policy_table", [Some(table)]) => pin(cx, table, false)
            .await
            .map(|()| "Table unpinned".into()),
        ("load_time_zones", [Some(folder), version @ ..]) if version.len() < 2 => {
            load_time_zones(cx, folder, version.first().copied().flatten()).await
        }
        ("make_ahm_now", [] | [_]) => {
            let latest = storage.log.latest().await?.history().last_closed();
            Ok(format!(
                "AHM set (New AHM Epoch: {})",
                storage
                    .commit(Change::AdvanceAhm(latest))
                    .await?
                    .after
                    .history()
                    .ahm()
            ))
        }
        ("do_tm_task", [Some(task), table @ ..]) if table.len() < 2 => {
            let goal = match task.to_lowercase().as_str() {
                "mergeout" => Goal::FewestContainers,
                "moveout" => Goal::FilesOnly,
                _ => {
                    return Err(SqlState::INVALID_PARAMETER_VALUE
                        .error(format!("unknown Tuple Mover task \"{task}\""))
                        .with_hint("The tasks are mergeout and moveout."));
                }
            };
            move_tuples(
                cx,
                &task.to_lowercase(),
                goal,
                table.first().copied().flatten(),
            )
            .await
        }
        ("refresh", tables @ ([] | [Some(_)])) => {
            let tables = tables_named(cx, tables.first().copied().flatten())?;
            refresh_tables(cx, tables).await
        }
        ("start_refresh", []) => {
            let tables = tables_named(cx, None)?;
            start_refresh(cx, tables).await
        }
        (
            "drop_partitions",
            [Some(table), Some(first), Some(last)] | [Some(table), Some(first), Some(last), _],
        ) => drop_partitions(cx, table, [first, last]),
        // Counts and sketches are kept current as rows are loaded.
        ("analyze_statistics", [Some(tables), ..]) => {
            tables_named(cx, Some(tables)).map(|_| "0".into())
        }
        ("export_objects", [Some(""), rest @ ..]) if rest.len() < 3 => {
            let scope = rest.first().copied().flatten().unwrap_or_default();
            cx.viewpoint()?.export(scope)
        }
        ("export_objects", [Some(_), ..]) => Err(Error::unsupported("export_objects() to a file")
            .with_hint("Give '' as the first argument, and save the result with psql -At.")),
        ("designer_deploy", args) if args.len() < 3 => deploy_design(cx, Request::new(args)?).await,
        ("purge", []) => move_tuples(cx, "purge operation", Goal::Purge, None).await,
        ("purge_table", [Some(table)]) => {
            move_tuples(cx, "purge operation", Goal::Purge, Some(table)).await
        }
        ("set_config_parameter", [Some(name), value]) => {
            set_parameters(cx, &command, &[(name.to_string(), value.map(String::from))])
                .await
                .map(|()| "Parameter set successfully".into())
        }
        ("clear_config_parameter", [Some(name)]) => {
            set_parameters(cx, &command, &[(name.to_string(), None)])
                .await
                .map(|()| "Parameter cleared successfully".into())
        }
        _ if args.contains(&None) => {
            bail!(INVALID_PARAMETER_VALUE, "an argument of {command} is NULL")
        }
        _ => bail!(
            UNDEFINED_FUNCTION,
            "function {command} does not take {} arguments",
            args.len()
        ),
    }
}

/// No value means the default.
pub(crate) async fn set_parameters(
    cx: &mut StatementContext<'_>,
    command: &str,
    values: &[(String, Option<String>)],
) -> Result<()> {
    cx.rights()?
        .check_superuser("change a configuration parameter")?;
    cx.check_writable(command)?;
    let change = |(name, value): &(String, Option<String>)| {
        let parameter = parameter_named(name)?;
        let checked = |text: &String| {
            text.trim()
                .parse()
                .ok()
                .filter(|value| parameter.allowed().contains(value))
                .ok_or_else(|| {
                    (SqlState::INVALID_PARAMETER_VALUE.error(format!(
                        "invalid value for parameter \"{}\": \"{text}\"",
                        parameter.name()
                    )))
                    .with_hint(format!(
                        "Give a whole number from {} to {}.",
                        parameter.allowed().start(),
                        parameter.allowed().end()
                    ))
                })
        };
        Ok::<_, Error>(Change::SetParameter(
            parameter,
            value.as_ref().map(checked).transpose()?,
        ))
    };
    let storage = &cx.engine().storage;
    Ok(storage
        .log
        .commit(
            Some(storage.incarnation),
            values.iter().map(change).try_collect()?,
        )
        .await
        .map(drop)?)
}

async fn pin(cx: &mut StatementContext<'_>, table: &str, is_pinned: bool) -> Result<()> {
    let table = cx
        .with_context(|context| context.table(&parse_name(table)?))?
        .id;
    Ok(cx
        .engine()
        .storage
        .commit(Change::Pin { table, is_pinned })
        .await
        .map(drop)?)
}

/// Has each shard's Tuple Mover work on a table, or on all of the database's. Gives the report.
async fn move_tuples(
    cx: &mut StatementContext<'_>,
    task: &str,
    goal: Goal,
    table: Option<&str>,
) -> Result<String> {
    let (catalog, mut tables) = (cx.catalog()?, tables_named(cx, table)?);
    tables.extend(
        tables
            .clone()
            .iter()
            .flat_map(|table| catalog.derived(table))
            .map(|(_, rows)| rows.clone()),
    );
    let (cluster, mut report) = (cx.engine().cluster(), format!("Task: {task}"));
    check_safe(&cluster)?;
    for table in tables {
        let asks = cluster.nodes().filter_map(|node| {
            let shards = node
                .subscriptions
                .iter()
                .filter(|(_, own)| own.is_primary)
                .map(|(&id, _)| id)
                .collect_vec();
            (!shards.is_empty()).then_some((
                node,
                Ask::MoveTuples {
                    goal,
                    table: table.id,
                    shards,
                },
            ))
        });
        let asks = asks.collect_vec();
        futures::future::try_join_all(
            asks.iter()
                .map(|(node, ask)| cx.engine().ask::<()>(node, ask)),
        )
        .await?;
        let schema = catalog
            .objects()
            .parent_of(table.anchor())
            .map_or("", |schema| &schema.name);
        report += &format!(
            "\n(Table: {schema}.{}) (Projection: {schema}.{})",
            table.name, table.definition.superprojection.name
        );
    }
    Ok(report)
}
