//! Finds schemas and relations by their names.

use std::sync::Arc;

use covey_sql::ast::ObjectName;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::{Catalog, Object, ObjectKind, Privilege, Table};
use covey_storage::ids::ObjectId;

use super::guard::PastName;
use super::{CATALOG_SCHEMA, Context, INFORMATION_SCHEMA, Schema, SystemTable};

/// What a session calls its own temporary schema.
const TEMPORARY_SCHEMA: &str = "pg_temp";
const SYSTEM_SCHEMAS: [&str; 4] = ["v_catalog", "v_monitor", "pg_catalog", "information_schema"];

pub enum Relation {
    Own(Arc<Object>),
    System(&'static dyn SystemTable),
}

impl Relation {
    pub fn name(&self) -> &str {
        match self {
            Self::Own(object) => &object.name,
            Self::System(table) => table.name(),
        }
    }

    /// For statements that change it.
    pub fn into_own(self) -> Result<Arc<Object>> {
        match self {
            Self::Own(object) => Ok(object),
            other => bail!(
                INSUFFICIENT_PRIVILEGE,
                "permission denied: \"{}\" is a system table",
                other.name()
            ),
        }
    }
}

pub fn is_system_schema(name: &str) -> bool {
    SYSTEM_SCHEMAS.contains(&name)
}

pub fn is_temporary(catalog: &Catalog, relation: &Object) -> bool {
    catalog
        .objects()
        .get(relation.parent)
        .is_some_and(|schema| {
            matches!(
                schema.kind,
                ObjectKind::Schema {
                    temporary_on: Some(_)
                }
            )
        })
}

impl<'a> Context<'a> {
    /// Finds a built-in relation, whatever the search path is.
    pub(super) fn system_relation(self, path: &[String]) -> Option<Relation> {
        match path {
            [] => None,
            [name] => SYSTEM_SCHEMAS
                .iter()
                .find_map(|schema| self.system_relation_in(schema, name)),
            [.., schema, name] => self.system_relation_in(schema, name),
        }
    }

    fn system_relation_in(self, schema: &str, name: &str) -> Option<Relation> {
        let table = self.environment.system_table(schema, name)?;
        Some(Relation::System(table))
    }

    /// Other sessions' temporary schemas are not found.
    fn schema_named(self, name: &str) -> Option<&'a Arc<Object>> {
        let objects = self.catalog.objects();
        let schema = if name == TEMPORARY_SCHEMA {
            objects.get(self.home.temporary_schema)
        } else {
            objects.named(self.home.database, name)
        }?;
        (schema.kind == ObjectKind::Schema { temporary_on: None }
            || schema.id == self.home.temporary_schema)
            .then_some(schema)
    }

    pub fn schema(self, name: &str) -> Result<&'a Arc<Object>> {
        match self.schema_named(name) {
            Some(schema) => Ok(schema),
            None if is_system_schema(name) => bail!(
                INSUFFICIENT_PRIVILEGE,
                "permission denied for schema {name}"
            ),
            None => bail!(INVALID_SCHEMA_NAME, "schema \"{name}\" does not exist"),
        }
    }

    fn check_usage(self, schema: &Object) -> Result<()> {
        if schema.id == self.home.temporary_schema {
            Ok(())
        } else {
            self.rights.check(&[Privilege::Usage], schema.id)
        }
    }

    pub fn usable_schema(self, name: &str) -> Result<Schema<'a>> {
        let fixed = [CATALOG_SCHEMA, INFORMATION_SCHEMA]
            .into_iter()
            .find(|schema| schema.name == name);
        fixed.map_or_else(
            || {
                self.schema(name)
                    .and_then(|schema| self.check_usage(schema).map(|()| Schema::of(schema)))
            },
            Ok,
        )
    }

    /// Those of the setting that exist and that the user may use. If `pg_temp` comes first it need not exist yet.
    pub fn listed_path(self) -> Vec<Schema<'a>> {
        let mut path = Vec::new();
        for name in self.settings.search_path(self.rights.name()) {
            match self.usable_schema(&name) {
                Ok(schema) if !path.contains(&schema) => path.push(schema),
                Err(_) if name == TEMPORARY_SCHEMA && path.is_empty() => {
                    path.push(Schema {
                        oid: 0,
                        name: &self.home.temporary_name,
                    });
                }
                _ => {}
            }
        }
        path
    }

    /// The temporary schema and `pg_catalog` are searched first, unless the setting gives them a place.
    pub fn whole_path(self) -> Vec<Schema<'a>> {
        let listed = self.listed_path();
        let temporary = self
            .schema_named(TEMPORARY_SCHEMA)
            .map(|schema| Schema::of(schema));
        let mut path: Vec<_> = temporary
            .into_iter()
            .chain([CATALOG_SCHEMA])
            .filter(|schema| !listed.contains(schema))
            .collect();
        path.extend(listed);
        path
    }

    /// The first of the path that is of our own catalog.
    fn schema_for_creation(self) -> Result<ObjectId> {
        let id = |schema: Schema| match schema.name == self.home.temporary_name {
            true => Some(self.home.temporary_schema),
            false => self.schema_named(schema.name).map(|own| own.id),
        };
        match self.listed_path().into_iter().find_map(id) {
            Some(id) => Ok(id),
            None => bail!(
                INVALID_SCHEMA_NAME,
                "no schema has been selected to create in"
            ),
        }
    }

    /// The schema, if one was written, and the name within it.
    pub fn split_name(self, name: &ObjectName) -> Result<(Option<String>, String)> {
        let mut parts = name.parts.iter().rev().cloned();
        match (parts.next(), parts.next(), parts.next(), parts.next()) {
            (_, _, Some(database), None) if database != self.home.database_name => Err(
                Error::unsupported(format_args!("a reference to another database ({name})")),
            ),
            (Some(relation), schema, _, None) if !relation.is_empty() => Ok((schema, relation)),
            _ => bail!(SYNTAX_ERROR, "improper relation name: {name}"),
        }
    }

    /// Where a name is looked for, in order, and its last part.
    pub fn schemas_for(self, name: &ObjectName) -> Result<(Vec<ObjectId>, String)> {
        let (schema, name) = self.split_name(name)?;
        let schemas: Vec<_> = match schema {
            Some(schema) => self.schema_named(&schema).into_iter().collect(),
            None => self
                .whole_path()
                .iter()
                .filter_map(|schema| self.schema_named(schema.name))
                .collect(),
        };
        for schema in &schemas {
            self.check_usage(schema)?;
        }
        Ok((schemas.into_iter().map(|schema| schema.id).collect(), name))
    }

    pub fn find_relation(self, written: &ObjectName) -> Result<Option<Relation>> {
        let (schema, name) = self.split_name(written)?;
        let own = |schema: &Object| {
            self.catalog
                .objects()
                .named(schema.id, &name)
                .cloned()
                .map(Relation::Own)
        };
        let Some(schema) = schema else {
            let within = |schema: Schema| match self.schema_named(schema.name) {
                Some(schema) => own(schema),
                None => self.system_relation_in(schema.name, &name),
            };
            let found = self.whole_path().into_iter().find_map(within);
            return Ok(found.or_else(|| self.system_relation_in("v_catalog", &name)));
        };
        match self.schema_named(&schema) {
            Some(schema) => self.check_usage(schema).map(|()| own(schema)),
            None => Ok(self.system_relation(&written.parts)),
        }
    }

    /// Where the search path was tried in vain before the relation was found.
    pub(super) fn names_passed_over(self, written: &ObjectName) -> Vec<PastName> {
        let Ok((None, name)) = self.split_name(written) else {
            return Vec::new();
        };
        let mut path = self.settings.search_path(self.rights.name());
        if !path.iter().any(|schema| schema == TEMPORARY_SCHEMA) {
            path.insert(0, TEMPORARY_SCHEMA.into());
        }
        let mut passed = Vec::new();
        for schema_name in path {
            let schema = self.schema_named(&schema_name).map(|schema| schema.id);
            if schema.is_some_and(|schema| self.catalog.objects().named(schema, &name).is_some()) {
                break;
            }
            passed.extend(schema.map(|parent| PastName {
                parent,
                name: name.clone(),
                holder: None,
            }));
            passed.push(PastName {
                parent: self.home.database,
                name: schema_name,
                holder: schema.map(|id| id.0),
            });
        }
        passed
    }

    pub fn relation(self, name: &ObjectName) -> Result<Relation> {
        if let Some(relation) = self.find_relation(name)? {
            return Ok(relation);
        }
        let (schema, own_name) = self.split_name(name)?;
        let written = name.dotted();
        Err(match schema.as_deref() {
            None | Some("pg_catalog") if own_name.starts_with("pg_stat") => {
                Error::unsupported(format_args!("the catalog table {written}"))
            }
            _ => SqlState::UNDEFINED_TABLE
                .error(format!("relation \"{written}\" does not exist"))
                .at(name.span.start),
        })
    }

    /// For statements that change it.
    pub fn table(self, name: &ObjectName) -> Result<Arc<Table>> {
        let object = self.relation(name)?.into_own()?;
        match self.catalog.table(object.id) {
            Some(table) => Ok(table.clone()),
            None => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", object.name),
        }
    }

    /// The schema in which a new relation goes, and its name there. A temporary schema may not exist yet.
    pub fn place_for(self, name: &ObjectName, is_temporary: bool) -> Result<(ObjectId, String)> {
        let (schema, name) = self.split_name(name)?;
        let schema = match schema.as_deref() {
            Some(TEMPORARY_SCHEMA) => self.home.temporary_schema,
            Some(schema) => self.schema(schema)?.id,
            None if is_temporary => self.home.temporary_schema,
            None => self.schema_for_creation()?,
        };
        if is_temporary && schema != self.home.temporary_schema {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot create temporary relation in non-temporary schema"
            );
        }
        let needed = if schema == self.home.temporary_schema {
            (Privilege::Temporary, self.home.database)
        } else {
            (Privilege::Create, schema)
        };
        self.rights
            .check(&[needed.0], needed.1)
            .map(|()| (schema, name))
    }
}
