//! What `pg_class` lists: tables, views, sequences, the indexes of keys, and the catalog's own relations.

use covey_planner::bind::Schema;
use covey_sql::error::Result;
use covey_sql::names::quoted_if_needed;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Constraint, Object, ObjectKind, Rule};
use covey_storage::ids::ColumnId;

use super::{CatalogTable, Viewpoint};

#[derive(Clone, Copy)]
pub(crate) enum Class<'a> {
    Own(&'a Object),
    /// With its table. It has its constraint's OID.
    Index(&'a Object, &'a Constraint),
    Catalog(&'static CatalogTable),
}

impl<'a> Class<'a> {
    pub(crate) fn oid(self) -> u32 {
        match self {
            Self::Own(object) => object.oid,
            Self::Index(table, constraint) => table.constraint_oids[&constraint.name],
            Self::Catalog(table) => table.oid,
        }
    }

    pub(crate) fn name(self) -> &'a str {
        match self {
            Self::Own(object) => &object.name,
            Self::Index(_, constraint) => &constraint.name,
            Self::Catalog(table) => table.name,
        }
    }

    /// For an index, its table.
    pub(crate) fn object(self) -> Option<&'a Object> {
        match self {
            Self::Own(object) | Self::Index(object, _) => Some(object),
            Self::Catalog(_) => None,
        }
    }

    pub(super) fn kind(self) -> char {
        match self {
            Self::Own(Object {
                kind: ObjectKind::View(_),
                ..
            }) => 'v',
            Self::Own(Object {
                kind: ObjectKind::Sequence(_),
                ..
            }) => 'S',
            Self::Index(..) => 'i',
            Self::Catalog(table) if table.is_view() => 'v',
            Self::Own(_) | Self::Catalog(_) => 'r',
        }
    }
}

/// Each after its OID.
pub(super) fn constraints(table: &Object) -> impl Iterator<Item = (u32, &Constraint)> {
    let all = table
        .definition()
        .into_iter()
        .flat_map(|definition| &definition.constraints);
    all.map(|constraint| (table.constraint_oids[&constraint.name], constraint))
}

/// A relation, and then its indexes.
fn with_indexes(relation: &Object) -> impl Iterator<Item = Class<'_>> {
    let indexed = constraints(relation).filter(|(_, constraint)| constraint.rule.has_index());
    [Class::Own(relation)]
        .into_iter()
        .chain(indexed.map(|(_, constraint)| Class::Index(relation, constraint)))
}

impl Viewpoint {
    pub(crate) fn classes(&self) -> impl Iterator<Item = Class<'_>> {
        CatalogTable::all()
            .iter()
            .map(Class::Catalog)
            .chain(self.relations().flat_map(with_indexes))
    }

    pub(crate) fn schema_of<'a>(&'a self, class: Class<'a>) -> Schema<'a> {
        match class {
            Class::Catalog(table) => table.schema,
            Class::Own(object) | Class::Index(object, _) => Schema::of(
                self.catalog
                    .objects()
                    .get(object.parent)
                    .map_or(object, AsRef::as_ref),
            ),
        }
    }

    pub(crate) fn class_in(&self, schema: Schema, name: &str) -> Option<Class<'_>> {
        let objects = self.catalog.objects();
        let Some(schema) = objects.named(self.home.database, schema.name) else {
            return CatalogTable::named(schema.name, name).map(Class::Catalog);
        };
        let index = || {
            objects
                .children(schema.id)
                .flat_map(|table| with_indexes(table))
                .find(|class| class.name() == name)
        };
        objects
            .named(schema.id, name)
            .map(|object| Class::Own(object))
            .or_else(index)
    }

    /// Whether its name alone means it.
    pub(crate) fn is_visible(&self, class: Class) -> bool {
        let (objects, home) = (self.catalog.objects(), self.schema_of(class));
        let hides = |schema: &Schema| match objects.named(self.home.database, schema.name) {
            Some(own) => objects.named(own.id, class.name()).is_some(),
            None => CatalogTable::named(schema.name, class.name()).is_some(),
        };
        self.search_path()
            .find(|schema| *schema == home || hides(schema))
            == Some(home)
    }

    pub(crate) fn full_name(&self, class: Class) -> String {
        format!(
            "{}.{}",
            quoted_if_needed(self.schema_of(class).name),
            quoted_if_needed(class.name())
        )
    }

    /// With its schema only if it needs that.
    pub(crate) fn shown_name(&self, class: Class) -> String {
        if self.is_visible(class) {
            quoted_if_needed(class.name())
        } else {
            self.full_name(class)
        }
    }

    /// A table's columns keep their numbers when others are dropped.
    pub(crate) fn columns(&self, class: Class) -> Result<Vec<Column>> {
        let numbered = |columns: &[(String, SqlType)]| {
            (1..)
                .zip(columns)
                .map(|(id, (name, sql_type))| Column::new(ColumnId(id), name.clone(), *sql_type))
                .collect()
        };
        Ok(match class {
            Class::Catalog(table) => numbered(table.columns(self.context())?),
            Class::Own(Object {
                kind: ObjectKind::Table(definition),
                ..
            }) => definition.columns.clone(),
            Class::Own(Object {
                kind: ObjectKind::View(view),
                ..
            }) => numbered(&view.columns),
            Class::Own(_) => {
                let columns = [
                    ("last_value", SqlType::BigInt),
                    ("log_cnt", SqlType::BigInt),
                    ("is_called", SqlType::Boolean),
                ];
                numbered(&columns.map(|(name, sql_type)| (name.into(), sql_type)))
            }
            Class::Index(table, constraint) => {
                let key = |key: super::definitions::IndexKey| {
                    key.column.map_or(("expr".into(), SqlType::Text), |own| {
                        (own.name.clone(), own.sql_type)
                    })
                };
                numbered(
                    &self
                        .index(table, &constraint.rule)?
                        .keys
                        .into_iter()
                        .map(key)
                        .collect::<Vec<_>>(),
                )
            }
        })
    }

    /// The index of the key that a foreign key refers to.
    pub(super) fn referenced_index(&self, rule: &Rule) -> Option<u32> {
        let Rule::ForeignKey {
            table, referenced, ..
        } = rule
        else {
            return None;
        };
        let is_its_key = |key: &covey_storage::catalog::UniqueKey| {
            key.columns.len() == referenced.len()
                && key.columns.iter().all(|column| referenced.contains(column))
        };
        constraints(self.catalog.objects().get(*table)?)
            .find(|(_, other)| other.rule.key().is_some_and(is_its_key))
            .map(|(oid, _)| oid)
    }
}
