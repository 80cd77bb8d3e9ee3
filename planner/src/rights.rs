//! Decides what one role may do: its attributes, its memberships and its privileges on objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::{Object, ObjectKind, Objects, Privilege, Role};
use covey_storage::ids::ObjectId;

/// Rights are judged by the catalog's objects at three moments, since a revoke holds at once,
/// however old a transaction's snapshot is.
#[derive(Clone)]
pub struct Versions {
    pub snapshot: Objects,
    /// The transaction sees these objects, which are the snapshot with its own changes.
    pub seen: Objects,
    pub newest: Objects,
}

impl Versions {
    /// Makes the versions for work outside any transaction.
    pub fn only(newest: &Objects) -> Self {
        Self {
            snapshot: newest.clone(),
            seen: newest.clone(),
            newest: newest.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Rights {
    versions: Versions,
    database: ObjectId,
    /// With no role, these are the rights that are granted to everyone.
    role: Option<Arc<Object>>,
    /// The role has the privileges of these roles, among which is itself.
    inherited_roles: BTreeSet<ObjectId>,
}

/// These are the rights of a session's two users, which differ after `SET ROLE`.
pub struct Users {
    pub session: Rights,
    pub current: Rights,
}

/// This says which of a role's memberships count.
#[derive(Clone, Copy, PartialEq)]
enum Memberships {
    All,
    /// Those of a role that is `NOINHERIT` are not followed.
    Inherited,
}

pub fn denied(message: impl Into<String>) -> Error {
    SqlState::INSUFFICIENT_PRIVILEGE.error(message)
}

pub fn is_predefined(role: &str) -> bool {
    role.starts_with("pg_")
}

pub fn no_such_role(name: &str) -> Error {
    SqlState::UNDEFINED_OBJECT.error(format!("role \"{name}\" does not exist"))
}

impl Rights {
    pub fn new(versions: Versions, database: ObjectId, role: Option<ObjectId>) -> Self {
        let mut rights = Self {
            versions,
            database,
            role: None,
            inherited_roles: BTreeSet::new(),
        };
        rights.role = role.and_then(|role| rights.current(role)).cloned();
        rights.inherited_roles = rights.reachable_roles(Memberships::Inherited);
        rights
    }

    /// Gives the rights of another role, in the same transaction.
    pub fn for_role(&self, role: Option<ObjectId>) -> Self {
        Self::new(self.versions.clone(), self.database, role)
    }

    /// Finds the version of an object that decides rights. That is the newest, unless the
    /// transaction has changed the object and no other has since its snapshot.
    fn current(&self, id: ObjectId) -> Option<&Arc<Object>> {
        let seen = self.versions.seen.get(id);
        let Some(newest) = self.versions.newest.get(id) else {
            return seen;
        };
        if let Some(seen) = seen
            && let Some(in_snapshot) = self.versions.snapshot.get(id)
            && in_snapshot.revision == newest.revision
            && seen.revision > newest.revision
        {
            return Some(seen);
        }
        Some(newest)
    }

    fn current_role(&self, id: ObjectId) -> Option<&Role> {
        self.current(id)?.role()
    }

    /// Finds the role itself, and each that it is a member of, directly or through others.
    fn reachable_roles(&self, memberships: Memberships) -> BTreeSet<ObjectId> {
        let mut found = BTreeSet::new();
        let Some(start) = &self.role else {
            return found;
        };
        let database_owner = self.current(self.database).map(|database| database.owner);
        let mut pending = vec![start.id];
        while let Some(id) = pending.pop() {
            let Some(role) = self.current_role(id) else {
                continue;
            };
            let is_new = found.insert(id);
            let stops_here = memberships == Memberships::Inherited && role.inherits_nothing;
            if !is_new || stops_here {
                continue;
            }
            pending.extend(role.member_of.keys());
            if database_owner == Some(id) {
                pending.push(ObjectId::DATABASE_OWNER);
            }
        }
        found
    }

    pub fn id(&self) -> ObjectId {
        self.role.as_ref().map_or(ObjectId::ROOT, |role| role.id)
    }

    pub fn name(&self) -> &str {
        self.role.as_ref().map_or("public", |role| &role.name)
    }

    fn attributes(&self) -> Option<&Role> {
        self.role.as_ref()?.role()
    }

    /// Says whether the role has an attribute. Attributes are not inherited, and a superuser has
    /// them all.
    pub fn has(&self, attribute: impl Fn(&Role) -> bool) -> bool {
        self.is_superuser() || self.attributes().is_some_and(attribute)
    }

    pub fn is_superuser(&self) -> bool {
        self.attributes().is_some_and(|role| role.is_superuser)
    }

    pub fn check_superuser(&self, action: &str) -> Result<()> {
        if self.is_superuser() {
            return Ok(());
        }
        Err(denied(format!("must be superuser to {action}")))
    }

    /// Says whether the role has the privileges of another, with no `SET ROLE`.
    pub fn acts_as(&self, role: ObjectId) -> bool {
        self.inherited_roles.contains(&role) || self.is_superuser()
    }

    pub fn may_become(&self, role: ObjectId) -> bool {
        self.is_superuser() || self.is_member_of(role)
    }

    /// Says whether the role is a member of another. Being a superuser does not count.
    pub fn is_member_of(&self, role: ObjectId) -> bool {
        self.reachable_roles(Memberships::All).contains(&role)
    }

    /// Says whether the role is, or can become, a superuser or a predefined role other than the
    /// database's owner.
    pub fn is_privileged(&self) -> bool {
        let is_superuser = |object: &Object| object.role().is_some_and(|role| role.is_superuser);
        self.reachable_roles(Memberships::All)
            .into_iter()
            .filter(|&id| id != ObjectId::DATABASE_OWNER)
            .filter_map(|id| self.current(id))
            .any(|object| is_predefined(&object.name) || is_superuser(object))
    }

    /// Says whether the role may grant membership in another.
    pub fn is_admin_of(&self, role: ObjectId) -> bool {
        if self.is_superuser() {
            return true;
        }
        let has_admin_option = |member: &Role| member.member_of.get(&role) == Some(&true);
        self.reachable_roles(Memberships::All)
            .into_iter()
            .filter_map(|id| self.current_role(id))
            .any(has_admin_option)
    }

    pub fn owns(&self, object: ObjectId) -> bool {
        self.current(object)
            .is_some_and(|object| self.acts_as(object.owner))
    }

    pub fn check_owner(&self, object: &Object) -> Result<()> {
        if self.owns(object.id) {
            return Ok(());
        }
        let message = format!("must be owner of {} {}", object.noun(), object.name);
        Err(denied(message))
    }

    /// Says whether the role has a privilege on an object.
    pub fn has_privilege(&self, privilege: Privilege, object: ObjectId) -> bool {
        if self.is_superuser() {
            return true;
        }
        let Some(object) = self.current(object) else {
            return false;
        };
        self.has_by_predefined_role(privilege, object) || self.has_by_grant(privilege, object)
    }

    fn has_by_predefined_role(&self, privilege: Privilege, object: &Object) -> bool {
        let reads_all = self.acts_as(ObjectId::READ_ALL_DATA);
        let writes_all = self.acts_as(ObjectId::WRITE_ALL_DATA);
        let is_schema = matches!(object.kind, ObjectKind::Schema { .. });
        match privilege {
            Privilege::Select => reads_all,
            Privilege::Insert | Privilege::Update | Privilege::Delete => writes_all,
            Privilege::Usage => is_schema && (reads_all || writes_all),
            _ => false,
        }
    }

    /// A grant with no grantee is to everyone.
    fn has_by_grant(&self, privilege: Privilege, object: &Object) -> bool {
        object.effective_grants().iter().any(|grant| {
            grant.privilege == privilege && grant.grantee.is_none_or(|role| self.acts_as(role))
        })
    }

    fn has_any(&self, privileges: &[Privilege], object: ObjectId) -> bool {
        privileges
            .iter()
            .any(|&privilege| self.has_privilege(privilege, object))
    }

    /// Says whether the role owns an object, or has any privilege on it.
    pub fn sees(&self, id: ObjectId) -> bool {
        self.current(id).is_some_and(|object| {
            self.acts_as(object.owner) || self.has_any(object.privileges(), id)
        })
    }

    /// Checks that the role has at least one of the privileges on an object.
    pub fn check(&self, privileges: &[Privilege], object: ObjectId) -> Result<()> {
        if self.has_any(privileges, object) {
            return Ok(());
        }
        Err(self.refusal(object))
    }

    /// Makes the error for a privilege that the role lacks on an object.
    pub fn refusal(&self, object: ObjectId) -> Error {
        let Some(object) = self.current(object) else {
            return denied("permission denied");
        };
        let message = format!("permission denied for {} {}", object.noun(), object.name);
        denied(message)
    }

    /// Finds the role in whose name this one may grant a privilege: the object's owner, or else a
    /// role that has the privilege with the grant option.
    pub fn grantor(&self, privilege: Privilege, object: ObjectId) -> Option<ObjectId> {
        let object = self.current(object)?;
        if self.acts_as(object.owner) {
            return Some(object.owner);
        }
        object
            .grants
            .as_ref()?
            .iter()
            .filter(|grant| grant.privilege == privilege && grant.is_grantable)
            .filter_map(|grant| grant.grantee)
            .find(|&role| self.acts_as(role))
    }
}
