//! The session on whose behalf a function runs.

use std::any::Any;
use std::fmt;

use covey_sql::error::Result;
use covey_storage::catalog::SequenceState;
use covey_storage::ids::ObjectId;

/// What one statement sees of its session. A call that has one runs in the initiator's own stage.
///
/// The functions that describe the catalog are declared above this crate, and know its real type.
pub trait Caller: Any + fmt::Debug + Send + Sync {
    /// Draws one value of the sequence for each of `count` rows.
    fn next_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>>;

    /// Gives the last value drawn, for each of `count` rows. [`ObjectId::ROOT`] means any sequence.
    fn current_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>>;

    fn set_sequence(&self, sequence: ObjectId, state: SequenceState) -> Result<()>;
}
