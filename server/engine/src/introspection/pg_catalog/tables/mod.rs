//! The declarations of PostgreSQL 15's catalog tables, each beside the function for its rows.
//!
//! A row function sets only the columns about which it has something to say.

mod address;
mod columns;
mod comments;
mod constraints;
mod databases;
mod dependencies;
mod empty;
mod empty_views;
mod functions;
mod relations;
mod roles;
mod sessions;
mod types;

use covey_sql::privileges::acl_items;
use covey_sql::types::array::Array;
use covey_storage::catalog::Object;

use super::Viewpoint;
use crate::introspection::SystemTable;

pub(super) const ALL: &[&[SystemTable]] = &[
    columns::TABLES,
    comments::TABLES,
    constraints::TABLES,
    databases::TABLES,
    dependencies::TABLES,
    empty::TABLES,
    empty_views::TABLES,
    functions::TABLES,
    relations::TABLES,
    roles::TABLES,
    sessions::TABLES,
    types::TABLES,
];

const SUPERUSER_OID: u32 = 10;

fn array(values: impl IntoIterator<Item: ToString>) -> Array {
    let values = values.into_iter();
    values.map(|value| Some(value.to_string())).collect()
}

/// Makes an `int2vector` or an `oidvector`.
fn vector(values: impl IntoIterator<Item: ToString>) -> Array {
    Array::starting_at(0, array(values).elements)
}

/// Gives an object's access control list, which is NULL until the first `GRANT` or `REVOKE`.
fn acl(viewpoint: &Viewpoint, object: &Object) -> Option<Array> {
    let grants = object.grants.as_ref()?;
    Some(acl_items(viewpoint.catalog.objects(), grants))
}
