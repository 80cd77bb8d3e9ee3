//! Reads the views that `views.sql` defines.

use crate::introspection::{Readers, RowSource, SystemTable};

/// The views are numbered in the order of the file.
const FIRST_OID: u32 = 14_001;
/// These views say who has a password.
const FOR_SUPERUSERS: [&str; 1] = ["pg_shadow"];

pub(super) fn all() -> Vec<SystemTable> {
    // The first paragraph is the file's own comment.
    let paragraphs = include_str!("views.sql").split("\n\n").skip(1);
    (FIRST_OID..)
        .zip(paragraphs)
        .map(|(oid, paragraph)| view(oid, paragraph).expect("each paragraph defines a view"))
        .collect()
}

fn view(oid: u32, paragraph: &'static str) -> Option<SystemTable> {
    let (_comment, definition) = paragraph.split_once("CREATE VIEW ")?;
    let (full_name, query) = definition.split_once(" AS\n")?;
    let (base, name) = match full_name.strip_prefix("information_schema.") {
        Some(name) => (SystemTable::IN_INFORMATION_SCHEMA, name),
        None => (SystemTable::IN_PG_CATALOG, full_name),
    };
    let readers = if FOR_SUPERUSERS.contains(&name) {
        Readers::Superusers
    } else {
        Readers::Everyone
    };
    Some(SystemTable {
        name,
        oid: Some(oid),
        readers,
        rows: RowSource::Query(query),
        ..base
    })
}
