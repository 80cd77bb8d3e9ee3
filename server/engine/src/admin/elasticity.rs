//! Statements that change which nodes serve which shards. They work while the database is UNSAFE.
//!
//! A rebalance goes on in the catalog if its caller is cancelled or lost. Calling again waits for
//! it anew.

use std::ops::RangeInclusive;
use std::time::Duration;

use covey_sql::ast::Arrange;
use covey_sql::error::{Result, SqlState, bail};
use covey_storage::catalog::{Cluster, Node, RebalanceState};
use covey_storage::shards::MAX_SHARDS;

use crate::cluster::Engine;
use crate::context::StatementContext;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_K_SAFETY: u32 = 2;

/// Runs a statement that changes a fault group, or whether a node is ephemeral.
pub(crate) async fn arrange_cluster(
    cx: &mut StatementContext<'_>,
    arrange: &Arrange,
) -> Result<()> {
    cx.rights()?.check_superuser("change the cluster")?;
    cx.check_writable(arrange.tag())?;
    change_cluster(cx.engine(), |cluster, _| match arrange {
        Arrange::SetEphemeral { node, is_ephemeral } => cluster.set_ephemeral(node, *is_ephemeral),
        Arrange::CreateGroup(name) => cluster.create_fault_group(name),
        Arrange::DropGroup(name) => cluster.drop_fault_group(name),
        Arrange::AddMember(group, member) => cluster.add_to_fault_group(group, member),
        Arrange::DropMember(group, member) => cluster.drop_from_fault_group(group, member),
    })
    .await
}

pub(super) async fn rebalance(cx: &StatementContext<'_>) -> Result<String> {
    let engine = cx.engine();
    change_cluster(engine, Cluster::start_rebalance).await?;
    await_rebalance(engine).await?;
    Ok("REBALANCED SHARDS".into())
}

pub(super) async fn cancel_rebalance(cx: &StatementContext<'_>) -> Result<String> {
    let engine = cx.engine();
    let was_running = change_cluster(engine, |cluster, _| Ok(cluster.cancel_rebalance())).await?;
    let report = if was_running {
        "CANCELED"
    } else {
        "No rebalance is running"
    };
    Ok(report.into())
}

pub(super) async fn set_k_safety(cx: &mut StatementContext<'_>, k: &str) -> Result<String> {
    let k = whole_number("K-safety", k, 0..=MAX_K_SAFETY)? as usize;
    let engine = cx.engine();
    change_cluster(engine, |cluster, seen| cluster.set_k_safety(k, seen)).await?;
    if must_wait_for_k_safety(&engine.cluster(), k) {
        await_rebalance(engine).await?;
    }
    if engine.cluster().k_safety() != k {
        bail!(
            QUERY_CANCELED,
            "another change of the cluster has replaced the rebalance for K-safety {k}"
        );
    }
    if k == 0 {
        let warning = SqlState::WARNING
            .error("with K-safety 0, the loss of one node may stop the database")
            .with_hint("No committed data is at risk, since it is all in communal storage.");
        cx.warn(warning);
    }
    Ok(format!("Marked design {k}-safe"))
}

fn must_wait_for_k_safety(cluster: &Cluster, k: usize) -> bool {
    cluster.k_safety() != k || (k > 0 && cluster.moves().next().is_some())
}

/// Moves all shards off a node, and then takes the node out of the cluster.
pub(super) async fn remove_node(cx: &StatementContext<'_>, name: &str) -> Result<String> {
    let engine = cx.engine();
    change_cluster(engine, |cluster, seen| {
        cluster.check_removal(name, seen)?;
        cluster.set_ephemeral(name, true)?;
        cluster.start_rebalance(seen)
    })
    .await?;
    await_rebalance(engine).await?;
    change_cluster(engine, |cluster, seen| cluster.remove_node(name, seen)).await?;
    Ok("REMOVED NODE".into())
}

pub(super) async fn reshard(cx: &StatementContext<'_>, count: &str) -> Result<String> {
    let count = whole_number("the shard count", count, 1..=MAX_SHARDS)?;
    let engine = cx.engine();
    change_cluster(engine, |cluster, seen| {
        cluster.reshard(count);
        cluster.start_rebalance(seen)
    })
    .await?;
    await_rebalance(engine).await?;
    Ok("RESHARDED DATABASE".into())
}

/// Commits a change to the cluster. `change` gets the cluster to change, and the cluster as this
/// node sees it.
async fn change_cluster<T>(
    engine: &Engine,
    change: impl Fn(&mut Cluster, &Cluster) -> covey_storage::Result<T>,
) -> Result<T> {
    let apply = |cluster: &mut Cluster| change(cluster, &engine.cluster());
    Ok(engine.storage.change_cluster(apply).await?)
}

/// Waits until the rebalance is complete, and starts it again whenever it stalls.
async fn await_rebalance(engine: &Engine) -> Result<()> {
    loop {
        let logged = engine.storage.log.latest().await?.cluster().clone();
        let is_up = logged.node(engine.storage.node).is_some_and(Node::is_up);
        let seen = engine.cluster();
        match seen.rebalance().state {
            RebalanceState::Cancelled => bail!(QUERY_CANCELED, "the rebalance was cancelled"),
            RebalanceState::Running
                if seen.is_rebalance_stalled() || logged.is_rebalance_stalled() =>
            {
                change_cluster(engine, Cluster::start_rebalance).await?;
            }
            // This node may be one that the others cannot hear, and so never become active.
            RebalanceState::Complete if !is_up || seen.up_nodes().all(Node::is_active) => {
                return Ok(());
            }
            _ => {}
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Reads an argument. `what` names it in the error.
fn whole_number(what: &str, text: &str, allowed: RangeInclusive<u32>) -> Result<u32> {
    match text.trim().parse() {
        Ok(number) if allowed.contains(&number) => Ok(number),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "{what} must be from {} to {}, not \"{text}\"",
            allowed.start(),
            allowed.end()
        ),
    }
}
