//! How `pg_depend` and `pg_description` refer to an object of any kind.

use covey_planner::bind::CATALOG_SCHEMA;
use covey_storage::ids::ColumnId;

use crate::introspection::SystemTable;

#[derive(Clone, Copy)]
pub(super) struct Address {
    /// The OID of the table that lists the object.
    pub(super) catalog_oid: u32,
    pub(super) oid: u32,
    /// A column of the object, or 0 for the whole of it.
    pub(super) column: ColumnId,
}

impl Address {
    /// Refers to the whole of an object that this table of `pg_catalog` lists.
    pub(super) fn new(catalog_name: &str, oid: u32) -> Self {
        let catalog = SystemTable::named(CATALOG_SCHEMA.name, catalog_name);
        Self {
            catalog_oid: catalog.and_then(|table| table.oid).unwrap_or(0),
            oid,
            column: ColumnId(0),
        }
    }

    pub(super) fn class(oid: u32) -> Self {
        Self::new("pg_class", oid)
    }

    pub(super) fn column(relation_oid: u32, column: ColumnId) -> Self {
        Self {
            column,
            ..Self::class(relation_oid)
        }
    }
}
