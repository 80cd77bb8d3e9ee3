//! The catalog's own relations.

use std::sync::{LazyLock, OnceLock};

use covey_planner::bind::{
    Binder, CATALOG_SCHEMA, Context, INFORMATION_SCHEMA, Parameters, Schema,
};
use covey_sql::error::Result;
use covey_sql::types::{SqlType, all_types, catalog_name};

const FIRST_VIEW_OID: u32 = 12_000;
const FIRST_SQL_VIEW_OID: u32 = 14_001;

#[derive(Debug)]
pub(crate) struct CatalogTable {
    pub(crate) oid: u32,
    pub(crate) schema: Schema<'static>,
    pub(crate) name: &'static str,
    /// With none, its rows are computed.
    pub(crate) query: Option<&'static str>,
    /// Those of a query are worked out when they are first needed.
    columns: OnceLock<Vec<(String, SqlType)>>,
}

static TABLES: LazyLock<Vec<CatalogTable>> = LazyLock::new(|| {
    let table = |oid, name: &'static str, query, columns| {
        let (schema, name) = name
            .split_once('.')
            .map_or((CATALOG_SCHEMA, name), |(_, name)| {
                (INFORMATION_SCHEMA, name)
            });
        CatalogTable {
            oid,
            schema,
            name,
            query,
            columns,
        }
    };
    let computed = |paragraph: &'static str| {
        let column = |word: &str| {
            let (name, type_name) = word.split_once(':')?;
            Some((
                name.into(),
                all_types().find(|&each| catalog_name(each) == type_name)?,
            ))
        };
        let mut words = paragraph.split_whitespace();
        Some(table(
            words.next()?.parse().ok()?,
            words.next()?,
            None,
            words.map(column).collect::<Option<Vec<_>>>()?.into(),
        ))
    };
    let view = |(oid, paragraph): (u32, &'static str)| {
        let (name, query) = paragraph
            .split_once("CREATE VIEW ")?
            .1
            .split_once(" AS\n")?;
        Some(table(oid, name, Some(query), OnceLock::new()))
    };
    let paragraphs = |file: &'static str| file.split("\n\n").skip(1);
    let views = (FIRST_SQL_VIEW_OID..)
        .zip(paragraphs(include_str!("views.sql")))
        .map(view);
    paragraphs(include_str!("tables.txt"))
        .map(computed)
        .chain(views)
        .collect::<Option<_>>()
        .expect("both files are well formed")
});

impl CatalogTable {
    pub(crate) fn all() -> &'static [Self] {
        &TABLES
    }

    pub(crate) fn named(schema: &str, name: &str) -> Option<&'static Self> {
        TABLES
            .iter()
            .find(|table| table.name == name && table.schema.name == schema)
    }

    /// Of one in `pg_catalog`.
    pub(crate) fn oid_of(name: &str) -> u32 {
        Self::named(CATALOG_SCHEMA.name, name).map_or(0, |table| table.oid)
    }

    pub(crate) fn is_view(&self) -> bool {
        self.oid >= FIRST_VIEW_OID
    }

    /// These say who has a password.
    pub(crate) fn is_for_superusers(&self) -> bool {
        ["pg_authid", "pg_shadow", "pg_largeobject"].contains(&self.name)
    }

    pub(crate) fn columns(&'static self, context: Context) -> Result<&'static [(String, SqlType)]> {
        if let Some(columns) = self.columns.get() {
            return Ok(columns);
        }
        let bound =
            Binder::new(context, Parameters::Described(Vec::new())).catalog_view_columns(self)?;
        Ok(self.columns.get_or_init(|| bound))
    }
}
