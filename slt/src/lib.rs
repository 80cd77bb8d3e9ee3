//! Runs sqllogictest files and generated queries, and the real processes to run them on. It speaks
//! only the wire.

mod cluster;
mod compare;
mod runner;

pub use self::cluster::{Cluster, connect};
pub use self::compare::{Comparison, Plans};
pub use self::runner::{Report, Target, run_file};
