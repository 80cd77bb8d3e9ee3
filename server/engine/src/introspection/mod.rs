//! What SQL can learn of the catalog, the cluster and the sessions.

mod environment;
pub(crate) mod functions;

pub(crate) use environment::SessionEnvironment;
