//! SQL's types as they are stored, and summaries of a column's values.

pub mod array;
mod bounds;
pub mod decimal;
#[cfg(test)]
mod decimal_tests;
mod encoded;
mod fingerprint;
pub(crate) mod format_1;
pub(crate) mod hash;
mod interval;
pub mod jsonb;
pub(crate) mod nested;
mod predicate;
pub mod record;
pub mod size;
mod sketch;
mod sort_key;
#[cfg(test)]
pub(crate) mod test_form;
mod text_form;
mod types;

pub use self::bounds::{Bounds, Key};
pub use self::decimal::{Decimal, SmallDecimal};
pub use self::encoded::{Blob, RowSet, Rows};
pub use self::fingerprint::{fingerprints, key_fingerprints};
pub use self::format_1::Format1Numeric;
pub use self::interval::{DAY_MICROS, Interval, SECOND_MICROS};
pub use self::nested::used_values;
pub use self::predicate::Predicate;
pub use self::sketch::DistinctSketch;
pub use self::sort_key::{float_key, needs_sort_key, oid_text, sort_keys, write_sort_key};
pub use self::text_form::TextForm;
pub use self::types::{Element, FixedPoint, IntervalFields, Numeric, Opaque, Registry, SqlType};
