//! Runs sqllogictest files and generated queries, and the real processes to run them on. It speaks only the wire.

mod cluster;
mod compare;
mod runner;

pub use cluster::{Cluster, connect};
pub use compare::{Comparison, Plans};
pub use runner::{Report, Target, run_file};
