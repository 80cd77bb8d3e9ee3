//! Binds physical design: the expressions that projections and partitions keep, and the queries
//! that fill and read projections.

mod alternatives;
mod computed;
mod derivation;
mod outdated;
mod projection;
mod proposals;
mod reading;

pub use derivation::RowSelection;
pub use outdated::{differed_in_format_1, follows_zone_rules, has_outdated_partitions};
