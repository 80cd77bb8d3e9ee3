//! Runs sqllogictest files, and the real processes to run them on. It speaks only the wire.

mod cluster;
mod runner;

pub use cluster::{Cluster, connect};
pub use runner::{Report, Target, run_file};
