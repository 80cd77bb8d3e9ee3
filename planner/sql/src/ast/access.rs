//! Roles, their privileges, and the resource pools that they use.

use covey_storage::catalog::{Amount, Privilege};

use super::{Noun, ObjectName};

#[derive(Clone, Debug, PartialEq)]
pub enum RoleName {
    Named(String),
    Current,
    Session,
    Public,
}

#[derive(Debug)]
pub enum RoleOption {
    Superuser(bool),
    Inherit(bool),
    CreateRole(bool),
    CreateDatabase(bool),
    Login(bool),
    ConnectionLimit(Option<u32>),
    Password(Option<String>),
    ValidUntil(String),
    ResourcePool(String),
    MemberOf(Vec<RoleName>),
    Members {
        roles: Vec<RoleName>,
        are_admins: bool,
    },
    Rename(String),
    /// No name means all settings, and no value the default.
    Setting(Option<String>, Option<String>),
}

/// `GRANT` or `REVOKE`.
#[derive(Debug)]
pub struct Granting {
    pub is_revoked: bool,
    pub granted: Granted,
    pub grantees: Vec<RoleName>,
    pub grantor: Option<RoleName>,
    /// Whether the right to pass it on is granted too, or is all that is revoked.
    pub has_option: bool,
    pub cascades: bool,
}

#[derive(Debug)]
pub enum Granted {
    Roles(Vec<String>),
    Privileges {
        /// No privileges means all of them.
        privileges: Vec<Privilege>,
        noun: Noun,
        names: Vec<ObjectName>,
        /// Whether the names are of the schemas that hold the objects.
        is_in_schemas: bool,
    },
}

/// The outer `None` is `DEFAULT`. An inner one is `NONE` or `AUTO`.
#[derive(Debug)]
pub enum PoolOption {
    MemorySize(Option<Amount>),
    MaxMemorySize(Option<Option<Amount>>),
    PlannedConcurrency(Option<Option<u32>>),
    MaxConcurrency(Option<Option<u32>>),
    ExecutionParallelism(Option<Option<u32>>),
    Priority(Option<i32>),
    QueueTimeout(Option<Option<u64>>),
    RuntimeCap(Option<Option<u64>>),
}
