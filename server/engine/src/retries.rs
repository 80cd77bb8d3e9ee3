//! The policy by which a statement, or a part of its commit, is run again on other nodes.

use std::time::Duration;

use covey_storage::retry::Backoff;

/// The policy for work that lost a node. A call may fail a moment before heartbeats show which
/// node is lost, so the pauses add up to about two seconds.
pub(crate) const NODE_LOSS: Backoff = Backoff {
    max_attempts: 9,
    first_pause: Duration::from_millis(25),
    max_pause: Duration::from_millis(500),
};
