//! Statements that make, change and drop objects.

use super::{
    ColumnDefault, ColumnElement, ConstraintElement, CreateIndex, CreateProjection, CreateTable,
    Expr, Granted, Granting, NewName, ObjectName, PoolOption, Query, RoleName, RoleOption,
    SequenceOptions, TypeName, Written,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noun {
    Database,
    Schema,
    Table,
    View,
    Sequence,
    /// Only `GRANT` and `REVOKE` name a pool this way.
    Pool,
}

impl Noun {
    pub fn word(self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::Schema => "schema",
            Self::Table => "table",
            Self::View => "view",
            Self::Sequence => "sequence",
            Self::Pool => "resource pool",
        }
    }
}

#[derive(Debug)]
pub enum Define {
    /// A database, and the owner that the statement may name.
    CreateDatabase(NewName, Option<RoleName>),
    /// A schema, and the owner that the statement may name.
    CreateSchema(NewName, Option<RoleName>),
    CreateTable(Box<CreateTable>),
    CreateView {
        name: NewName,
        replaces: bool,
        columns: Vec<String>,
        query: Written<Box<Query>>,
    },
    CreateSequence(NewName, Box<SequenceOptions>),
    CreateIndex(Box<CreateIndex>),
    DropIndexes {
        names: Vec<ObjectName>,
        if_exists: bool,
        cascades: bool,
    },
    CreateProjection(Box<CreateProjection>),
    RenameProjection {
        old: ObjectName,
        new: String,
        if_exists: bool,
    },
    DropProjections {
        names: Vec<ObjectName>,
        if_exists: bool,
    },
    Alter {
        noun: Noun,
        name: ObjectName,
        if_exists: bool,
        actions: Vec<Action>,
    },
    Drop {
        noun: Noun,
        names: Vec<ObjectName>,
        if_exists: bool,
        cascades: bool,
    },
    Truncate {
        names: Vec<ObjectName>,
        restarts_identity: bool,
    },
    CreateRole(RoleName, Vec<RoleOption>),
    AlterRole(RoleName, Vec<RoleOption>),
    DropRoles {
        roles: Vec<RoleName>,
        if_exists: bool,
    },
    DropOwned {
        roles: Vec<RoleName>,
        cascades: bool,
    },
    Reassign {
        roles: Vec<RoleName>,
        new_owner: RoleName,
    },
    CreatePool {
        name: String,
        if_not_exists: bool,
        options: Vec<PoolOption>,
    },
    AlterPool(String, Vec<PoolOption>),
    DropPool {
        name: String,
        if_exists: bool,
    },
    Grant(Granting),
    /// An empty comment is none.
    Comment(Commented, String),
}

impl Define {
    /// The command tag.
    pub fn tag(&self) -> String {
        let tag = match self {
            Self::Alter { noun, .. } => return format!("ALTER {}", noun.word().to_uppercase()),
            Self::Drop { noun, .. } => return format!("DROP {}", noun.word().to_uppercase()),
            Self::CreateDatabase(..) => "CREATE DATABASE",
            Self::CreateSchema(..) => "CREATE SCHEMA",
            Self::CreateTable(create) if create.query.is_some() => "CREATE TABLE AS",
            Self::CreateTable(_) => "CREATE TABLE",
            Self::CreateView { .. } => "CREATE VIEW",
            Self::CreateSequence(..) => "CREATE SEQUENCE",
            Self::CreateIndex(_) => "CREATE INDEX",
            Self::DropIndexes { .. } => "DROP INDEX",
            Self::CreateProjection(_) => "CREATE PROJECTION",
            Self::RenameProjection { .. } => "ALTER PROJECTION",
            Self::DropProjections { .. } => "DROP PROJECTION",
            Self::Truncate { .. } => "TRUNCATE TABLE",
            Self::CreateRole(..) => "CREATE ROLE",
            Self::AlterRole(..) => "ALTER ROLE",
            Self::DropRoles { .. } => "DROP ROLE",
            Self::DropOwned { .. } => "DROP OWNED",
            Self::CreatePool { .. } => "CREATE RESOURCE POOL",
            Self::AlterPool(..) => "ALTER RESOURCE POOL",
            Self::DropPool { .. } => "DROP RESOURCE POOL",
            Self::Reassign { .. } => "REASSIGN OWNED",
            Self::Grant(granting) => match granting.granted {
                Granted::Roles(_) if granting.is_revoked => "REVOKE ROLE",
                Granted::Roles(_) => "GRANT ROLE",
                Granted::Privileges { .. } if granting.is_revoked => "REVOKE",
                Granted::Privileges { .. } => "GRANT",
            },
            Self::Comment(..) => "COMMENT",
        };
        tag.into()
    }
}

/// One change that `ALTER` makes.
#[derive(Debug)]
pub enum Action {
    Rename(String),
    SetSchema(String),
    SetOwner(RoleName),
    Sequence(SequenceOptions),
    AddColumn {
        column: ColumnElement,
        if_not_exists: bool,
    },
    DropColumn {
        name: String,
        if_exists: bool,
        cascades: bool,
    },
    Column(String, ColumnAction),
    AddConstraint(ConstraintElement),
    DropConstraint {
        name: String,
        if_exists: bool,
        cascades: bool,
    },
    RenameConstraint(String, String),
    /// No expression removes the partitioning.
    Partition(Option<Box<Written<Expr>>>),
}

#[derive(Debug)]
pub enum ColumnAction {
    Rename(String),
    SetNotNull(bool),
    SetDefault(Option<ColumnDefault>),
    DropIdentity {
        if_exists: bool,
    },
    Restart(SequenceOptions),
    /// The new type, and the expression after `USING`.
    SetType(TypeName, Option<Box<Expr>>),
}

/// What `COMMENT ON` names.
#[derive(Debug)]
pub enum Commented {
    Object(Noun, ObjectName),
    Column(ObjectName, String),
    Constraint(ObjectName, String),
    Index(ObjectName),
    Role(RoleName),
}
