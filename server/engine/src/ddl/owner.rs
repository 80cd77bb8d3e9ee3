//! Who owns an object: `OWNER TO`, `REASSIGN OWNED` and `DROP OWNED`.

use std::collections::BTreeSet;

use covey_planner::rights::denied;
use covey_sql::ast::RoleName;
use covey_sql::error::{Result, bail};
use covey_storage::catalog::{Change, Grant, Object, ObjectKind, Privilege};
use covey_storage::ids::ObjectId;

use super::database::check_creates_databases;
use super::drop::{DropBehavior, drop_objects};
use super::grant::{add_grant, without_abandoned};
use super::role::find_role;
use super::sequence::{is_owned_sequence, with_owned_sequences};
use crate::context::StatementContext;

/// Finds the role that is to own an object, which the user must be able to become. No name means
/// the current user.
pub(super) fn resolve_owner(
    cx: &mut StatementContext,
    name: Option<&RoleName>,
) -> Result<ObjectId> {
    let role = find_role(cx, name.unwrap_or(&RoleName::Current))?;
    if !cx.rights()?.may_become(role.id) {
        return Err(denied(format!("must be member of role \"{}\"", role.name)));
    }
    Ok(role.id)
}

/// Runs `OWNER TO`. A table's sequences go with it.
pub(super) fn set_owner(cx: &mut StatementContext, object: Object, name: &RoleName) -> Result<()> {
    let new_owner = resolve_owner(cx, Some(name))?;
    if new_owner == object.owner {
        return Ok(());
    }
    if is_owned_sequence(&object) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot change owner of sequence \"{}\", which a table owns",
            object.name
        );
    }
    check_may_transfer(cx, &object, new_owner)?;
    for object in with_owned_sequences(cx, object)? {
        transfer_ownership(cx, object, new_owner)?;
    }
    Ok(())
}

/// Checks for the right to create such an object. The user needs it for a database or a schema,
/// and the new owner for a relation.
fn check_may_transfer(
    cx: &mut StatementContext,
    object: &Object,
    new_owner: ObjectId,
) -> Result<()> {
    let rights = cx.rights()?;
    if rights.is_superuser() {
        return Ok(());
    }
    match object.kind {
        ObjectKind::Database => check_creates_databases(cx),
        ObjectKind::Schema { .. } => rights.check(&[Privilege::Create], object.parent),
        _ => {
            let owner_rights = rights.for_role(Some(new_owner));
            owner_rights.check(&[Privilege::Create], object.parent)
        }
    }
}

/// Stages an object with a new owner, which also stands in for the old one in the object's grants.
fn transfer_ownership(
    cx: &mut StatementContext,
    mut object: Object,
    new_owner: ObjectId,
) -> Result<()> {
    let old_owner = object.owner;
    let replace = |role| if role == old_owner { new_owner } else { role };
    if let Some(grants) = &mut object.grants {
        for old in std::mem::take(grants) {
            let new = Grant {
                grantee: old.grantee.map(replace),
                grantor: replace(old.grantor),
                ..old
            };
            add_grant(grants, new);
        }
    }
    object.owner = new_owner;
    cx.stage(Change::Alter(object))
}

pub(super) fn reassign_owned(
    cx: &mut StatementContext,
    role_names: &[RoleName],
    new_owner: &RoleName,
) -> Result<()> {
    let roles = resolve_old_owners(cx, role_names)?;
    let objects = objects_referring_to(cx, &roles)?;
    let new_owner = resolve_owner(cx, Some(new_owner))?;
    for object in objects {
        if roles.contains(&object.owner) {
            transfer_ownership(cx, object, new_owner)?;
        }
    }
    Ok(())
}

/// Drops what the roles own, other than databases, and revokes their privileges on the rest.
pub(super) fn drop_owned(
    cx: &mut StatementContext,
    role_names: &[RoleName],
    behavior: DropBehavior,
) -> Result<()> {
    let roles = resolve_old_owners(cx, role_names)?;
    let mut owned = BTreeSet::new();
    for object in objects_referring_to(cx, &roles)? {
        if !roles.contains(&object.owner) {
            revoke_all(cx, object, &roles)?;
        } else if object.kind != ObjectKind::Database {
            owned.insert(object.id);
        }
    }
    drop_objects(cx, owned, behavior)
}

/// Revokes the roles' privileges on an object, and those that they have passed on.
fn revoke_all(cx: &mut StatementContext, mut object: Object, roles: &[ObjectId]) -> Result<()> {
    let mut grants = object.effective_grants();
    for &role in roles {
        grants.retain(|grant| grant.grantee != Some(role));
    }
    object.grants = Some(without_abandoned(&grants, object.owner));
    cx.stage(Change::Alter(object))
}

/// Finds the roles of `OWNED BY`, and checks that the user may dispose of their objects.
fn resolve_old_owners(cx: &mut StatementContext, names: &[RoleName]) -> Result<Vec<ObjectId>> {
    let mut roles = Vec::new();
    for name in names {
        roles.push(find_role(cx, name)?.id);
    }
    let rights = cx.rights()?;
    for &role in &roles {
        if role == ObjectId::SUPERUSER || !rights.acts_as(role) {
            return Err(denied(
                "permission denied to drop or reassign the role's objects",
            ));
        }
    }
    Ok(roles)
}

/// Gives the databases, the pools and the objects of this database whose owner or grants name one
/// of the roles.
fn objects_referring_to(cx: &mut StatementContext, roles: &[ObjectId]) -> Result<Vec<Object>> {
    let catalog = cx.catalog()?;
    let in_database = catalog.objects().subtree(cx.home().database);
    let mut objects = Vec::new();
    for object in catalog.objects().all() {
        let is_shared = matches!(object.kind, ObjectKind::Database | ObjectKind::Pool(_));
        let is_in_scope = is_shared || in_database.contains(&object.id);
        if is_in_scope && object.roles().any(|role| roles.contains(&role)) {
            objects.push(Object::clone(object));
        }
    }
    Ok(objects)
}
