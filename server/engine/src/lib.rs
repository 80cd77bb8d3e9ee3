//! Runs statements. An [`Engine`] is one node's part in this, and each client has a [`Session`].

mod admin;
mod backend;
pub mod cluster;
mod context;
mod copy;
mod ddl;
mod designer;
mod dml;
mod introspection;
mod locators;
mod metrics;
mod naming;
mod peer_service;
mod projections;
mod retries;
mod rows;
mod run;
pub mod session;

pub use cluster::Engine;
pub use ddl::hashed_password;
pub use introspection::function_registry;
pub use metrics::{Label, Metric, Sample};
pub use session::Session;
