//! The statements that read and write rows.

pub(crate) mod copy;
pub(crate) mod query;
mod splitter;
pub(crate) mod write;
