//! The tables that list the columns of relations, and their defaults.

use std::collections::HashMap;

use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Integer, Letter, Name, Oid, SmallInt};
use covey_sql::types::WireType;
use covey_storage::catalog::{Column, Identity, Object};
use covey_storage::ids::ColumnId;

use super::types::{Layout, collation_oid};
use crate::introspection::column_types::{ACL_ARRAY, NODE_TREE, TEXT_ARRAY};
use crate::introspection::pg_catalog::{Class, Viewpoint};
use crate::introspection::{Key, Row, RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PG_ATTRIBUTE, PG_ATTRDEF];

const FIRST_DEFAULT_OID: u32 = 16_384;

const PG_ATTRIBUTE: SystemTable = SystemTable {
    name: "pg_attribute",
    oid: Some(1249),
    columns: &[
        ("attrelid", Oid),
        ("attname", Name),
        ("atttypid", Oid),
        ("attstattarget", Integer),
        ("attlen", SmallInt),
        ("attnum", SmallInt),
        ("attndims", Integer),
        ("attcacheoff", Integer),
        ("atttypmod", Integer),
        ("attbyval", Boolean),
        ("attalign", Letter),
        ("attstorage", Letter),
        ("attcompression", Letter),
        ("attnotnull", Boolean),
        ("atthasdef", Boolean),
        ("atthasmissing", Boolean),
        ("attidentity", Letter),
        ("attgenerated", Letter),
        ("attisdropped", Boolean),
        ("attislocal", Boolean),
        ("attinhcount", Integer),
        ("attcollation", Oid),
        ("attacl", ACL_ARRAY),
        ("attoptions", TEXT_ARRAY),
        ("attfdwoptions", TEXT_ARRAY),
        ("attmissingval", TEXT_ARRAY),
    ],
    keys: &[("attrelid", Key::Oid)],
    rows: RowSource::Computed(attributes),
    ..SystemTable::IN_PG_CATALOG
};

fn attributes(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for class in scan.classes() {
        let columns = scan.viewpoint.columns(class)?;
        let mut remaining = columns.iter().peekable();
        for number in 1..=last_column_number(class, &columns) {
            let mut row = rows.new_row();
            row.set("attrelid", class.oid())
                .set("attnum", number)
                .set("attstattarget", -1)
                .set("attcacheoff", -1)
                .set("attislocal", true);
            if let Some(column) = remaining.next_if(|column| column.id == ColumnId(number)) {
                describe_column(column, &mut row);
            } else {
                row.set("attname", format!("........pg.dropped.{number}........"))
                    .set("atttypmod", -1)
                    .set("attisdropped", true);
            }
        }
    }
    Ok(())
}

fn describe_column(column: &Column, row: &mut Row) {
    let wire_type = WireType::of(column.sql_type);
    let layout = Layout::of(column.sql_type);
    let identity = match column.identity {
        None => "",
        Some(Identity::Always) => "a",
        Some(Identity::ByDefault) => "d",
    };
    row.set("attname", &column.name)
        .set("atttypid", wire_type.oid)
        .set("attlen", wire_type.size_bytes)
        .set("atttypmod", wire_type.modifier)
        .set("attndims", i32::from(column.sql_type.element().is_some()))
        .set("attcollation", collation_oid(column.sql_type))
        .set("attalign", layout.alignment)
        .set("attstorage", layout.storage)
        .set("attbyval", layout.is_by_value)
        .set("attnotnull", column.not_null)
        .set("atthasdef", has_default(column))
        .set("attidentity", identity);
}

/// Counts the columns of a class. For a table, that includes those which have been dropped.
pub(super) fn last_column_number(class: Class, columns: &[Column]) -> u32 {
    if let Class::Stored(relation) = class
        && let Some(table) = relation.definition()
    {
        return table.last_column.0;
    }
    columns.len() as u32
}

const PG_ATTRDEF: SystemTable = SystemTable {
    name: "pg_attrdef",
    oid: Some(2604),
    columns: &[
        ("oid", Oid),
        ("adrelid", Oid),
        ("adnum", SmallInt),
        ("adbin", NODE_TREE),
    ],
    keys: &[("adrelid", Key::Oid)],
    rows: RowSource::Computed(defaults),
    ..SystemTable::IN_PG_CATALOG
};

fn defaults(scan: &Scan, rows: &mut Rows) -> Result<()> {
    let mut oids = None;
    for table in scan.relations() {
        for column in columns_with_defaults(table) {
            let mut row = rows.new_row();
            row.set("adrelid", table.oid).set("adnum", column.id);
            if row.wants("adbin") {
                row.set("adbin", scan.viewpoint.default_definition(column)?);
            }
            if row.wants("oid") {
                let oids = oids.get_or_insert_with(|| default_oids(scan.viewpoint));
                row.set("oid", oids.get(&(table.oid, column.id)).copied());
            }
        }
    }
    Ok(())
}

/// A column that has a default, and the OID of that default.
pub(super) struct NumberedDefault<'a> {
    pub(super) oid: u32,
    pub(super) table: &'a Object,
    pub(super) column: &'a Column,
}

/// Numbers all the defaults of the database. The catalog stores no OID for a default, so these
/// hold only for one snapshot, and finding any one of them takes a pass over all the tables.
pub(super) fn numbered_defaults(viewpoint: &Viewpoint) -> Vec<NumberedDefault<'_>> {
    let mut defaults = Vec::new();
    for table in viewpoint.relations() {
        for column in columns_with_defaults(table) {
            let oid = FIRST_DEFAULT_OID + defaults.len() as u32;
            defaults.push(NumberedDefault { oid, table, column });
        }
    }
    defaults
}

/// Maps a table's OID and a column to the OID of the column's default.
fn default_oids(viewpoint: &Viewpoint) -> HashMap<(u32, ColumnId), u32> {
    numbered_defaults(viewpoint)
        .into_iter()
        .map(|default| ((default.table.oid, default.column.id), default.oid))
        .collect()
}

fn columns_with_defaults(relation: &Object) -> impl Iterator<Item = &Column> {
    let columns = match relation.definition() {
        Some(table) => table.columns.as_slice(),
        None => &[],
    };
    columns.iter().filter(|column| has_default(column))
}

/// The default of an identity column is hidden.
fn has_default(column: &Column) -> bool {
    column.default.is_some() && column.identity.is_none()
}
