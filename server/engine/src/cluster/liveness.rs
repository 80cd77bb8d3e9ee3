//! Which nodes this one hears, and which they hear. It is only a hint: safety comes from the commit log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use covey_exec::peer::Peer;
use covey_sql::error::Error;
use covey_sql::types::datetime::{MINUTE_MICROS, now_micros};
use covey_storage::ids::Incarnation;
use tokio::sync::watch;

/// A node that has just started is taken to be heard, since it logs its start only once it listens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hearing {
    /// Each with the time since when, in microseconds since 1970.
    pub unheard: BTreeMap<Incarnation, i64>,
    /// For each node that is heard, those that it says it cannot hear, if there are any.
    pub(super) reports: BTreeMap<Incarnation, BTreeSet<Incarnation>>,
}

impl Hearing {
    /// How many nodes are known not to hear this one.
    pub fn votes_against(&self, node: Incarnation) -> usize {
        usize::from(self.unheard.contains_key(&node))
            + self
                .reports
                .values()
                .filter(|lost| lost.contains(&node))
                .count()
    }

    /// Whether every statement that was using the node has had time to notice.
    pub fn has_long_lost(&self, node: Incarnation) -> bool {
        self.unheard
            .get(&node)
            .is_some_and(|since| since + MINUTE_MICROS < now_micros())
    }

    fn fault_among(&self, nodes: &[Peer]) -> Option<String> {
        nodes.iter().find_map(|node| {
            if self.unheard.contains_key(&node.incarnation) {
                return Some(format!("Node {} is down.", node.name));
            }
            let lost = self.reports.get(&node.incarnation)?;
            let other = nodes
                .iter()
                .find(|other| lost.contains(&other.incarnation))?;
            Some(format!(
                "Node {} cannot reach node {}.",
                node.name, other.name
            ))
        })
    }
}

#[derive(Clone, Default)]
pub struct Liveness(watch::Sender<Arc<Hearing>>);

impl Liveness {
    pub fn now(&self) -> Arc<Hearing> {
        self.0.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Hearing>> {
        self.0.subscribe()
    }

    /// A heartbeat has come, with the nodes that its sender cannot hear.
    pub fn hear(&self, node: Incarnation, report: BTreeSet<Incarnation>) {
        self.change(|hearing| {
            hearing.unheard.remove(&node);
            hearing.reports.remove(&node);
            hearing
                .reports
                .extend((!report.is_empty()).then_some((node, report)));
        });
    }

    pub(crate) fn lose(&self, node: Incarnation) {
        self.change(|hearing| {
            hearing.unheard.entry(node).or_insert_with(now_micros);
            hearing.reports.remove(&node);
        });
    }

    pub fn forget(&self, node: Incarnation) {
        self.hear(node, BTreeSet::new());
    }

    fn change(&self, change: impl FnOnce(&mut Hearing)) {
        self.0.send_if_modified(|hearing| {
            let mut next = hearing.as_ref().clone();
            change(&mut next);
            let differs = next != **hearing;
            if differs {
                *hearing = Arc::new(next);
            }
            differs
        });
    }

    /// Waits until one of these nodes is lost, to this one or to another of them.
    /// A frozen node closes no connection, so calls to it need this to end.
    pub(crate) fn loss_of(&self, nodes: Vec<Peer>) -> impl Future<Output = Error> + Send + use<> {
        let mut changes = self.changes();
        async move {
            loop {
                if let Some(fault) = changes.borrow_and_update().fault_among(&nodes) {
                    return Error::node_lost(fault);
                }
                if changes.changed().await.is_err() {
                    return std::future::pending().await;
                }
            }
        }
    }
}
