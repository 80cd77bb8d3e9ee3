//! What a statement sees of the catalog and of its session, kept for the functions that read those as it runs.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use covey_exec::functions::Caller;
use covey_planner::bind::{CATALOG_SCHEMA, Context, Home, INFORMATION_SCHEMA, Schema};
use covey_planner::rights::{Rights, no_such_role};
use covey_planner::settings::Settings;
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::names::quoted_if_needed;
use covey_sql::syntax::type_name::sql_type;
use covey_sql::syntax::{name_parts, parse_name, parse_type};
use covey_sql::types::{Style, WireType, type_name};
use covey_storage::catalog::{Catalog, Constraint, Object, SequenceState};
use covey_storage::ids::{Epoch, ObjectId};
use covey_storage::values::Registry;

use super::class::constraints;
use super::{CatalogTable, Class, routine_with_oid, routines};
use crate::backend::Backend;
use crate::engine::Engine;
use crate::introspection::SessionEnvironment;

pub(crate) struct Viewpoint {
    pub(crate) engine: Arc<Engine>,
    pub(crate) backend: Arc<Backend>,
    /// A copy, which keeps no file from being deleted.
    pub(crate) catalog: Catalog,
    pub(crate) settings: Settings,
    pub(crate) home: Home,
    pub(crate) rights: Rights,
    style: Style,
    environment: SessionEnvironment,
    /// With the schemas that are searched unasked.
    path: Vec<(u32, String)>,
    /// A constraint's OID gives its table.
    by_oid: OnceLock<HashMap<u32, ObjectId>>,
}

/// What has an OID in our own catalog.
#[derive(Clone, Copy)]
pub(crate) enum Entry<'a> {
    Object(&'a Object),
    Constraint(&'a Object, &'a Constraint),
}

impl fmt::Debug for Viewpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Viewpoint")
    }
}

impl Caller for Viewpoint {
    fn next_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        self.environment.draws.next_values(sequence, count)
    }

    fn current_values(&self, sequence: ObjectId, count: usize) -> Result<Vec<i64>> {
        self.environment.draws.current_values(sequence, count)
    }

    fn set_sequence(&self, sequence: ObjectId, state: SequenceState) -> Result<()> {
        self.environment.draws.set(sequence, state)
    }
}

impl Viewpoint {
    pub(crate) fn new(environment: SessionEnvironment, context: Context) -> Self {
        Self {
            engine: environment.engine.clone(),
            backend: environment.backend.clone(),
            catalog: context.catalog.clone(),
            settings: context.settings.clone(),
            home: context.home.clone(),
            rights: context.rights.clone(),
            style: *context.style,
            environment,
            path: context
                .whole_path()
                .into_iter()
                .map(|schema| (schema.oid, schema.name.into()))
                .collect(),
            by_oid: OnceLock::new(),
        }
    }

    pub(crate) fn context(&self) -> Context<'_> {
        Context {
            environment: &self.environment,
            catalog: &self.catalog,
            settings: &self.settings,
            home: &self.home,
            rights: &self.rights,
            style: &self.style,
            literal_style: &self.style,
            epoch: Epoch::LAST,
            is_past: false,
        }
    }

    pub(crate) fn search_path(&self) -> impl Iterator<Item = Schema<'_>> {
        self.path
            .iter()
            .map(|(oid, name)| Schema { oid: *oid, name })
    }

    pub(crate) fn children(&self, parent: ObjectId) -> impl Iterator<Item = &Object> {
        self.catalog.objects().children(parent).map(AsRef::as_ref)
    }

    /// Those of the session's database.
    pub(crate) fn relations(&self) -> impl Iterator<Item = &Object> {
        self.children(self.home.database)
            .flat_map(|schema| self.children(schema.id))
    }

    /// Roles, databases, and all that the session's database holds.
    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        let upper = [ObjectId::ROLES, ObjectId::ROOT, self.home.database]
            .into_iter()
            .flat_map(|parent| self.children(parent));
        upper.chain(self.relations())
    }

    pub(crate) fn oid_of(&self, id: ObjectId) -> u32 {
        self.catalog
            .objects()
            .get(id)
            .map_or(0, |object| object.oid)
    }

    pub(crate) fn entry(&self, oid: u32) -> Option<Entry<'_>> {
        let index = || {
            let oids = |object: &Object| {
                object
                    .constraint_oids
                    .values()
                    .chain([&object.oid])
                    .map(|&oid| (oid, object.id))
                    .collect::<Vec<_>>()
            };
            self.objects().flat_map(oids).collect()
        };
        let object = self
            .catalog
            .objects()
            .get(*self.by_oid.get_or_init(index).get(&oid)?)?;
        let constraint = constraints(object).find(|&(own, _)| own == oid);
        Some(constraint.map_or(Entry::Object(object), |(_, constraint)| {
            Entry::Constraint(object, constraint)
        }))
    }

    /// One of those whose parent this is.
    pub(crate) fn child_with_oid(&self, parent: ObjectId, oid: u32) -> Option<&Object> {
        if let Entry::Object(object) = self.entry(oid)? {
            Some(object).filter(|object| object.parent == parent)
        } else {
            None
        }
    }

    pub(crate) fn class(&self, oid: u32) -> Option<Class<'_>> {
        match self.entry(oid) {
            None => CatalogTable::all()
                .iter()
                .find(|table| table.oid == oid)
                .map(Class::Catalog),
            Some(Entry::Constraint(table, constraint)) => constraint
                .rule
                .has_index()
                .then_some(Class::Index(table, constraint)),
            Some(Entry::Object(object)) => (![ObjectId::ROLES, ObjectId::ROOT, self.home.database]
                .contains(&object.parent))
            .then_some(Class::Own(object)),
        }
    }

    pub(crate) fn schemas(&self) -> impl Iterator<Item = Schema<'_>> {
        [CATALOG_SCHEMA, INFORMATION_SCHEMA]
            .into_iter()
            .chain(self.children(self.home.database).map(Schema::of))
    }

    fn role_named(&self, name: &str) -> Result<&Object> {
        Ok(self
            .catalog
            .objects()
            .named(ObjectId::ROLES, name)
            .ok_or_else(|| no_such_role(name))?)
    }

    /// `text` is a name as SQL has it.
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
            SqlState::UNDEFINED_TABLE.error(format!(
                "relation \"{}\" does not exist",
                name_parts(&written).join(".")
            ))
        })
    }

    /// How a value of a `reg*` type is shown, if it names anything.
    pub(crate) fn registered_name(&self, registry: Registry, oid: u32) -> Option<String> {
        match registry {
            Registry::Class => self.class(oid).map(|class| self.shown_name(class)),
            Registry::Type => type_name(oid, None),
            Registry::Namespace => self
                .schemas()
                .find(|schema| schema.oid == oid)
                .map(|schema| quoted_if_needed(schema.name)),
            Registry::Role => self
                .child_with_oid(ObjectId::ROLES, oid)
                .map(|role| quoted_if_needed(&role.name)),
            Registry::Proc => routine_with_oid(oid).map(|routine| routine.name.clone()),
            Registry::Procedure => routine_with_oid(oid)
                .map(|routine| format!("{}({})", routine.name, routine.arguments(","))),
        }
    }

    pub(crate) fn registered_oid(&self, registry: Registry, text: &str) -> Result<u32> {
        let last_name = |text| {
            parse_name(text)
                .ok()
                .and_then(|name| name_parts(&name).pop())
                .unwrap_or_default()
        };
        Ok(match registry {
            Registry::Class => self.class_named(text)?.oid(),
            Registry::Type => WireType::of(sql_type(&parse_type(text)?)?).oid,
            Registry::Role => self.role_named(&last_name(text))?.oid,
            Registry::Namespace => {
                match self.schemas().find(|schema| schema.name == last_name(text)) {
                    Some(schema) => schema.oid,
                    None => bail!(INVALID_SCHEMA_NAME, "schema \"{text}\" does not exist"),
                }
            }
            Registry::Proc | Registry::Procedure => {
                let (name, list) = text
                    .trim_end()
                    .trim_end_matches(')')
                    .split_once('(')
                    .map_or((text, None), |(name, list)| (name, Some(list)));
                let types = list.map(|list| {
                    list.split_terminator(',')
                        .map(|each| self.registered_oid(Registry::Type, each))
                        .collect()
                });
                let (name, types): (_, Option<Vec<u32>>) = (last_name(name), types.transpose()?);
                let mut found = routines().iter().filter(|each| {
                    each.name == name
                        && types.as_ref().is_none_or(|types| *types == each.parameters)
                });
                match (found.next(), found.next()) {
                    (Some(only), None) => only.oid,
                    (None, _) => bail!(UNDEFINED_FUNCTION, "function \"{text}\" does not exist"),
                    _ => bail!(
                        AMBIGUOUS_FUNCTION,
                        "more than one function named \"{text}\""
                    ),
                }
            }
        })
    }
}
