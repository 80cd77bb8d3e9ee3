//! Roles, and what they have been granted. The planner enforces the rules that use them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Object, ObjectKind};
use crate::ids::ObjectId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub is_superuser: bool,
    /// Whether the role needs `SET ROLE` to use the privileges of the roles that it is a member of.
    pub inherits_nothing: bool,
    pub creates_roles: bool,
    pub creates_databases: bool,
    pub logs_in: bool,
    /// How many sessions the role may have on each node.
    pub connection_limit: Option<u32>,
    pub password: Option<Password>,
    pub valid_until_micros: Option<i64>,
    /// The roles that this role is a member of, each with whether it may add and remove other
    /// members.
    pub member_of: BTreeMap<ObjectId, bool>,
    /// The settings with which the role's sessions start.
    pub settings: BTreeMap<String, String>,
    /// The pool in which the role's statements run, or `None` for the general pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_pool: Option<ObjectId>,
}

/// What SCRAM-SHA-256 keeps of a password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Password {
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub stored_key: [u8; 32],
    pub server_key: [u8; 32],
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password")
    }
}

/// A right on an object. The variants are in the order in which PostgreSQL lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Privilege {
    Insert,
    Select,
    Update,
    Delete,
    Truncate,
    References,
    Trigger,
    Usage,
    Create,
    Temporary,
    Connect,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// The role that has the privilege, or `None` for everyone.
    pub grantee: Option<ObjectId>,
    pub grantor: ObjectId,
    pub privilege: Privilege,
    pub is_grantable: bool,
}

/// The roles that every database has.
impl ObjectId {
    pub const SUPERUSER: Self = Self(5);
    /// The role whose one member is the owner of the session's database.
    pub const DATABASE_OWNER: Self = Self(6);
    pub const READ_ALL_DATA: Self = Self(7);
    pub const WRITE_ALL_DATA: Self = Self(8);
    pub const READ_ALL_STATS: Self = Self(9);
    pub const SIGNAL_BACKEND: Self = Self(10);
    pub const READ_SERVER_FILES: Self = Self(11);
    pub const WRITE_SERVER_FILES: Self = Self(12);
}

pub const SUPERUSER: &str = "dbadmin";
/// The OID that PostgreSQL gives its first superuser.
const SUPERUSER_OID: u32 = 10;

/// The id, OID and name of each of PostgreSQL's predefined roles that covey has.
pub(super) const PREDEFINED_ROLES: [(ObjectId, u32, &str); 7] = [
    (ObjectId::DATABASE_OWNER, 6171, "pg_database_owner"),
    (ObjectId::READ_ALL_DATA, 6181, "pg_read_all_data"),
    (ObjectId::WRITE_ALL_DATA, 6182, "pg_write_all_data"),
    (ObjectId::READ_ALL_STATS, 3375, "pg_read_all_stats"),
    (ObjectId::SIGNAL_BACKEND, 4200, "pg_signal_backend"),
    (ObjectId::READ_SERVER_FILES, 4569, "pg_read_server_files"),
    (ObjectId::WRITE_SERVER_FILES, 4570, "pg_write_server_files"),
];

impl Object {
    pub fn new_role(id: ObjectId, name: String, role: Role) -> Self {
        Self::new(
            id,
            ObjectId::ROLES,
            name,
            ObjectKind::Role(role),
            ObjectId::SUPERUSER,
        )
    }

    pub fn superuser(password: Option<Password>) -> Self {
        let role = Role {
            is_superuser: true,
            creates_roles: true,
            creates_databases: true,
            logs_in: true,
            password,
            ..Role::default()
        };
        Self {
            oid: SUPERUSER_OID,
            ..Self::new_role(ObjectId::SUPERUSER, SUPERUSER.into(), role)
        }
    }

    pub fn role(&self) -> Option<&Role> {
        if let ObjectKind::Role(role) = &self.kind {
            Some(role)
        } else {
            None
        }
    }

    /// The privileges that can be granted on the object.
    pub fn privileges(&self) -> &'static [Privilege] {
        use Privilege::*;
        match self.kind {
            ObjectKind::Database => &[Create, Temporary, Connect],
            ObjectKind::Schema { .. } => &[Usage, Create],
            ObjectKind::Table(_) | ObjectKind::View(_) => &[
                Insert, Select, Update, Delete, Truncate, References, Trigger,
            ],
            ObjectKind::Sequence(_) => &[Select, Update, Usage],
            ObjectKind::Pool(_) => &[Usage],
            ObjectKind::Role(_) => &[],
        }
    }

    fn grant_by_owner(&self, grantee: Option<ObjectId>, privilege: Privilege) -> Grant {
        Grant {
            grantee,
            grantor: self.owner,
            privilege,
            is_grantable: false,
        }
    }

    /// The object's grants. Until the first `GRANT` or `REVOKE`, its owner has every privilege, and
    /// everyone may use a database.
    pub fn effective_grants(&self) -> Vec<Grant> {
        if let Some(grants) = &self.grants {
            return grants.clone();
        }
        let mut grants = Vec::new();
        if self.kind == ObjectKind::Database {
            grants.push(self.grant_by_owner(None, Privilege::Temporary));
            grants.push(self.grant_by_owner(None, Privilege::Connect));
        }
        for &privilege in self.privileges() {
            grants.push(self.grant_by_owner(Some(self.owner), privilege));
        }
        grants
    }

    pub(super) fn grant_usage_to_everyone(&mut self) {
        let mut grants = self.effective_grants();
        grants.push(self.grant_by_owner(None, Privilege::Usage));
        self.grants = Some(grants);
    }

    /// The roles that the object refers to, which therefore cannot be dropped.
    pub fn roles(&self) -> impl Iterator<Item = ObjectId> {
        let mut roles = Vec::new();
        for grant in self.grants.as_deref().unwrap_or_default() {
            if let Some(grantee) = grant.grantee {
                roles.push(grantee);
            }
            roles.push(grant.grantor);
        }
        if let Some(role) = self.role() {
            roles.extend(role.member_of.keys());
        }
        roles.push(self.owner);
        roles.into_iter()
    }
}
