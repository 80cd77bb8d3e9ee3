//! The tables that list types and collations.

use covey_planner::bind::{CATALOG_SCHEMA, category, is_preferred};
use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Integer, Letter, Name, Oid, SmallInt, Text};
use covey_sql::types::{PSEUDO_TYPES, SqlType, WireType, all_types, catalog_name};
use covey_storage::values::Opaque;

use super::SUPERUSER_OID;
use crate::introspection::column_types::{ACL_ARRAY, NODE_TREE, REGPROC};
use crate::introspection::pg_catalog::routines::{conversion_prefix, routines_named};
use crate::introspection::{Row, RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PG_TYPE, PG_COLLATION];

const DEFAULT_COLLATION_OID: u32 = 100;
const C_COLLATION_OID: u32 = 950;
const POSIX_COLLATION_OID: u32 = 951;

const PG_TYPE: SystemTable = SystemTable {
    name: "pg_type",
    oid: Some(1247),
    columns: &[
        ("oid", Oid),
        ("typname", Name),
        ("typnamespace", Oid),
        ("typowner", Oid),
        ("typlen", SmallInt),
        ("typbyval", Boolean),
        ("typtype", Letter),
        ("typcategory", Letter),
        ("typispreferred", Boolean),
        ("typisdefined", Boolean),
        ("typdelim", Letter),
        ("typrelid", Oid),
        ("typsubscript", REGPROC),
        ("typelem", Oid),
        ("typarray", Oid),
        ("typinput", REGPROC),
        ("typoutput", REGPROC),
        ("typreceive", REGPROC),
        ("typsend", REGPROC),
        ("typmodin", REGPROC),
        ("typmodout", REGPROC),
        ("typanalyze", REGPROC),
        ("typalign", Letter),
        ("typstorage", Letter),
        ("typnotnull", Boolean),
        ("typbasetype", Oid),
        ("typtypmod", Integer),
        ("typndims", Integer),
        ("typcollation", Oid),
        ("typdefaultbin", NODE_TREE),
        ("typdefault", Text),
        ("typacl", ACL_ARRAY),
    ],
    rows: RowSource::Computed(types),
    ..SystemTable::IN_PG_CATALOG
};

fn types(_: &Scan, rows: &mut Rows) -> Result<()> {
    for sql_type in all_types() {
        describe_type(sql_type, &mut new_type_row(rows));
    }
    for (oid, name) in PSEUDO_TYPES {
        new_type_row(rows)
            .set("oid", oid)
            .set("typname", name)
            .set("typlen", -1)
            .set("typtype", 'p')
            .set("typcategory", 'P')
            .set("typalign", 'i')
            .set("typstorage", 'p');
    }
    Ok(())
}

/// Adds a row of `pg_type`, with the values that all types share.
fn new_type_row(rows: &mut Rows) -> Row<'_> {
    let mut row = rows.new_row();
    row.set("typnamespace", CATALOG_SCHEMA.oid)
        .set("typowner", SUPERUSER_OID)
        .set("typisdefined", true)
        .set("typdelim", ',')
        .set("typtypmod", -1);
    row
}

fn describe_type(sql_type: SqlType, row: &mut Row) {
    let wire_type = WireType::of(sql_type);
    let layout = Layout::of(sql_type);
    row.set("oid", wire_type.oid)
        .set("typname", catalog_name(sql_type))
        .set("typlen", wire_type.size_bytes)
        .set("typispreferred", is_preferred(sql_type))
        .set_with("typarray", || array_oid(sql_type))
        .set_with("typinput", || conversion(sql_type, "in"))
        .set_with("typoutput", || conversion(sql_type, "out"))
        .set_with("typreceive", || conversion(sql_type, "recv"))
        .set_with("typsend", || conversion(sql_type, "send"))
        .set("typalign", layout.alignment)
        .set("typstorage", layout.storage)
        .set("typbyval", layout.is_by_value)
        .set("typcollation", collation_oid(sql_type));
    if let Some(element) = sql_type.element() {
        row.set("typelem", WireType::of(element).oid);
    }
    let scalar_type = sql_type.element().unwrap_or(sql_type);
    if let SqlType::Record(_) | SqlType::Opaque(Opaque::Void) = scalar_type {
        row.set("typtype", 'p').set("typcategory", 'P');
    } else {
        row.set("typtype", 'b')
            .set("typcategory", category(sql_type));
    }
}

/// Gives the OID of the type of a type's arrays, or 0 if it has none.
fn array_oid(sql_type: SqlType) -> u32 {
    let is_its_array =
        |other: &SqlType| matches!(other, SqlType::Array(_)) && other.element() == Some(sql_type);
    let array = all_types().find(is_its_array);
    array.map_or(0, |array| WireType::of(array).oid)
}

/// Gives a type's conversion function as a `regproc`, which is kept as its OID and its name.
fn conversion(sql_type: SqlType, suffix: &str) -> String {
    let name = conversion_prefix(sql_type) + suffix;
    let routine = routines_named(&name).first();
    format!("{} {name}", routine.map_or(0, |routine| routine.oid))
}

/// How PostgreSQL would keep the values of a type.
pub(super) struct Layout {
    pub(super) alignment: char,
    pub(super) storage: char,
    pub(super) is_by_value: bool,
}

impl Layout {
    pub(super) fn of(sql_type: SqlType) -> Self {
        let size_bytes = WireType::of(sql_type).size_bytes;
        let alignment = match size_bytes {
            _ if matches!(sql_type, SqlType::Interval(_)) => 'd',
            8 => 'd',
            4 | -1 => 'i',
            2 => 's',
            _ => 'c',
        };
        let storage = match size_bytes {
            _ if matches!(sql_type, SqlType::Numeric(_)) => 'm',
            -1 => 'x',
            _ => 'p',
        };
        Self {
            alignment,
            storage,
            is_by_value: matches!(size_bytes, 1 | 2 | 4 | 8),
        }
    }
}

/// Gives the OID of a type's collation, or 0 if it has none.
pub(super) fn collation_oid(sql_type: SqlType) -> u32 {
    match sql_type.element().unwrap_or(sql_type) {
        SqlType::Name => C_COLLATION_OID,
        SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) => DEFAULT_COLLATION_OID,
        _ => 0,
    }
}

const PG_COLLATION: SystemTable = SystemTable {
    name: "pg_collation",
    oid: Some(3456),
    columns: &[
        ("oid", Oid),
        ("collname", Name),
        ("collnamespace", Oid),
        ("collowner", Oid),
        ("collprovider", Letter),
        ("collisdeterministic", Boolean),
        ("collencoding", Integer),
        ("collcollate", Text),
        ("collctype", Text),
        ("colliculocale", Text),
        ("collversion", Text),
    ],
    rows: RowSource::Computed(collations),
    ..SystemTable::IN_PG_CATALOG
};

fn collations(_: &Scan, rows: &mut Rows) -> Result<()> {
    for (oid, name, provider) in [
        (DEFAULT_COLLATION_OID, "default", 'd'),
        (C_COLLATION_OID, "C", 'c'),
        (POSIX_COLLATION_OID, "POSIX", 'c'),
    ] {
        rows.new_row()
            .set("oid", oid)
            .set("collname", name)
            .set("collnamespace", CATALOG_SCHEMA.oid)
            .set("collowner", SUPERUSER_OID)
            .set("collencoding", -1)
            .set("collprovider", provider)
            .set("collisdeterministic", true);
    }
    Ok(())
}
