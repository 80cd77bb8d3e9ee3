//! The tree of named objects: databases hold schemas, and schemas hold relations. Roles and
//! resource pools stand apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::access::PREDEFINED_ROLES;
use super::object_indexes::ObjectIndexes;
use super::pool::BUILT_IN_POOLS;
use super::{Object, ObjectKind, Pool, Role, Subject};
use crate::ids::{ColumnId, ObjectId};
use crate::{Error, Result};

/// The first OID that the catalog gives out. Lower ones are PostgreSQL's own.
const FIRST_OID: u32 = 16_384;
/// How many OIDs there are before they wrap around. Some clients read an OID as a signed number.
const OID_COUNT: u32 = 1 << 30;
const CONCURRENT_DDL: Error = Error::Conflict("a concurrent change to a definition");

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "StoredObjects")]
pub struct Objects {
    by_id: OrdMap<ObjectId, Arc<Object>>,
    by_parent: OrdMap<ObjectId, OrdMap<String, ObjectId>>,
    created_count: u32,
    #[serde(skip)]
    indexes: ObjectIndexes,
}

/// The fields of [`Objects`] that a checkpoint has.
#[derive(Deserialize)]
struct StoredObjects {
    by_id: OrdMap<ObjectId, Arc<Object>>,
    by_parent: OrdMap<ObjectId, OrdMap<String, ObjectId>>,
    created_count: u32,
}

impl From<StoredObjects> for Objects {
    fn from(stored: StoredObjects) -> Self {
        let mut indexes = ObjectIndexes::default();
        for object in stored.by_id.values() {
            indexes.insert(object);
        }
        Self {
            by_id: stored.by_id,
            by_parent: stored.by_parent,
            created_count: stored.created_count,
            indexes,
        }
    }
}

impl Objects {
    /// The objects that a new cluster has: the first roles and pools, its own database, and
    /// `postgres`.
    pub(super) fn of_new_cluster(database: &str) -> Result<Self> {
        let mut objects = Self::default();
        objects.insert(Object::superuser(None))?;
        for (id, oid, name) in PREDEFINED_ROLES {
            let role = Object::new_role(id, name.into(), Role::default());
            objects.insert(Object { oid, ..role })?;
        }
        let names = BTreeSet::from([database, "postgres"]);
        for (id, name) in (1..).step_by(2).zip(names) {
            let database_id = ObjectId(id);
            let schema_id = ObjectId(id + 1);
            objects.create(Object::new(
                database_id,
                ObjectId::ROOT,
                name.into(),
                ObjectKind::Database,
                ObjectId::SUPERUSER,
            ))?;
            objects.create(Object::public_schema(schema_id, database_id))?;
        }
        objects.add_built_in_pools()?;
        Ok(objects)
    }

    pub(super) fn add_built_in_pools(&mut self) -> Result<()> {
        for (id, name) in BUILT_IN_POOLS {
            if self.get(id).is_none() {
                self.insert(Object::new_pool(id, name.into()))?;
            }
        }
        Ok(())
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

    /// The object that has this OID, or whose constraint has it. Several may, once OIDs have
    /// wrapped around.
    pub fn using_oid(&self, oid: u32) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.get_all(self.indexes.using_oid(oid))
    }

    /// The objects that have this name, or that have a constraint or a projection of this name.
    pub fn using_name(&self, name: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.get_all(self.indexes.using_name(name, None))
    }

    /// The objects that [`Self::using_name`] finds among the children of one parent.
    pub fn using_name_in(
        &self,
        parent: ObjectId,
        name: &str,
    ) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.get_all(self.indexes.using_name(name, Some(parent)))
    }

    /// The objects whose dependencies include this one, and the sequences that it owns.
    pub fn dependents(&self, id: ObjectId) -> impl Iterator<Item = &Arc<Object>> {
        self.get_all(self.indexes.dependents(id))
    }

    fn get_all(&self, ids: Vec<ObjectId>) -> impl Iterator<Item = &Arc<Object>> {
        ids.into_iter().filter_map(|id| self.get(id))
    }

    /// The sequences that a table's columns own, each with its column. They are in the table's
    /// schema.
    pub fn sequences_of(&self, table: ObjectId) -> impl Iterator<Item = (ColumnId, &Arc<Object>)> {
        let mut sequences = Vec::new();
        for object in self.dependents(table) {
            if let ObjectKind::Sequence(sequence) = &object.kind
                && let Some((_, column)) = sequence.owner
            {
                sequences.push((column, object));
            }
        }
        sequences.sort_by_key(|&(_, sequence)| &sequence.name);
        sequences.into_iter()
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

    /// Gives each of an object's constraints an OID, keeping those that are `known`, and drops the
    /// comments on constraints that are gone.
    fn number_constraints(&mut self, object: &mut Object, known: &BTreeMap<String, u32>) {
        let mut oids = BTreeMap::new();
        if let Some(table) = object.definition() {
            for constraint in &table.constraints {
                let oid = match known.get(&constraint.name) {
                    Some(&oid) => oid,
                    None => self.next_oid(),
                };
                oids.insert(constraint.name.clone(), oid);
            }
        }
        object.comments.retain(|(subject, _)| match subject {
            Subject::Constraint(name) | Subject::Index(name) => oids.contains_key(name),
            Subject::Whole | Subject::Column(_) => true,
        });
        object.constraint_oids = oids;
    }

    pub(super) fn create(&mut self, mut object: Object) -> Result<()> {
        object.oid = self.next_oid();
        self.number_constraints(&mut object, &BTreeMap::new());
        self.insert(object)
    }

    fn insert(&mut self, object: Object) -> Result<()> {
        let is_top_level =
            [ObjectId::ROOT, ObjectId::ROLES, ObjectId::POOLS].contains(&object.parent);
        if !is_top_level && self.get(object.parent).is_none() {
            return Err(Error::Dropped);
        }
        let siblings = self.by_parent.entry(object.parent).or_default();
        if siblings.contains_key(&object.name) {
            return Err(object.name_taken());
        }
        siblings.insert(object.name.clone(), object.id);
        self.indexes.insert(&object);
        let object = Arc::new(object);
        self.by_id.insert(object.id, object.clone());
        self.check_dependencies(&object)
    }

    pub(super) fn alter(&mut self, mut object: Object) -> Result<()> {
        let old = self.remove(object.id)?;
        if old.revision != object.revision {
            return Err(CONCURRENT_DDL);
        }
        object.revision += 1;
        object.oid = old.oid;
        self.number_constraints(&mut object, &old.constraint_oids);
        let may_lose_columns = object.role().is_none() && object.kind != old.kind;
        self.insert(object)?;
        if self.is_member_of_itself(old.id) {
            return Err(CONCURRENT_DDL);
        }
        if may_lose_columns {
            self.check_dependents(old.id)?;
        }
        Ok(())
    }

    /// Whether a role's memberships lead back to it. Two grants that are each sound may close a
    /// cycle together.
    fn is_member_of_itself(&self, role: ObjectId) -> bool {
        let mut reached = BTreeSet::new();
        let mut waiting = vec![role];
        while let Some(id) = waiting.pop() {
            let Some(member) = self.get(id).and_then(|object| object.role()) else {
                continue;
            };
            for &group in member.member_of.keys() {
                if reached.insert(group) {
                    waiting.push(group);
                }
            }
        }
        reached.contains(&role)
    }

    /// Drops objects. It fails unless `ids` include whatever they hold and whatever depends on
    /// them.
    pub(super) fn drop_all(&mut self, ids: &BTreeSet<ObjectId>) -> Result<()> {
        let mut has_role = false;
        for &id in ids {
            has_role |= self.remove(id)?.role().is_some();
        }
        for id in ids {
            let children = self.by_parent.remove(id);
            if children.is_some_and(|children| !children.is_empty()) {
                return Err(CONCURRENT_DDL);
            }
        }
        // No index lists the owners of objects, or those who have grants on them.
        if has_role {
            return self.check_all_dependencies();
        }
        for &id in ids {
            self.check_dependents(id)?;
        }
        Ok(())
    }

    fn remove(&mut self, id: ObjectId) -> Result<Arc<Object>> {
        let object = self.by_id.remove(&id).ok_or(Error::Dropped)?;
        self.indexes.remove(&object);
        self.by_parent
            .entry(object.parent)
            .or_default()
            .remove(&object.name);
        Ok(object)
    }

    fn check_dependents(&self, id: ObjectId) -> Result<()> {
        for dependent in self.dependents(id) {
            self.check_dependencies(dependent)?;
        }
        Ok(())
    }

    fn check_all_dependencies(&self) -> Result<()> {
        for object in self.all() {
            self.check_dependencies(object)?;
        }
        Ok(())
    }

    /// Fails unless every role, object and column that an object needs exists.
    fn check_dependencies(&self, object: &Object) -> Result<()> {
        if object.roles().any(|role| self.get(role).is_none()) {
            return Err(CONCURRENT_DDL);
        }
        for (id, columns) in object.dependencies() {
            let needed = self.get(id).ok_or(CONCURRENT_DDL)?;
            if let Some(table) = needed.definition()
                && table.positions(&columns).len() < columns.len()
            {
                return Err(CONCURRENT_DDL);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids<'a>(objects: impl Iterator<Item = &'a Arc<Object>>) -> Vec<ObjectId> {
        objects.map(|object| object.id).collect()
    }

    #[test]
    fn the_indexes_are_rebuilt_from_a_checkpoint() {
        let stored = serde_json::to_string(&Objects::of_new_cluster("shop").unwrap()).unwrap();
        assert!(!stored.contains("indexes"));
        let objects: Objects = serde_json::from_str(&stored).unwrap();
        let database = objects.named(ObjectId::ROOT, "shop").unwrap();
        assert_eq!(ids(objects.using_oid(database.oid)), [database.id]);
        assert_eq!(objects.using_name("public").count(), 2);
        assert_eq!(objects.using_name_in(database.id, "public").count(), 1);
    }

    #[test]
    fn the_indexes_follow_a_rename_and_a_drop() {
        let mut objects = Objects::of_new_cluster("shop").unwrap();
        let mut schema = Object::clone(objects.using_name("public").next().unwrap());
        schema.name = "renamed".into();
        objects.alter(schema.clone()).unwrap();
        assert_eq!(ids(objects.using_name("renamed")), [schema.id]);
        assert_eq!(objects.using_name_in(schema.parent, "public").count(), 0);

        objects.drop_all(&BTreeSet::from([schema.id])).unwrap();
        assert_eq!(objects.indexes.using_oid(schema.oid), []);
        assert_eq!(objects.indexes.using_name("renamed", None), []);
    }
}
