//! Commits what a majority of the nodes finds: that one of them is down, or is back.

use covey_engine::Engine;
use covey_engine::cluster::Hearing;
use covey_storage::catalog::{Cluster, Node, Parameter};
use covey_storage::ids::Incarnation;
use covey_storage::{Result, Storage, system_clock};
use tokio_util::sync::CancellationToken;

/// How many steps a node leaves to each node before it, which may have lost its way to the store.
const STEPS_IN_TURN: usize = 8;

enum Verdict {
    Down(Incarnation),
    Back,
    AdoptOrphans,
}

/// Each node speaks for its own return.
fn due(cluster: &Cluster, me: &Node, hearing: &Hearing, adopts: bool) -> Vec<Verdict> {
    let is_heard = |node: &&Node| !hearing.unheard.contains_key(&node.incarnation);
    if !me.is_up() {
        let hearers = cluster
            .nodes()
            .filter(is_heard)
            .count()
            .saturating_sub(hearing.votes_against(me.incarnation));
        return Vec::from_iter(cluster.is_majority(hearers).then_some(Verdict::Back));
    }
    let reached = || cluster.up_nodes().filter(is_heard);
    let lost = cluster
        .up_nodes()
        .filter(|node| cluster.is_majority(hearing.votes_against(node.incarnation)));
    let has_orphans = || cluster.coverage().values().any(|&count| count == 0);
    let adoption = (adopts && cluster.is_majority(reached().count()) && has_orphans())
        .then_some(Verdict::AdoptOrphans);
    lost.map(|node| Verdict::Down(node.incarnation))
        .chain(adoption)
        .collect()
}

/// The nodes that are up take turns, so that they do not all race. `waited` counts the steps for which a verdict has been due.
pub(super) async fn step(
    engine: &Engine,
    storage: &Storage,
    draining: &CancellationToken,
    waited: &mut usize,
) -> Result<()> {
    let due = |cluster: &Cluster| {
        let adopts = storage
            .log
            .cached()
            .parameter(Parameter::AdoptOrphanedShards)
            == 1;
        let me = cluster
            .node(storage.node)
            .filter(|_| !draining.is_cancelled());
        me.map(|me| due(cluster, me, &engine.liveness().now(), adopts))
            .unwrap_or_default()
    };
    let logged = storage.log.cached().cluster().clone();
    *waited = if due(&logged).is_empty() {
        0
    } else {
        *waited + 1
    };
    let is_up = logged.node(storage.node).is_some_and(Node::is_up);
    let turn = engine
        .cluster()
        .up_nodes()
        .position(|node| node.id == storage.node)
        .filter(|_| is_up)
        .unwrap_or(0);
    if *waited <= turn * STEPS_IN_TURN {
        return Ok(());
    }
    let pass = |cluster: &mut Cluster| {
        for verdict in due(cluster) {
            match verdict {
                Verdict::Down(node) => cluster.mark_down(node, system_clock()()),
                Verdict::Back => cluster.mark_up(storage.incarnation),
                Verdict::AdoptOrphans => cluster.adopt_orphans(),
            }
        }
        Ok(())
    };
    storage.change_cluster(pass).await
}
