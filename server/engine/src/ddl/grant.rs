//! Who owns an object, and who has privileges on it.

use std::collections::BTreeSet;

use covey_planner::rights::denied;
use covey_sql::ast::{Granted, Granting, Noun, ObjectName, RoleName};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::privileges::privilege_word;
use covey_storage::catalog::{Change, Grant, Object, ObjectKind, Privilege, Sequence};
use covey_storage::ids::ObjectId;
use itertools::Itertools;

use super::drop::drop_objects;
use super::role::{find_role, grant_roles};
use super::{check_creates_databases, find_object};
use crate::context::StatementContext;

/// Adds a grant, or strengthens the one that is there.
fn add(grants: &mut Vec<Grant>, new: Grant) {
    match grants.iter_mut().find(|old| {
        Grant {
            is_grantable: new.is_grantable,
            ..**old
        } == new
    }) {
        Some(old) => old.is_grantable |= new.is_grantable,
        None => grants.push(new),
    }
}

/// Those that lead back to the owner, through grants that may be passed on.
fn founded(grants: &[Grant], owner: ObjectId) -> Vec<Grant> {
    let mut grantors: BTreeSet<_> = grants
        .iter()
        .map(|grant| (Some(owner), grant.privilege))
        .collect();
    loop {
        let kept = grants
            .iter()
            .filter(|grant| grantors.contains(&(Some(grant.grantor), grant.privilege)))
            .copied()
            .collect_vec();
        let count = grantors.len();
        grantors.extend(
            kept.iter()
                .filter(|grant| grant.is_grantable)
                .map(|grant| (grant.grantee, grant.privilege)),
        );
        if grantors.len() == count {
            return kept;
        }
    }
}

pub(super) fn grant_or_revoke(cx: &mut StatementContext, granting: &Granting) -> Result<()> {
    if let Some(grantor) = &granting.grantor
        && find_role(cx, grantor)?.id != cx.rights()?.id()
    {
        match granting.granted {
            // Who granted a membership is not kept.
            Granted::Roles(_) => cx.rights()?.check_superuser("set grantor")?,
            Granted::Privileges { .. } => {
                bail!(FEATURE_NOT_SUPPORTED, "grantor must be current user")
            }
        }
    }
    let (privileges, noun, names, is_in_schemas) = match &granting.granted {
        Granted::Roles(roles) => return grant_roles(cx, granting, roles),
        Granted::Privileges {
            privileges,
            noun,
            names,
            is_in_schemas,
        } => (privileges, *noun, names, *is_in_schemas),
    };
    let grantee = |name| {
        (name != &RoleName::Public)
            .then(|| find_role(cx, name).map(|role| role.id))
            .transpose()
    };
    let grantees: Vec<_> = granting.grantees.iter().map(grantee).try_collect()?;
    if granting.has_option && !granting.is_revoked && grantees.contains(&None) {
        bail!(
            INVALID_GRANT_OPERATION,
            "grant options can only be granted to roles"
        );
    }
    for name in names {
        for object in granted_objects(cx, noun, name, is_in_schemas)? {
            grant_on(cx, object, granting, privileges, &grantees)?;
        }
    }
    Ok(())
}

fn granted_objects(
    cx: &mut StatementContext,
    noun: Noun,
    name: &ObjectName,
    is_in_schema: bool,
) -> Result<Vec<Object>> {
    let found = Vec::from_iter(find_object(
        cx,
        if is_in_schema { Noun::Schema } else { noun },
        name,
        false,
        true,
    )?);
    let catalog = cx.catalog()?;
    let held = (found
        .iter()
        .flat_map(|schema| catalog.objects().children(schema.id)))
    .filter(|object| matches!(object.kind, ObjectKind::Sequence(_)) == (noun == Noun::Sequence));
    Ok(if is_in_schema {
        held.map(|object| object.as_ref().clone()).collect()
    } else {
        found
    })
}

fn grant_on(
    cx: &mut StatementContext,
    object: Object,
    granting: &Granting,
    named: &[Privilege],
    grantees: &[Option<ObjectId>],
) -> Result<()> {
    if let Some(&odd) = named
        .iter()
        .find(|privilege| !object.privileges().contains(privilege))
    {
        bail!(
            INVALID_GRANT_OPERATION,
            "invalid privilege type {} for {}",
            privilege_word(odd),
            object.noun()
        );
    }
    let (rights, mut grants) = (cx.rights()?, object.effective_grants());
    let privileges = if named.is_empty() {
        object.privileges()
    } else {
        named
    };
    let allowed = privileges
        .iter()
        .filter_map(|&each| Some((each, rights.grantor(each, object.id)?)))
        .collect_vec();
    if !rights.sees(object.id) {
        return Err(rights.refusal(object.id));
    } else if allowed.len() < named.len().max(1) {
        let (state, verb) = match granting.is_revoked {
            true => (SqlState::PRIVILEGE_NOT_REVOKED, "could be revoked"),
            false => (SqlState::PRIVILEGE_NOT_GRANTED, "were granted"),
        };
        let some = if allowed.is_empty() { "no" } else { "not all" };
        cx.warn(state.error(format!("{some} privileges {verb} for \"{}\"", object.name)));
    }
    for (&(privilege, grantor), &grantee) in allowed.iter().cartesian_product(grantees) {
        let is_it = |grant: &Grant| {
            (grant.grantee, grant.grantor, grant.privilege) == (grantee, grantor, privilege)
        };
        match (granting.is_revoked, granting.has_option) {
            (false, is_grantable) => add(
                &mut grants,
                Grant {
                    grantee,
                    grantor,
                    privilege,
                    is_grantable,
                },
            ),
            (true, true) => grants
                .iter_mut()
                .filter(|grant| is_it(grant))
                .for_each(|grant| grant.is_grantable = false),
            (true, false) => grants.retain(|grant| !is_it(grant)),
        }
    }
    let kept = founded(&grants, object.owner);
    if kept.len() < grants.len() && !granting.cascades {
        let error = SqlState::DEPENDENT_OBJECTS_STILL_EXIST.error("dependent privileges exist");
        return Err(error.with_hint("Use CASCADE to revoke them too."));
    }
    if allowed.is_empty() {
        Ok(())
    } else {
        cx.stage(Change::Alter(Object {
            grants: Some(kept),
            ..object
        }))
    }
}

/// No name means the current user.
pub(super) fn new_owner(cx: &mut StatementContext, name: Option<&RoleName>) -> Result<ObjectId> {
    let role = find_role(cx, name.unwrap_or(&RoleName::Current))?;
    match cx.rights()?.may_become(role.id) {
        true => Ok(role.id),
        false => Err(denied(format!("must be member of role \"{}\"", role.name))),
    }
}

/// A table's sequences go with it.
pub(super) fn set_owner(cx: &mut StatementContext, object: Object, name: &RoleName) -> Result<()> {
    let (owner, rights, catalog) = (new_owner(cx, Some(name))?, cx.rights()?, cx.catalog()?);
    match object.kind {
        _ if owner == object.owner => return Ok(()),
        ObjectKind::Sequence(Sequence { owner: Some(_), .. }) => {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot change owner of sequence \"{}\", which a table owns",
                object.name
            )
        }
        _ if rights.is_superuser() => {}
        ObjectKind::Database => check_creates_databases(cx)?,
        ObjectKind::Schema { .. } => rights.check(&[Privilege::Create], object.parent)?,
        _ => rights
            .of(Some(owner))
            .check(&[Privilege::Create], object.parent)?,
    }
    let sequences = catalog
        .objects()
        .sequences_of(object.id)
        .map(|(_, sequence)| sequence.as_ref().clone());
    sequences
        .chain([object])
        .try_for_each(|object| hand_over(cx, object, owner))
}

fn hand_over(cx: &mut StatementContext, object: Object, owner: ObjectId) -> Result<()> {
    let heir = |role| if role == object.owner { owner } else { role };
    let grants = object.grants.as_ref().map(|old| {
        let mut grants = Vec::new();
        old.iter().for_each(|&old| {
            add(
                &mut grants,
                Grant {
                    grantee: old.grantee.map(heir),
                    grantor: heir(old.grantor),
                    ..old
                },
            )
        });
        grants
    });
    cx.stage(Change::Alter(Object {
        owner,
        grants,
        ..object
    }))
}

/// The ids of the roles, and the databases and the objects of this one that they have anything to do with.
fn tied_to(cx: &mut StatementContext, roles: &[RoleName]) -> Result<(Vec<ObjectId>, Vec<Object>)> {
    let roles: Vec<_> = roles
        .iter()
        .map(|role| find_role(cx, role).map(|role| role.id))
        .try_collect()?;
    let (rights, catalog) = (cx.rights()?, cx.catalog()?);
    if roles
        .iter()
        .any(|&role| role == ObjectId::SUPERUSER || !rights.acts_as(role))
    {
        return Err(denied(
            "permission denied to drop or reassign the role's objects",
        ));
    }
    let here = catalog.objects().subtree(cx.home().database);
    let is_tied = |object: &Object| {
        (here.contains(&object.id)
            || matches!(object.kind, ObjectKind::Database | ObjectKind::Pool(_)))
            && object.roles().any(|role| roles.contains(&role))
    };
    let objects = catalog
        .objects()
        .all()
        .filter(|object| is_tied(object))
        .map(|object| object.as_ref().clone())
        .collect();
    Ok((roles, objects))
}

pub(super) fn reassign(
    cx: &mut StatementContext,
    roles: &[RoleName],
    heir: &RoleName,
) -> Result<()> {
    let ((roles, objects), heir) = (tied_to(cx, roles)?, new_owner(cx, Some(heir))?);
    objects
        .into_iter()
        .filter(|object| roles.contains(&object.owner))
        .try_for_each(|object| hand_over(cx, object, heir))
}

pub(super) fn drop_owned(
    cx: &mut StatementContext,
    roles: &[RoleName],
    cascades: bool,
) -> Result<()> {
    let (roles, objects) = tied_to(cx, roles)?;
    let (owned, granted): (Vec<_>, Vec<_>) = objects
        .into_iter()
        .partition(|object| roles.contains(&object.owner));
    for object in granted {
        let mut grants = object.effective_grants();
        grants.retain(|grant| {
            grant
                .grantee
                .is_none_or(|grantee| !roles.contains(&grantee))
        });
        cx.stage(Change::Alter(Object {
            grants: Some(founded(&grants, object.owner)),
            ..object
        }))?;
    }
    drop_objects(
        cx,
        owned
            .iter()
            .filter(|object| object.kind != ObjectKind::Database)
            .map(|object| object.id)
            .collect(),
        cascades,
    )
}
