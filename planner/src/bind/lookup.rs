//! Finds schemas and relations by their names.

use std::sync::Arc;

use covey_storage::catalog::{Catalog, Object, ObjectKind, Privilege, Table};
use covey_storage::ids::ObjectId;
use sqlparser::ast::{ObjectName, Spanned};

use super::Context;
use crate::error::{Error, Result, SqlState, bail};
use crate::pg_catalog::{CATALOG_SCHEMA, CatalogTable, INFORMATION_SCHEMA, Schema};
use crate::sql::name_parts;
use crate::system::SystemTable;

/// What a session calls its own temporary schema.
const TEMPORARY_SCHEMA: &str = "pg_temp";

/// Where a session's names are looked for.
#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) database: ObjectId,
    pub(crate) database_name: String,
    /// The schema is made when it is first needed.
    pub(crate) temporary_schema: ObjectId,
    /// The role that logged in, as it was then.
    pub(crate) login: Arc<Object>,
}

pub(crate) enum Relation {
    Own(Arc<Object>),
    System(SystemTable),
    Catalog(&'static CatalogTable),
}

impl Relation {
    /// What a name means, if it is not of our own catalog.
    pub(super) fn of_system(path: &[String]) -> Option<Self> {
        let (name, schema) = path.split_last().map(|(name, rest)| (name, rest.last().map(String::as_str)))?;
        let system = SystemTable::named(name).filter(|_| matches!(schema, None | Some("v_catalog" | "v_monitor")));
        let mut schemas =
            [CATALOG_SCHEMA, INFORMATION_SCHEMA].into_iter().filter(|own| schema.is_none_or(|name| name == own.name));
        system
            .map(Self::System)
            .or_else(|| schemas.find_map(|schema| CatalogTable::named(schema.name, name)).map(Self::Catalog))
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Own(object) => &object.name,
            Self::System(table) => table.name,
            Self::Catalog(table) => table.name,
        }
    }

    /// For statements that change it.
    pub(crate) fn into_own(self) -> Result<Arc<Object>> {
        match self {
            Self::Own(object) => Ok(object),
            other => bail!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system table", other.name()),
        }
    }
}

pub(crate) fn is_system_schema(name: &str) -> bool {
    ["v_catalog", "v_monitor", "pg_catalog", "information_schema"].contains(&name)
}

pub(crate) fn is_temporary(catalog: &Catalog, relation: &Object) -> bool {
    catalog
        .objects()
        .get(relation.parent)
        .is_some_and(|schema| matches!(schema.kind, ObjectKind::Schema { temporary_on: Some(_) }))
}

impl<'a> Context<'a> {
    /// Other sessions' temporary schemas are not found.
    fn schema_named(self, name: &str) -> Option<&'a Arc<Object>> {
        let objects = self.catalog.objects();
        let schema = if name == TEMPORARY_SCHEMA {
            objects.get(self.home.temporary_schema)
        } else {
            objects.named(self.home.database, name)
        }?;
        (schema.kind == ObjectKind::Schema { temporary_on: None } || schema.id == self.home.temporary_schema)
            .then_some(schema)
    }

    pub(crate) fn schema(self, name: &str) -> Result<&'a Arc<Object>> {
        match self.schema_named(name) {
            Some(schema) => Ok(schema),
            None if is_system_schema(name) => bail!(INSUFFICIENT_PRIVILEGE, "permission denied for schema {name}"),
            None => bail!(INVALID_SCHEMA_NAME, "schema \"{name}\" does not exist"),
        }
    }

    fn check_usage(self, schema: &Object) -> Result<()> {
        if schema.id == self.home.temporary_schema { Ok(()) } else { self.rights.check(&[Privilege::Usage], schema.id) }
    }

    pub(crate) fn usable_schema(self, name: &str) -> Result<Schema<'a>> {
        let fixed = [CATALOG_SCHEMA, INFORMATION_SCHEMA].into_iter().find(|schema| schema.name == name);
        fixed.map_or_else(
            || self.schema(name).and_then(|schema| self.check_usage(schema).map(|()| Schema::of(schema))),
            Ok,
        )
    }

    /// Those of the setting that exist, that the user may use, and that are of our own catalog.
    fn search_path(self) -> impl Iterator<Item = &'a Arc<Object>> {
        let listed = self.settings.search_path(self.rights.name()).into_iter();
        listed.filter_map(move |name| self.schema_named(&name)).filter(move |schema| self.check_usage(schema).is_ok())
    }

    /// With PostgreSQL's two as well, where the setting has them.
    pub(crate) fn listed_path(self) -> Vec<Schema<'a>> {
        self.settings.search_path(self.rights.name()).iter().filter_map(|name| self.usable_schema(name).ok()).collect()
    }

    /// With those that are searched unasked.
    pub(crate) fn whole_path(self) -> Vec<Schema<'a>> {
        let unasked =
            self.schema_named(TEMPORARY_SCHEMA).map(|schema| Schema::of(schema)).into_iter().chain([CATALOG_SCHEMA]);
        itertools::Itertools::unique_by(unasked.chain(self.listed_path()), |schema| schema.oid).collect()
    }

    /// The schema, if one was written, and the name within it.
    pub(crate) fn split_name(self, name: &ObjectName) -> Result<(Option<String>, String)> {
        let mut parts = name_parts(name).into_iter().rev();
        match (parts.next(), parts.next(), parts.next(), parts.next()) {
            (_, _, Some(database), None) if database != self.home.database_name => {
                Err(Error::unsupported(format_args!("a reference to another database ({name})")))
            }
            (Some(relation), schema, _, None) if !relation.is_empty() => Ok((schema, relation)),
            _ => bail!(SYNTAX_ERROR, "improper relation name: {name}"),
        }
    }

    /// Where a name is looked for, in order, and its last part.
    pub(crate) fn schemas_for(self, name: &ObjectName) -> Result<(Vec<ObjectId>, String)> {
        let (schema, name) = self.split_name(name)?;
        let path = schema.is_none().then(|| self.search_path()).into_iter().flatten();
        let first = self.schema_named(schema.as_deref().unwrap_or(TEMPORARY_SCHEMA));
        first.iter().try_for_each(|schema| self.check_usage(schema))?;
        Ok((first.into_iter().chain(path).map(|schema| schema.id).collect(), name))
    }

    pub(crate) fn find_relation(self, name: &ObjectName) -> Result<Option<Relation>> {
        let (path, (schemas, name)) = (name_parts(name), self.schemas_for(name)?);
        let own = schemas
            .into_iter()
            .find_map(|schema| self.catalog.objects().named(schema, &name))
            .cloned()
            .map(Relation::Own);
        let is_searched = |relation: &Relation| match relation {
            Relation::Catalog(table) if path.len() == 1 => self.whole_path().contains(&table.schema),
            _ => true,
        };
        let system = || Relation::of_system(&path).filter(is_searched);
        Ok(if name.starts_with("pg_") { system().or(own) } else { own.or_else(system) })
    }

    pub(crate) fn relation(self, name: &ObjectName) -> Result<Relation> {
        if let Some(relation) = self.find_relation(name)? {
            return Ok(relation);
        }
        let ((schema, own_name), written) = (self.split_name(name)?, name_parts(name).join("."));
        Err(match schema.as_deref() {
            None | Some("pg_catalog") if own_name.starts_with("pg_stat") => {
                Error::unsupported(format_args!("the catalog table {written}"))
            }
            _ => {
                SqlState::UNDEFINED_TABLE.error(format!("relation \"{written}\" does not exist")).at(name.span().start)
            }
        })
    }

    /// For statements that change it.
    pub(crate) fn table(self, name: &ObjectName) -> Result<Arc<Table>> {
        let object = self.relation(name)?.into_own()?;
        match self.catalog.table(object.id) {
            Some(table) => Ok(table.clone()),
            None => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", object.name),
        }
    }

    /// The schema in which a new relation goes, and its name there. A temporary schema may not exist yet.
    pub(crate) fn place_for(self, name: &ObjectName, is_temporary: bool) -> Result<(ObjectId, String)> {
        let (schema, name) = self.split_name(name)?;
        let schema = match schema.as_deref() {
            Some(TEMPORARY_SCHEMA) => self.home.temporary_schema,
            Some(schema) => self.schema(schema)?.id,
            None if is_temporary => self.home.temporary_schema,
            None => match self.search_path().next() {
                Some(schema) => schema.id,
                None => bail!(INVALID_SCHEMA_NAME, "no schema has been selected to create in"),
            },
        };
        if is_temporary && schema != self.home.temporary_schema {
            bail!(INVALID_TABLE_DEFINITION, "cannot create temporary relation in non-temporary schema");
        }
        let needed = if schema == self.home.temporary_schema {
            (Privilege::Temporary, self.home.database)
        } else {
            (Privilege::Create, schema)
        };
        self.rights.check(&[needed.0], needed.1).map(|()| (schema, name))
    }
}
