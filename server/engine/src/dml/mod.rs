//! The statements that read and write rows.

pub(crate) mod copy;
pub(crate) mod query;
pub(crate) mod write;
