//! Runtime filters, which are made from the keys of a join's build side for the scans on its probe
//! side.
//!
//! A filter may pass a row that will not match, and a scan may go without one. So they change only
//! how soon rows are dropped. They are handed over in a node's memory, and never cross the network.

mod bitmap;
mod collect;
mod registry;

pub(super) use self::bitmap::KeyFilter;
pub use self::collect::CollectKeysExec;
pub(super) use self::registry::{FilterChannel, FilterState};
pub use self::registry::{FilterId, Registry};
