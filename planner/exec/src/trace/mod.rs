//! What a node records of the work that it does for each statement.

mod profiles;
mod reads;

use std::fmt;

use covey_storage::ids::Incarnation;
pub use profiles::{Effort, Outline, Profiled, Profiles, StageId};
pub use reads::{ReadBytes, ReadLog};
use serde::{Deserialize, Serialize};

/// Identifies a statement among those of the whole cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId {
    pub initiator: Incarnation,
    /// The initiator counts its statements from 1.
    pub number: u64,
}

/// This is the `query_id` of `query_requests` and of the log.
impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.initiator, self.number)
    }
}
