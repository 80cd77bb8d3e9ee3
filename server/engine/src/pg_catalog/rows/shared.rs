//! Databases, schemas and roles.

use covey_planner::bind::{CATALOG_SCHEMA, INFORMATION_SCHEMA};
use covey_sql::types::encoding::UTF8_NUMBER;
use covey_storage::catalog::{Object, Role};
use covey_storage::ids::ObjectId;

use super::types::DEFAULT_TABLESPACE_OID;
use super::{Row, SUPERUSER_OID, array, moment, row};
use crate::pg_catalog::Viewpoint;

pub(super) fn databases(of: &Viewpoint) -> Vec<Row> {
    let row = |database: &Object| {
        row! {
            oid: database.oid, datname: database.name, datdba: of.oid_of(database.owner), datacl: of.acl(database),
            encoding: UTF8_NUMBER, datlocprovider: 'c', datcollate: "C", datctype: "C", datallowconn: true, datconnlimit: -1,
            dattablespace: DEFAULT_TABLESPACE_OID,
        }
    };
    of.children(ObjectId::ROOT).map(row).collect()
}

pub(super) fn schemas(of: &Viewpoint) -> Vec<Row> {
    let fixed = [CATALOG_SCHEMA, INFORMATION_SCHEMA]
        .map(|schema| row! { oid: schema.oid, nspname: schema.name, nspowner: SUPERUSER_OID });
    let row = |schema: &Object| row! { oid: schema.oid, nspname: schema.name, nspowner: of.oid_of(schema.owner), nspacl: of.acl(schema) };
    fixed
        .into_iter()
        .chain(of.children(of.home.database).map(row))
        .collect()
}

fn each_role(of: &Viewpoint) -> impl Iterator<Item = (&Object, &Role)> {
    of.children(ObjectId::ROLES)
        .filter_map(|object| Some((object, object.role()?)))
}

pub(super) fn roles(of: &Viewpoint) -> Vec<Row> {
    let row = |(object, role): (&Object, &Role)| {
        row! {
            oid: object.oid, rolname: object.name, rolsuper: role.is_superuser, rolinherit: !role.inherits_nothing,
            rolcreaterole: role.creates_roles, rolcreatedb: role.creates_databases, rolcanlogin: role.logs_in,
            rolconnlimit: role.connection_limit.map_or(-1, i64::from), rolvaliduntil: role.valid_until_micros.map(moment),
            rolpassword: role.password.as_ref().map(|_| "********"),
        }
    };
    each_role(of).map(row).collect()
}

pub(super) fn members(of: &Viewpoint) -> Vec<Row> {
    let mut rows = Vec::new();
    for (member, role) in each_role(of) {
        rows.extend(role.member_of.iter().map(|(&group, is_admin)| {
            row! { roleid: of.oid_of(group), member: member.oid, grantor: SUPERUSER_OID, admin_option: is_admin }
        }));
    }
    rows
}

pub(super) fn role_settings(of: &Viewpoint) -> Vec<Row> {
    let row = |(object, role): (&Object, &Role)| {
        row! { setrole: object.oid, setconfig: array(role.settings.iter().map(|(name, value)| format!("{name}={value}"))) }
    };
    each_role(of)
        .filter(|(_, role)| !role.settings.is_empty())
        .map(row)
        .collect()
}
