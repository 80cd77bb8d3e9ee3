//! `pg_proc`, from the tables of signatures that the binder uses.

use std::sync::LazyLock;

use itertools::Itertools;

use super::types::{INTERNAL_LANGUAGE_OID, conversions};
use super::{Row, SUPERUSER_OID, row, vector};
use crate::bind::signatures;
use crate::pg_catalog::CATALOG_SCHEMA;
use crate::types::{ANY_OID, SqlType, WireType, all_types, type_name};

/// They are numbered in the order of their names, so an OID holds only within one version of covey.
const FIRST_OID: u32 = 7000;

pub(crate) struct Routine {
    pub(crate) oid: u32,
    pub(crate) name: String,
    /// `f`, or `a` for an aggregate, or `w` for a window function.
    pub(crate) kind: char,
    /// These are the OIDs of types.
    pub(crate) parameters: Vec<u32>,
    pub(crate) result: u32,
    pub(crate) returns_set: bool,
    pub(crate) is_volatile: bool,
}

impl Routine {
    pub(crate) fn new(name: &str, kind: char, parameters: Vec<u32>, result: u32) -> Self {
        Self {
            oid: 0,
            name: name.into(),
            kind,
            parameters,
            result,
            returns_set: false,
            is_volatile: false,
        }
    }

    pub(crate) fn arguments(&self, separator: &str) -> String {
        self.parameters
            .iter()
            .filter_map(|&oid| type_name(oid, None))
            .join(separator)
    }
}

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
