//! What covey keeps: the commit log and the catalog made from it, shards, containers and the depot.
//!
//! Communal storage is the only truth. A node's depot is a cache, and may vanish.

pub mod backup;
mod blocking;
pub mod catalog;
mod claims;
mod clock;
pub mod communal;
pub mod container;
pub mod depot;
mod error;
pub mod external;
mod format;
pub mod ids;
pub mod log;
mod node;
pub mod retry;
pub mod shards;
pub mod transaction;
pub mod upkeep;
pub mod values;

pub use self::clock::{Clock, system_clock};
pub use self::error::{Error, Result};
pub use self::node::Storage;
