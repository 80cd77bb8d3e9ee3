//! Runs statements. An [`Engine`] is one node's part in this, and each client has a [`Session`].

pub mod cluster;
mod copy;
mod designer;
mod draws;
mod engine;
mod introspection;
mod metrics;
mod password;
mod pg_catalog;
pub mod session;
mod system;

pub use engine::Engine;
pub use metrics::Metric;
pub use password::hashed_password;
pub use session::Session;
