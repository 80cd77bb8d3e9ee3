//! Finds schemas and relations by their names.

use std::sync::Arc;

use covey_sql::ast::ObjectName;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_storage::catalog::{Catalog, Object, ObjectKind, Privilege, Table};
use covey_storage::ids::ObjectId;

use super::past_names::PastName;
use super::{BUILT_IN_SCHEMAS, CATALOG_SCHEMA, Context, INFORMATION_SCHEMA, Schema, SystemTable};

/// The name that a session has for its own temporary schema.
const TEMPORARY_SCHEMA: &str = "pg_temp";
const SYSTEM_SCHEMAS: [&str; 4] = [
    "v_catalog",
    "v_monitor",
    CATALOG_SCHEMA.name,
    INFORMATION_SCHEMA.name,
];

pub enum Relation {
    /// A table, a view or a sequence of the catalog.
    Stored(Arc<Object>),
    System(&'static dyn SystemTable),
}

impl Relation {
    pub fn name(&self) -> &str {
        match self {
            Self::Stored(object) => &object.name,
            Self::System(table) => table.name(),
        }
    }

    /// Gives the catalog's object, for a statement that changes the relation.
    pub fn into_stored(self) -> Result<Arc<Object>> {
        match self {
            Self::Stored(object) => Ok(object),
            Self::System(table) => bail!(
                INSUFFICIENT_PRIVILEGE,
                "permission denied: \"{}\" is a system table",
                table.name()
            ),
        }
    }
}

pub fn is_system_schema(name: &str) -> bool {
    SYSTEM_SCHEMAS.contains(&name)
}

pub fn is_temporary(catalog: &Catalog, relation: &Object) -> bool {
    let Some(schema) = catalog.objects().get(relation.parent) else {
        return false;
    };
    match &schema.kind {
        ObjectKind::Schema { temporary_on } => temporary_on.is_some(),
        _ => false,
    }
}

/// Schemas and the search path.
impl<'a> Context<'a> {
    /// Finds a schema of the catalog. Other sessions' temporary schemas are not found.
    fn find_schema(self, name: &str) -> Option<&'a Arc<Object>> {
        let objects = self.catalog.objects();
        let schema = if name == TEMPORARY_SCHEMA {
            objects.get(self.home.temporary_schema)?
        } else {
            objects.named(self.home.database, name)?
        };
        let is_permanent = schema.kind == ObjectKind::Schema { temporary_on: None };
        if is_permanent || schema.id == self.home.temporary_schema {
            Some(schema)
        } else {
            None
        }
    }

    pub fn schema(self, name: &str) -> Result<&'a Arc<Object>> {
        match self.find_schema(name) {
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
            return Ok(());
        }
        self.rights.check(&[Privilege::Usage], schema.id)
    }

    pub fn usable_schema(self, name: &str) -> Result<Schema<'a>> {
        for built_in in BUILT_IN_SCHEMAS {
            if built_in.name == name {
                return Ok(built_in);
            }
        }
        let schema = self.schema(name)?;
        self.check_usage(schema)?;
        Ok(Schema::of(schema))
    }

    /// Gives the schemas of `search_path` that exist and that the user may use. If `pg_temp` comes
    /// first, it need not exist yet.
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

    /// Gives all the schemas that are searched. The temporary schema and `pg_catalog` come first,
    /// unless `search_path` lists them.
    pub fn whole_path(self) -> Vec<Schema<'a>> {
        let listed = self.listed_path();
        let mut path = Vec::new();
        if let Some(temporary) = self.find_schema(TEMPORARY_SCHEMA) {
            path.push(Schema::of(temporary));
        }
        path.push(CATALOG_SCHEMA);
        path.retain(|schema| !listed.contains(schema));
        path.extend(listed);
        path
    }

    /// Finds the first schema of the path that is not built in.
    fn schema_for_creation(self) -> Result<ObjectId> {
        for listed in self.listed_path() {
            if listed.name == self.home.temporary_name {
                return Ok(self.home.temporary_schema);
            }
            if let Some(schema) = self.find_schema(listed.name) {
                return Ok(schema.id);
            }
        }
        bail!(
            INVALID_SCHEMA_NAME,
            "no schema has been selected to create in"
        )
    }
}

/// Relations.
impl Context<'_> {
    /// Gives the schema, if one was written, and the name within it.
    pub fn split_name(self, name: &ObjectName) -> Result<(Option<String>, String)> {
        match &name.parts[..] {
            [database, _, _] if *database != self.home.database_name => Err(Error::unsupported(
                format_args!("a reference to another database ({name})"),
            )),
            [relation] if !relation.is_empty() => Ok((None, relation.clone())),
            [schema, relation] | [_, schema, relation] if !relation.is_empty() => {
                Ok((Some(schema.clone()), relation.clone()))
            }
            _ => bail!(SYNTAX_ERROR, "improper relation name: {name}"),
        }
    }

    /// Gives the schemas in which a name is looked for, in order, and the name's last part.
    pub fn schemas_for(self, name: &ObjectName) -> Result<(Vec<ObjectId>, String)> {
        let (written_schema, name) = self.split_name(name)?;
        let schema_names = match &written_schema {
            Some(schema) => vec![schema.as_str()],
            None => self.whole_path().iter().map(|schema| schema.name).collect(),
        };
        let mut ids = Vec::new();
        for schema_name in schema_names {
            if let Some(schema) = self.find_schema(schema_name) {
                self.check_usage(schema)?;
                ids.push(schema.id);
            }
        }
        Ok((ids, name))
    }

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

    fn relation_in(self, schema: &Object, name: &str) -> Option<Relation> {
        let object = self.catalog.objects().named(schema.id, name)?;
        Some(Relation::Stored(object.clone()))
    }

    pub fn find_relation(self, written: &ObjectName) -> Result<Option<Relation>> {
        let (schema_name, name) = self.split_name(written)?;
        let Some(schema_name) = schema_name else {
            return Ok(self.relation_on_path(&name));
        };
        let Some(schema) = self.find_schema(&schema_name) else {
            return Ok(self.system_relation(&written.parts));
        };
        self.check_usage(schema)?;
        Ok(self.relation_in(schema, &name))
    }

    /// Searches the path, and after it Vertica's system tables.
    fn relation_on_path(self, name: &str) -> Option<Relation> {
        for searched in self.whole_path() {
            let found = match self.find_schema(searched.name) {
                Some(schema) => self.relation_in(schema, name),
                None => self.system_relation_in(searched.name, name),
            };
            if found.is_some() {
                return found;
            }
        }
        self.system_relation_in("v_catalog", name)
    }

    /// Gives the names that the search path tried in vain before it found the relation.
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
            let schema = self.find_schema(&schema_name);
            if let Some(schema) = schema {
                if self.relation_in(schema, &name).is_some() {
                    break;
                }
                passed.push(PastName {
                    parent: schema.id,
                    name: name.clone(),
                    holder: None,
                });
            }
            passed.push(PastName {
                parent: self.home.database,
                name: schema_name,
                holder: schema.map(|schema| schema.id.0),
            });
        }
        passed
    }

    pub fn relation(self, name: &ObjectName) -> Result<Relation> {
        if let Some(relation) = self.find_relation(name)? {
            return Ok(relation);
        }
        let (schema, relation_name) = self.split_name(name)?;
        let written = name.dotted();
        let may_be_in_catalog = matches!(schema.as_deref(), None | Some("pg_catalog"));
        if may_be_in_catalog && relation_name.starts_with("pg_stat") {
            return Err(Error::unsupported(format_args!(
                "the catalog table {written}"
            )));
        }
        let message = format!("relation \"{written}\" does not exist");
        Err(SqlState::UNDEFINED_TABLE.error(message).at(name.span.start))
    }

    /// Finds a table, for a statement that changes it.
    pub fn table(self, name: &ObjectName) -> Result<Arc<Table>> {
        let object = self.relation(name)?.into_stored()?;
        self.table_of(&object)
    }

    /// Gives the table that a relation is, or an error if it is of another kind.
    pub(super) fn table_of(self, object: &Object) -> Result<Arc<Table>> {
        match self.catalog.table(object.id) {
            Some(table) => Ok(table.clone()),
            None => bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", object.name),
        }
    }

    /// Gives the schema in which a new relation goes, and its name there. A temporary schema may
    /// not exist yet.
    pub fn resolve_new_name(
        self,
        name: &ObjectName,
        is_temporary: bool,
    ) -> Result<(ObjectId, String)> {
        let (schema, name) = self.split_name(name)?;
        let schema = match schema.as_deref() {
            Some(TEMPORARY_SCHEMA) => self.home.temporary_schema,
            Some(schema) => self.schema(schema)?.id,
            None if is_temporary => self.home.temporary_schema,
            None => self.schema_for_creation()?,
        };
        if schema == self.home.temporary_schema {
            self.rights
                .check(&[Privilege::Temporary], self.home.database)?;
        } else if is_temporary {
            bail!(
                INVALID_TABLE_DEFINITION,
                "cannot create temporary relation in non-temporary schema"
            );
        } else {
            self.rights.check(&[Privilege::Create], schema)?;
        }
        Ok((schema, name))
    }
}
