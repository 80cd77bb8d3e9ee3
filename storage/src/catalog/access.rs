//! Roles, and what they have been granted. The rules that use these are the planner's.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Object, ObjectKind};
use crate::ids::ObjectId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub is_superuser: bool,
    /// If so, it needs `SET ROLE` to use the privileges of the roles that it is a member of.
    pub inherits_nothing: bool,
    pub creates_roles: bool,
    pub creates_databases: bool,
    pub logs_in: bool,
    /// On each node.
    pub connection_limit: Option<u32>,
    pub password: Option<Password>,
    pub valid_until_micros: Option<i64>,
    /// Each with whether it may add and remove other members.
    pub member_of: BTreeMap<ObjectId, bool>,
    /// Its sessions start with these.
    pub settings: BTreeMap<String, String>,
    /// `None` for the general one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource_pool: Option<ObjectId>,
}

/// What SCRAM-SHA-256 keeps of one.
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

/// In the order in which PostgreSQL lists them.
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
    /// `None` for everyone.
    pub grantee: Option<ObjectId>,
    pub grantor: ObjectId,
    pub privilege: Privilege,
    pub is_grantable: bool,
}

/// The roles that every database has.
impl ObjectId {
    pub const SUPERUSER: Self = Self(5);
    /// Its one member is the owner of the session's database.
    pub const DATABASE_OWNER: Self = Self(6);
    pub const READ_ALL_DATA: Self = Self(7);
    pub const WRITE_ALL_DATA: Self = Self(8);
    pub const READ_ALL_STATS: Self = Self(9);
    pub const SIGNAL_BACKEND: Self = Self(10);
    pub const READ_SERVER_FILES: Self = Self(11);
    pub const WRITE_SERVER_FILES: Self = Self(12);
}

pub const SUPERUSER: &str = "dbadmin";

/// With PostgreSQL's OIDs.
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
        let (is_superuser, creates_roles, creates_databases, logs_in) = (true, true, true, true);
        let role = Role {
            is_superuser,
            creates_roles,
            creates_databases,
            logs_in,
            password,
            ..Role::default()
        };
        Self {
            oid: 10,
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

    /// Those that can be granted on it.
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

    pub(super) fn grant_by_owner(&self, grantee: Option<ObjectId>, privilege: Privilege) -> Grant {
        Grant {
            grantee,
            grantor: self.owner,
            privilege,
            is_grantable: false,
        }
    }

    /// Its grants, or else the default: all to the owner, and the use of a database to everyone.
    pub fn effective_grants(&self) -> Vec<Grant> {
        self.grants.clone().unwrap_or_else(|| {
            let open = [Privilege::Temporary, Privilege::Connect]
                .into_iter()
                .filter(|_| self.kind == ObjectKind::Database);
            let own = self
                .privileges()
                .iter()
                .map(|&privilege| self.grant_by_owner(Some(self.owner), privilege));
            open.map(|privilege| self.grant_by_owner(None, privilege))
                .chain(own)
                .collect()
        })
    }

    /// The roles that cannot be dropped while it is as it is.
    pub fn roles(&self) -> impl Iterator<Item = ObjectId> {
        let granted = self
            .grants
            .iter()
            .flatten()
            .flat_map(|grant| grant.grantee.into_iter().chain([grant.grantor]));
        granted
            .chain(
                self.role()
                    .into_iter()
                    .flat_map(|role| role.member_of.keys().copied()),
            )
            .chain([self.owner])
    }
}
