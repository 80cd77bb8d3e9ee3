//! `CREATE`, `ALTER` and `DROP ROLE`.

use covey_planner::rights::{Rights, denied, is_predefined, no_such_role};
use covey_planner::settings::Settings;
use covey_sql::ast::{RoleName, RoleOption};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::parse_timestamptz;
use covey_storage::catalog::{Change, Object, ObjectKind, Role};
use covey_storage::ids::ObjectId;

use super::drop::MAX_LISTED_DEPENDENTS;
use super::lookup::object_to_change;
use super::membership::{add_member, check_administers, remove_member};
use super::password::hashed_password;
use super::pool::find_pool;
use crate::context::StatementContext;

pub(super) fn find_role(cx: &mut StatementContext, name: &RoleName) -> Result<Object> {
    let users = cx.users()?;
    let name = match name {
        RoleName::Named(name) => name,
        RoleName::Current => users.current.name(),
        RoleName::Session => users.session.name(),
        RoleName::Public => "public",
    };
    let catalog = cx.catalog()?;
    match catalog.objects().named(ObjectId::ROLES, name) {
        Some(role) => Ok(Object::clone(role)),
        None => Err(no_such_role(name)),
    }
}

/// Gives a copy of a role's attributes.
pub(super) fn attributes(role: &Object) -> Role {
    role.role().cloned().unwrap_or_default()
}

/// Stages a change to a role's attributes. The caller has checked the user's rights.
pub(super) fn change_role(
    cx: &mut StatementContext,
    id: ObjectId,
    change: impl FnOnce(&mut Role),
) -> Result<()> {
    let mut object = object_to_change(cx, id)?;
    let mut role = attributes(&object);
    change(&mut role);
    object.kind = ObjectKind::Role(role);
    cx.stage(Change::Alter(object))
}

/// Whether a user's attributes let it manage a role. Unlike in PostgreSQL 15, `CREATEROLE` gives no
/// say over a privileged role, which has more rights than the user's own.
pub(super) fn may_manage(rights: &Rights, role: &Object) -> bool {
    if rights.is_superuser() {
        return true;
    }
    rights.has(|user| user.creates_roles) && !rights.for_role(Some(role.id)).is_privileged()
}

pub(super) fn create_role(
    cx: &mut StatementContext,
    name: &RoleName,
    options: &[RoleOption],
) -> Result<()> {
    let RoleName::Named(name) = name else {
        bail!(
            RESERVED_NAME,
            "a role cannot have a reserved word as its name"
        );
    };
    check_role_name(name)?;
    if !cx.rights()?.has(|role| role.creates_roles) {
        return Err(denied("permission denied to create role"));
    }
    let id = cx.new_id();
    let role = Object::new_role(id, name.clone(), Role::default());
    cx.stage(Change::Create(role))?;
    for option in options {
        apply_option(cx, id, option)?;
    }
    Ok(())
}

pub(super) fn alter_role(
    cx: &mut StatementContext,
    name: &RoleName,
    options: &[RoleOption],
) -> Result<()> {
    let role = find_role(cx, name)?;
    let rights = cx.rights()?;
    check_role_name(&role.name)?;
    check_may_alter(&rights, &role, options)?;
    for option in options {
        apply_option(cx, role.id, option)?;
    }
    Ok(())
}

fn check_role_name(name: &str) -> Result<()> {
    if is_predefined(name) || name == "public" || name == "none" {
        bail!(RESERVED_NAME, "role name \"{name}\" is reserved");
    }
    Ok(())
}

fn check_may_alter(rights: &Rights, role: &Object, options: &[RoleOption]) -> Result<()> {
    if attributes(role).is_superuser {
        return rights.check_superuser("alter superusers");
    }
    // Any user may change its own password and settings.
    let is_personal = options
        .iter()
        .all(|option| matches!(option, RoleOption::Password(_) | RoleOption::Setting(..)));
    if may_manage(rights, role) || (role.id == rights.id() && is_personal) {
        return Ok(());
    }
    Err(denied("permission denied to alter role"))
}

fn apply_option(cx: &mut StatementContext, id: ObjectId, option: &RoleOption) -> Result<()> {
    let mut object = object_to_change(cx, id)?;
    check_keeps_first_superuser(&object, option)?;
    let mut role = attributes(&object);
    match option {
        RoleOption::Superuser(is_superuser) => {
            if *is_superuser {
                cx.rights()?.check_superuser("create superusers")?;
            }
            role.is_superuser = *is_superuser;
        }
        RoleOption::Inherit(inherits) => role.inherits_nothing = !inherits,
        RoleOption::CreateRole(may) => role.creates_roles = *may,
        RoleOption::CreateDatabase(may) => role.creates_databases = *may,
        RoleOption::Login(may) => role.logs_in = *may,
        RoleOption::ConnectionLimit(limit) => role.connection_limit = *limit,
        RoleOption::Password(None) => role.password = None,
        RoleOption::Password(Some(text)) => role.password = hashed_password(text)?,
        RoleOption::ValidUntil(time) => {
            role.valid_until_micros = Some(parse_timestamptz(time, &cx.style())?);
        }
        RoleOption::ResourcePool(name) => role.resource_pool = choose_pool(cx, name)?,
        RoleOption::MemberOf(groups) => {
            for name in groups {
                let group = find_role(cx, name)?;
                add_member(cx, &group, id, false)?;
            }
            return Ok(());
        }
        RoleOption::Members { roles, are_admins } => {
            for name in roles {
                let member = find_role(cx, name)?;
                add_member(cx, &object, member.id, *are_admins)?;
            }
            return Ok(());
        }
        RoleOption::Rename(name) => {
            if is_used_by_session(cx, id)? {
                bail!(FEATURE_NOT_SUPPORTED, "session user cannot be renamed");
            }
            check_role_name(name)?;
            object.name = name.clone();
        }
        RoleOption::Setting(None, _) => role.settings.clear(),
        RoleOption::Setting(Some(name), value) => {
            change_setting(&mut role, name, value.as_deref())?;
        }
    }
    object.kind = ObjectKind::Role(role);
    cx.stage(Change::Alter(object))
}

/// Refuses to rename the cluster's first superuser, or to take away its powers or its login.
fn check_keeps_first_superuser(role: &Object, option: &RoleOption) -> Result<()> {
    let locks_out = matches!(
        option,
        RoleOption::Superuser(false) | RoleOption::Login(false) | RoleOption::Rename(_)
    );
    if role.id == ObjectId::SUPERUSER && locks_out {
        return Err(denied(format!(
            "{} must stay a superuser of that name, who can log in",
            role.name
        )));
    }
    Ok(())
}

/// Gives a pool as a role records it, with `None` for the general pool.
fn choose_pool(cx: &mut StatementContext, name: &str) -> Result<Option<ObjectId>> {
    let rights = cx.rights()?;
    rights.check_superuser("choose a role's resource pool")?;
    let pool = find_pool(cx, name)?.id;
    Ok((pool != ObjectId::GENERAL_POOL).then_some(pool))
}

/// Sets the value with which a role's sessions begin. No value removes it.
fn change_setting(role: &mut Role, name: &str, value: Option<&str>) -> Result<()> {
    let Some(value) = value else {
        let settings = &mut role.settings;
        settings.retain(|stored, _| !stored.eq_ignore_ascii_case(name));
        return Ok(());
    };
    // A trial checks the name and the value, and gives their proper spelling.
    let mut trial = Settings::default();
    trial.set(name, value)?;
    let (name, value) = trial.show(name)?;
    role.settings.insert(name, value);
    Ok(())
}

/// Whether the role is the one that logged in, the session's user or the current user.
fn is_used_by_session(cx: &mut StatementContext, id: ObjectId) -> Result<bool> {
    if id == cx.home().login.id {
        return Ok(true);
    }
    let users = cx.users()?;
    Ok(id == users.session.id() || id == users.current.id())
}

pub(super) fn drop_role(cx: &mut StatementContext, name: &RoleName, if_exists: bool) -> Result<()> {
    if !cx.rights()?.has(|role| role.creates_roles) {
        return Err(denied("permission denied to drop role"));
    }
    let role = match find_role(cx, name) {
        Ok(role) => role,
        Err(missing) if if_exists => {
            cx.notify(format!("{missing}, skipping"));
            return Ok(());
        }
        Err(missing) => return Err(missing),
    };
    check_may_drop(cx, &role)?;

    let catalog = cx.catalog()?;
    let mut members = Vec::new();
    let mut dependents = Vec::new();
    for object in catalog.objects().all() {
        if !object.roles().any(|id| id == role.id) {
            continue;
        }
        if object.role().is_some() {
            members.push(object.id);
        } else {
            dependents.push(object.as_ref());
        }
    }
    if !dependents.is_empty() {
        return Err(role_has_dependents(&role, &dependents));
    }
    for member in members {
        remove_member(cx, role.id, member)?;
    }
    cx.stage(Change::Drop([role.id].into()))
}

fn check_may_drop(cx: &mut StatementContext, role: &Object) -> Result<()> {
    if is_used_by_session(cx, role.id)? {
        bail!(OBJECT_IN_USE, "current user cannot be dropped");
    }
    if role.id == ObjectId::SUPERUSER || is_predefined(&role.name) {
        bail!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop role {} because it is required by the database system",
            role.name
        );
    }
    check_administers(cx, role)
}

fn role_has_dependents(role: &Object, dependents: &[&Object]) -> Error {
    let mut lines = Vec::new();
    for object in dependents.iter().take(MAX_LISTED_DEPENDENTS) {
        let reason = if object.owner == role.id {
            "owner of"
        } else {
            "privileges for"
        };
        lines.push(format!("{reason} {} {}", object.noun(), object.name));
    }
    let message = format!(
        "role \"{}\" cannot be dropped because some objects depend on it",
        role.name
    );
    SqlState::DEPENDENT_OBJECTS_STILL_EXIST
        .error(message)
        .with_detail(lines.join("\n"))
        .with_hint("Use REASSIGN OWNED and DROP OWNED, in each database.")
}
