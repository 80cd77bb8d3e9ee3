//! The built-in functions with their OIDs, from the signatures that the binder uses.

use std::sync::LazyLock;

use covey_planner::bind::{Routine, signatures};
use covey_sql::types::{ANY_OID, SqlType, WireType, all_types, catalog_name};
use covey_storage::values::Opaque;
use itertools::Itertools;

use crate::introspection::function_registry;

/// Routines are numbered in the order of their names, so an OID holds within one version of covey.
const FIRST_OID: u32 = 7000;

static ROUTINES: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let signature = |routine: &Routine| (routine.name.clone(), routine.parameters.clone());
    let sorted = signatures(function_registry())
        .into_iter()
        .chain(all_types().flat_map(conversion_routines))
        .unique_by(signature)
        .sorted_by_key(signature);
    (FIRST_OID..)
        .zip(sorted)
        .map(|(oid, routine)| Routine { oid, ..routine })
        .collect()
});

pub(super) fn routines() -> &'static [Routine] {
    &ROUTINES
}

pub(crate) fn routine_with_oid(oid: u32) -> Option<&'static Routine> {
    ROUTINES.get(oid.checked_sub(FIRST_OID)? as usize)
}

pub(super) fn routines_named(name: &str) -> &'static [Routine] {
    let start = ROUTINES.partition_point(|routine| routine.name.as_str() < name);
    let end = ROUTINES.partition_point(|routine| routine.name.as_str() <= name);
    &ROUTINES[start..end]
}

/// Gives the start of the names of the functions that read and write a type's text and binary
/// forms, which end in `in`, `out`, `recv` and `send`. Clients tell by them how to treat the type.
pub(super) fn conversion_prefix(sql_type: SqlType) -> String {
    match sql_type {
        SqlType::Array(_) => "array_".into(),
        SqlType::Opaque(Opaque::Xid | Opaque::AclItem) => catalog_name(sql_type),
        SqlType::Opaque(_)
        | SqlType::Json
        | SqlType::Jsonb
        | SqlType::JsonPath
        | SqlType::Uuid
        | SqlType::Numeric(_)
        | SqlType::Record(_)
        | SqlType::Interval(_)
        | SqlType::Date
        | SqlType::Time(_)
        | SqlType::Timestamp(_)
        | SqlType::TimestampTz(_) => catalog_name(sql_type) + "_",
        _ => catalog_name(sql_type),
    }
}

fn conversion_routines(sql_type: SqlType) -> [Routine; 4] {
    let value = match sql_type {
        SqlType::Array(_) => ANY_OID,
        _ => WireType::of(sql_type).oid,
    };
    let text = WireType::of(SqlType::Text).oid;
    let bytes = WireType::of(SqlType::Bytes).oid;
    let prefix = conversion_prefix(sql_type);
    let routine = |suffix: &str, parameter, result| {
        Routine::new(&format!("{prefix}{suffix}"), 'f', vec![parameter], result)
    };
    [
        routine("in", text, value),
        routine("out", value, text),
        routine("recv", bytes, value),
        routine("send", value, bytes),
    ]
}
