//! Binds physical design: the expressions that projections and partitions keep, and the queries
//! that fill and read projections.

mod alternatives;
mod computed;
mod derivation;
mod outdated;
mod partition_keys;
mod projection;
mod proposals;
mod reading;
mod sessionless;

pub use derivation::RowSelection;
pub use outdated::{differed_in_format_1, follows_zone_rules, has_outdated_partitions};
pub use partition_keys::Format1Keys;
pub use sessionless::formula_type;
