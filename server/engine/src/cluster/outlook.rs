//! The cluster as one node sees it at this moment.
//!
//! A node acts on a silence at once, before a majority has committed a verdict.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_planner::place::check_safe;
use covey_sql::error::{Result, bail};
use covey_storage::catalog::{Cluster, Node};
use covey_storage::ids::{Incarnation, NodeId};

use super::{Engine, Hearing};

pub(crate) struct Outlook {
    /// The log's cluster, with the nodes that this one cannot hear as down, and this one as up.
    pub(crate) cluster: Arc<Cluster>,
    /// The nodes that statements avoid, because a plan with them and the others would fail.
    pub(super) cut_off: BTreeSet<NodeId>,
    /// The log's cluster that this was made from.
    logged: Arc<Cluster>,
    /// The hearing that this was made from.
    hearing: Arc<Hearing>,
}

impl Outlook {
    fn new(
        logged: Arc<Cluster>,
        hearing: Arc<Hearing>,
        my_id: NodeId,
        my_incarnation: Incarnation,
    ) -> Self {
        let mut cluster = Cluster::clone(&logged);
        for (&node, &since_micros) in &hearing.unheard {
            cluster.mark_down(node, since_micros);
        }
        cluster.mark_up(my_incarnation);
        cluster.elect_primaries();
        Self {
            cut_off: cut_off_nodes(&cluster, &hearing, my_id),
            cluster: Arc::new(cluster),
            logged,
            hearing,
        }
    }

    fn is_made_from(&self, logged: &Arc<Cluster>, hearing: &Arc<Hearing>) -> bool {
        Arc::ptr_eq(&self.logged, logged) && Arc::ptr_eq(&self.hearing, hearing)
    }
}

impl Engine {
    /// Fails with the reason why clients should be sent to another node, if there is one.
    pub fn check_ready(&self) -> Result<()> {
        self.storage.log.check_sound()?;
        let cluster = self.cluster();
        check_safe(&cluster)?;
        if !cluster.node(self.storage.node).is_some_and(Node::is_active) {
            bail!(
                CANNOT_CONNECT_NOW,
                "the node is taking up its subscriptions"
            );
        }
        Ok(())
    }

    /// Gives the same outlook for as long as the log's cluster and the hearing stay the same.
    pub(crate) fn outlook(&self) -> Arc<Outlook> {
        let logged = self.storage.log.cached().cluster().clone();
        let hearing = self.liveness().now();
        let mut last = self.last_outlook.lock();
        if let Some(outlook) = &*last
            && outlook.is_made_from(&logged, &hearing)
        {
            return outlook.clone();
        }
        let outlook = Outlook::new(logged, hearing, self.storage.node, self.me.incarnation);
        last.insert(Arc::new(outlook)).clone()
    }

    /// Which nodes are up, and which is each shard's primary, as far as this one knows.
    pub fn cluster(&self) -> Arc<Cluster> {
        self.outlook().cluster.clone()
    }
}

/// Of two nodes that have lost their link, the one that cannot hear is left out. But if a majority
/// cannot hear this node, it leaves itself out, without waiting for the log to say that it is down.
fn cut_off_nodes(cluster: &Cluster, hearing: &Hearing, me: NodeId) -> BTreeSet<NodeId> {
    let mut cut_off = BTreeSet::new();
    let mut wanted = BTreeSet::new();
    for node in cluster.up_nodes() {
        if node.id == me && cluster.is_majority(hearing.votes_against(node.incarnation)) {
            cut_off.insert(me);
        } else {
            wanted.insert(node.incarnation);
        }
    }
    for node in cluster.up_nodes().filter(|node| node.id != me) {
        let unheard = hearing.reports.get(&node.incarnation);
        if unheard.is_some_and(|unheard| !unheard.is_disjoint(&wanted)) {
            cut_off.insert(node.id);
        }
    }
    cut_off
}
