use std::sync::Arc;
use std::time::SystemTime;

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::catalog::{Change, Cluster, Node};
use crate::container::Containers;
use crate::ids::{IdSource, Incarnation, NodeId};
use crate::log::{CommitLog, Committed};
use crate::{Error, Result};

/// Gives microseconds since 1970. No guarantee rests on it: the log checks it against the store's clock.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

pub fn system_clock() -> Clock {
    Arc::new(|| {
        SystemTime::UNIX_EPOCH
            .elapsed()
            .map_or(0, |since| since.as_micros() as i64)
    })
}

/// One run of one node's hold on the database.
pub struct Storage {
    pub log: Arc<CommitLog>,
    pub containers: Arc<Containers>,
    pub ids: IdSource,
    pub node: NodeId,
    pub incarnation: Incarnation,
}

impl Storage {
    /// `me` is this node as the log has just recorded it.
    pub fn new(me: &Node, log: Arc<CommitLog>, containers: Containers) -> Arc<Self> {
        let (containers, ids) = (Arc::new(containers), IdSource::new(me.incarnation));
        Arc::new(Self {
            log,
            containers,
            ids,
            node: me.id,
            incarnation: me.incarnation,
        })
    }

    /// Commits at once, outside any transaction.
    pub async fn commit(&self, change: Change) -> Result<Committed> {
        self.log.commit(Some(self.incarnation), vec![change]).await
    }

    /// Commits what `change` does to the newest state of the cluster. It is called again if another change came first.
    pub async fn change_cluster<T>(&self, change: impl Fn(&mut Cluster) -> Result<T>) -> Result<T> {
        loop {
            let before = self.log.latest().await?.cluster().clone();
            let mut after = before.as_ref().clone();
            let outcome = change(&mut after)?;
            after.settle();
            let Some(patch) = before.patch_to(&after) else {
                return Ok(outcome);
            };
            match self.commit(Change::Cluster(patch)).await {
                Err(Error::Conflict(_)) => {}
                other => return other.map(|_| outcome),
            }
        }
    }
}

/// Does long work on a thread of its own. A runtime of one thread does it in place, so that its runs repeat exactly.
pub(crate) async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::spawn_blocking(work).await?,
    }
}
