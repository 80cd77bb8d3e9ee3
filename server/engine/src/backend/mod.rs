//! The part of a session that others can see and signal, from any node. PostgreSQL calls it a backend.

mod cursor;
mod draws;
mod prepared;
mod request_log;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use covey_planner::rights::Rights;
use covey_sql::error::Result;
use covey_sql::syntax::without_secrets;
use covey_storage::ids::{NodeId, ObjectId};
pub(crate) use cursor::{Cursor, no_such_cursor};
pub(crate) use draws::Draws;
use parking_lot::Mutex;
pub use prepared::{Description, Prepared};
pub(crate) use request_log::{QueryContext, RequestLog, Requested, Totals};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

/// The rest of a process id is the node's.
const PID_BITS: u32 = 20;
const SHOWN_BYTES: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub(crate) pid: i32,
    pub(crate) user: ObjectId,
    pub(crate) database: ObjectId,
    pub(crate) application: String,
    pub(crate) client: SocketAddr,
    pub(crate) server: SocketAddr,
    pub(crate) is_encrypted: bool,
    pub(crate) connected_micros: i64,
    pub(crate) transaction_micros: Option<i64>,
    pub(crate) statement_micros: Option<i64>,
    pub(crate) changed_micros: i64,
    /// `None` while a statement runs.
    pub(crate) status: Option<TransactionStatus>,
    /// The last one, if none is running.
    pub(crate) statement: String,
}

impl Activity {
    pub(crate) fn is_shown_to(&self, rights: &Rights) -> bool {
        rights.acts_as(self.user) || rights.acts_as(ObjectId::READ_ALL_STATS)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Signal {
    /// One that comes from a client has the session's secret.
    Cancel {
        secret: Option<i32>,
    },
    Terminate,
}

pub(crate) struct Backend {
    pub(crate) pid: i32,
    pub(crate) secret: i32,
    pub(crate) activity: Mutex<Activity>,
    /// Cancelled when the statement is, or fails.
    pub(crate) statement: Mutex<CancellationToken>,
    pub(crate) terminated: CancellationToken,
    /// The values that `set_config` has given, and whether each is local. The session takes them up after the statement.
    pub(crate) setting_changes: Mutex<BTreeMap<String, (Option<String>, bool)>>,
    /// By name. The unnamed one's is empty.
    pub(crate) prepared: Mutex<BTreeMap<String, Arc<Prepared>>>,
    pub(crate) cursors: Mutex<BTreeMap<String, Arc<Cursor>>>,
}

/// A statement's text as others may see it.
pub(crate) fn shown(text: &str) -> String {
    without_secrets(&text[..text.floor_char_boundary(SHOWN_BYTES)])
}

fn first_pid(node: NodeId) -> i32 {
    ((node.0 % (1 << (31 - PID_BITS))) as i32) << PID_BITS
}

/// Those of one node.
#[derive(Default)]
pub(crate) struct Backends(Mutex<BTreeMap<i32, Arc<Backend>>>);

impl Backends {
    /// `admit` sees the sessions that there are, and may refuse the new one.
    pub(crate) fn add(
        &self,
        node: NodeId,
        activity: Activity,
        admit: impl FnOnce(&[ObjectId]) -> Result<()>,
    ) -> Result<Arc<Backend>> {
        let mut all = self.0.lock();
        admit(
            &all.values()
                .map(|other| other.activity.lock().user)
                .collect::<Vec<_>>(),
        )?;
        let mut pids =
            std::iter::repeat_with(|| first_pid(node) + rand::random_range(1..1 << PID_BITS));
        let pid = pids.find(|pid| !all.contains_key(pid)).unwrap_or_default();
        let (statement, terminated, setting_changes, prepared, cursors) = Default::default();
        let (secret, activity) = (rand::random(), Mutex::new(Activity { pid, ..activity }));
        let backend = Arc::new(Backend {
            pid,
            secret,
            activity,
            statement,
            terminated,
            setting_changes,
            prepared,
            cursors,
        });
        all.insert(pid, backend.clone());
        Ok(backend)
    }

    pub(crate) fn remove(&self, backend: &Backend) {
        self.0.lock().remove(&backend.pid);
        backend.statement.lock().cancel();
        backend.cursors.lock().clear();
    }

    pub(crate) fn activities(&self) -> Vec<Activity> {
        self.0
            .lock()
            .values()
            .map(|backend| backend.activity.lock().clone())
            .collect()
    }

    pub(crate) fn signal(&self, pid: i32, signal: Signal) {
        let Some(backend) = self.0.lock().get(&pid).cloned() else {
            return;
        };
        match signal {
            Signal::Cancel {
                secret: Some(secret),
            } if secret != backend.secret => {}
            Signal::Cancel { .. } => backend.statement.lock().cancel(),
            Signal::Terminate => backend.terminated.cancel(),
        }
    }
}

/// Whether a session with this process id would be on that node.
pub(crate) fn is_pid_of(pid: i32, node: NodeId) -> bool {
    first_pid(node) >> PID_BITS == pid >> PID_BITS
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}
