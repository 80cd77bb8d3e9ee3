//! What a statement needs of shards: the hash that finds a row's shard, and the node that serves
//! it.

mod participants;
#[cfg(test)]
mod tests;

pub use self::participants::Candidates;
pub use crate::ids::shard::MAX_SHARDS;
pub use crate::values::hash::{hash_rows, hashed_form};
