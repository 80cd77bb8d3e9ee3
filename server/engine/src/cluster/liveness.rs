//! Which nodes this one hears, and which they hear.
//!
//! It is only a hint: safety comes from the commit log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use covey_exec::peer::Peer;
use covey_sql::error::Error;
use covey_sql::types::datetime::{MINUTE_MICROS, now_micros};
use covey_storage::ids::Incarnation;
use tokio::sync::watch;

/// What the heartbeats say at one moment. A node that has just started is taken to be heard, since
/// it logs its start only once it listens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hearing {
    /// The nodes that this one cannot hear, each with the time since when, in microseconds since
    /// 1970.
    pub unheard: BTreeMap<Incarnation, i64>,
    /// For each node that is heard, those that it says it cannot hear, if there are any.
    pub(super) reports: BTreeMap<Incarnation, BTreeSet<Incarnation>>,
}

impl Hearing {
    pub fn hears(&self, node: Incarnation) -> bool {
        !self.unheard.contains_key(&node)
    }

    /// How many nodes, this one included, are known not to hear `node`.
    pub fn votes_against(&self, node: Incarnation) -> usize {
        let reports = self.reports.values();
        let other_votes = reports.filter(|unheard| unheard.contains(&node)).count();
        let my_vote = usize::from(!self.hears(node));
        other_votes + my_vote
    }

    /// Whether the node has been lost for so long that every statement that was using it has had
    /// time to notice.
    pub fn has_long_lost(&self, node: Incarnation) -> bool {
        self.unheard
            .get(&node)
            .is_some_and(|since_micros| since_micros + MINUTE_MICROS < now_micros())
    }

    /// Describes why these nodes cannot work together, if they cannot.
    fn fault_among(&self, nodes: &[Peer]) -> Option<String> {
        for node in nodes {
            let name = &node.name;
            if !self.hears(node.incarnation) {
                return Some(format!("Node {name} is down."));
            }
            let Some(unheard) = self.reports.get(&node.incarnation) else {
                continue;
            };
            for other in nodes {
                if unheard.contains(&other.incarnation) {
                    return Some(format!("Node {name} cannot reach node {}.", other.name));
                }
            }
        }
        None
    }
}

/// The current [`Hearing`], shared between those who update it and those who watch it.
#[derive(Clone, Default)]
pub struct Liveness {
    hearing: watch::Sender<Arc<Hearing>>,
}

impl Liveness {
    pub fn now(&self) -> Arc<Hearing> {
        self.hearing.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Hearing>> {
        self.hearing.subscribe()
    }

    /// Records a heartbeat, with the nodes that its sender cannot hear.
    pub fn hear(&self, node: Incarnation, report: BTreeSet<Incarnation>) {
        self.update(|hearing| {
            hearing.unheard.remove(&node);
            if report.is_empty() {
                hearing.reports.remove(&node);
            } else {
                hearing.reports.insert(node, report);
            }
        });
    }

    /// Records that a node's heartbeats have stopped.
    pub(crate) fn lose(&self, node: Incarnation) {
        self.update(|hearing| {
            hearing.unheard.entry(node).or_insert_with(now_micros);
            hearing.reports.remove(&node);
        });
    }

    /// Drops all that is known of a process that has ceased to be a member.
    pub fn forget(&self, node: Incarnation) {
        self.hear(node, BTreeSet::new());
    }

    /// Keeps the same `Arc`, and wakes nobody, unless the hearing has really changed.
    fn update(&self, change: impl FnOnce(&mut Hearing)) {
        self.hearing.send_if_modified(|hearing| {
            let mut changed = Hearing::clone(hearing);
            change(&mut changed);
            let is_modified = changed != **hearing;
            if is_modified {
                *hearing = Arc::new(changed);
            }
            is_modified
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
