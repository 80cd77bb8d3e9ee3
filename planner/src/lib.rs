//! covey's SQL: parse, bind, optimise, place on nodes, and run.
//!
//! An [`Engine`] is one node's part in this. Each client has a [`Session`] on it.

mod access;
mod bind;
pub mod cluster;
mod copy;
mod designer;
mod engine;
mod error;
mod exec;
mod functions;
mod metrics;
mod optimize;
mod pg_catalog;
mod place;
mod plan;
pub mod session;
mod sql;
mod system;
pub mod types;
mod workload;

pub use access::hashed_password;
pub use bind::ResultColumn;
pub use engine::Engine;
pub use error::{Error, Report, Result, SqlState};
pub use metrics::Metric;
pub use session::Session;
pub use sql::{Statement, parse};
pub use types::datetime::set_clock;
pub use workload::{Resources, Ticket};
