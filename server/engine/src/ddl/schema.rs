//! `CREATE SCHEMA`, and the names that a schema may have.

use covey_planner::bind::is_system_schema;
use covey_sql::ast::{NewName, RoleName};
use covey_sql::error::{Result, SqlState, bail};
use covey_storage::catalog::{Object, ObjectKind, Privilege};

use super::create::create_object;
use super::owner::resolve_owner;
use crate::context::StatementContext;

pub(super) fn create_schema(
    cx: &mut StatementContext,
    new: &NewName,
    owner: Option<&RoleName>,
) -> Result<()> {
    let owner = resolve_owner(cx, owner)?;
    let database = cx.home().database;
    cx.rights()?.check(&[Privilege::Create], database)?;
    let name = new.name.last();
    check_schema_name(name)?;
    let kind = ObjectKind::Schema { temporary_on: None };
    let schema = Object::new(cx.new_id(), database, name.to_owned(), kind, owner);
    create_object(cx, schema, new.if_not_exists)?;
    Ok(())
}

pub(super) fn check_schema_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(SqlState::RESERVED_NAME
            .error(format!("unacceptable schema name \"{name}\""))
            .with_detail("The prefix \"pg_\" is reserved for system schemas."));
    }
    if is_system_schema(name) {
        bail!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
    }
    Ok(())
}
