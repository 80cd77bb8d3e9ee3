//! The tables that list databases, their schemas, and the one tablespace.

use covey_planner::bind::BUILT_IN_SCHEMAS;
use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Integer, Letter, Name, Oid, Text};
use covey_sql::types::encoding::UTF8_NUMBER;
use covey_storage::ids::ObjectId;

use super::{SUPERUSER_OID, acl};
use crate::introspection::column_types::{ACL_ARRAY, TEXT_ARRAY, XID};
use crate::introspection::{Key, RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PG_DATABASE, PG_NAMESPACE, PG_TABLESPACE];

const DEFAULT_TABLESPACE_OID: u32 = 1663;

const PG_DATABASE: SystemTable = SystemTable {
    name: "pg_database",
    oid: Some(1262),
    columns: &[
        ("oid", Oid),
        ("datname", Name),
        ("datdba", Oid),
        ("encoding", Integer),
        ("datlocprovider", Letter),
        ("datistemplate", Boolean),
        ("datallowconn", Boolean),
        ("datconnlimit", Integer),
        ("datfrozenxid", XID),
        ("datminmxid", XID),
        ("dattablespace", Oid),
        ("datcollate", Text),
        ("datctype", Text),
        ("daticulocale", Text),
        ("datcollversion", Text),
        ("datacl", ACL_ARRAY),
    ],
    rows: RowSource::Computed(databases),
    ..SystemTable::IN_PG_CATALOG
};

fn databases(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let viewpoint = scan.viewpoint;
    for database in viewpoint.children(ObjectId::ROOT) {
        rows.new_row()
            .set("oid", database.oid)
            .set("datname", &database.name)
            .set("datdba", viewpoint.oid_of(database.owner))
            .set_with("datacl", || acl(viewpoint, database))
            .set("encoding", UTF8_NUMBER)
            .set("datlocprovider", 'c')
            .set("datcollate", "C")
            .set("datctype", "C")
            .set("datallowconn", true)
            .set("datconnlimit", -1)
            .set("dattablespace", DEFAULT_TABLESPACE_OID);
    }
    Ok(())
}

const PG_NAMESPACE: SystemTable = SystemTable {
    name: "pg_namespace",
    oid: Some(2615),
    columns: &[
        ("oid", Oid),
        ("nspname", Name),
        ("nspowner", Oid),
        ("nspacl", ACL_ARRAY),
    ],
    keys: &[("oid", Key::Oid), ("nspname", Key::Name)],
    rows: RowSource::Computed(schemas),
    ..SystemTable::IN_PG_CATALOG
};

fn schemas(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for schema in BUILT_IN_SCHEMAS {
        rows.new_row()
            .set("oid", schema.oid)
            .set("nspname", schema.name)
            .set("nspowner", SUPERUSER_OID);
    }
    for schema in scan.schemas() {
        rows.new_row()
            .set("oid", schema.oid)
            .set("nspname", &schema.name)
            .set("nspowner", scan.viewpoint.oid_of(schema.owner))
            .set_with("nspacl", || acl(scan.viewpoint, schema));
    }
    Ok(())
}

const PG_TABLESPACE: SystemTable = SystemTable {
    name: "pg_tablespace",
    oid: Some(1213),
    columns: &[
        ("oid", Oid),
        ("spcname", Name),
        ("spcowner", Oid),
        ("spcacl", ACL_ARRAY),
        ("spcoptions", TEXT_ARRAY),
    ],
    rows: RowSource::Computed(tablespaces),
    ..SystemTable::IN_PG_CATALOG
};

fn tablespaces(_: &Scan, rows: &mut Rows) -> Result<()> {
    rows.new_row()
        .set("oid", DEFAULT_TABLESPACE_OID)
        .set("spcname", "pg_default")
        .set("spcowner", SUPERUSER_OID);
    Ok(())
}
