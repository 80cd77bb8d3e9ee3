//! Keeps projections filled: at each commit, and when they are refreshed.

pub(crate) mod derive;
mod fill;
pub(crate) mod refresh;
