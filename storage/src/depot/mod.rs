//! A node's own folder: its name, and its depot. Either may vanish with no loss.

mod contents;
mod files;
mod node_dir;
mod recovery;
mod warming;

pub(crate) use contents::Arrival;
pub use contents::{DepotFile, Source};
pub use files::Depot;
pub use node_dir::NodeDir;
pub use recovery::{Backlog, Pass, Passes, Phase};
pub use warming::{Peers, TINY_ROWS, Warmer};
