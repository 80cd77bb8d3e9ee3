//! One named object: a database, schema, relation, role or resource pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Grant, Pool, Role, Rule, Sequence, StoredSql, TableDefinition};
use crate::Error;
use crate::ids::{ColumnId, Incarnation, ObjectId};
use crate::values::SqlType;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub id: ObjectId,
    /// The number by which clients know the object. The catalog gives it one as it is created.
    pub oid: u32,
    pub parent: ObjectId,
    pub name: String,
    /// Counts the object's changes, so that two at once cannot undo each other.
    pub revision: u64,
    pub kind: ObjectKind,
    pub owner: ObjectId,
    /// The privileges on the object, or `None` until the first `GRANT` or `REVOKE`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grants: Option<Vec<Grant>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub comments: Vec<(Subject, String)>,
    /// The OIDs of a table's constraints, by name. The catalog gives these too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub constraint_oids: BTreeMap<String, u32>,
}

/// What part of an object a comment is on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Whole,
    Column(ColumnId),
    Constraint(String),
    Index(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ObjectKind {
    Database,
    /// A schema. A temporary one belongs to a session on the run of a node that `temporary_on`
    /// names.
    Schema {
        temporary_on: Option<Incarnation>,
    },
    Table(Arc<TableDefinition>),
    View(View),
    Sequence(Sequence),
    Role(Role),
    Pool(Pool),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub columns: Vec<(String, SqlType)>,
    pub query: StoredSql,
}

impl Object {
    pub fn new(
        id: ObjectId,
        parent: ObjectId,
        name: String,
        kind: ObjectKind,
        owner: ObjectId,
    ) -> Self {
        Self {
            id,
            oid: 0,
            parent,
            name,
            revision: 0,
            kind,
            owner,
            grants: None,
            comments: Vec::new(),
            constraint_oids: BTreeMap::new(),
        }
    }

    /// The schema that a new database has. Everyone may use it, but not create in it.
    pub fn public_schema(id: ObjectId, database: ObjectId) -> Self {
        let kind = ObjectKind::Schema { temporary_on: None };
        let owner = ObjectId::DATABASE_OWNER;
        let mut schema = Self::new(id, database, "public".into(), kind, owner);
        schema.grant_usage_to_everyone();
        schema.comments = vec![(Subject::Whole, "standard public schema".into())];
        schema
    }

    pub fn definition(&self) -> Option<&Arc<TableDefinition>> {
        if let ObjectKind::Table(definition) = &self.kind {
            Some(definition)
        } else {
            None
        }
    }

    pub fn comment(&self, subject: &Subject) -> Option<&String> {
        self.comments
            .iter()
            .find(|(commented, _)| commented == subject)
            .map(|(_, text)| text)
    }

    /// The word for the object's kind in messages.
    pub fn noun(&self) -> &'static str {
        match self.kind {
            ObjectKind::Database => "database",
            ObjectKind::Schema { .. } => "schema",
            ObjectKind::Table(_) => "table",
            ObjectKind::View(_) => "view",
            ObjectKind::Sequence(_) => "sequence",
            ObjectKind::Role(_) => "role",
            ObjectKind::Pool(_) => "resource pool",
        }
    }

    pub fn name_taken(&self) -> Error {
        let is_relation = matches!(
            self.kind,
            ObjectKind::Table(_) | ObjectKind::View(_) | ObjectKind::Sequence(_)
        );
        Error::NameTaken {
            kind: if is_relation { "relation" } else { self.noun() },
            name: self.name.clone(),
        }
    }

    /// The objects that this one needs, each with the columns that it needs of them.
    pub fn dependencies(&self) -> Vec<(ObjectId, Vec<ColumnId>)> {
        match &self.kind {
            ObjectKind::View(view) => view.query.dependencies().collect(),
            ObjectKind::Table(table) => table_dependencies(table),
            ObjectKind::Role(role) => match role.resource_pool {
                Some(pool) => vec![(pool, Vec::new())],
                None => Vec::new(),
            },
            ObjectKind::Database
            | ObjectKind::Schema { .. }
            | ObjectKind::Sequence(_)
            | ObjectKind::Pool(_) => Vec::new(),
        }
    }
}

fn table_dependencies(definition: &TableDefinition) -> Vec<(ObjectId, Vec<ColumnId>)> {
    let mut dependencies = Vec::new();
    for column in &definition.columns {
        if let Some(default) = &column.default {
            dependencies.extend(default.dependencies());
        }
    }
    for constraint in &definition.constraints {
        if let Some(sql) = constraint.rule.sql() {
            dependencies.extend(sql.dependencies());
        }
    }
    for constraint in &definition.constraints {
        if let Rule::ForeignKey {
            table, referenced, ..
        } = &constraint.rule
        {
            dependencies.push((*table, referenced.clone()));
        }
    }
    dependencies
}
