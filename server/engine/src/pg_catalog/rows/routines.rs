//! `pg_proc`, from the tables of signatures that the binder uses.

use std::sync::LazyLock;

use covey_planner::bind::{CATALOG_SCHEMA, Routine, signatures};
use covey_sql::types::{ANY_OID, SqlType, WireType, all_types};
use itertools::Itertools;

use super::types::{INTERNAL_LANGUAGE_OID, conversions};
use super::{Row, SUPERUSER_OID, row, vector};

/// They are numbered in the order of their names, so an OID holds only within one version of covey.
const FIRST_OID: u32 = 7000;

pub(crate) fn routines() -> &'static [Routine] {
    static ALL: LazyLock<Vec<Routine>> = LazyLock::new(|| {
        let of_type = |sql_type: SqlType| {
            let own = if matches!(sql_type, SqlType::Array(_)) {
                ANY_OID
            } else {
                WireType::of(sql_type).oid
            };
            let [text, bytes] = [SqlType::Text, SqlType::Bytes].map(|each| WireType::of(each).oid);
            let signatures = [(text, own), (own, text), (bytes, own), (own, bytes)];
            conversions(sql_type)
                .into_iter()
                .zip(signatures)
                .map(|(name, (from, to))| Routine::new(&name, 'f', vec![from], to))
        };
        let key = |routine: &Routine| (routine.name.clone(), routine.parameters.clone());
        let all = signatures()
            .into_iter()
            .chain(all_types().flat_map(of_type))
            .unique_by(key)
            .sorted_by_key(key);
        (FIRST_OID..)
            .zip(all)
            .map(|(oid, routine)| Routine { oid, ..routine })
            .collect()
    });
    &ALL
}

pub(crate) fn routine_with_oid(oid: u32) -> Option<&'static Routine> {
    routines().get(oid.checked_sub(FIRST_OID)? as usize)
}

pub(super) fn rows() -> Vec<Row> {
    let row = |own: &Routine| {
        row! {
            oid: own.oid, proname: own.name, pronamespace: CATALOG_SCHEMA.oid, proowner: SUPERUSER_OID, prolang: INTERNAL_LANGUAGE_OID,
            procost: 1, prokind: own.kind, proretset: own.returns_set, provolatile: if own.is_volatile { 'v' } else { 's' }, proparallel: 's',
            pronargs: own.parameters.len(), proargtypes: vector(&own.parameters), prorettype: own.result, prosrc: own.name,
        }
    };
    routines().iter().map(row).collect()
}
