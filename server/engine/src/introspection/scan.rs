//! What a row function is given: the statement's view of things, and the objects that it asks for.

use std::collections::BTreeSet;

use covey_storage::catalog::{Cluster, Object, ObjectKind, Objects, Table};
use covey_storage::ids::ObjectId;

use super::filters::{Filters, Values};
use super::{Key, SystemTable};
use crate::introspection::pg_catalog::{Class, Viewpoint};
use crate::run::Runner;

/// One scan of a system table.
///
/// Its lists of objects are found through the catalog's indexes if the scan has a filter on one of
/// the table's keys. They have at least every object whose rows could pass that filter.
pub(crate) struct Scan<'a> {
    pub(crate) viewpoint: &'a Viewpoint,
    pub(crate) runner: &'a Runner,
    /// The arguments of a table function.
    pub(crate) arguments: &'a [Option<String>],
    pub(super) keys: &'static [(&'static str, Key)],
    pub(super) filters: Filters,
}

/// The stored rows of one projection.
pub(crate) struct StoredProjection<'a> {
    pub(crate) schema_name: &'a str,
    /// The table that it is a projection of.
    pub(crate) anchor: &'a Table,
    /// For the superprojection, this is the anchor itself.
    pub(crate) rows: &'a Table,
}

impl<'a> StoredProjection<'a> {
    pub(crate) fn name(&self) -> &'a str {
        &self.rows.definition.superprojection.name
    }
}

impl<'a> Scan<'a> {
    /// Gives the cluster as this node saw it when the statement began to run.
    pub(crate) fn cluster(&self) -> &'a Cluster {
        &self.runner.team.cluster
    }

    /// Tells whether a row with this OID in a column could pass the filters.
    pub(crate) fn allows_oid(&self, column: &str, oid: u32) -> bool {
        let values = self.filters.values(column);
        values.is_none_or(|values| values.oids.contains(&oid))
    }

    /// Tells whether a row with this text in a column could pass the filters.
    pub(crate) fn allows_text(&self, column: &str, text: &str) -> bool {
        let values = self.filters.values(column);
        values.is_none_or(|values| values.texts.contains(text))
    }

    pub(super) fn is_lookup(&self) -> bool {
        let mut keys = self.keys.iter();
        keys.any(|(column, _)| self.filters.values(column).is_some())
    }

    /// Lists the schemas of the session's database.
    pub(crate) fn schemas(&self) -> Vec<&'a Object> {
        let viewpoint = self.viewpoint;
        let database = viewpoint.home.database;
        let Some(mut found) = self.look_up(viewpoint.catalog.objects()) else {
            return viewpoint.children(database).collect();
        };
        found.retain(|object| object.parent == database);
        found
    }

    /// Lists the tables, views and sequences of the session's database, by schema and name.
    pub(crate) fn relations(&self) -> Vec<&'a Object> {
        let viewpoint = self.viewpoint;
        let Some(mut found) = self.look_up(viewpoint.catalog.objects()) else {
            return viewpoint.relations().collect();
        };
        found.retain(|object| viewpoint.is_relation(object));
        found.sort_by_key(|&object| {
            (
                viewpoint.schema_of(Class::Stored(object)).name,
                &object.name,
            )
        });
        found
    }

    /// Lists what `pg_class` does. The table's keys must be the OID or name of the class itself.
    pub(crate) fn classes(&self) -> Vec<Class<'a>> {
        let built_in = SystemTable::in_pg_class().iter().map(Class::System);
        let stored = self.relations().into_iter().flat_map(Class::with_indexes);
        let is_allowed = |class: &Class| {
            self.keys.iter().all(|&(column, key)| match key {
                Key::Oid => self.allows_oid(column, class.oid()),
                Key::Name => self.allows_text(column, class.name()),
                Key::Reference => true,
            })
        };
        built_in.chain(stored).filter(is_allowed).collect()
    }

    /// Lists the projections in the session's database that its user may know of.
    pub(crate) fn projections(&self) -> Vec<StoredProjection<'a>> {
        let catalog = &self.runner.catalog;
        let mut stored: Vec<&Table> = Vec::new();
        if let Some(found) = self.look_up(catalog.objects()) {
            for table in found.iter().filter_map(|object| catalog.table(object.id)) {
                stored.push(table);
                stored.extend(catalog.derived(table).map(|(_, rows)| rows.as_ref()));
            }
            stored.sort_by_key(|rows| rows.id);
        } else {
            stored.extend(catalog.tables().map(AsRef::as_ref));
        }

        let mut projections = Vec::new();
        for rows in stored {
            if let Some(anchor) = catalog.table(rows.anchor())
                && let Some(schema) = catalog.objects().parent_of(anchor.id)
                && schema.parent == self.viewpoint.home.database
                && self.viewpoint.rights.sees(anchor.id)
            {
                projections.push(StoredProjection {
                    schema_name: &schema.name,
                    anchor,
                    rows,
                });
            }
        }
        projections
    }

    /// Finds the objects that every filtered key allows, or gives `None` if no key is filtered.
    fn look_up(&self, objects: &'a Objects) -> Option<Vec<&'a Object>> {
        let ids_by_key = self.keys.iter().filter_map(|&(column, key)| {
            let values = self.filters.values(column)?;
            ids_with_key(objects, key, values)
        });
        let ids = ids_by_key.reduce(|left, right| &left & &right)?;
        let found = ids.into_iter().filter_map(|id| objects.get(id));
        Some(found.map(AsRef::as_ref).collect())
    }
}

/// Finds the objects whose rows could have one of these values. Gives `None` if any object's could.
fn ids_with_key(objects: &Objects, key: Key, values: &Values) -> Option<BTreeSet<ObjectId>> {
    let by_oid = values.oids.iter().flat_map(|&oid| objects.using_oid(oid));
    match key {
        Key::Oid => Some(by_oid.map(|object| object.id).collect()),
        Key::Name => {
            let names = values.texts.iter();
            let by_name = names.flat_map(|name| objects.using_name(name));
            Some(by_name.map(|object| object.id).collect())
        }
        Key::Reference if values.oids.contains(&0) => None,
        Key::Reference => {
            let mut ids = BTreeSet::new();
            for referenced in by_oid {
                ids.insert(referenced.id);
                ids.extend(objects.dependents(referenced.id).map(|object| object.id));
                if let ObjectKind::Schema { .. } = referenced.kind {
                    ids.extend(objects.children(referenced.id).map(|object| object.id));
                }
            }
            Some(ids)
        }
    }
}
