//! The system tables of `v_catalog` and `v_monitor`, whose names and columns are Vertica's.
//!
//! They show the cluster as this node sees it. Of the catalog they show only the session's
//! database, and of objects and statements only those that the user's rights allow.

mod depots;
mod members;
mod pools;
mod projections;
mod storage;
mod workload;

use crate::introspection::SystemTable;

pub(crate) fn tables() -> Vec<SystemTable> {
    let by_subject = [
        depots::TABLES,
        members::TABLES,
        pools::TABLES,
        projections::TABLES,
        storage::TABLES,
        workload::TABLES,
    ];
    by_subject.concat()
}
