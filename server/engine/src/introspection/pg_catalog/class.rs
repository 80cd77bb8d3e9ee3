//! What `pg_class` lists: tables, views, sequences, the indexes of keys, and the system tables.

use covey_planner::bind::Schema;
use covey_sql::error::Result;
use covey_sql::names::quoted_if_needed;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Constraint, Object, ObjectKind, Rule};
use covey_storage::ids::ColumnId;

use super::Viewpoint;
use crate::introspection::SystemTable;

#[derive(Clone, Copy)]
pub(crate) enum Class<'a> {
    /// A table, view or sequence of our own catalog.
    Stored(&'a Object),
    /// A table, and the constraint that clients see as its index. The two share an OID.
    Index(&'a Object, &'a Constraint),
    System(&'static SystemTable),
}

impl<'a> Class<'a> {
    /// Lists a relation, and then its indexes.
    pub(crate) fn with_indexes(relation: &'a Object) -> Vec<Self> {
        let mut classes = vec![Self::Stored(relation)];
        for (_, constraint) in constraints(relation) {
            if constraint.rule.has_index() {
                classes.push(Self::Index(relation, constraint));
            }
        }
        classes
    }

    pub(crate) fn oid(self) -> u32 {
        match self {
            Self::Stored(object) => object.oid,
            Self::Index(table, constraint) => table.constraint_oids[&constraint.name],
            Self::System(table) => table.oid.unwrap_or_default(),
        }
    }

    pub(crate) fn name(self) -> &'a str {
        match self {
            Self::Stored(object) => &object.name,
            Self::Index(_, constraint) => &constraint.name,
            Self::System(table) => table.name,
        }
    }

    /// Gives the object in our own catalog, which for an index is its table.
    pub(crate) fn object(self) -> Option<&'a Object> {
        match self {
            Self::Stored(object) | Self::Index(object, _) => Some(object),
            Self::System(_) => None,
        }
    }

    /// Gives the letter that `pg_class.relkind` has.
    pub(super) fn kind(self) -> char {
        match self {
            Self::Stored(object) => match object.kind {
                ObjectKind::View(_) => 'v',
                ObjectKind::Sequence(_) => 'S',
                _ => 'r',
            },
            Self::Index(..) => 'i',
            Self::System(table) if table.is_view() => 'v',
            Self::System(_) => 'r',
        }
    }
}

/// Lists a table's constraints and indexes, each after its OID. Other objects have none.
pub(super) fn constraints(table: &Object) -> impl Iterator<Item = (u32, &Constraint)> {
    let constraints = match table.definition() {
        Some(definition) => definition.constraints.as_slice(),
        None => &[],
    };
    constraints
        .iter()
        .map(|constraint| (table.constraint_oids[&constraint.name], constraint))
}

/// Makes columns that are numbered from 1.
fn numbered(columns: Vec<(String, SqlType)>) -> Vec<Column> {
    (1..)
        .zip(columns)
        .map(|(number, (name, sql_type))| Column::new(ColumnId(number), name, sql_type))
        .collect()
}

impl Viewpoint {
    pub(crate) fn schema_of<'a>(&'a self, class: Class<'a>) -> Schema<'a> {
        match class {
            Class::System(table) => table.schema,
            Class::Stored(object) | Class::Index(object, _) => {
                let schema = self.catalog.objects().get(object.parent);
                Schema::of(schema.map_or(object, AsRef::as_ref))
            }
        }
    }

    pub(crate) fn class_in(&self, schema: Schema, name: &str) -> Option<Class<'_>> {
        let objects = self.catalog.objects();
        let Some(stored_schema) = objects.named(self.home.database, schema.name) else {
            return SystemTable::named(schema.name, name).map(Class::System);
        };
        if let Some(relation) = objects.named(stored_schema.id, name) {
            return Some(Class::Stored(relation));
        }
        objects
            .using_name_in(stored_schema.id, name)
            .flat_map(|table| Class::with_indexes(table))
            .find(|class| class.name() == name)
    }

    /// Tells whether the search path finds a class by its name alone.
    pub(crate) fn is_visible(&self, class: Class) -> bool {
        let class_schema = self.schema_of(class);
        for schema in self.search_path() {
            if schema == class_schema {
                return true;
            }
            if self.has_relation(schema, class.name()) {
                return false;
            }
        }
        false
    }

    fn has_relation(&self, schema: Schema, name: &str) -> bool {
        let objects = self.catalog.objects();
        match objects.named(self.home.database, schema.name) {
            Some(stored_schema) => objects.named(stored_schema.id, name).is_some(),
            None => SystemTable::named(schema.name, name).is_some(),
        }
    }

    pub(crate) fn full_name(&self, class: Class) -> String {
        let schema = quoted_if_needed(self.schema_of(class).name);
        format!("{schema}.{}", quoted_if_needed(class.name()))
    }

    /// Gives the name of a class, with its schema only if the search path would not find it.
    pub(crate) fn shown_name(&self, class: Class) -> String {
        if self.is_visible(class) {
            quoted_if_needed(class.name())
        } else {
            self.full_name(class)
        }
    }

    /// Lists the columns of a class. A table's keep their numbers when others are dropped.
    pub(crate) fn columns(&self, class: Class) -> Result<Vec<Column>> {
        let columns = match class {
            Class::System(table) => table.resolved_columns(self.context())?,
            Class::Stored(object) => match &object.kind {
                ObjectKind::Table(definition) => return Ok(definition.columns.clone()),
                ObjectKind::View(view) => view.columns.clone(),
                _ => vec![
                    ("last_value".into(), SqlType::BigInt),
                    ("log_cnt".into(), SqlType::BigInt),
                    ("is_called".into(), SqlType::Boolean),
                ],
            },
            Class::Index(table, constraint) => {
                let mut columns = Vec::new();
                for key in self.index(table, &constraint.rule)?.keys {
                    columns.push(match key.column {
                        Some(column) => (column.name.clone(), column.sql_type),
                        None => ("expr".into(), SqlType::Text),
                    });
                }
                columns
            }
        };
        Ok(numbered(columns))
    }

    /// Gives the OID of the index of the key that a foreign key refers to.
    pub(super) fn referenced_index(&self, rule: &Rule) -> Option<u32> {
        let Rule::ForeignKey {
            table, referenced, ..
        } = rule
        else {
            return None;
        };
        for (oid, constraint) in constraints(self.catalog.objects().get(*table)?) {
            if let Some(key) = constraint.rule.key()
                && key.columns.len() == referenced.len()
                && key.columns.iter().all(|column| referenced.contains(column))
            {
                return Some(oid);
            }
        }
        None
    }
}
