//! The declaration of a system table.

use covey_planner::bind::{CATALOG_SCHEMA, INFORMATION_SCHEMA, Schema};
use covey_sql::error::Result;
use covey_sql::types::SqlType;
use futures::future::BoxFuture;

use super::{Rows, Scan};

/// PostgreSQL numbers its tables below this OID, and its views from it.
const FIRST_VIEW_OID: u32 = 12_000;

/// Vertica's tables also go by the schema `v_monitor`. `pg_namespace` lists neither schema.
pub(super) const VERTICA_SCHEMA: Schema = Schema {
    oid: 0,
    name: "v_catalog",
};

/// A built-in relation. A declaration takes the fields that it leaves out from
/// [`Self::IN_PG_CATALOG`], [`Self::IN_INFORMATION_SCHEMA`] or [`Self::IN_V_CATALOG`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct SystemTable {
    pub(crate) schema: Schema<'static>,
    pub(crate) name: &'static str,
    /// Vertica's tables have no OID, since `pg_class` does not list them.
    pub(crate) oid: Option<u32>,
    pub(crate) readers: Readers,
    /// A view declares no columns: it has those of its query.
    pub(crate) columns: &'static [(&'static str, SqlType)],
    /// The columns by which [`Scan`] finds the objects whose rows are wanted. None may be NULL.
    pub(crate) keys: &'static [(&'static str, Key)],
    pub(crate) rows: RowSource,
}

/// Who may read a system table. A row function may still hide rows from them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Readers {
    Everyone,
    Superusers,
}

/// What a key column says about the catalog object from which its row is made.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Key {
    /// The column has the OID of the object, or of one of its constraints or indexes.
    Oid,
    /// The column has the name of the object, or of one of its constraints, indexes or projections.
    Name,
    /// The column has an OID as for [`Key::Oid`], but of the object, its schema, or something on
    /// which it depends. It has 0 if the row refers to nothing.
    Reference,
}

/// Where a system table's rows come from. A function may add rows that the scan's filters reject.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RowSource {
    /// The table is about something that covey does not have.
    Empty,
    /// The function reads what is fixed for the statement, and is called for each scan.
    Computed(fn(&Scan, &mut Rows) -> Result<()>),
    /// The function asks the nodes, whose answers change. It is called once for a statement, with
    /// no filters, so that all scans see the same rows.
    Fetched(for<'a> fn(&'a Scan<'a>, &'a mut Rows) -> BoxFuture<'a, Result<()>>),
    /// The table is a view with this query.
    Query(&'static str),
}

impl SystemTable {
    pub(crate) const IN_PG_CATALOG: Self = Self::empty_in(CATALOG_SCHEMA);
    pub(crate) const IN_INFORMATION_SCHEMA: Self = Self::empty_in(INFORMATION_SCHEMA);
    pub(crate) const IN_V_CATALOG: Self = Self::empty_in(VERTICA_SCHEMA);

    const fn empty_in(schema: Schema<'static>) -> Self {
        Self {
            schema,
            name: "",
            oid: None,
            readers: Readers::Everyone,
            columns: &[],
            keys: &[],
            rows: RowSource::Empty,
        }
    }

    /// Tells whether this is one of PostgreSQL's relations that is a view there.
    pub(crate) fn is_view(&self) -> bool {
        self.oid.is_some_and(|oid| oid >= FIRST_VIEW_OID)
    }

    pub(crate) fn is_for_superusers(&self) -> bool {
        self.readers == Readers::Superusers
    }

    pub(crate) fn query(&self) -> Option<&'static str> {
        match self.rows {
            RowSource::Query(query) => Some(query),
            _ => None,
        }
    }

    pub(super) fn declared_columns(&self) -> Vec<(String, SqlType)> {
        let columns = self.columns.iter();
        columns
            .map(|&(name, sql_type)| (name.to_owned(), sql_type))
            .collect()
    }
}
