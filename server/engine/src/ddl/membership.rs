//! Grants and revokes membership in roles.

use covey_planner::rights::denied;
use covey_sql::ast::{Granting, RoleName};
use covey_sql::error::{Result, SqlState, bail};
use covey_storage::catalog::Object;
use covey_storage::ids::ObjectId;

use super::lookup::object_to_change;
use super::role::{attributes, change_role, find_role, may_manage};
use crate::context::StatementContext;

/// Runs a `GRANT` or `REVOKE` of these roles.
pub(super) fn grant_or_revoke_roles(
    cx: &mut StatementContext,
    granting: &Granting,
    group_names: &[String],
) -> Result<()> {
    for group_name in group_names {
        for member_name in &granting.grantees {
            let group = find_role(cx, &RoleName::Named(group_name.clone()))?;
            let member = find_role(cx, member_name)?;
            if granting.is_revoked {
                revoke_role(cx, &group, &member, granting.has_option)?;
            } else {
                add_member(cx, &group, member.id, granting.has_option)?;
            }
        }
    }
    Ok(())
}

/// Checks that the user may choose a role's members.
pub(super) fn check_administers(cx: &mut StatementContext, role: &Object) -> Result<()> {
    let rights = cx.rights()?;
    if attributes(role).is_superuser {
        return rights.check_superuser("alter superusers");
    }
    if rights.is_admin_of(role.id) || may_manage(&rights, role) {
        return Ok(());
    }
    Err(denied(format!(
        "must have admin option on role \"{}\"",
        role.name
    )))
}

/// Adds a member to a group that the user administers. A member that has the admin option keeps it.
pub(super) fn add_member(
    cx: &mut StatementContext,
    group: &Object,
    member: ObjectId,
    with_admin_option: bool,
) -> Result<()> {
    check_administers(cx, group)?;
    let member_name = object_to_change(cx, member)?.name;
    if group.id == ObjectId::DATABASE_OWNER || member == ObjectId::DATABASE_OWNER {
        bail!(
            INVALID_GRANT_OPERATION,
            "role \"pg_database_owner\" has no explicit memberships"
        );
    }
    let would_make_cycle = cx.rights()?.for_role(Some(group.id)).is_member_of(member);
    if would_make_cycle {
        bail!(
            INVALID_GRANT_OPERATION,
            "role \"{}\" is a member of role \"{member_name}\"",
            group.name
        );
    }
    change_role(cx, member, |role| {
        let is_admin = role.member_of.entry(group.id).or_default();
        *is_admin |= with_admin_option;
    })
}

/// Takes a member out of a group. The caller has checked the user's rights.
pub(super) fn remove_member(
    cx: &mut StatementContext,
    group: ObjectId,
    member: ObjectId,
) -> Result<()> {
    change_role(cx, member, |role| {
        role.member_of.remove(&group);
    })
}

fn revoke_role(
    cx: &mut StatementContext,
    group: &Object,
    member: &Object,
    only_admin_option: bool,
) -> Result<()> {
    check_administers(cx, group)?;
    if !attributes(member).member_of.contains_key(&group.id) {
        cx.warn(SqlState::WARNING.error(format!(
            "role \"{}\" is not a member of role \"{}\"",
            member.name, group.name
        )));
        return Ok(());
    }
    if only_admin_option {
        return change_role(cx, member.id, |role| {
            role.member_of.insert(group.id, false);
        });
    }
    remove_member(cx, group.id, member.id)
}
