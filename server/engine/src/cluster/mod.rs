//! How a node works with the others: links to them, which are up, and which serve a session.

mod channels;
mod depots;
mod engine;
mod link;
mod liveness;
mod load;
mod load_log;
mod outdated;
mod outlook;
mod participation;
mod peer_stream;
pub(crate) mod requests;
mod rpc;
mod sessions;
mod slicing;
mod time_zones;
mod upgrade;

pub(crate) use channels::{CONNECTION_WINDOW_BYTES, Channels, FRAME_BYTES, WINDOW_BYTES};
pub use engine::Engine;
pub(crate) use engine::TaskOptions;
pub use link::{Credentials, Purpose, crypto_provider};
pub use liveness::{Hearing, Liveness};
pub(crate) use load::{LOAD_METHOD, load, serve_load};
pub(crate) use load_log::LoadLog;
pub(crate) use outlook::Outlook;
pub(crate) use participation::Participation;
pub use peer_stream::PeerStream;
pub(crate) use rpc::{Part, Request, SERVICE_NAME, from_status, serve_request, to_status};
