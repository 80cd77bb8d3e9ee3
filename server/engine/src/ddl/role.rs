//! Roles, and their members.

use covey_planner::rights::{Rights, denied, is_predefined, no_such_role};
use covey_planner::settings::Settings;
use covey_sql::ast::{Granting, RoleName, RoleOption};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::datetime::parse_timestamptz;
use covey_storage::catalog::{Change, Object, ObjectKind, Role};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::drop::MAX_LISTED;
use super::object_to_change;
use super::password::hashed_password;
use super::pool::find_pool;
use crate::context::StatementContext;

fn check_role_name(name: &str) -> Result<()> {
    if is_predefined(name) || name == "public" || name == "none" {
        bail!(RESERVED_NAME, "role name \"{name}\" is reserved");
    }
    Ok(())
}

/// Unlike PostgreSQL 15's, a role that may create others has no say over those with more rights than its own.
fn manages(rights: &Rights, role: &Object) -> bool {
    rights.is_superuser()
        || rights.has(|own| own.creates_roles) && !rights.of(Some(role.id)).is_privileged()
}

fn attributes(role: &Object) -> Role {
    role.role().cloned().unwrap_or_default()
}

pub(super) fn find_role(cx: &mut StatementContext, name: &RoleName) -> Result<Object> {
    let [session_user, current_user] = cx.users()?;
    let name = match name {
        RoleName::Named(name) => name,
        RoleName::Current => current_user.name(),
        RoleName::Session => session_user.name(),
        RoleName::Public => "public",
    };
    Ok(cx
        .catalog()?
        .objects()
        .named(ObjectId::ROLES, name)
        .ok_or_else(|| no_such_role(name))?
        .as_ref()
        .clone())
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
        )
    };
    check_role_name(name)?;
    if !cx.rights()?.has(|role| role.creates_roles) {
        return Err(denied("permission denied to create role"));
    }
    let id = cx.new_id();
    cx.stage(Change::Create(Object::new_role(
        id,
        name.clone(),
        Role::default(),
    )))?;
    options
        .iter()
        .try_for_each(|option| apply_option(cx, id, option))
}

pub(super) fn alter_role(
    cx: &mut StatementContext,
    name: &RoleName,
    options: &[RoleOption],
) -> Result<()> {
    let (role, rights) = (find_role(cx, name)?, cx.rights()?);
    check_role_name(&role.name)?;
    let is_own_affair =
        |option| matches!(option, &RoleOption::Password(_) | &RoleOption::Setting(..));
    if attributes(&role).is_superuser {
        rights.check_superuser("alter superusers")?;
    } else if !(manages(&rights, &role)
        || role.id == rights.id() && options.iter().all(is_own_affair))
    {
        return Err(denied("permission denied to alter role"));
    }
    options
        .iter()
        .try_for_each(|option| apply_option(cx, role.id, option))
}

fn apply_option(cx: &mut StatementContext, id: ObjectId, option: &RoleOption) -> Result<()> {
    let mut object = object_to_change(cx, id)?;
    let mut role = attributes(&object);
    match option {
        RoleOption::Superuser(false) | RoleOption::Login(false) | RoleOption::Rename(_)
            if id == ObjectId::SUPERUSER =>
        {
            return Err(denied(format!(
                "{} must stay a superuser of that name, who can log in",
                object.name
            )));
        }
        &RoleOption::Superuser(is_superuser) => {
            if is_superuser {
                cx.rights()?.check_superuser("create superusers")?;
            }
            role.is_superuser = is_superuser;
        }
        RoleOption::Inherit(inherits) => role.inherits_nothing = !inherits,
        RoleOption::CreateRole(may) => role.creates_roles = *may,
        RoleOption::CreateDatabase(may) => role.creates_databases = *may,
        RoleOption::Login(may) => role.logs_in = *may,
        RoleOption::ConnectionLimit(limit) => role.connection_limit = *limit,
        RoleOption::Password(None) => role.password = None,
        RoleOption::Password(Some(text)) => role.password = hashed_password(text)?,
        RoleOption::ValidUntil(time) => {
            role.valid_until_micros = Some(parse_timestamptz(time, &cx.style())?)
        }
        RoleOption::ResourcePool(name) => {
            cx.rights()?
                .check_superuser("choose a role's resource pool")?;
            role.resource_pool =
                Some(find_pool(cx, name)?.id).filter(|&pool| pool != ObjectId::GENERAL_POOL);
        }
        RoleOption::MemberOf(groups) => {
            return groups.iter().try_for_each(|group| {
                find_role(cx, group).and_then(|group| add_member(cx, &group, id, false))
            });
        }
        RoleOption::Members { roles, are_admins } => {
            return roles.iter().try_for_each(|member| {
                find_role(cx, member)
                    .and_then(|member| add_member(cx, &object, member.id, *are_admins))
            });
        }
        RoleOption::Rename(_) if is_own_role(cx, id)? => {
            bail!(FEATURE_NOT_SUPPORTED, "session user cannot be renamed")
        }
        RoleOption::Rename(name) => object.name = check_role_name(name).map(|()| name.clone())?,
        RoleOption::Setting(None, _) => role.settings.clear(),
        RoleOption::Setting(Some(name), None) => role
            .settings
            .retain(|own, _| !own.eq_ignore_ascii_case(name)),
        RoleOption::Setting(Some(name), Some(value)) => {
            let mut checked = Settings::default();
            checked.set(name, value)?;
            role.settings.extend([checked.show(name)?]);
        }
    }
    cx.stage(Change::Alter(Object {
        kind: ObjectKind::Role(role),
        ..object
    }))
}

fn is_own_role(cx: &mut StatementContext, id: ObjectId) -> Result<bool> {
    Ok(id == cx.home().login.id || cx.users()?.iter().any(|user| user.id() == id))
}

pub(super) fn check_administers(cx: &mut StatementContext, role: &Object) -> Result<()> {
    let rights = cx.rights()?;
    if attributes(role).is_superuser {
        rights.check_superuser("alter superusers")
    } else if rights.is_admin_of(role.id) || manages(&rights, role) {
        Ok(())
    } else {
        Err(denied(format!(
            "must have admin option on role \"{}\"",
            role.name
        )))
    }
}

fn add_member(
    cx: &mut StatementContext,
    group: &Object,
    member: ObjectId,
    is_admin: bool,
) -> Result<()> {
    check_administers(cx, group)?;
    let name = object_to_change(cx, member)?.name;
    if [group.id, member].contains(&ObjectId::DATABASE_OWNER) {
        bail!(
            INVALID_GRANT_OPERATION,
            "role \"pg_database_owner\" has no explicit memberships"
        );
    } else if cx.rights()?.of(Some(group.id)).is_member_of(member) {
        bail!(
            INVALID_GRANT_OPERATION,
            "role \"{}\" is a member of role \"{name}\"",
            group.name
        );
    }
    change_role(cx, member, |role| {
        *role.member_of.entry(group.id).or_default() |= is_admin
    })
}

pub(super) fn change_role(
    cx: &mut StatementContext,
    id: ObjectId,
    change: impl FnOnce(&mut Role),
) -> Result<()> {
    let object = object_to_change(cx, id)?;
    let mut role = attributes(&object);
    change(&mut role);
    cx.stage(Change::Alter(Object {
        kind: ObjectKind::Role(role),
        ..object
    }))
}

pub(super) fn grant_roles(
    cx: &mut StatementContext,
    granting: &Granting,
    groups: &[String],
) -> Result<()> {
    for (group, member) in groups.iter().cartesian_product(&granting.grantees) {
        let (group, member) = (
            find_role(cx, &RoleName::Named(group.clone()))?,
            find_role(cx, member)?,
        );
        check_administers(cx, &group)?;
        if !granting.is_revoked {
            add_member(cx, &group, member.id, granting.has_option)?;
        } else if !attributes(&member).member_of.contains_key(&group.id) {
            cx.warn(SqlState::WARNING.error(format!(
                "role \"{}\" is not a member of role \"{}\"",
                member.name, group.name
            )));
        } else {
            change_role(cx, member.id, |role| {
                role.member_of.remove(&group.id);
                role.member_of
                    .extend(granting.has_option.then_some((group.id, false)));
            })?;
        }
    }
    Ok(())
}

pub(super) fn drop_role(cx: &mut StatementContext, name: &RoleName, if_exists: bool) -> Result<()> {
    if !cx.rights()?.has(|role| role.creates_roles) {
        return Err(denied("permission denied to drop role"));
    }
    let role = match find_role(cx, name) {
        Err(missing) if if_exists => {
            cx.notify(format!("{missing}, skipping"));
            return Ok(());
        }
        found => found?,
    };
    if is_own_role(cx, role.id)? {
        bail!(OBJECT_IN_USE, "current user cannot be dropped");
    } else if role.id == ObjectId::SUPERUSER || is_predefined(&role.name) {
        bail!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop role {} because it is required by the database system",
            role.name
        );
    }
    check_administers(cx, &role)?;
    let catalog = cx.catalog()?;
    let (members, others): (Vec<_>, Vec<_>) = (catalog.objects().all())
        .filter(|object| object.roles().contains(&role.id))
        .partition(|object| object.role().is_some());
    if !others.is_empty() {
        let tie = |object: &Object| {
            if object.owner == role.id {
                "owner of"
            } else {
                "privileges for"
            }
        };
        let listed = others
            .iter()
            .take(MAX_LISTED)
            .map(|object| format!("{} {} {}", tie(object), object.noun(), object.name));
        return Err((SqlState::DEPENDENT_OBJECTS_STILL_EXIST.error(format!(
            "role \"{}\" cannot be dropped because some objects depend on it",
            role.name
        )))
        .with_detail(listed.format("\n").to_string())
        .with_hint("Use REASSIGN OWNED and DROP OWNED, in each database."));
    }
    members.iter().try_for_each(|member| {
        change_role(cx, member.id, |own| _ = own.member_of.remove(&role.id))
    })?;
    cx.stage(Change::Drop([role.id].into()))
}
