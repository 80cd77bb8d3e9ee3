//! A node's own folder: its name, and its depot. Either may vanish with no loss.

mod contents;
mod files;
mod node_dir;

pub(crate) use self::contents::Arrival;
pub use self::contents::{DepotFile, Source};
pub use self::files::Depot;
pub use self::node_dir::NodeDir;
