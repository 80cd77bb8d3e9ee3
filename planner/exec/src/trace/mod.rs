//! What a node records of the work that it does for each statement.

mod profiles;
mod reads;

use std::fmt;

use covey_storage::ids::Incarnation;
use serde::{Deserialize, Serialize};

pub use self::profiles::{NodeProfiles, Profiles, StageId, StageOutline, StageTotals};
pub(crate) use self::reads::ReadCounters;
pub use self::reads::ReadLog;

/// A request ID identifies a statement among those of the whole cluster.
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
