//! The tables that list functions, and the one language that they are in.

use covey_planner::bind::CATALOG_SCHEMA;
use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Letter, Name, Oid, Real, SmallInt, Text};

use super::{SUPERUSER_OID, vector};
use crate::introspection::column_types::{
    ACL_ARRAY, LETTER_ARRAY, NODE_TREE, OID_ARRAY, OID_VECTOR, REGPROC, TEXT_ARRAY,
};
use crate::introspection::pg_catalog::routines::routines;
use crate::introspection::{RowSource, Rows, Scan, SystemTable};

pub(super) const TABLES: &[SystemTable] = &[PG_PROC, PG_LANGUAGE];

const INTERNAL_LANGUAGE_OID: u32 = 12;

const PG_PROC: SystemTable = SystemTable {
    name: "pg_proc",
    oid: Some(1255),
    columns: &[
        ("oid", Oid),
        ("proname", Name),
        ("pronamespace", Oid),
        ("proowner", Oid),
        ("prolang", Oid),
        ("procost", Real),
        ("prorows", Real),
        ("provariadic", Oid),
        ("prosupport", REGPROC),
        ("prokind", Letter),
        ("prosecdef", Boolean),
        ("proleakproof", Boolean),
        ("proisstrict", Boolean),
        ("proretset", Boolean),
        ("provolatile", Letter),
        ("proparallel", Letter),
        ("pronargs", SmallInt),
        ("pronargdefaults", SmallInt),
        ("prorettype", Oid),
        ("proargtypes", OID_VECTOR),
        ("proallargtypes", OID_ARRAY),
        ("proargmodes", LETTER_ARRAY),
        ("proargnames", TEXT_ARRAY),
        ("proargdefaults", NODE_TREE),
        ("protrftypes", OID_ARRAY),
        ("prosrc", Text),
        ("probin", Text),
        ("prosqlbody", NODE_TREE),
        ("proconfig", TEXT_ARRAY),
        ("proacl", ACL_ARRAY),
    ],
    rows: RowSource::Computed(functions),
    ..SystemTable::IN_PG_CATALOG
};

fn functions(_: &Scan, rows: &mut Rows) -> Result<()> {
    for routine in routines() {
        rows.new_row()
            .set("oid", routine.oid)
            .set("proname", &routine.name)
            .set("pronamespace", CATALOG_SCHEMA.oid)
            .set("proowner", SUPERUSER_OID)
            .set("prolang", INTERNAL_LANGUAGE_OID)
            .set("procost", 1)
            .set("prokind", routine.kind)
            .set("proretset", routine.returns_set)
            .set("provolatile", routine.volatility_code())
            .set("proparallel", 's')
            .set("pronargs", routine.parameters.len())
            .set_with("proargtypes", || vector(&routine.parameters))
            .set("prorettype", routine.result)
            .set("prosrc", &routine.name);
    }
    Ok(())
}

const PG_LANGUAGE: SystemTable = SystemTable {
    name: "pg_language",
    oid: Some(2612),
    columns: &[
        ("oid", Oid),
        ("lanname", Name),
        ("lanowner", Oid),
        ("lanispl", Boolean),
        ("lanpltrusted", Boolean),
        ("lanplcallfoid", Oid),
        ("laninline", Oid),
        ("lanvalidator", Oid),
        ("lanacl", ACL_ARRAY),
    ],
    rows: RowSource::Computed(languages),
    ..SystemTable::IN_PG_CATALOG
};

fn languages(_: &Scan, rows: &mut Rows) -> Result<()> {
    rows.new_row()
        .set("oid", INTERNAL_LANGUAGE_OID)
        .set("lanname", "internal")
        .set("lanowner", SUPERUSER_OID);
    Ok(())
}
