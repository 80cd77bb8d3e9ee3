//! The nodes that serve a session.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use covey_storage::ids::{NodeId, ShardId};
use covey_storage::shards::Candidates;

use super::Outlook;

/// A session's node for each shard. The choice is kept until a subscription changes, or a node goes
/// or returns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Participation {
    pub(crate) nodes: BTreeMap<ShardId, NodeId>,
    chosen_from: Arc<Candidates>,
    /// The outlook in which the candidates were last found to be the same.
    checked_against: Weak<Outlook>,
}

impl Participation {
    /// Chooses the nodes anew, if the candidates have changed.
    pub(crate) fn refresh(&mut self, outlook: &Arc<Outlook>, initiator: NodeId) {
        let current = Arc::downgrade(outlook);
        if self.checked_against.ptr_eq(&current) {
            return;
        }
        self.checked_against = current;
        let candidates = Candidates::new(&outlook.cluster, initiator, &outlook.cut_off);
        if candidates != *self.chosen_from {
            self.nodes = candidates.choose(&mut rand::rng());
            self.chosen_from = Arc::new(candidates);
        }
    }
}
