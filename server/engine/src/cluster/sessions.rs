//! Sees and signals the sessions of every node.

use std::collections::BTreeMap;
use std::sync::Arc;

use covey_exec::trace::RequestId;
use covey_sql::error::Result;
use covey_storage::container::ReadBytes;

use super::Engine;
use super::requests::{Activities, SignalSession, StatementHistory};
use crate::backend::{Activity, RequestRecord, Signal, is_pid_of};

impl Engine {
    /// Acts at once on a client's cancel request, if its session is on this node. The future that
    /// this gives takes the request to the session's node, if that is another.
    pub fn cancel(self: Arc<Self>, pid: i32, secret: i32) -> impl Future<Output = Result<()>> {
        let signal = Signal::Cancel {
            secret: Some(secret),
        };
        self.backends.signal(pid, signal);
        async move { self.forward_signal(pid, signal).await }
    }

    /// Signals a session, on whichever node it is.
    pub(crate) async fn signal(&self, pid: i32, signal: Signal) -> Result<()> {
        self.backends.signal(pid, signal);
        self.forward_signal(pid, signal).await
    }

    async fn forward_signal(&self, pid: i32, signal: Signal) -> Result<()> {
        let cluster = self.cluster();
        for node in cluster.up_nodes() {
            if node.id != self.storage.node && is_pid_of(pid, node.id) {
                self.ask(node, &SignalSession { pid, signal }).await?;
            }
        }
        Ok(())
    }

    /// Gives what every session is doing, each after the name of its node.
    pub(crate) async fn activities(&self) -> Result<Vec<(String, Activity)>> {
        let mut all = Vec::new();
        for (node, activities) in self.ask_all(&Activities).await? {
            for activity in activities {
                all.push((node.name.clone(), activity));
            }
        }
        Ok(all)
    }

    /// Gives the latest statements, each after the name of its node, and with what all the nodes
    /// together have read for it.
    pub(crate) async fn requests(&self) -> Result<Vec<(String, RequestRecord)>> {
        let mut all = Vec::new();
        let mut read_bytes: BTreeMap<RequestId, ReadBytes> = BTreeMap::new();
        for (node, history) in self.ask_all(&StatementHistory).await? {
            for request in history.requests {
                all.push((node.name.clone(), request));
            }
            for reads in history.reads {
                *read_bytes.entry(reads.request).or_default() += reads.bytes;
            }
        }
        for (_, request) in &mut all {
            request.read_bytes = read_bytes.remove(&request.id).unwrap_or_default();
        }
        Ok(all)
    }
}
