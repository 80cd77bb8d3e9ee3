//! What a statement sees of the catalog and of its session, kept for the functions and system
//! tables that read those as it runs.

use std::fmt;
use std::sync::Arc;

use covey_exec::functions::Caller;
use covey_planner::bind::{BUILT_IN_SCHEMAS, Context, Environment, Home, Schema};
use covey_planner::rights::Rights;
use covey_planner::settings::Settings;
use covey_sql::error::{Result, SqlState};
use covey_sql::parser::{parse_name, parse_type};
use covey_sql::types::{Style, WireType};
use covey_storage::catalog::{Catalog, Constraint, Object, ObjectKind, SequenceState};
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::values::Registry;

use super::Class;
use super::class::constraints;
use crate::backend::{Backend, Draws};
use crate::cluster::Engine;
use crate::introspection::SystemTable;

pub(crate) struct Viewpoint {
    pub(crate) engine: Arc<Engine>,
    pub(crate) backend: Arc<Backend>,
    /// This is a copy, so it keeps no file from being deleted.
    pub(crate) catalog: Catalog,
    pub(crate) settings: Settings,
    pub(crate) home: Home,
    pub(crate) rights: Rights,
    style: Style,
    draws: Arc<Draws>,
    environment: Box<dyn Environment + Send>,
    /// The OID and name of each schema that is searched, even if the setting does not list it.
    search_path: Vec<(u32, String)>,
}

/// Something in our own catalog that has an OID.
#[derive(Clone, Copy)]
pub(crate) enum Entry<'a> {
    Object(&'a Object),
    /// A table, and one of its constraints or indexes.
    Constraint(&'a Object, &'a Constraint),
}

impl fmt::Debug for Viewpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Viewpoint")
    }
}

impl Caller for Viewpoint {
    fn oid_of_name(&self, registry: Registry, name: &str) -> Result<u32> {
        self.registered_oid(registry, name)
    }

    fn name_of_oid(&self, registry: Registry, oid: u32) -> Option<String> {
        self.registered_name(registry, oid)
    }

    fn next_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        self.draws.next_values(sequence, count)
    }

    fn current_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        self.draws.current_values(sequence, count)
    }

    fn set_sequence(&self, sequence: ObjectId, state: SequenceState) -> Result<()> {
        self.draws.set(sequence, state)
    }
}

impl Viewpoint {
    pub(crate) fn new(
        context: Context,
        environment: Box<dyn Environment + Send>,
        engine: Arc<Engine>,
        backend: Arc<Backend>,
        draws: Arc<Draws>,
    ) -> Self {
        let mut search_path = Vec::new();
        for schema in context.whole_path() {
            search_path.push((schema.oid, schema.name.to_owned()));
        }
        Self {
            engine,
            backend,
            draws,
            catalog: context.catalog.clone(),
            settings: context.settings.clone(),
            home: context.home.clone(),
            rights: context.rights.clone(),
            style: *context.session_style,
            environment,
            search_path,
        }
    }

    pub(crate) fn context(&self) -> Context<'_> {
        Context {
            environment: self.environment.as_ref(),
            catalog: &self.catalog,
            settings: &self.settings,
            home: &self.home,
            rights: &self.rights,
            session_style: &self.style,
            literal_style: &self.style,
            epoch: Epoch::LAST,
            is_past: false,
        }
    }

    pub(crate) fn search_path(&self) -> impl Iterator<Item = Schema<'_>> {
        let schemas = self.search_path.iter();
        schemas.map(|(oid, name)| Schema { oid: *oid, name })
    }

    pub(crate) fn children(&self, parent: ObjectId) -> impl Iterator<Item = &Object> {
        self.catalog.objects().children(parent).map(AsRef::as_ref)
    }

    /// Lists the tables, views and sequences of the session's database.
    pub(crate) fn relations(&self) -> impl Iterator<Item = &Object> {
        self.children(self.home.database)
            .flat_map(|schema| self.children(schema.id))
    }

    /// Tells whether an object is a table, view or sequence of the session's database.
    pub(crate) fn is_relation(&self, object: &Object) -> bool {
        let schema = self.catalog.objects().get(object.parent);
        schema.is_some_and(|schema| schema.parent == self.home.database)
    }

    /// Gives an object's OID, or 0 if there is no such object.
    pub(crate) fn oid_of(&self, id: ObjectId) -> u32 {
        let object = self.catalog.objects().get(id);
        object.map_or(0, |object| object.oid)
    }

    /// Finds what has an OID among the roles, the databases, and all that the session's database
    /// holds.
    pub(crate) fn entry(&self, oid: u32) -> Option<Entry<'_>> {
        let listed_parents = [ObjectId::ROLES, ObjectId::ROOT, self.home.database];
        let mut objects = self.catalog.objects().using_oid(oid);
        let object = objects
            .find(|object| listed_parents.contains(&object.parent) || self.is_relation(object))?;
        for (constraint_oid, constraint) in constraints(object) {
            if constraint_oid == oid {
                return Some(Entry::Constraint(object, constraint));
            }
        }
        Some(Entry::Object(object))
    }

    pub(crate) fn child_with_oid(&self, parent: ObjectId, oid: u32) -> Option<&Object> {
        match self.entry(oid)? {
            Entry::Object(object) if object.parent == parent => Some(object),
            _ => None,
        }
    }

    pub(crate) fn class(&self, oid: u32) -> Option<Class<'_>> {
        match self.entry(oid) {
            None => SystemTable::with_oid(oid).map(Class::System),
            Some(Entry::Object(object)) if self.is_relation(object) => Some(Class::Stored(object)),
            Some(Entry::Constraint(table, constraint)) if constraint.rule.has_index() => {
                Some(Class::Index(table, constraint))
            }
            Some(_) => None,
        }
    }

    pub(super) fn schema_with_oid(&self, oid: u32) -> Option<Schema<'_>> {
        let built_in = BUILT_IN_SCHEMAS
            .into_iter()
            .find(|schema| schema.oid == oid);
        built_in.or_else(|| self.child_with_oid(self.home.database, oid).map(Schema::of))
    }

    pub(super) fn schema_named(&self, name: &str) -> Option<Schema<'_>> {
        if let Some(schema) = BUILT_IN_SCHEMAS.iter().find(|schema| schema.name == name) {
            return Some(*schema);
        }
        let stored = self.catalog.objects().named(self.home.database, name)?;
        Some(Schema::of(stored))
    }

    /// Finds a class by a name as SQL would write it, which may have quotes and a schema.
    pub(crate) fn class_named(&self, text: &str) -> Result<Class<'_>> {
        let written =
            parse_name(text).map_err(|_| SqlState::INVALID_NAME.error("invalid name syntax"))?;
        let (schema, name) = self.context().split_name(&written)?;
        let found = match schema {
            None => self
                .search_path()
                .find_map(|schema| self.class_in(schema, &name)),
            Some(schema) => self.class_in(self.context().usable_schema(&schema)?, &name),
        };
        found.ok_or_else(|| {
            SqlState::UNDEFINED_TABLE
                .error(format!("relation \"{}\" does not exist", written.dotted()))
        })
    }

    /// Names the table of `pg_catalog` that lists an object.
    pub(crate) fn catalog_of(object: &Object) -> &'static str {
        match object.kind {
            ObjectKind::Database => "pg_database",
            ObjectKind::Role(_) | ObjectKind::Pool(_) => "pg_authid",
            ObjectKind::Schema { .. } => "pg_namespace",
            ObjectKind::Table(_) | ObjectKind::View(_) | ObjectKind::Sequence(_) => "pg_class",
        }
    }

    /// Adds up the sizes of a relation's files in communal storage, over all its projections.
    pub(crate) fn size_bytes(&self, relation: &Object) -> u64 {
        let Some(table) = self.catalog.table(relation.id) else {
            return 0;
        };
        let derived = self.catalog.derived(table);
        let derived_bytes: u64 = derived.map(|(_, rows)| rows.size_bytes()).sum();
        table.size_bytes() + derived_bytes
    }
}

/// Gives the last part of a name as SQL would write it, or nothing if the text is not a name.
pub(super) fn last_name(text: &str) -> String {
    parse_name(text)
        .ok()
        .map(|name| name.last().to_owned())
        .unwrap_or_default()
}

/// Gives the OID of a type that is named as SQL would write it.
pub(super) fn type_oid(text: &str) -> Result<u32> {
    Ok(WireType::of(parse_type(text)?.sql_type()?).oid)
}
