//! Names the kinds of set-returning call, and what they make.

use arrow::array::ArrayRef;
use covey_sql::types::datetime::Zone;
use serde::{Deserialize, Serialize};

/// A generator makes the values of one set-returning call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Generator {
    /// Counts from a start to a stop, by a step. Days and months are counted in the zone.
    /// Numerics must be variable.
    Range(Zone),
    /// Gives the members of a list.
    List,
    /// Numbers the rows of the other generators, after which it must come.
    Position,
}

impl Generator {
    pub fn arg_count(self) -> usize {
        match self {
            Self::Range(_) => 3,
            Self::List => 1,
            Self::Position => 0,
        }
    }
}

/// The generators' part of one output batch. It has no rows once the input batch is used up.
pub(super) struct GeneratedRows {
    /// Each row comes from the input row at this index. The indices never descend.
    pub(super) input_rows: Vec<u32>,
    pub(super) columns: Vec<ArrayRef>,
}
