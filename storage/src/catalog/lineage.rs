//! Since when each relation has existed, and each name has meant what it means now.
//!
//! A query of the past is bound with today's definitions. This tells it where they would mislead: a
//! relation that was made later, or a name that another relation, schema or column had then.
//! Nothing older than the AHM is kept.

use std::collections::BTreeSet;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::{Catalog, Object, ObjectKind, UniqueKey};
use crate::ids::{Epoch, ObjectId};

/// When a definition changed. Such a change closes no epoch, so it needs a time of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The epoch that was open at the time.
    pub epoch: Epoch,
    pub time_micros: i64,
}

/// The id of an object or column that had a name, and when it lost the name. It is a pair because
/// checkpoints store it as one.
type Release = (u64, Stamp);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lineage {
    /// When each table was made, and each view's query was last replaced.
    defined: OrdMap<ObjectId, Stamp>,
    /// When each table that was made without its primary key got the key.
    keyed: OrdMap<ObjectId, Stamp>,
    /// The last two holders of each name, by parent and name. Two are kept because one of them may
    /// have the name again. A column's parent is its table.
    released: OrdMap<ObjectId, OrdMap<String, Vec<Release>>>,
}

/// Whether a query can reach rows through the object's name.
fn is_traced(object: &Object) -> bool {
    matches!(
        object.kind,
        ObjectKind::Table(_) | ObjectKind::View(_) | ObjectKind::Schema { temporary_on: None }
    )
}

/// The id and name of each of an object's columns. A view's columns are numbered by position, from
/// 1.
fn columns_of(object: &Object) -> Vec<(u64, &str)> {
    match &object.kind {
        ObjectKind::Table(table) => table
            .columns
            .iter()
            .map(|column| (column.id.0.into(), &*column.name))
            .collect(),
        ObjectKind::View(view) => (1..)
            .zip(view.columns.iter().map(|(name, _)| name.as_str()))
            .collect(),
        _ => Vec::new(),
    }
}

fn primary_key(object: &Object) -> Option<&UniqueKey> {
    object
        .definition()?
        .unique_keys()
        .map(|(_, key)| key)
        .find(|key| key.is_primary)
}

impl Lineage {
    /// When a table was made, or a view's query last replaced. `None` if that was before the AHM.
    pub fn defined(&self, relation: ObjectId) -> Option<Stamp> {
        self.defined.get(&relation).copied()
    }

    /// When a table that was made without its primary key got the key. `None` if that was before
    /// the AHM.
    pub fn keyed(&self, table: ObjectId) -> Option<Stamp> {
        self.keyed.get(&table).copied()
    }

    /// When a name last belonged to another than `holder`, the id of the object or column that has
    /// it now, if any.
    pub fn released_by_another(
        &self,
        parent: ObjectId,
        name: &str,
        holder: Option<u64>,
    ) -> Option<Stamp> {
        let releases = self.released.get(&parent)?.get(name)?;
        releases
            .iter()
            .rfind(|(other, _)| Some(*other) != holder)
            .map(|&(_, stamp)| stamp)
    }

    fn release(&mut self, parent: ObjectId, name: &str, holder: u64, now: Stamp) {
        let releases = self.releases_mut(parent, name.into());
        releases.retain(|&(other, _)| other != holder);
        releases.push((holder, now));
        if releases.len() > 2 {
            releases.remove(0);
        }
    }

    fn releases_mut(&mut self, parent: ObjectId, name: String) -> &mut Vec<Release> {
        self.released
            .entry(parent)
            .or_default()
            .entry(name)
            .or_default()
    }

    pub(super) fn redate(&mut self, corrected: impl Fn(i64) -> i64) {
        for stamps in [&mut self.defined, &mut self.keyed] {
            for (id, mut stamp) in std::mem::take(stamps) {
                stamp.time_micros = corrected(stamp.time_micros);
                stamps.insert(id, stamp);
            }
        }
        for (parent, names) in std::mem::take(&mut self.released) {
            for (name, mut releases) in names {
                for (_, stamp) in &mut releases {
                    stamp.time_micros = corrected(stamp.time_micros);
                }
                *self.releases_mut(parent, name) = releases;
            }
        }
    }

    /// Forgets what happened before the epoch `ahm` closed, since no query will ask for such a
    /// moment again.
    pub(super) fn forget_through(&mut self, ahm: Epoch) {
        for stamps in [&mut self.defined, &mut self.keyed] {
            for (id, stamp) in std::mem::take(stamps) {
                if stamp.epoch > ahm {
                    stamps.insert(id, stamp);
                }
            }
        }
        for (parent, names) in std::mem::take(&mut self.released) {
            for (name, releases) in names {
                if releases.iter().any(|(_, stamp)| stamp.epoch > ahm) {
                    *self.releases_mut(parent, name) = releases;
                }
            }
        }
    }
}

/// These methods record a change in the lineage, and must be called before the objects change.
impl Catalog {
    fn stamp(&self) -> Stamp {
        Stamp {
            epoch: self.history.current_epoch(),
            time_micros: self.change_time_micros(),
        }
    }

    pub(super) fn trace_creation(&mut self, object: &Object) {
        if object.definition().is_some() {
            self.lineage.defined.insert(object.id, self.stamp());
        }
    }

    pub(super) fn trace_alteration(&mut self, new: &Object) {
        let now = self.stamp();
        let Some(old) = self.objects.get(new.id).filter(|old| is_traced(old)) else {
            return;
        };
        if old.parent != new.parent || old.name != new.name {
            self.lineage.release(old.parent, &old.name, old.id.0, now);
        }
        if let (ObjectKind::View(before), ObjectKind::View(after)) = (&old.kind, &new.kind)
            && before.query != after.query
        {
            self.lineage.defined.insert(new.id, now);
        }
        if primary_key(new).is_some() && primary_key(new) != primary_key(old) {
            self.lineage.keyed.insert(new.id, now);
        }
        let kept: BTreeSet<_> = columns_of(new).into_iter().collect();
        for (id, name) in columns_of(old) {
            if !kept.contains(&(id, name)) {
                self.lineage.release(old.id, name, id, now);
            }
        }
    }

    pub(super) fn trace_drops(&mut self, ids: &BTreeSet<ObjectId>) {
        let now = self.stamp();
        for object in ids.iter().filter_map(|&id| self.objects.get(id)) {
            if is_traced(object) && !ids.contains(&object.parent) {
                self.lineage
                    .release(object.parent, &object.name, object.id.0, now);
            }
            self.lineage.defined.remove(&object.id);
            self.lineage.keyed.remove(&object.id);
            self.lineage.released.remove(&object.id);
        }
    }
}
