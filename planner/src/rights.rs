//! What one role may do.

use std::collections::BTreeSet;
use std::sync::Arc;

use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::{Object, ObjectKind, Objects, Privilege, Role};
use covey_storage::ids::ObjectId;

/// The objects at three moments. A revoke holds at once, however old a snapshot is.
#[derive(Clone)]
pub struct Versions {
    pub snapshot: Objects,
    /// The snapshot, with the transaction's own changes.
    pub seen: Objects,
    pub newest: Objects,
}

impl Versions {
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
    /// `None` for one that has only what is granted to everyone.
    role: Option<Arc<Object>>,
    /// The roles whose privileges it has.
    held: BTreeSet<ObjectId>,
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
            held: BTreeSet::new(),
        };
        rights.role = role.and_then(|role| rights.current(role)).cloned();
        rights.held = rights.memberships(true);
        rights
    }

    /// Those of another role.
    pub fn of(&self, role: Option<ObjectId>) -> Self {
        Self::new(self.versions.clone(), self.database, role)
    }

    /// With the transaction's own change to it, unless another's has overtaken that.
    fn current(&self, id: ObjectId) -> Option<&Arc<Object>> {
        let Versions {
            snapshot,
            seen,
            newest,
        } = &self.versions;
        let Some(newest) = newest.get(id) else {
            return seen.get(id);
        };
        let is_overtaken = snapshot
            .get(id)
            .is_none_or(|old| old.revision != newest.revision);
        seen.get(id)
            .filter(|own| !is_overtaken && own.revision > newest.revision)
            .or(Some(newest))
    }

    fn memberships(&self, must_inherit: bool) -> BTreeSet<ObjectId> {
        let database_owner = self.current(self.database).map(|database| database.owner);
        let (mut found, mut waiting) = (
            BTreeSet::new(),
            Vec::from_iter(self.role.iter().map(|role| role.id)),
        );
        while let Some(id) = waiting.pop() {
            let role = self.current(id).and_then(|role| role.role());
            if let Some(role) =
                role.filter(|role| found.insert(id) && !(must_inherit && role.inherits_nothing))
            {
                waiting.extend(role.member_of.keys());
                waiting.extend((database_owner == Some(id)).then_some(ObjectId::DATABASE_OWNER));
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

    /// Attributes are not inherited, and a superuser has them all.
    pub fn has(&self, attribute: impl Fn(&Role) -> bool) -> bool {
        self.role
            .iter()
            .filter_map(|role| role.role())
            .any(|role| role.is_superuser || attribute(role))
    }

    pub fn is_superuser(&self) -> bool {
        self.has(|_| false)
    }

    pub fn check_superuser(&self, action: &str) -> Result<()> {
        if self.is_superuser() {
            Ok(())
        } else {
            Err(denied(format!("must be superuser to {action}")))
        }
    }

    pub fn acts_as(&self, role: ObjectId) -> bool {
        self.held.contains(&role) || self.is_superuser()
    }

    pub fn may_become(&self, role: ObjectId) -> bool {
        self.is_superuser() || self.is_member_of(role)
    }

    /// Being a superuser does not count.
    pub fn is_member_of(&self, role: ObjectId) -> bool {
        self.memberships(false).contains(&role)
    }

    /// Whether it is, or can become, a superuser or a predefined role.
    pub fn is_privileged(&self) -> bool {
        let own = self
            .memberships(false)
            .into_iter()
            .filter(|&id| id != ObjectId::DATABASE_OWNER);
        own.filter_map(|id| self.current(id)).any(|role| {
            is_predefined(&role.name) || role.role().is_some_and(|role| role.is_superuser)
        })
    }

    pub fn is_admin_of(&self, role: ObjectId) -> bool {
        let own = self
            .memberships(false)
            .into_iter()
            .filter_map(|id| self.current(id)?.role())
            .collect::<Vec<_>>();
        self.is_superuser()
            || own
                .iter()
                .any(|own| own.member_of.get(&role) == Some(&true))
    }

    pub fn owns(&self, object: ObjectId) -> bool {
        self.current(object)
            .is_some_and(|object| self.acts_as(object.owner))
    }

    pub fn check_owner(&self, object: &Object) -> Result<()> {
        match self.owns(object.id) {
            true => Ok(()),
            false => Err(denied(format!(
                "must be owner of {} {}",
                object.noun(),
                object.name
            ))),
        }
    }

    pub fn may(&self, privilege: Privilege, object: ObjectId) -> bool {
        let Some(object) = self.current(object).filter(|_| !self.is_superuser()) else {
            return self.is_superuser();
        };
        let (reads, writes) = (
            self.acts_as(ObjectId::READ_ALL_DATA),
            self.acts_as(ObjectId::WRITE_ALL_DATA),
        );
        let is_implied = match privilege {
            Privilege::Select => reads,
            Privilege::Insert | Privilege::Update | Privilege::Delete => writes,
            Privilege::Usage => {
                (reads || writes) && matches!(object.kind, ObjectKind::Schema { .. })
            }
            _ => false,
        };
        is_implied
            || (object.effective_grants().iter()).any(|grant| {
                grant.privilege == privilege && grant.grantee.is_none_or(|role| self.acts_as(role))
            })
    }

    /// Whether it owns the object, or has any privilege on it.
    pub fn sees(&self, object: ObjectId) -> bool {
        let privileges = self
            .current(object)
            .map_or(&[][..], |object| object.privileges());
        self.owns(object)
            || privileges
                .iter()
                .any(|&privilege| self.may(privilege, object))
    }

    /// Any one of the privileges will do.
    pub fn check(&self, privileges: &[Privilege], object: ObjectId) -> Result<()> {
        if privileges
            .iter()
            .any(|&privilege| self.may(privilege, object))
        {
            Ok(())
        } else {
            Err(self.refusal(object))
        }
    }

    pub fn refusal(&self, object: ObjectId) -> Error {
        let named = self
            .current(object)
            .map(|object| format!(" for {} {}", object.noun(), object.name));
        denied(format!("permission denied{}", named.unwrap_or_default()))
    }

    /// The role in whose name it may grant this.
    pub fn grantor(&self, privilege: Privilege, object: ObjectId) -> Option<ObjectId> {
        let object = self.current(object)?;
        let passed_on = object
            .grants
            .iter()
            .flatten()
            .filter(|grant| grant.privilege == privilege && grant.is_grantable);
        [object.owner]
            .into_iter()
            .chain(passed_on.filter_map(|grant| grant.grantee))
            .find(|&role| self.acts_as(role))
    }
}
