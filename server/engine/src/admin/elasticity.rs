//! Statements that change which nodes serve which shards. They work while the database is UNSAFE.
//!
//! A rebalance goes on in the catalog if its caller is cancelled or lost. Calling again waits for it anew.

use std::ops::RangeInclusive;
use std::time::Duration;

use covey_sql::error::{Result, SqlState, bail};
use covey_sql::syntax::Arrange;
use covey_storage::catalog::{Cluster, Node, RebalanceState};
use covey_storage::shards::MAX_SHARDS;

use crate::context::StatementContext;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

fn whole_number(what: &str, text: &str, allowed: RangeInclusive<u32>) -> Result<u32> {
    match text
        .trim()
        .parse()
        .ok()
        .filter(|number| allowed.contains(number))
    {
        Some(number) => Ok(number),
        None => {
            bail!(
                INVALID_PARAMETER_VALUE,
                "{what} must be from {} to {}, not \"{text}\"",
                allowed.start(),
                allowed.end()
            )
        }
    }
}

/// `change` gets the cluster to change, and the cluster as this node sees it.
async fn change_cluster<T>(
    cx: &StatementContext<'_>,
    change: impl Fn(&mut Cluster, &Cluster) -> covey_storage::Result<T>,
) -> Result<T> {
    Ok(cx
        .engine()
        .storage
        .change_cluster(|cluster| change(cluster, &cx.engine().cluster()))
        .await?)
}

pub(crate) async fn arrange_cluster(
    cx: &mut StatementContext<'_>,
    arrange: &Arrange,
) -> Result<()> {
    cx.rights()?.check_superuser("change the cluster")?;
    cx.check_writable(arrange.tag())?;
    change_cluster(cx, |cluster, _| match arrange {
        Arrange::SetEphemeral { node, is_ephemeral } => cluster.set_ephemeral(node, *is_ephemeral),
        Arrange::CreateGroup(name) => cluster.create_fault_group(name),
        Arrange::DropGroup(name) => cluster.drop_fault_group(name),
        Arrange::AddMember(group, member) => cluster.add_to_fault_group(group, member),
        Arrange::DropMember(group, member) => cluster.drop_from_fault_group(group, member),
    })
    .await
}

pub(super) async fn rebalance(cx: &StatementContext<'_>) -> Result<()> {
    change_cluster(cx, Cluster::start_rebalance).await?;
    await_rebalance(cx).await
}

async fn await_rebalance(cx: &StatementContext<'_>) -> Result<()> {
    loop {
        let logged = cx.engine().storage.log.latest().await?.cluster().clone();
        let (is_up, seen) = (
            logged
                .node(cx.engine().storage.node)
                .is_some_and(Node::is_up),
            cx.engine().cluster(),
        );
        match seen.rebalance().state {
            RebalanceState::Cancelled => bail!(QUERY_CANCELED, "the rebalance was cancelled"),
            RebalanceState::Running
                if seen.is_rebalance_stalled() || logged.is_rebalance_stalled() =>
            {
                change_cluster(cx, Cluster::start_rebalance).await?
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

pub(super) async fn cancel_rebalance(cx: &StatementContext<'_>) -> Result<String> {
    let was_running = change_cluster(cx, |cluster, _| Ok(cluster.cancel_rebalance())).await?;
    Ok(if was_running {
        "CANCELED"
    } else {
        "No rebalance is running"
    }
    .into())
}

pub(super) async fn set_k_safety(cx: &mut StatementContext<'_>, k: &str) -> Result<String> {
    let k = whole_number("K-safety", k, 0..=2)? as usize;
    change_cluster(cx, |cluster, seen| cluster.set_k_safety(k, seen)).await?;
    if cx.engine().cluster().k_safety() != k
        || k > 0 && cx.engine().cluster().moves().next().is_some()
    {
        await_rebalance(cx).await?;
    }
    if cx.engine().cluster().k_safety() != k {
        bail!(
            QUERY_CANCELED,
            "another change of the cluster has replaced the rebalance for K-safety {k}"
        );
    } else if k == 0 {
        let warning =
            SqlState::WARNING.error("with K-safety 0, the loss of one node may stop the database");
        cx.warn(
            warning.with_hint("No committed data is at risk, since it is all in communal storage."),
        );
    }
    Ok(format!("Marked design {k}-safe"))
}

pub(super) async fn remove_node(cx: &StatementContext<'_>, name: &str) -> Result<()> {
    change_cluster(cx, |cluster, seen| {
        cluster.check_removal(name, seen)?;
        cluster.set_ephemeral(name, true)?;
        cluster.start_rebalance(seen)
    })
    .await?;
    await_rebalance(cx).await?;
    change_cluster(cx, |cluster, seen| cluster.remove_node(name, seen)).await
}

pub(super) async fn reshard(cx: &StatementContext<'_>, count: &str) -> Result<()> {
    let count = whole_number("the shard count", count, 1..=MAX_SHARDS)?;
    change_cluster(cx, |cluster, seen| {
        cluster.reshard(count);
        cluster.start_rebalance(seen)
    })
    .await?;
    await_rebalance(cx).await
}
