//! The list of all system tables, and ways to find one.

use std::collections::HashMap;
use std::sync::LazyLock;

use covey_planner::bind::{Binder, Context, Parameters};
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use parking_lot::Mutex;

use super::table::VERTICA_SCHEMA;
use super::{SystemTable, pg_catalog, system};

static POSTGRES_TABLES: LazyLock<Vec<SystemTable>> = LazyLock::new(pg_catalog::tables);
static VERTICA_TABLES: LazyLock<Vec<SystemTable>> = LazyLock::new(system::tables);

/// The tables by their schema's name and their own.
static BY_NAME: LazyLock<HashMap<(&str, &str), &SystemTable>> = LazyLock::new(|| {
    let tables = POSTGRES_TABLES.iter().chain(VERTICA_TABLES.iter());
    tables
        .map(|table| ((table.schema.name, table.name), table))
        .collect()
});

type Columns = Vec<(String, SqlType)>;

/// The columns of the views that have been bound, by their schema's name and their own.
static VIEW_COLUMNS: LazyLock<Mutex<HashMap<(&str, &str), Columns>>> =
    LazyLock::new(Mutex::default);

impl SystemTable {
    /// Gives the tables that `pg_class` lists, which are PostgreSQL's.
    pub(crate) fn in_pg_class() -> &'static [Self] {
        &POSTGRES_TABLES
    }

    pub(crate) fn named(schema: &str, name: &str) -> Option<&'static Self> {
        let schema = match schema {
            "v_monitor" => VERTICA_SCHEMA.name,
            other => other,
        };
        let by_name: &HashMap<(&str, &str), &'static Self> = &BY_NAME;
        by_name.get(&(schema, name)).copied()
    }

    pub(crate) fn with_oid(oid: u32) -> Option<&'static Self> {
        POSTGRES_TABLES.iter().find(|table| table.oid == Some(oid))
    }

    /// Gives the declared columns, or for a view those of its query, which is bound once.
    pub(crate) fn resolved_columns(&'static self, context: Context) -> Result<Columns> {
        if self.query().is_none() {
            return Ok(self.declared_columns());
        }
        let name = (self.schema.name, self.name);
        if let Some(columns) = VIEW_COLUMNS.lock().get(&name) {
            return Ok(columns.clone());
        }
        let mut binder = Binder::new(context, Parameters::Described(Vec::new()));
        let columns = binder.catalog_view_columns(self)?;
        VIEW_COLUMNS.lock().insert(name, columns.clone());
        Ok(columns)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::introspection::{Key, RowSource};

    #[test]
    fn names_and_oids_are_unique() {
        assert_eq!(BY_NAME.len(), POSTGRES_TABLES.len() + VERTICA_TABLES.len());
        let mut oids = POSTGRES_TABLES.iter().map(|table| table.oid.unwrap());
        assert!(oids.all_unique());
    }

    #[test]
    fn each_key_is_a_column_of_the_right_type_in_a_computed_table() {
        for table in BY_NAME.values() {
            for &(name, key) in table.keys {
                let types: &[SqlType] = match key {
                    Key::Oid | Key::Reference => &[SqlType::Oid],
                    Key::Name => &[SqlType::Name, SqlType::Text],
                };
                let is_declared = |&sql_type| table.columns.contains(&(name, sql_type));
                assert!(types.iter().any(is_declared), "{}.{name}", table.name);
                assert!(matches!(table.rows, RowSource::Computed(_)));
            }
        }
    }
}
