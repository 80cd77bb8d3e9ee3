//! The functions that manage the cluster.
//!
//! They act at once, on what is committed, whatever becomes of the transaction. Each gives a
//! report, which is the text that its caller sees.

mod depots;
mod design;
pub(crate) mod elasticity;
mod parameters;
mod partitions;
mod time_zones;
mod tuple_mover;

use std::sync::Arc;

use covey_sql::ast::Manage;
use covey_sql::error::{Error, Result, bail};
use covey_sql::parser::parse_name;
use covey_sql::types::Value;
use covey_storage::catalog::Table;
use itertools::Itertools;

pub(crate) use self::parameters::set_parameters;
use crate::context::StatementContext;

/// Any user may call these functions, which change nothing.
const READ_ONLY_FUNCTIONS: [&str; 2] = ["analyze_statistics", "export_objects"];

pub(crate) async fn call_management_function(
    cx: &mut StatementContext<'_>,
    Manage { function, args, .. }: &Manage,
    parameters: &[Value],
) -> Result<String> {
    if !READ_ONLY_FUNCTIONS.contains(&function.as_str()) {
        let command = format!("{function}()");
        cx.rights()?.check_superuser(&format!("call {command}"))?;
        cx.check_writable(&command)?;
    }
    let args: Vec<_> = cx.bind(parameters, |binder| {
        args.iter()
            .map(|arg| binder.constant_argument(function, arg))
            .try_collect()
    })?;
    let args: Vec<_> = args.iter().map(Option::as_deref).collect();
    dispatch(cx, function, &args).await
}

/// Calls the function that has this name and takes these arguments. `None` stands for NULL.
async fn dispatch(
    cx: &mut StatementContext<'_>,
    function: &str,
    args: &[Option<&str>],
) -> Result<String> {
    // An optional argument may be left out, or be NULL.
    let optional = |index: usize| args.get(index).copied().flatten();
    match (function, args) {
        ("rebalance_shards" | "rebalance_cluster", []) => elasticity::rebalance(cx).await,
        ("cancel_rebalance_cluster", []) => elasticity::cancel_rebalance(cx).await,
        ("mark_design_ksafe", [Some(k)]) => elasticity::set_k_safety(cx, k).await,
        ("remove_node", [Some(name)]) => elasticity::remove_node(cx, name).await,
        ("reshard_database", [Some(count)]) => elasticity::reshard(cx, count).await,

        ("clear_data_depot", []) => depots::clear(cx).await,
        ("set_depot_pin_policy_table", [Some(table)]) => depots::pin(cx, table).await,
        ("clear_depot_pin_policy_table", [Some(table)]) => depots::unpin(cx, table).await,

        ("make_ahm_now", [] | [_]) => tuple_mover::advance_ahm(cx).await,
        ("do_tm_task", [Some(task)] | [Some(task), _]) => {
            tuple_mover::run_task(cx, task, optional(1)).await
        }
        ("purge", []) => tuple_mover::purge(cx, None).await,
        ("purge_table", [Some(table)]) => tuple_mover::purge(cx, Some(table)).await,

        ("refresh", [] | [Some(_)]) => design::refresh(cx, optional(0)).await,
        ("start_refresh", []) => design::refresh_in_background(cx).await,
        ("designer_deploy", _) if args.len() <= 2 => design::deploy(cx, args).await,
        ("analyze_statistics", [Some(tables), ..]) => design::analyze_statistics(cx, tables),
        ("drop_partitions", [Some(table), Some(first), Some(last), ..]) if args.len() <= 4 => {
            partitions::drop_partitions(cx, table, first, last)
        }

        ("export_objects", [Some(""), ..]) if args.len() <= 3 => {
            cx.viewpoint()?.export(optional(1).unwrap_or_default())
        }
        ("export_objects", [Some(_), ..]) => Err(Error::unsupported("export_objects() to a file")
            .with_hint("Give '' as the first argument, and save the result with psql -At.")),

        ("set_config_parameter", [Some(name), value]) => parameters::set(cx, name, *value).await,
        ("clear_config_parameter", [Some(name)]) => parameters::clear(cx, name).await,
        ("load_time_zones", [Some(folder)] | [Some(folder), _]) => {
            time_zones::load_time_zones(cx, folder, optional(1)).await
        }

        _ if args.contains(&None) => bail!(
            INVALID_PARAMETER_VALUE,
            "an argument of {function}() is NULL"
        ),
        _ => bail!(
            UNDEFINED_FUNCTION,
            "function {function}() does not take {} arguments",
            args.len()
        ),
    }
}

/// Finds the table that an argument names.
fn table_named(cx: &mut StatementContext, table: &str) -> Result<Arc<Table>> {
    cx.with_context(|context| context.table(&parse_name(table)?))
}
