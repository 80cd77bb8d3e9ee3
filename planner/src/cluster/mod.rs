//! How a node works with the others: links to them, which are up, and which serve a session.

mod link;
mod liveness;
mod load;
mod service;
mod team;

pub(crate) use link::{CONNECTION_WINDOW_BYTES, Channels, FRAME_BYTES, Peer, WINDOW_BYTES};
pub use link::{Greeting, Purpose};
pub use liveness::Liveness;
pub(crate) use load::load;
pub(crate) use service::{NodeService, depot_files, move_tuples, tuple_mover_operations};
pub(crate) use team::{Participation, Team};
