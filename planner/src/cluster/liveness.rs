use std::collections::BTreeMap;

use covey_storage::catalog::{Cluster, Node};
use covey_storage::ids::{Incarnation, ShardId};
use tokio::sync::watch;

use super::Peer;
use crate::error::Error;

/// Which nodes this one cannot reach. It is only a hint: safety comes from the commit log.
///
/// A node that has just started is taken to be up, since it logs its start only once it listens.
#[derive(Clone, Default)]
pub struct Liveness(watch::Sender<BTreeMap<Incarnation, i64>>);

impl Liveness {
    pub fn mark_up(&self, node: Incarnation) {
        self.0.send_if_modified(|down| down.remove(&node).is_some());
    }

    pub fn mark_down(&self, node: Incarnation) {
        self.0.send_if_modified(|down| {
            !down.contains_key(&node) && down.insert(node, chrono::Utc::now().timestamp_micros()).is_none()
        });
    }

    /// A timestamp, if the node is down.
    pub(crate) fn down_since(&self, node: Incarnation) -> Option<i64> {
        self.0.borrow().get(&node).copied()
    }

    pub(crate) fn is_up(&self, node: &Node) -> bool {
        self.down_since(node.incarnation).is_none()
    }

    /// The node that does a shard's upkeep: its primary, or while that is down its first subscriber that is up.
    pub fn keeper_of<'c>(&self, cluster: &'c Cluster, shard: ShardId) -> Option<&'c Node> {
        cluster
            .primary(shard)
            .into_iter()
            .chain(cluster.subscribers(shard))
            .filter_map(|id| cluster.node(id))
            .find(|node| self.is_up(node))
    }

    /// Waits until one of these nodes is down. A frozen node closes no connection, so calls to it need this to end.
    pub(crate) fn loss_of(&self, nodes: Vec<Peer>) -> impl Future<Output = Error> + Send + use<> {
        let mut changes = self.0.subscribe();
        async move {
            loop {
                let down = changes.borrow_and_update().clone();
                if let Some(node) = nodes.iter().find(|node| down.contains_key(&node.incarnation)) {
                    return Error::node_lost(format_args!("Node {} is down.", node.name));
                }
                if changes.changed().await.is_err() {
                    return std::future::pending().await;
                }
            }
        }
    }
}
