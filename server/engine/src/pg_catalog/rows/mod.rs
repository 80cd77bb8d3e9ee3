//! The rows of the catalog's relations. Each names only the columns for which it has something to say.

mod dependencies;
mod relations;
pub(super) mod routines;
mod sessions;
mod shared;
mod types;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::datatypes::DataType;
use covey_sql::error::{Error, Result};
use covey_sql::privileges::acl_items;
use covey_sql::types::array::Array;
use covey_sql::types::{ColumnBuilder, SqlType, Style};
use covey_storage::catalog::Object;
use covey_storage::ids::ColumnId;
use covey_storage::values::Opaque;

use super::{CatalogTable, Viewpoint};

/// Each value is in the stored style.
type Row = Vec<(&'static str, Option<String>)>;

macro_rules! row {
    ($($column:ident: $value:expr),* $(,)?) => {
        vec![$((stringify!($column), $crate::pg_catalog::rows::Cell::text(&$value))),*]
    };
}
use row;

const SUPERUSER_OID: u32 = 10;

trait Cell {
    fn text(&self) -> Option<String>;
}

macro_rules! cells {
    ($($type:ty),*) => {$(
        impl Cell for $type {
            fn text(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )*};
}

cells!(
    bool, char, i16, i32, i64, u16, u32, u64, usize, str, String, ColumnId, Array
);

impl<T: Cell + ?Sized> Cell for &T {
    fn text(&self) -> Option<String> {
        T::text(self)
    }
}

impl<T: Cell> Cell for Option<T> {
    fn text(&self) -> Option<String> {
        self.as_ref()?.text()
    }
}

fn array(values: impl IntoIterator<Item: Cell>) -> Array {
    values.into_iter().map(|value| value.text()).collect()
}

fn vector(values: impl IntoIterator<Item: Cell>) -> Array {
    Array::starting_at(0, array(values).elements)
}

fn moment(micros: i64) -> String {
    covey_sql::types::datetime::for_json(micros, covey_sql::types::datetime::Zone::Utc)
}

impl Viewpoint {
    fn acl(&self, object: &Object) -> Option<Array> {
        object
            .grants
            .as_ref()
            .map(|grants| acl_items(self.catalog.objects(), grants))
    }
}

impl CatalogTable {
    pub(crate) async fn rows(&'static self, of: &Viewpoint) -> Result<RecordBatch> {
        let mut rows = match self.name {
            "pg_class" => relations::classes(of)?,
            "pg_attribute" => relations::attributes(of)?,
            "pg_attrdef" => relations::defaults(of)?,
            "pg_index" => relations::indexes(of)?,
            "pg_constraint" => relations::constraints(of)?,
            "pg_sequence" => relations::sequences(of),
            "pg_rewrite" => relations::rewrites(of),
            "pg_stat_all_tables" => relations::statistics(of),
            "pg_depend" => dependencies::dependencies(of),
            "pg_description" => dependencies::descriptions(of, false),
            "pg_shdescription" => dependencies::descriptions(of, true),
            "pg_namespace" => shared::schemas(of),
            "pg_database" => shared::databases(of),
            "pg_authid" => shared::roles(of),
            "pg_auth_members" => shared::members(of),
            "pg_db_role_setting" => shared::role_settings(of),
            "pg_stat_activity" => sessions::activities(of).await?,
            "pg_stat_ssl" => sessions::encryption(of).await?,
            "pg_prepared_statements" => sessions::prepared_statements(of),
            "pg_cursors" => sessions::cursors(of),
            "pg_settings" => sessions::settings(of),
            "pg_timezone_names" => sessions::time_zones(of)?,
            "pg_type" => types::types(),
            "pg_proc" => routines::rows(),
            other => types::fixed(other),
        };
        let take = |(name, sql_type): &(String, SqlType)| {
            let default = self.default_of(*sql_type);
            let take = |row: &mut Row| match row.iter().position(|(own, _)| own == name) {
                Some(place) => row.swap_remove(place).1,
                None => default.map(String::from),
            };
            Ok((name.clone(), column(rows.iter_mut().map(take), *sql_type)?))
        };
        let columns: Vec<_> = self
            .columns(of.context())?
            .iter()
            .map(take)
            .collect::<Result<_>>()?;
        match rows.iter().flatten().next() {
            Some((stray, _)) => Err(Error::bug(format_args!(
                "{} has no column {stray}",
                self.name
            ))),
            None => Ok(RecordBatch::try_from_iter(columns)?),
        }
    }

    /// PostgreSQL's tables have zero where they have nothing to say, and its views have NULL.
    fn default_of(&self, sql_type: SqlType) -> Option<&'static str> {
        match sql_type {
            _ if self.is_view() => None,
            SqlType::Letter => Some(""),
            SqlType::Reg(_) => Some("0 -"),
            SqlType::Vector(_) => Some("{}"),
            SqlType::Boolean | SqlType::Oid | SqlType::Opaque(Opaque::Xid) => Some("0"),
            _ => sql_type.is_number().then_some("0"),
        }
    }
}

fn column(values: impl Iterator<Item = Option<String>>, sql_type: SqlType) -> Result<ArrayRef> {
    if sql_type.arrow() == DataType::Utf8View {
        return Ok(Arc::new(values.collect::<StringViewArray>()));
    }
    let mut builder = ColumnBuilder::new(sql_type, values.size_hint().0, &Style::STORED);
    values
        .into_iter()
        .try_for_each(|value| builder.push(value.as_deref()))?;
    Ok(builder.finish())
}
