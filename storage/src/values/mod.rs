//! SQL's types as they are stored, and summaries of a column's values.

mod bounds;
mod encoded;
mod fingerprint;
mod sketch;
mod types;

pub use bounds::{Bounds, Condition, Key};
pub use encoded::{Blob, RowSet, Rows};
pub use fingerprint::fingerprints;
pub use sketch::DistinctSketch;
pub use types::{
    DAY_MICROS, Element, Interval, IntervalFields, Numeric, Opaque, Places, Registry, SqlType,
};
