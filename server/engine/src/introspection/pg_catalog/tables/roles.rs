//! The tables that list roles, their memberships and their settings.

use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Integer, Name, Oid, Text};
use covey_storage::catalog::{Object, Role};
use covey_storage::ids::ObjectId;

use super::{SUPERUSER_OID, array};
use crate::introspection::column_types::{TEXT_ARRAY, TIMESTAMPTZ};
use crate::introspection::pg_catalog::Viewpoint;
use crate::introspection::{Readers, RowSource, Rows, Scan, SystemTable, Timestamp};

pub(super) const TABLES: &[SystemTable] = &[PG_AUTHID, PG_AUTH_MEMBERS, PG_DB_ROLE_SETTING];

fn all_roles(viewpoint: &Viewpoint) -> impl Iterator<Item = (&Object, &Role)> {
    let objects = viewpoint.children(ObjectId::ROLES);
    objects.filter_map(|object| Some((object, object.role()?)))
}

/// Only superusers may read this table, since it says who has a password.
const PG_AUTHID: SystemTable = SystemTable {
    name: "pg_authid",
    oid: Some(1260),
    readers: Readers::Superusers,
    columns: &[
        ("oid", Oid),
        ("rolname", Name),
        ("rolsuper", Boolean),
        ("rolinherit", Boolean),
        ("rolcreaterole", Boolean),
        ("rolcreatedb", Boolean),
        ("rolcanlogin", Boolean),
        ("rolreplication", Boolean),
        ("rolbypassrls", Boolean),
        ("rolconnlimit", Integer),
        ("rolpassword", Text),
        ("rolvaliduntil", TIMESTAMPTZ),
    ],
    rows: RowSource::Computed(roles),
    ..SystemTable::IN_PG_CATALOG
};

fn roles(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (object, role) in all_roles(scan.viewpoint) {
        rows.new_row()
            .set("oid", object.oid)
            .set("rolname", &object.name)
            .set("rolsuper", role.is_superuser)
            .set("rolinherit", !role.inherits_nothing)
            .set("rolcreaterole", role.creates_roles)
            .set("rolcreatedb", role.creates_databases)
            .set("rolcanlogin", role.logs_in)
            .set("rolconnlimit", role.connection_limit.map_or(-1, i64::from))
            .set("rolvaliduntil", role.valid_until_micros.map(Timestamp))
            .set("rolpassword", role.password.as_ref().map(|_| "********"));
    }
    Ok(())
}

const PG_AUTH_MEMBERS: SystemTable = SystemTable {
    name: "pg_auth_members",
    oid: Some(1261),
    columns: &[
        ("roleid", Oid),
        ("member", Oid),
        ("grantor", Oid),
        ("admin_option", Boolean),
    ],
    rows: RowSource::Computed(memberships),
    ..SystemTable::IN_PG_CATALOG
};

fn memberships(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (member, role) in all_roles(scan.viewpoint) {
        for (&group, &is_admin) in &role.member_of {
            rows.new_row()
                .set("roleid", scan.viewpoint.oid_of(group))
                .set("member", member.oid)
                .set("grantor", SUPERUSER_OID)
                .set("admin_option", is_admin);
        }
    }
    Ok(())
}

const PG_DB_ROLE_SETTING: SystemTable = SystemTable {
    name: "pg_db_role_setting",
    oid: Some(2964),
    columns: &[
        ("setdatabase", Oid),
        ("setrole", Oid),
        ("setconfig", TEXT_ARRAY),
    ],
    rows: RowSource::Computed(role_settings),
    ..SystemTable::IN_PG_CATALOG
};

fn role_settings(scan: &Scan, rows: &mut Rows) -> Result<()> {
    for (object, role) in all_roles(scan.viewpoint) {
        if role.settings.is_empty() {
            continue;
        }
        let settings = role.settings.iter();
        let assignments = settings.map(|(name, value)| format!("{name}={value}"));
        rows.new_row()
            .set("setrole", object.oid)
            .set("setconfig", array(assignments));
    }
    Ok(())
}
