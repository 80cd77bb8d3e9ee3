//! Finds schemas and relations by their names.

use std::sync::Arc;

use covey_storage::catalog::{Catalog, Object, ObjectKind, Table};
use covey_storage::ids::ObjectId;
use sqlparser::ast::{ObjectName, Spanned};

use super::Context;
use crate::error::{Error, Result, SqlState, bail};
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
}

pub(crate) enum Relation {
    Own(Arc<Object>),
    System(SystemTable),
}

impl Relation {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Own(object) => &object.name,
            Self::System(table) => table.name,
        }
    }

    /// For statements that change it.
    pub(crate) fn into_own(self) -> Result<Arc<Object>> {
        match self {
            Self::Own(object) => Ok(object),
            Self::System(table) => {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system table", table.name)
            }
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

    /// Those of the setting that exist.
    pub(crate) fn search_path(self) -> impl Iterator<Item = &'a Arc<Object>> {
        self.settings.search_path().into_iter().filter_map(move |name| self.schema_named(&name))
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
        Ok((first.into_iter().chain(path).map(|schema| schema.id).collect(), name))
    }

    pub(crate) fn find_relation(self, name: &ObjectName) -> Result<Option<Relation>> {
        let (schema, (schemas, name)) = (self.split_name(name)?.0, self.schemas_for(name)?);
        let own = schemas.into_iter().find_map(|schema| self.catalog.objects().named(schema, &name));
        let system = || {
            SystemTable::named(&name).filter(|_| matches!(schema.as_deref(), None | Some("v_catalog" | "v_monitor")))
        };
        Ok(own.cloned().map(Relation::Own).or_else(|| system().map(Relation::System)))
    }

    pub(crate) fn relation(self, name: &ObjectName) -> Result<Relation> {
        if let Some(relation) = self.find_relation(name)? {
            return Ok(relation);
        }
        let ((schema, own_name), written) = (self.split_name(name)?, name_parts(name).join("."));
        Err(match schema.as_deref() {
            Some("pg_catalog" | "information_schema") => {
                Error::unsupported(format_args!("the catalog table {written}"))
            }
            None | Some("v_catalog" | "v_monitor") if SystemTable::is_unbuilt(&own_name) => {
                Error::unsupported(format_args!("the system table {written}"))
            }
            None if own_name.starts_with("pg_") => Error::unsupported(format_args!("the catalog table {written}")),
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
        Ok((schema, name))
    }
}
