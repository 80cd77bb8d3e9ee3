//! The session on whose behalf a function runs.

use std::any::Any;
use std::fmt;

use covey_sql::error::Result;
use covey_storage::catalog::SequenceState;
use covey_storage::ids::ObjectId;
use covey_storage::values::Registry;

/// What one statement sees of its session. A call that has one runs in the initiator's own stage.
///
/// The functions that describe the catalog are declared above this crate, and know its real type.
pub trait Caller: Any + fmt::Debug + Send + Sync {
    /// Draws one value of the sequence for each of `count` rows.
    fn next_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>>;

    /// Gives the last value drawn, for each of `count` rows. [`ObjectId::ROOT`] means any sequence.
    fn current_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>>;

    fn set_sequence(&self, sequence: ObjectId, state: SequenceState) -> Result<()>;

    /// Finds the object that a value of a `reg*` type names. It is an error if there is none.
    fn oid_of_name(&self, registry: Registry, name: &str) -> Result<u32>;

    /// Gives the name that a value of a `reg*` type shows, if some object has the OID.
    fn name_of_oid(&self, registry: Registry, oid: u32) -> Option<String>;
}
