//! Turns a parsed statement into operators: binds it, optimises it and places it on nodes.
//!
//! It sees a snapshot of the catalog and a session's settings, and does no I/O.

pub mod bind;
pub mod explain;
pub mod optimize;
pub mod place;
pub mod plan;
pub mod rights;
pub mod settings;
