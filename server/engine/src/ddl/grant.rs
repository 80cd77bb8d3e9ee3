//! `GRANT` and `REVOKE` of privileges on objects.

use std::collections::BTreeSet;

use covey_sql::ast::{Granted, Granting, Noun, ObjectName, RoleName};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::privileges::privilege_word;
use covey_storage::catalog::{Change, Grant, Object, ObjectKind, Privilege};
use covey_storage::ids::ObjectId;

use super::lookup::{TableMeans, find_object};
use super::membership::grant_or_revoke_roles;
use super::role::find_role;
use crate::context::StatementContext;

/// A privilege that the user may pass on, and the role in whose name it does so.
struct GrantablePrivilege {
    privilege: Privilege,
    grantor: ObjectId,
}

pub(super) fn grant_or_revoke(cx: &mut StatementContext, granting: &Granting) -> Result<()> {
    check_granted_by(cx, granting)?;
    match &granting.granted {
        Granted::Roles(roles) => grant_or_revoke_roles(cx, granting, roles),
        Granted::Privileges {
            privileges,
            noun,
            names,
            is_in_schemas,
        } => {
            let grantees = resolve_grantees(cx, granting)?;
            for name in names {
                let objects = if *is_in_schemas {
                    all_in_schema(cx, *noun, name)?
                } else {
                    vec![find_object(cx, *noun, name, TableMeans::AnyRelation)?]
                };
                for object in objects {
                    change_grants(cx, object, granting, privileges, &grantees)?;
                }
            }
            Ok(())
        }
    }
}

/// Checks the statement's `GRANTED BY`, if it names another than the current user.
fn check_granted_by(cx: &mut StatementContext, granting: &Granting) -> Result<()> {
    let Some(grantor) = &granting.grantor else {
        return Ok(());
    };
    let grantor = find_role(cx, grantor)?;
    let rights = cx.rights()?;
    if grantor.id == rights.id() {
        return Ok(());
    }
    match granting.granted {
        // The grantor of a membership is not recorded.
        Granted::Roles(_) => rights.check_superuser("set grantor"),
        Granted::Privileges { .. } => bail!(FEATURE_NOT_SUPPORTED, "grantor must be current user"),
    }
}

/// Gives the ids of the grantees, with `None` for `PUBLIC`.
fn resolve_grantees(
    cx: &mut StatementContext,
    granting: &Granting,
) -> Result<Vec<Option<ObjectId>>> {
    let mut grantees = Vec::new();
    for name in &granting.grantees {
        let grantee = match name {
            RoleName::Public => None,
            _ => Some(find_role(cx, name)?.id),
        };
        grantees.push(grantee);
    }
    if granting.has_option && !granting.is_revoked && grantees.contains(&None) {
        bail!(
            INVALID_GRANT_OPERATION,
            "grant options can only be granted to roles"
        );
    }
    Ok(grantees)
}

/// Gives the objects of `ALL SEQUENCES IN SCHEMA`, or of `ALL TABLES`, which include views.
fn all_in_schema(
    cx: &mut StatementContext,
    noun: Noun,
    schema: &ObjectName,
) -> Result<Vec<Object>> {
    let schema = find_object(cx, Noun::Schema, schema, TableMeans::AnyRelation)?;
    let catalog = cx.catalog()?;
    let wants_sequences = noun == Noun::Sequence;
    let mut objects = Vec::new();
    for object in catalog.objects().children(schema.id) {
        let is_sequence = matches!(object.kind, ObjectKind::Sequence(_));
        if is_sequence == wants_sequences {
            objects.push(Object::clone(object));
        }
    }
    Ok(objects)
}

/// Grants or revokes privileges on one object. If none is named, all that it has are meant.
fn change_grants(
    cx: &mut StatementContext,
    mut object: Object,
    granting: &Granting,
    named: &[Privilege],
    grantees: &[Option<ObjectId>],
) -> Result<()> {
    check_privileges_apply(&object, named)?;
    let grantable = grantable_privileges(cx, &object, named)?;
    if grantable.is_empty() || grantable.len() < named.len() {
        cx.warn(incomplete_warning(granting, &object, &grantable));
    }

    let mut grants = object.effective_grants();
    for &GrantablePrivilege { privilege, grantor } in &grantable {
        for &grantee in grantees {
            let grant = Grant {
                grantee,
                grantor,
                privilege,
                is_grantable: granting.has_option,
            };
            if granting.is_revoked {
                revoke_grant(&mut grants, &grant);
            } else {
                add_grant(&mut grants, grant);
            }
        }
    }
    let kept = without_abandoned(&grants, object.owner);
    if kept.len() < grants.len() && !granting.cascades {
        return Err(SqlState::DEPENDENT_OBJECTS_STILL_EXIST
            .error("dependent privileges exist")
            .with_hint("Use CASCADE to revoke them too."));
    }
    if grantable.is_empty() {
        return Ok(());
    }
    object.grants = Some(kept);
    cx.stage(Change::Alter(object))
}

fn check_privileges_apply(object: &Object, named: &[Privilege]) -> Result<()> {
    for &privilege in named {
        if !object.privileges().contains(&privilege) {
            bail!(
                INVALID_GRANT_OPERATION,
                "invalid privilege type {} for {}",
                privilege_word(privilege),
                object.noun()
            );
        }
    }
    Ok(())
}

/// Gives those of the privileges that the user may pass on. It fails if the user has no rights on
/// the object at all.
fn grantable_privileges(
    cx: &mut StatementContext,
    object: &Object,
    named: &[Privilege],
) -> Result<Vec<GrantablePrivilege>> {
    let rights = cx.rights()?;
    if !rights.sees(object.id) {
        return Err(rights.refusal(object.id));
    }
    let requested = if named.is_empty() {
        object.privileges()
    } else {
        named
    };
    let mut grantable = Vec::new();
    for &privilege in requested {
        if let Some(grantor) = rights.grantor(privilege, object.id) {
            grantable.push(GrantablePrivilege { privilege, grantor });
        }
    }
    Ok(grantable)
}

/// Makes the warning for a statement that names more privileges than the user may pass on.
fn incomplete_warning(
    granting: &Granting,
    object: &Object,
    grantable: &[GrantablePrivilege],
) -> Error {
    let name = &object.name;
    let amount = if grantable.is_empty() {
        "no"
    } else {
        "not all"
    };
    if granting.is_revoked {
        let message = format!("{amount} privileges could be revoked for \"{name}\"");
        SqlState::PRIVILEGE_NOT_REVOKED.error(message)
    } else {
        let message = format!("{amount} privileges were granted for \"{name}\"");
        SqlState::PRIVILEGE_NOT_GRANTED.error(message)
    }
}

/// Whether two grants differ in nothing but the grant option.
fn is_same_grant(one: &Grant, other: &Grant) -> bool {
    one.grantee == other.grantee && one.grantor == other.grantor && one.privilege == other.privilege
}

/// Adds a grant, or adds its grant option to the one that is there.
pub(super) fn add_grant(grants: &mut Vec<Grant>, new: Grant) {
    match grants.iter_mut().find(|old| is_same_grant(old, &new)) {
        Some(old) => old.is_grantable |= new.is_grantable,
        None => grants.push(new),
    }
}

/// Removes a grant. If `revoked` has the grant option, then only that option is removed.
fn revoke_grant(grants: &mut Vec<Grant>, revoked: &Grant) {
    if !revoked.is_grantable {
        grants.retain(|grant| !is_same_grant(grant, revoked));
        return;
    }
    for grant in grants {
        if is_same_grant(grant, revoked) {
            grant.is_grantable = false;
        }
    }
}

/// Gives the grants that lead back to the owner through a chain of grant options. SQL calls the
/// others abandoned.
pub(super) fn without_abandoned(grants: &[Grant], owner: ObjectId) -> Vec<Grant> {
    // Each entry is a role, and a privilege that the role is known to be able to pass on.
    let mut grant_options = BTreeSet::new();
    for grant in grants {
        grant_options.insert((owner, grant.privilege));
    }
    loop {
        let mut kept = grants.to_vec();
        kept.retain(|grant| grant_options.contains(&(grant.grantor, grant.privilege)));
        let count_before = grant_options.len();
        for grant in &kept {
            if grant.is_grantable
                && let Some(grantee) = grant.grantee
            {
                grant_options.insert((grantee, grant.privilege));
            }
        }
        if grant_options.len() == count_before {
            return kept;
        }
    }
}
