//! The tables that list comments.

use covey_sql::error::Result;
use covey_sql::types::SqlType::{Integer, Oid, Text};
use covey_storage::catalog::{Object, Subject};
use covey_storage::ids::ObjectId;

use super::address::Address;
use crate::introspection::pg_catalog::Viewpoint;
use crate::introspection::{Key, RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PG_DESCRIPTION, PG_SHDESCRIPTION];

const PG_DESCRIPTION: SystemTable = SystemTable {
    name: "pg_description",
    oid: Some(2609),
    columns: &[
        ("objoid", Oid),
        ("classoid", Oid),
        ("objsubid", Integer),
        ("description", Text),
    ],
    keys: &[("objoid", Key::Oid)],
    rows: RowSource::Computed(comments),
    ..SystemTable::IN_PG_CATALOG
};

fn comments(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for object in scan.schemas().into_iter().chain(scan.relations()) {
        for (subject, text) in &object.comments {
            if let Some(address) = address_of(object, subject) {
                rows.new_row()
                    .set("objoid", address.oid)
                    .set("classoid", address.catalog_oid)
                    .set("objsubid", address.column)
                    .set("description", text);
            }
        }
    }
    Ok(())
}

const PG_SHDESCRIPTION: SystemTable = SystemTable {
    name: "pg_shdescription",
    oid: Some(2396),
    columns: &[("objoid", Oid), ("classoid", Oid), ("description", Text)],
    rows: RowSource::Computed(shared_comments),
    ..SystemTable::IN_PG_CATALOG
};

/// Adds the comments on roles and databases, which all databases share.
fn shared_comments(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let roles = scan.viewpoint.children(ObjectId::ROLES);
    let databases = scan.viewpoint.children(ObjectId::ROOT);
    for object in roles.chain(databases) {
        for (subject, text) in &object.comments {
            if let Some(address) = address_of(object, subject) {
                rows.new_row()
                    .set("objoid", address.oid)
                    .set("classoid", address.catalog_oid)
                    .set("description", text);
            }
        }
    }
    Ok(())
}

/// Gives the address of what a comment is on, or `None` for a column that has been dropped.
fn address_of(object: &Object, subject: &Subject) -> Option<Address> {
    Some(match subject {
        Subject::Whole => Address::new(Viewpoint::catalog_of(object), object.oid),
        Subject::Column(id) => {
            if let Some(table) = object.definition()
                && table.positions(&[*id]).is_empty()
            {
                return None;
            }
            Address::column(object.oid, *id)
        }
        Subject::Constraint(name) => Address::new("pg_constraint", object.constraint_oids[name]),
        Subject::Index(name) => Address::class(object.constraint_oids[name]),
    })
}
