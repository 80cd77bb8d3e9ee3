//! The part of a session that others can see and signal, from any node.
//!
//! PostgreSQL calls it a backend.

mod activity;
mod cursor;
mod draws;
mod prepared;
mod registry;
mod request_log;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::activity::TransactionStatus;
pub(crate) use self::activity::{Activity, shown_text};
pub(crate) use self::cursor::{Cursor, no_such_cursor};
pub(crate) use self::draws::Draws;
pub use self::prepared::{Description, Prepared};
pub(crate) use self::registry::{Backends, Signal, is_pid_of};
pub(crate) use self::request_log::{QueryContext, RequestEnd, RequestLog, RequestRecord};

/// A client must give this key to cancel a session's statement.
#[derive(Clone, Copy)]
pub struct CancelKey {
    pub pid: i32,
    pub secret: i32,
}

pub(crate) struct SettingChange {
    /// With no value, the setting is reset.
    pub(crate) value: Option<String>,
    /// A local change ends with the transaction.
    pub(crate) is_local: bool,
}

pub(crate) struct Backend {
    pub(crate) pid: i32,
    /// The number that a client must know to cancel the session's statement.
    pub(crate) secret: i32,
    pub(crate) activity: Mutex<Activity>,
    /// The running statement's token, which is cancelled when the statement is cancelled or fails.
    pub(crate) statement: Mutex<CancellationToken>,
    /// The token that is cancelled when the session is told to end.
    pub(crate) terminated: CancellationToken,
    /// The changes that `set_config` has made, by the setting's name. The session applies them
    /// after the statement.
    pub(crate) setting_changes: Mutex<BTreeMap<String, SettingChange>>,
    /// The prepared statements by name. The unnamed statement has the empty name.
    pub(crate) prepared: Mutex<BTreeMap<String, Arc<Prepared>>>,
    /// The open cursors by name.
    pub(crate) cursors: Mutex<BTreeMap<String, Arc<Cursor>>>,
}

impl Backend {
    fn new(pid: i32, activity: Activity) -> Self {
        Self {
            pid,
            secret: rand::random(),
            activity: Mutex::new(Activity { pid, ..activity }),
            statement: Mutex::default(),
            terminated: CancellationToken::new(),
            setting_changes: Mutex::default(),
            prepared: Mutex::default(),
            cursors: Mutex::default(),
        }
    }

    pub(crate) fn cancel_statement(&self) {
        self.statement.lock().cancel();
    }

    /// Closes the cursors that came after the session had declared `cursor_count` of them.
    pub(crate) fn close_cursors_since(&self, cursor_count: u64) {
        let mut cursors = self.cursors.lock();
        cursors.retain(|_, cursor| cursor.number < cursor_count);
    }
}
