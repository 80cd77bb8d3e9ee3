//! How a node works with the others: links to them, which are up, and which serve a session.

mod depots;
mod link;
mod liveness;
mod load;
mod load_log;
mod outlook;
mod participation;
mod proven;
mod service;
mod sessions;
mod time_zones;

pub(crate) use link::{CONNECTION_WINDOW_BYTES, Channels, FRAME_BYTES, WINDOW_BYTES};
pub use link::{Credentials, Purpose, crypto_provider};
pub use liveness::{Hearing, Liveness};
pub(crate) use load::load;
pub(crate) use load_log::{LoadLog, LoadStream};
pub(crate) use outlook::Outlook;
pub(crate) use participation::Participation;
pub use proven::Proven;
pub(crate) use service::{Ask, NodeService};
