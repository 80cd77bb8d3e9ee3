//! Which shard holds a row, which nodes subscribe to a shard, and which of them a session uses.

mod hash;
mod matching;
mod rebalance;

pub use hash::hash_rows;
pub use matching::choose_participants;
pub use rebalance::rebalance;
