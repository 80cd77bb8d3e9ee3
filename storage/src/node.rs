//! A node's handle on the database: the log, the containers and its own identity.

use std::sync::Arc;

use crate::catalog::{Change, Cluster, Node};
use crate::container::Containers;
use crate::ids::{IdSource, Incarnation, NodeId};
use crate::log::{CommitLog, Committed};
use crate::retry::Backoff;
use crate::{Error, Result};

/// The database as one run of one node uses it.
pub struct Storage {
    pub log: Arc<CommitLog>,
    pub containers: Arc<Containers>,
    pub ids: IdSource,
    pub node: NodeId,
    pub incarnation: Incarnation,
}

impl Storage {
    /// Makes the handle of the node `me`, as the log has just recorded that node.
    pub fn new(me: &Node, log: Arc<CommitLog>, containers: Containers) -> Arc<Self> {
        Arc::new(Self {
            log,
            containers: Arc::new(containers),
            ids: IdSource::new(me.incarnation),
            node: me.id,
            incarnation: me.incarnation,
        })
    }

    /// Commits at once, outside any transaction.
    pub async fn commit(&self, change: Change) -> Result<Committed> {
        self.log.commit(Some(self.incarnation), vec![change]).await
    }

    /// Commits what `change` does to the newest state of the cluster. If another change to the
    /// cluster commits first, `change` is called again.
    pub async fn change_cluster<T>(&self, change: impl Fn(&mut Cluster) -> Result<T>) -> Result<T> {
        let mut retry = Backoff::CONFLICT.start();
        loop {
            let before = self.log.latest().await?.cluster().clone();
            let mut after = before.as_ref().clone();
            let outcome = change(&mut after)?;
            after.settle();
            let Some(patch) = before.patch_to(&after) else {
                return Ok(outcome);
            };
            match self.commit(Change::Cluster(patch)).await {
                Ok(_) => return Ok(outcome),
                Err(Error::Conflict(_)) if retry.has_attempts_left() => retry.pause().await,
                Err(error) => return Err(error),
            }
        }
    }
}
