//! Indexes that find objects by OID, by name, and by what they depend on.
//!
//! They follow from the objects, so they are never stored: each node builds its own.

use imbl::OrdSet;

use super::{Object, ObjectKind};
use crate::ids::ObjectId;

const FIRST_ID: ObjectId = ObjectId(u64::MIN);
const LAST_ID: ObjectId = ObjectId(u64::MAX);

/// Each index is a set of keys that end with an object's id, so a lookup is a range.
#[derive(Clone, Debug, Default)]
pub(super) struct ObjectIndexes {
    /// The OID of an object or of one of its constraints, and the object.
    by_oid: OrdSet<(u32, ObjectId)>,
    /// The name of an object, or of one of its constraints or projections; its parent; and itself.
    by_name: OrdSet<(String, ObjectId, ObjectId)>,
    /// An object that is needed, and an object that needs it.
    by_dependency: OrdSet<(ObjectId, ObjectId)>,
}

impl ObjectIndexes {
    pub(super) fn insert(&mut self, object: &Object) {
        for oid in oids(object) {
            self.by_oid.insert((oid, object.id));
        }
        for name in names(object) {
            self.by_name.insert((name, object.parent, object.id));
        }
        for needed in needed_ids(object) {
            self.by_dependency.insert((needed, object.id));
        }
    }

    pub(super) fn remove(&mut self, object: &Object) {
        for oid in oids(object) {
            self.by_oid.remove(&(oid, object.id));
        }
        for name in names(object) {
            self.by_name.remove(&(name, object.parent, object.id));
        }
        for needed in needed_ids(object) {
            self.by_dependency.remove(&(needed, object.id));
        }
    }

    pub(super) fn using_oid(&self, oid: u32) -> Vec<ObjectId> {
        let keys = self.by_oid.range((oid, FIRST_ID)..=(oid, LAST_ID));
        keys.map(|&(_, id)| id).collect()
    }

    /// Finds the objects that use a name, among the children of `parent` if one is given.
    pub(super) fn using_name(&self, name: &str, parent: Option<ObjectId>) -> Vec<ObjectId> {
        let first = (name.to_owned(), parent.unwrap_or(FIRST_ID), FIRST_ID);
        let last = (name.to_owned(), parent.unwrap_or(LAST_ID), LAST_ID);
        let keys = self.by_name.range(first..=last);
        keys.map(|&(_, _, id)| id).collect()
    }

    pub(super) fn dependents(&self, needed: ObjectId) -> Vec<ObjectId> {
        let range = (needed, FIRST_ID)..=(needed, LAST_ID);
        self.by_dependency.range(range).map(|&(_, id)| id).collect()
    }
}

fn oids(object: &Object) -> Vec<u32> {
    let mut oids = vec![object.oid];
    oids.extend(object.constraint_oids.values());
    oids
}

fn names(object: &Object) -> Vec<String> {
    let mut names = vec![object.name.clone()];
    if let Some(table) = object.definition() {
        for constraint in &table.constraints {
            names.push(constraint.name.clone());
        }
        for projection in table.projections() {
            names.push(projection.name.clone());
        }
    }
    names
}

/// Lists an object's dependencies, and for a sequence the table that owns it.
fn needed_ids(object: &Object) -> Vec<ObjectId> {
    let dependencies = object.dependencies().into_iter();
    let mut ids: Vec<_> = dependencies.map(|(id, _)| id).collect();
    if let ObjectKind::Sequence(sequence) = &object.kind
        && let Some((table, _)) = sequence.owner
    {
        ids.push(table);
    }
    ids
}
