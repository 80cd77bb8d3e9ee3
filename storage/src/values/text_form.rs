//! The text of arrays and `jsonb`, which storage needs but only the layers above it can read and
//! write.
//!
//! Format version 1 stored such values as their text, with ISO dates in UTC. That text is also
//! what their segmentation hash is of, since the hash never changes.

use std::fmt::Debug;

use arrow::array::{Array, ArrayRef, StringViewArray};

use super::SqlType;
use crate::Result;

pub trait TextForm: Debug + Send + Sync {
    /// Makes a column of a [nested](SqlType::is_nested) type from its values' text.
    fn read(&self, texts: &StringViewArray, sql_type: SqlType) -> Result<ArrayRef>;

    /// Gives the text of each value of a column of a nested type.
    fn write(&self, column: &dyn Array, sql_type: SqlType) -> Result<StringViewArray>;
}
