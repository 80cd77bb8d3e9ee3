//! Named objects. They form a tree: databases hold schemas, and schemas hold relations. Roles and
//! resource pools stand apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::access::PREDEFINED_ROLES;
use super::pool::BUILT_IN_POOLS;
use super::{Grant, Pool, Privilege, Role, Rule, Sequence, StoredSql, TableDefinition};
use crate::ids::{ColumnId, Incarnation, ObjectId};
use crate::values::SqlType;
use crate::{Error, Result};

/// Those below are PostgreSQL's own.
const FIRST_OID: u32 = 16_384;
/// Some clients read an OID as a signed number.
const OID_COUNT: u32 = 1 << 30;
const CONCURRENT_DDL: Error = Error::Conflict("a concurrent change to a definition");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub id: ObjectId,
    /// What clients know it by. The catalog gives it one as it is created.
    pub oid: u32,
    pub parent: ObjectId,
    pub name: String,
    /// Counts the changes to it, so that two at once cannot undo each other.
    pub revision: u64,
    pub kind: ObjectKind,
    pub owner: ObjectId,
    /// `None` until the first `GRANT` or `REVOKE`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grants: Option<Vec<Grant>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub comments: Vec<(Subject, String)>,
    /// By name. The catalog gives these too.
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
    /// A temporary schema is one session's, on that run of a node.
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
        let (grants, comments, constraint_oids) = Default::default();
        Self {
            id,
            oid: 0,
            parent,
            name,
            revision: 0,
            kind,
            owner,
            grants,
            comments,
            constraint_oids,
        }
    }

    /// The schema that a new database has. Everyone may use it, but not create in it.
    pub fn public_schema(id: ObjectId, database: ObjectId) -> Self {
        let kind = ObjectKind::Schema { temporary_on: None };
        let schema = Self::new(
            id,
            database,
            "public".into(),
            kind,
            ObjectId::DATABASE_OWNER,
        );
        let grants = [
            schema.effective_grants(),
            vec![schema.grant_by_owner(None, Privilege::Usage)],
        ]
        .concat();
        Self {
            grants: Some(grants),
            comments: vec![(Subject::Whole, "standard public schema".into())],
            ..schema
        }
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
            .find(|(own, _)| own == subject)
            .map(|(_, text)| text)
    }

    /// The word for it in messages.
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

    /// The objects that it needs, each with the columns that it needs of them.
    pub fn dependencies(&self) -> Vec<(ObjectId, Vec<ColumnId>)> {
        match &self.kind {
            ObjectKind::View(view) => view.query.dependencies().collect(),
            ObjectKind::Table(table) => {
                let defaults = table.columns.iter().flat_map(|column| &column.default);
                let rules = table
                    .constraints
                    .iter()
                    .filter_map(|constraint| constraint.rule.sql());
                let references =
                    table
                        .constraints
                        .iter()
                        .filter_map(|constraint| match &constraint.rule {
                            Rule::ForeignKey {
                                table, referenced, ..
                            } => Some((*table, referenced.clone())),
                            _ => None,
                        });
                defaults
                    .chain(rules)
                    .flat_map(StoredSql::dependencies)
                    .chain(references)
                    .collect()
            }
            ObjectKind::Role(role) => role
                .resource_pool
                .iter()
                .map(|&pool| (pool, Vec::new()))
                .collect(),
            ObjectKind::Database
            | ObjectKind::Schema { .. }
            | ObjectKind::Sequence(_)
            | ObjectKind::Pool(_) => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Objects {
    by_id: OrdMap<ObjectId, Arc<Object>>,
    by_parent: OrdMap<ObjectId, OrdMap<String, ObjectId>>,
    created_count: u32,
}

impl Objects {
    /// The first roles, the cluster's own database and `postgres`.
    pub(super) fn of_new_cluster(database: &str) -> Result<Self> {
        let mut objects = Self::default();
        objects.insert(Object::superuser(None))?;
        for (id, oid, name) in PREDEFINED_ROLES {
            objects.insert(Object {
                oid,
                ..Object::new_role(id, name.into(), Role::default())
            })?;
        }
        for (id, name) in (1..).step_by(2).zip(BTreeSet::from([database, "postgres"])) {
            objects.create(Object::new(
                ObjectId(id),
                ObjectId::ROOT,
                name.into(),
                ObjectKind::Database,
                ObjectId::SUPERUSER,
            ))?;
            objects.create(Object::public_schema(ObjectId(id + 1), ObjectId(id)))?;
        }
        objects.add_built_in_pools().map(|()| objects)
    }

    pub(super) fn add_built_in_pools(&mut self) -> Result<()> {
        BUILT_IN_POOLS
            .into_iter()
            .try_for_each(|(id, name)| match self.get(id) {
                Some(_) => Ok(()),
                None => self.insert(Object::new_pool(id, name.into())),
            })
    }

    pub fn pools(&self) -> impl Iterator<Item = (&Object, &Pool)> {
        self.children(ObjectId::POOLS)
            .filter_map(|object| Some((&**object, object.pool()?)))
    }

    pub fn get(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.by_id.get(&id)
    }

    pub fn named(&self, parent: ObjectId, name: &str) -> Option<&Arc<Object>> {
        self.get(*self.by_parent.get(&parent)?.get(name)?)
    }

    pub fn parent_of(&self, id: ObjectId) -> Option<&Arc<Object>> {
        self.get(self.get(id)?.parent)
    }

    pub fn children(&self, parent: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        self.by_parent
            .get(&parent)
            .into_iter()
            .flat_map(OrdMap::values)
            .filter_map(|&id| self.get(id))
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_id.values()
    }

    /// The sequences that a table's columns own. They are in its schema.
    pub fn sequences_of(&self, table: ObjectId) -> impl Iterator<Item = (ColumnId, &Arc<Object>)> {
        self.get(table)
            .into_iter()
            .flat_map(|table| self.children(table.parent))
            .filter_map(move |object| match object.kind {
                ObjectKind::Sequence(Sequence {
                    owner: Some((owner, column)),
                    ..
                }) if owner == table => Some((column, object)),
                _ => None,
            })
    }

    pub fn sequence_of(&self, table: ObjectId, column: ColumnId) -> Option<&Arc<Object>> {
        self.sequences_of(table)
            .find_map(|(owner, sequence)| (owner == column).then_some(sequence))
    }

    /// The object, and all that it holds.
    pub fn subtree(&self, id: ObjectId) -> BTreeSet<ObjectId> {
        self.children(id)
            .flat_map(|child| self.subtree(child.id))
            .chain([id])
            .collect()
    }

    fn next_oid(&mut self) -> u32 {
        self.created_count = (self.created_count + 1) % OID_COUNT;
        FIRST_OID + self.created_count
    }

    /// Those that were `known` keep their OIDs.
    fn number_constraints(&mut self, object: &mut Object, known: &BTreeMap<String, u32>) {
        let names = object
            .definition()
            .into_iter()
            .flat_map(|table| &table.constraints)
            .map(|each| &each.name);
        let numbered = |name: &String| {
            (
                name.clone(),
                known.get(name).copied().unwrap_or_else(|| self.next_oid()),
            )
        };
        object.constraint_oids = names.map(numbered).collect();
        object.comments.retain(|(subject, _)| match subject {
            Subject::Constraint(name) | Subject::Index(name) => {
                object.constraint_oids.contains_key(name)
            }
            Subject::Whole | Subject::Column(_) => true,
        });
    }

    pub(super) fn create(&mut self, mut object: Object) -> Result<()> {
        object.oid = self.next_oid();
        self.number_constraints(&mut object, &BTreeMap::new());
        self.insert(object)
    }

    fn insert(&mut self, object: Object) -> Result<()> {
        if ![ObjectId::ROOT, ObjectId::ROLES, ObjectId::POOLS].contains(&object.parent)
            && self.get(object.parent).is_none()
        {
            return Err(Error::Dropped);
        }
        if self
            .by_parent
            .entry(object.parent)
            .or_default()
            .insert(object.name.clone(), object.id)
            .is_some()
        {
            return Err(object.name_taken());
        }
        let object = Arc::new(object);
        self.by_id.insert(object.id, object.clone());
        self.check_dependencies(&object)
    }

    pub(super) fn alter(&mut self, mut object: Object) -> Result<()> {
        let old = self.remove(object.id)?;
        if old.revision != object.revision {
            return Err(CONCURRENT_DDL);
        }
        (object.revision, object.oid) = (old.revision + 1, old.oid);
        self.number_constraints(&mut object, &old.constraint_oids);
        let (id, may_lose_columns) = (
            object.id,
            object.role().is_none() && object.kind != old.kind,
        );
        self.insert(object)?;
        if self.is_in_itself(id) {
            return Err(CONCURRENT_DDL);
        }
        if may_lose_columns {
            self.all()
                .try_for_each(|other| self.check_dependencies(other))
        } else {
            Ok(())
        }
    }

    /// Two grants of membership that are each sound may close a circle together.
    fn is_in_itself(&self, role: ObjectId) -> bool {
        let (mut found, mut waiting) = (BTreeSet::new(), vec![role]);
        while let Some(id) = waiting.pop() {
            let groups = self
                .get(id)
                .and_then(|member| member.role())
                .into_iter()
                .flat_map(|own| own.member_of.keys());
            waiting.extend(groups.filter(|&&group| found.insert(group)));
        }
        found.contains(&role)
    }

    /// The ids must include whatever depends on them.
    pub(super) fn drop_all(&mut self, ids: &BTreeSet<ObjectId>) -> Result<()> {
        ids.iter().try_for_each(|&id| self.remove(id).map(drop))?;
        if ids
            .iter()
            .filter_map(|id| self.by_parent.remove(id))
            .any(|children| !children.is_empty())
        {
            return Err(CONCURRENT_DDL);
        }
        self.all()
            .try_for_each(|other| self.check_dependencies(other))
    }

    fn remove(&mut self, id: ObjectId) -> Result<Arc<Object>> {
        let object = self.by_id.remove(&id).ok_or(Error::Dropped)?;
        self.by_parent
            .entry(object.parent)
            .or_default()
            .remove(&object.name);
        Ok(object)
    }

    fn check_dependencies(&self, object: &Object) -> Result<()> {
        let exists = |(id, columns): &(ObjectId, Vec<ColumnId>)| match self
            .get(*id)
            .map(|needed| &needed.kind)
        {
            Some(ObjectKind::Table(table)) => table.positions(columns).len() == columns.len(),
            other => other.is_some(),
        };
        let has_roles = object.roles().all(|role| self.get(role).is_some());
        if has_roles && object.dependencies().iter().all(exists) {
            Ok(())
        } else {
            Err(CONCURRENT_DDL)
        }
    }
}
