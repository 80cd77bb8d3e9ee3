//! Which shard holds a row, which nodes subscribe to a shard, and which of them a session uses.

mod assignment;
mod hash;
mod matching;
mod participants;
mod range;
#[cfg(test)]
mod tests;

pub(crate) use assignment::assign;
pub use hash::hash_rows;
pub(crate) use matching::match_evenly;
pub use participants::Candidates;
pub use range::MAX_SHARDS;
