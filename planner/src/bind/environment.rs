//! What the binder needs from the layers above it.

use std::sync::Arc;

use covey_exec::functions::{Caller, FunctionRegistry};
use covey_sql::error::Result;
use covey_sql::types::SqlType;

use super::Context;
use crate::plan::VirtualSource;

/// Gives the binder the things that only a running node has, without showing it the node.
pub trait Environment: Sync {
    /// Gives all the functions and operators that SQL may call.
    fn functions(&self) -> &FunctionRegistry;

    /// Finds a table of `pg_catalog`, `information_schema`, `v_catalog` or `v_monitor`.
    fn system_table(&self, schema: &str, name: &str) -> Option<&'static dyn SystemTable>;

    /// Captures what the statement sees, for the functions and tables that read it as it runs.
    fn caller(&self, context: Context) -> Arc<dyn Caller>;

    /// Makes the table that `designer_propose()` gives for these arguments.
    fn proposals(&self, args: &[Option<&str>], caller: Arc<dyn Caller>) -> Result<VirtualTable>;
}

/// A built-in relation, whose rows are computed when they are read.
pub trait SystemTable: Sync {
    fn name(&self) -> &str;

    /// Vertica's tables have no OID, since `pg_class` does not list them.
    fn oid(&self) -> Option<u32>;

    fn is_for_superusers(&self) -> bool;

    /// A view has a query, and is never opened.
    fn query(&self) -> Option<&'static str>;

    fn open(&'static self, caller: Arc<dyn Caller>) -> Result<VirtualTable>;
}

/// The rows of a system table or a table function, as one statement sees them.
#[derive(Clone)]
pub struct VirtualTable {
    pub columns: Vec<(String, SqlType)>,
    pub source: VirtualSource,
}
