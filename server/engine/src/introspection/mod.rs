//! What SQL can learn of the catalog, the cluster and the sessions.
//!
//! Each system table is one [`SystemTable`], which is declared beside the function that makes its
//! rows. The binder opens it as a DataFusion `TableProvider`, whose scans are given a projection
//! and filters.

pub(crate) mod column_types;
mod filters;
mod functions;
pub(crate) mod pg_catalog;
mod provider;
mod registry;
mod rows;
mod scan;
mod system;
mod table;
mod value;

pub use functions::function_registry;
pub(crate) use provider::open_table;
pub(crate) use rows::{Row, Rows};
pub(crate) use scan::{Scan, StoredProjection};
pub(crate) use table::{Key, Readers, RowSource, SystemTable};
pub(crate) use value::Timestamp;
