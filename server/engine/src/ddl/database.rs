//! `CREATE DATABASE`, and the checks that other statements make of a database.

use covey_planner::rights::denied;
use covey_sql::ast::{NewName, RoleName};
use covey_sql::error::{Result, bail};
use covey_storage::catalog::{Change, Object, ObjectKind};
use covey_storage::ids::ObjectId;

use super::create::create_object;
use super::owner::resolve_owner;
use crate::context::StatementContext;

pub(super) fn create_database(
    cx: &mut StatementContext,
    new: &NewName,
    owner: Option<&RoleName>,
) -> Result<()> {
    check_creates_databases(cx)?;
    let owner = resolve_owner(cx, owner)?;
    let name = new.name.last().to_owned();
    let id = cx.new_id();
    let database = Object::new(id, ObjectId::ROOT, name, ObjectKind::Database, owner);
    let public_schema = Object::public_schema(cx.new_id(), id);
    let is_created = create_object(cx, database, new.if_not_exists)?;
    if is_created {
        cx.stage(Change::Create(public_schema))?;
    }
    Ok(())
}

pub(super) fn check_creates_databases(cx: &mut StatementContext) -> Result<()> {
    if !cx.rights()?.has(|role| role.creates_databases) {
        return Err(denied("permission denied to create database"));
    }
    Ok(())
}

/// Refuses to drop or rename the session's database, or the one that the cluster is named for.
/// Nodes, and tools that know no other, connect to the latter.
pub(super) fn check_not_in_use(
    cx: &mut StatementContext,
    database: &Object,
    verb: &str,
) -> Result<()> {
    if database.id == cx.home().database {
        bail!(OBJECT_IN_USE, "cannot {verb} the currently open database");
    }
    if database.name == cx.catalog()?.database().name {
        bail!(
            OBJECT_IN_USE,
            "cannot {verb} database \"{}\", for which the cluster is named",
            database.name
        );
    }
    Ok(())
}
