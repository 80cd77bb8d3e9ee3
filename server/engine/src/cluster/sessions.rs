//! Sees and signals the sessions of every node.

use std::sync::Arc;

use covey_exec::trace::RequestId;
use covey_sql::error::Result;

use super::Ask;
use crate::backend::{Activity, Requested, Signal, is_pid_of};
use crate::engine::Engine;

impl Engine {
    /// A client's request, which may have come to another node than its session's. What this gives takes it there.
    pub fn cancel(self: Arc<Self>, pid: i32, secret: i32) -> impl Future<Output = Result<()>> {
        let signal = Signal::Cancel {
            secret: Some(secret),
        };
        self.backends.signal(pid, signal);
        async move { self.pass_on(pid, signal).await }
    }

    /// Each after the name of its node.
    pub(crate) async fn activities(&self) -> Result<Vec<(String, Activity)>> {
        let answers = self
            .ask_all::<Vec<Activity>>(&Ask::Activities)
            .await?
            .into_iter();
        Ok(answers
            .flat_map(|(node, own)| {
                own.into_iter()
                    .map(move |activity| (node.name.clone(), activity))
            })
            .collect())
    }

    pub(crate) async fn signal(&self, pid: i32, signal: Signal) -> Result<()> {
        self.backends.signal(pid, signal);
        self.pass_on(pid, signal).await
    }

    async fn pass_on(&self, pid: i32, signal: Signal) -> Result<()> {
        let cluster = self.cluster();
        for node in cluster
            .up_nodes()
            .filter(|node| node.id != self.storage.node && is_pid_of(pid, node.id))
        {
            self.ask::<()>(node, &Ask::Signal(pid, signal)).await?;
        }
        Ok(())
    }

    /// Each after the name of its node.
    pub(crate) async fn requests(&self) -> Result<Vec<(String, Requested)>> {
        let answers = self
            .ask_all::<(Vec<Requested>, Vec<(RequestId, [u64; 2])>)>(&Ask::Requests)
            .await?;
        let (mut all, mut totals) = (Vec::new(), std::collections::BTreeMap::<_, [u64; 2]>::new());
        for (node, (requests, reads)) in answers {
            all.extend(
                requests
                    .into_iter()
                    .map(|request| (node.name.clone(), request)),
            );
            for (id, bytes) in reads {
                totals
                    .entry(id)
                    .or_default()
                    .iter_mut()
                    .zip(bytes)
                    .for_each(|(total, bytes)| *total += bytes);
            }
        }
        all.iter_mut().for_each(|(_, request)| {
            request.read_bytes = totals.remove(&request.id).unwrap_or_default()
        });
        Ok(all)
    }
}
