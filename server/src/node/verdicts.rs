//! Commits what a majority of the nodes finds: that one of them is down, or is back.

use std::sync::Arc;

use covey_engine::Engine;
use covey_engine::cluster::Hearing;
use covey_storage::catalog::{Cluster, Node, Parameter};
use covey_storage::ids::Incarnation;
use covey_storage::{Result, Storage, system_clock};
use tokio_util::sync::CancellationToken;

/// How many steps a node leaves to each node before it, which may have lost its way to the store.
const STEPS_PER_TURN: usize = 8;

enum Verdict {
    Down(Incarnation),
    /// This node is back. Each node speaks for its own return.
    Back,
    AdoptOrphans,
}

/// One node's part in committing verdicts. The nodes that are up take turns, so that they do not
/// all race.
pub(super) struct Recorder {
    engine: Arc<Engine>,
    storage: Arc<Storage>,
    draining: CancellationToken,
    /// For how many steps in a row a verdict has been due.
    waited_steps: usize,
}

impl Recorder {
    pub(super) fn new(
        engine: Arc<Engine>,
        storage: Arc<Storage>,
        draining: CancellationToken,
    ) -> Self {
        Self {
            engine,
            storage,
            draining,
            waited_steps: 0,
        }
    }

    /// Commits the verdicts that are due, if this node's turn has come.
    pub(super) async fn step(&mut self) -> Result<()> {
        let logged = self.storage.log.cached().cluster().clone();
        if self.due_verdicts(&logged).is_empty() {
            self.waited_steps = 0;
            return Ok(());
        }
        self.waited_steps += 1;
        if self.waited_steps <= self.turn(&logged) * STEPS_PER_TURN {
            return Ok(());
        }
        let apply = |cluster: &mut Cluster| {
            self.apply_due_verdicts(cluster);
            Ok(())
        };
        self.storage.change_cluster(apply).await
    }

    /// How many nodes go before this one. One that the log has as down waits for nobody.
    fn turn(&self, logged: &Cluster) -> usize {
        let me = self.storage.node;
        if !logged.node(me).is_some_and(Node::is_up) {
            return 0;
        }
        let cluster = self.engine.cluster();
        let position = cluster.up_nodes().position(|node| node.id == me);
        position.unwrap_or(0)
    }

    fn apply_due_verdicts(&self, cluster: &mut Cluster) {
        for verdict in self.due_verdicts(cluster) {
            match verdict {
                Verdict::Down(node) => cluster.mark_down(node, system_clock()()),
                Verdict::Back => cluster.mark_up(self.storage.incarnation),
                Verdict::AdoptOrphans => cluster.adopt_orphans(),
            }
        }
    }

    fn due_verdicts(&self, cluster: &Cluster) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        if self.draining.is_cancelled() {
            return verdicts;
        }
        let Some(me) = cluster.node(self.storage.node) else {
            return verdicts;
        };
        let hearing = self.engine.liveness().now();
        if !me.is_up() {
            if is_heard_by_majority(cluster, me, &hearing) {
                verdicts.push(Verdict::Back);
            }
            return verdicts;
        }
        for node in cluster.up_nodes() {
            if cluster.is_majority(hearing.votes_against(node.incarnation)) {
                verdicts.push(Verdict::Down(node.incarnation));
            }
        }
        let catalog = self.storage.log.cached();
        let may_adopt = catalog.parameter(Parameter::AdoptOrphanedShards) == 1;
        if may_adopt && hears_majority(cluster, &hearing) && has_orphaned_shards(cluster) {
            verdicts.push(Verdict::AdoptOrphans);
        }
        verdicts
    }
}

fn is_heard_by_majority(cluster: &Cluster, me: &Node, hearing: &Hearing) -> bool {
    let heard = cluster
        .nodes()
        .filter(|node| hearing.hears(node.incarnation));
    let votes_against = hearing.votes_against(me.incarnation);
    cluster.is_majority(heard.count().saturating_sub(votes_against))
}

fn hears_majority(cluster: &Cluster, hearing: &Hearing) -> bool {
    let heard = cluster
        .up_nodes()
        .filter(|node| hearing.hears(node.incarnation));
    cluster.is_majority(heard.count())
}

fn has_orphaned_shards(cluster: &Cluster) -> bool {
    cluster.coverage().values().any(|&count| count == 0)
}
