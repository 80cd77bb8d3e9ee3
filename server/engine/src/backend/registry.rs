//! One node's backends, by process id.
//!
//! The high bits of a process id come from the node's id, so any node can tell where to send a
//! signal.

use std::collections::BTreeMap;
use std::sync::Arc;

use covey_sql::error::Result;
use covey_storage::ids::{NodeId, ObjectId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Activity, Backend};

/// How many low bits of a process id tell one node's sessions apart.
const SESSION_BITS: u32 = 20;
/// How many bits of a process id come from the node's id. The sign bit stays clear.
const NODE_BITS: u32 = 31 - SESSION_BITS;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Signal {
    /// Cancels the running statement. A request from a client carries the session's secret.
    Cancel { secret: Option<i32> },
    /// Ends the session.
    Terminate,
}

#[derive(Default)]
pub(crate) struct Backends {
    by_pid: Mutex<BTreeMap<i32, Arc<Backend>>>,
}

impl Backends {
    /// Registers a new session under a free process id. `admit` is given the user of each session
    /// that the node has, and may refuse the new one.
    pub(crate) fn add(
        &self,
        node: NodeId,
        activity: Activity,
        admit: impl FnOnce(&[ObjectId]) -> Result<()>,
    ) -> Result<Arc<Backend>> {
        let mut backends = self.by_pid.lock();
        let users: Vec<_> = backends
            .values()
            .map(|backend| backend.activity.lock().user)
            .collect();
        admit(&users)?;

        let mut pid = random_pid(node);
        while backends.contains_key(&pid) {
            pid = random_pid(node);
        }
        let backend = Arc::new(Backend::new(pid, activity));
        backends.insert(pid, backend.clone());
        Ok(backend)
    }

    /// Forgets a session that has ended, and stops the queries that it left running.
    pub(crate) fn remove(&self, backend: &Backend) {
        self.by_pid.lock().remove(&backend.pid);
        backend.cancel_statement();
        backend.cursors.lock().clear();
    }

    pub(crate) fn activities(&self) -> Vec<Activity> {
        let backends = self.by_pid.lock();
        backends
            .values()
            .map(|backend| backend.activity.lock().clone())
            .collect()
    }

    /// Delivers a signal, if this node has a session with that process id.
    pub(crate) fn signal(&self, pid: i32, signal: Signal) {
        let Some(backend) = self.by_pid.lock().get(&pid).cloned() else {
            return;
        };
        match signal {
            Signal::Cancel { secret } => {
                if secret.is_none_or(|secret| secret == backend.secret) {
                    backend.cancel_statement();
                }
            }
            Signal::Terminate => backend.terminated.cancel(),
        }
    }
}

/// Whether a session with this process id would be on that node.
pub(crate) fn is_pid_of(pid: i32, node: NodeId) -> bool {
    pid >> SESSION_BITS == pid_prefix(node)
}

fn random_pid(node: NodeId) -> i32 {
    let session: i32 = rand::random_range(1..1 << SESSION_BITS);
    (pid_prefix(node) << SESSION_BITS) + session
}

fn pid_prefix(node: NodeId) -> i32 {
    (node.0 % (1 << NODE_BITS)) as i32
}
