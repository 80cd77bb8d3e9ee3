//! `pg_catalog` and `information_schema`: our catalog, as PostgreSQL's clients expect to find it.
//!
//! Rows are made when a statement reads them. A relation about something that covey does not have
//! is empty.

mod class;
mod definitions;
mod export;
mod projection_sql;
mod registered;
mod routines;
mod tables;
mod viewpoint;
mod views;

use std::cmp::Reverse;

pub(crate) use class::Class;
pub(crate) use definitions::over_row;
pub(crate) use routines::routine_with_oid;
pub(crate) use viewpoint::{Entry, Viewpoint};

use crate::introspection::SystemTable;

/// Lists PostgreSQL's relations, in the order that `pg_class` has them.
pub(crate) fn tables() -> Vec<SystemTable> {
    let mut all = tables::ALL.concat();
    all.sort_by_key(|table| (table.is_view(), Reverse(table.schema.name), table.name));
    all.extend(views::all());
    all
}
