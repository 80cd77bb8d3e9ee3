//! A schema as a search path has it: one of the catalog, or one that is built in.

use covey_storage::catalog::Object;

pub const CATALOG_SCHEMA: Schema = Schema {
    oid: 11,
    name: "pg_catalog",
};
pub const INFORMATION_SCHEMA: Schema = Schema {
    oid: 14_000,
    name: "information_schema",
};

/// The schemas that every database has, and that the catalog does not store.
pub const BUILT_IN_SCHEMAS: [Schema; 2] = [CATALOG_SCHEMA, INFORMATION_SCHEMA];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schema<'a> {
    pub oid: u32,
    pub name: &'a str,
}

impl<'a> Schema<'a> {
    pub fn of(object: &'a Object) -> Self {
        Self {
            oid: object.oid,
            name: &object.name,
        }
    }
}
