//! A node's own folder: its name, and its depot. Either may vanish with no loss.

mod files;
mod node_dir;
mod warming;

pub use files::{Depot, DepotFile};
pub use node_dir::NodeDir;
pub use warming::Warmer;
