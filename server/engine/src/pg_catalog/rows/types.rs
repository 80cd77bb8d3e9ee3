//! Types, and the few other things that every database has the same of.

use covey_planner::bind::{CATALOG_SCHEMA, category, is_preferred};
use covey_sql::types::{PSEUDO_TYPES, SqlType, WireType, all_types, catalog_name};
use covey_storage::values::Opaque;

use super::routines::routines;
use super::{Row, SUPERUSER_OID, row};

pub(super) const HEAP_OID: u32 = 2;
pub(super) const BTREE_OID: u32 = 403;
pub(super) const DEFAULT_TABLESPACE_OID: u32 = 1663;
pub(super) const INTERNAL_LANGUAGE_OID: u32 = 12;
const DEFAULT_COLLATION_OID: u32 = 100;
const C_COLLATION_OID: u32 = 950;

pub(super) fn collation(sql_type: SqlType) -> u32 {
    match sql_type.element().unwrap_or(sql_type) {
        SqlType::Name => C_COLLATION_OID,
        SqlType::Text | SqlType::Varchar(_) | SqlType::Char(_) => DEFAULT_COLLATION_OID,
        _ => 0,
    }
}

/// How PostgreSQL would align it, how it would store it, and whether it would pass it by value.
pub(super) fn layout(sql_type: SqlType) -> (char, char, bool) {
    match (sql_type, WireType::of(sql_type).size_bytes) {
        (SqlType::Numeric(_), _) => ('i', 'm', false),
        (SqlType::Interval(_), _) => ('d', 'p', false),
        (_, 1) => ('c', 'p', true),
        (_, 2) => ('s', 'p', true),
        (_, 4) => ('i', 'p', true),
        (_, 8) => ('d', 'p', true),
        (_, -1) => ('i', 'x', false),
        _ => ('c', 'p', false),
    }
}

/// Those that read and write its text and binary forms. Clients tell how to treat a type by these names.
pub(super) fn conversions(sql_type: SqlType) -> [String; 4] {
    use SqlType::*;
    let stem = match sql_type {
        Array(_) => "array_".into(),
        Json | Jsonb | Uuid | Numeric(_) | Record(_) | Interval(_) | Date | Time(_)
        | Timestamp(_) | TimestampTz(_) => catalog_name(sql_type) + "_",
        Opaque(kind) if !matches!(kind, self::Opaque::Xid | self::Opaque::AclItem) => {
            catalog_name(sql_type) + "_"
        }
        _ => catalog_name(sql_type),
    };
    ["in", "out", "recv", "send"].map(|suffix| stem.clone() + suffix)
}

pub(super) fn types() -> Vec<Row> {
    let common = || row! { typnamespace: CATALOG_SCHEMA.oid, typowner: SUPERUSER_OID, typisdefined: true, typdelim: ',', typtypmod: -1 };
    let row = |sql_type: SqlType| {
        let (wire, (alignment, storage, is_by_value)) = (WireType::of(sql_type), layout(sql_type));
        let [input, output, receive, send] = conversions(sql_type).map(|name| {
            format!(
                "{} {name}",
                routines()
                    .iter()
                    .find(|routine| routine.name == name)
                    .map_or(0, |routine| routine.oid)
            )
        });
        let is_pseudo = matches!(
            sql_type.element().unwrap_or(sql_type),
            SqlType::Record(_) | SqlType::Opaque(Opaque::Void)
        );
        let array = all_types()
            .find(|&other| matches!(other, SqlType::Array(element) if *element.0 == sql_type));
        row! {
            oid: wire.oid, typname: catalog_name(sql_type), typlen: wire.size_bytes, typtype: if is_pseudo { 'p' } else { 'b' },
            typcategory: if is_pseudo { 'P' } else { category(sql_type) }, typispreferred: is_preferred(sql_type),
            typelem: sql_type.element().map_or(0, |element| WireType::of(element).oid), typarray: array.map_or(0, |array| WireType::of(array).oid),
            typinput: input, typoutput: output, typreceive: receive, typsend: send,
            typalign: alignment, typstorage: storage, typbyval: is_by_value, typcollation: collation(sql_type),
        }
    };
    let pseudo = PSEUDO_TYPES.map(|(oid, name)| row! { oid: oid, typname: name, typlen: -1, typtype: 'p', typcategory: 'P', typalign: 'i', typstorage: 'p' });
    all_types()
        .map(row)
        .chain(pseudo)
        .map(|own| [own, common()].concat())
        .collect()
}

pub(super) fn fixed(table: &str) -> Vec<Row> {
    match table {
        "pg_am" => vec![row! { oid: HEAP_OID, amname: "heap", amtype: 't' }, row! { oid: BTREE_OID, amname: "btree", amtype: 'i' }],
        "pg_language" => vec![row! { oid: INTERNAL_LANGUAGE_OID, lanname: "internal", lanowner: SUPERUSER_OID }],
        "pg_tablespace" => vec![row! { oid: DEFAULT_TABLESPACE_OID, spcname: "pg_default", spcowner: SUPERUSER_OID }],
        "pg_collation" => Vec::from([(DEFAULT_COLLATION_OID, "default"), (C_COLLATION_OID, "C"), (951, "POSIX")].map(|(oid, name)| {
            row! {
                oid: oid, collname: name, collnamespace: CATALOG_SCHEMA.oid, collowner: SUPERUSER_OID, collencoding: -1,
                collprovider: if oid == DEFAULT_COLLATION_OID { 'd' } else { 'c' }, collisdeterministic: true,
            }
        })),
        _ => Vec::new(),
    }
}
