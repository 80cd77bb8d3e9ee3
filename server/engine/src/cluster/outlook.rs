//! The cluster as one node sees it now. It acts on a silence at once, before a majority has committed a verdict.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_planner::place::check_safe;
use covey_sql::error::{Result, bail};
use covey_storage::catalog::Cluster;
use covey_storage::ids::NodeId;

use super::Hearing;
use crate::engine::Engine;

pub(crate) struct Outlook {
    /// The log's, with the nodes that this one cannot hear as down, and this one as up.
    pub(crate) cluster: Arc<Cluster>,
    /// The nodes that statements avoid, because a plan with them and the others would fail.
    pub(super) cut_off: BTreeSet<NodeId>,
    made_from: (Arc<Cluster>, Arc<Hearing>),
}

impl Engine {
    /// An error says why clients should be sent to another node.
    pub fn check_ready(&self) -> Result<()> {
        self.storage.log.check_sound()?;
        let cluster = self.cluster();
        check_safe(&cluster)?;
        if !cluster
            .node(self.storage.node)
            .is_some_and(|me| me.is_active())
        {
            bail!(
                CANNOT_CONNECT_NOW,
                "the node is taking up its subscriptions"
            );
        }
        Ok(())
    }

    pub(crate) fn outlook(&self) -> Arc<Outlook> {
        let (logged, hearing) = (
            self.storage.log.cached().cluster().clone(),
            self.liveness().now(),
        );
        let mut last = self.last_outlook.lock();
        last.take_if(|last| {
            !Arc::ptr_eq(&last.made_from.0, &logged) || !Arc::ptr_eq(&last.made_from.1, &hearing)
        });
        let outlook = last.get_or_insert_with(|| {
            let mut cluster = logged.as_ref().clone();
            hearing
                .unheard
                .iter()
                .for_each(|(&node, &since)| cluster.mark_down(node, since));
            cluster.mark_up(self.me.incarnation);
            cluster.elect_primaries();

            let cut_off = cut_off_nodes(&cluster, &hearing, self.storage.node);
            Arc::new(Outlook {
                cluster: Arc::new(cluster),
                cut_off,
                made_from: (logged, hearing.clone()),
            })
        });
        outlook.clone()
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
