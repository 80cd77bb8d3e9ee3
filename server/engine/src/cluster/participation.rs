//! The nodes that serve a session.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use covey_storage::ids::{NodeId, ShardId};
use covey_storage::shards::Candidates;

use super::Outlook;

/// A session's node for each shard. It is kept until a subscription changes, or a node goes or returns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Participation {
    pub(crate) nodes: BTreeMap<ShardId, NodeId>,
    chosen_from: Arc<Candidates>,
    checked_against: Weak<Outlook>,
}

impl Participation {
    pub(crate) fn refresh(&mut self, outlook: &Arc<Outlook>, initiator: NodeId) {
        if !std::mem::replace(&mut self.checked_against, Arc::downgrade(outlook))
            .ptr_eq(&self.checked_against)
        {
            let candidates = Candidates::new(&outlook.cluster, initiator, &outlook.cut_off);
            if candidates != *self.chosen_from {
                (self.nodes, self.chosen_from) =
                    (candidates.choose(&mut rand::rng()), Arc::new(candidates));
            }
        }
    }
}
