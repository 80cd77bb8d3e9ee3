//! What covey keeps: the commit log and the catalog made from it, shards, containers and the depot.
//!
//! Communal storage is the only truth. A node's depot is a cache, and may vanish.

pub mod backup;
pub mod catalog;
pub mod communal;
pub mod container;
pub mod depot;
mod error;
pub mod external;
mod format;
pub mod ids;
pub mod log;
mod node;
pub mod shards;
pub mod transaction;
pub mod upkeep;
pub mod values;

pub use error::{Error, Result};
pub use node::{Clock, Storage, system_clock};
