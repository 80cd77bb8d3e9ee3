//! What runs on every node for a plan: functions, operators, and the memory that they use.

pub mod functions;
pub mod operators;
pub mod peer;
pub mod trace;
pub mod workload;
