//! What a session is doing, as `pg_stat_activity` and `sessions` show it.

use std::net::SocketAddr;

use covey_planner::rights::Rights;
use covey_sql::parser::without_secrets;
use covey_storage::ids::ObjectId;
use serde::{Deserialize, Serialize};

const MAX_SHOWN_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TransactionStatus {
    /// The session is in no transaction block, though it may have an implicit transaction.
    Idle,
    Open,
    /// A statement of the block has failed, so the block can only be rolled back.
    Failed,
}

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
    /// When the open transaction began.
    pub(crate) transaction_micros: Option<i64>,
    /// When the latest statement began.
    pub(crate) statement_micros: Option<i64>,
    /// When `status` was last set.
    pub(crate) changed_micros: i64,
    /// The status in which the session waits for its client, or `None` while a statement runs.
    pub(crate) status: Option<TransactionStatus>,
    /// The text of the running statement, or of the last one if none is running.
    pub(crate) statement: String,
}

impl Activity {
    pub(crate) fn is_shown_to(&self, rights: &Rights) -> bool {
        rights.acts_as(self.user) || rights.acts_as(ObjectId::READ_ALL_STATS)
    }
}

/// Gives a statement's text as other sessions may see it.
pub(crate) fn shown_text(text: &str) -> String {
    without_secrets(&text[..text.floor_char_boundary(MAX_SHOWN_BYTES)])
}
