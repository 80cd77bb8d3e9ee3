//! `pg_catalog` and `information_schema`: our catalog, as PostgreSQL's clients expect to find it.
//!
//! Rows are made when a statement reads them. A relation about something that covey does not have is empty.

mod class;
mod definitions;
mod export;
mod listing;
mod rows;
mod viewpoint;

pub(crate) use class::Class;
pub(crate) use definitions::over_row;
pub(crate) use listing::CatalogTable;
pub(crate) use rows::routines::{routine_with_oid, routines};
pub(crate) use viewpoint::{Entry, Viewpoint};
