//! Names of tables, and the definitions of new ones.

use std::sync::Arc;

use covey_storage::catalog::{Column, Projection, Table, TableDefinition};
use covey_storage::ids::{ColumnId, TableId};
use itertools::Itertools;
use sqlparser::ast::{self, ColumnOption, ObjectName};

use super::expr::numeric;
use super::statement::Insertion;
use super::{Binder, Context, type_name};
use crate::error::{Error, Result, SqlState, bail};
use crate::sql::{CreateTable, Design, Segmentation, identifier, name_parts};
use crate::system::SystemTable;
use crate::types::SqlType;

const MAX_COLUMNS: usize = 1600;
/// How many columns a table is segmented by when its first does not look like a key.
const HASHED_COLUMNS: usize = 8;

pub(crate) enum Relation {
    Table(Arc<Table>),
    System(SystemTable),
}

impl Relation {
    /// For statements that change it.
    pub(crate) fn into_table(self) -> Result<Arc<Table>> {
        match self {
            Self::Table(table) => Ok(table),
            Self::System(table) => {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system table", table.name)
            }
        }
    }
}

/// The schema, if one was written, and the name within it.
fn split_name(context: Context, name: &ObjectName) -> Result<(Option<String>, String)> {
    let mut parts = name_parts(name).into_iter().rev();
    match (parts.next(), parts.next(), parts.next(), parts.next()) {
        (_, _, Some(database), None) if database != context.database => {
            Err(Error::unsupported(format_args!("a reference to another database ({name})")))
        }
        (Some(table), schema, _, None) if !table.is_empty() => Ok((schema, table)),
        _ => bail!(SYNTAX_ERROR, "improper relation name: {name}"),
    }
}

pub(crate) fn resolve_relation(context: Context, name: &ObjectName) -> Result<Relation> {
    let (schema, table) = split_name(context, name)?;
    let schema = schema.as_deref();
    let own = context.catalog.table_named(&table).filter(|_| matches!(schema, None | Some("public")));
    if let Some(own) = own {
        return Ok(Relation::Table(own.clone()));
    }
    if let Some(system) =
        SystemTable::named(&table).filter(|_| matches!(schema, None | Some("v_catalog" | "v_monitor")))
    {
        return Ok(Relation::System(system));
    }
    let written = name_parts(name).join(".");
    match schema {
        Some("pg_catalog" | "information_schema") => {
            Err(Error::unsupported(format_args!("the catalog table {written}")))
        }
        None | Some("v_catalog" | "v_monitor") if SystemTable::is_unbuilt(&table) => {
            Err(Error::unsupported(format_args!("the system table {written}")))
        }
        None if table.starts_with("pg_") => Err(Error::unsupported(format_args!("the catalog table {written}"))),
        _ => bail!(UNDEFINED_TABLE, "relation \"{written}\" does not exist"),
    }
}

pub(crate) struct NewTable {
    pub(crate) definition: TableDefinition,
    pub(crate) rows: Option<Insertion>,
}

impl Binder<'_> {
    pub(crate) fn create_table(&mut self, create: &CreateTable, id: TableId) -> Result<NewTable> {
        let name = match split_name(self.context, &create.name)? {
            (Some(schema), _) if ["v_catalog", "v_monitor", "pg_catalog"].contains(&schema.as_str()) => {
                bail!(INSUFFICIENT_PRIVILEGE, "permission denied for schema {schema}")
            }
            (Some(schema), _) if schema != "public" => bail!(INVALID_SCHEMA_NAME, "schema \"{schema}\" does not exist"),
            (_, name) => name,
        };
        let query = create.query.as_ref().map(|query| self.query(query)).transpose()?;
        let mut columns: Vec<Column> = match &query {
            None => create.columns.iter().map(declared_column).collect::<Result<_>>()?,
            Some(query) if create.column_names.len() > query.columns.len() => {
                bail!(SYNTAX_ERROR, "too many column names were specified")
            }
            Some(query) => (query.columns.iter().enumerate())
                .map(|(place, output)| Column {
                    id: ColumnId::default(),
                    name: create.column_names.get(place).unwrap_or(&output.name).clone(),
                    sql_type: match output.sql_type {
                        SqlType::Numeric(computed) => SqlType::Numeric(numeric::for_column(computed)),
                        other => other,
                    },
                    not_null: false,
                })
                .collect(),
        };
        (1..).zip(&mut columns).for_each(|(id, column)| column.id = ColumnId(id));
        if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
            bail!(DUPLICATE_COLUMN, "column \"{name}\" specified more than once");
        }
        match columns.len() {
            0 => return Err(Error::unsupported("a table with no columns")),
            1..=MAX_COLUMNS => {}
            _ => bail!(TOO_MANY_COLUMNS, "tables can have at most {MAX_COLUMNS} columns"),
        }

        let query_order = create.query.as_ref().map(|query| leading_columns(super::query::order_keys(query), &columns));
        let superprojection = superprojection(&name, &columns, &create.design, query_order.unwrap_or_default())?;
        let definition = TableDefinition { id, name, columns, superprojection };
        let all: Vec<_> = (0..definition.columns.len()).collect();
        let rows = query
            .filter(|_| !create.with_no_data)
            .map(|query| self.rows_for(Arc::new(definition.clone()), &all, query));
        Ok(NewTable { rows: rows.transpose()?, definition })
    }
}

fn declared_column(column: &ast::ColumnDef) -> Result<Column> {
    let name = identifier(&column.name);
    let says = |option: ColumnOption| column.options.iter().any(|given| given.option == option);
    if let Some(other) =
        column.options.iter().find(|given| !matches!(given.option, ColumnOption::Null | ColumnOption::NotNull))
    {
        return Err(Error::unsupported(format_args!("{} on column \"{name}\"", other.option)));
    }
    if says(ColumnOption::Null) && says(ColumnOption::NotNull) {
        bail!(SYNTAX_ERROR, "conflicting NULL/NOT NULL declarations for column \"{name}\"");
    }
    Ok(Column {
        id: ColumnId::default(),
        name,
        sql_type: type_name::sql_type(&column.data_type)?,
        not_null: says(ColumnOption::NotNull),
    })
}

/// The first keys of a query's `ORDER BY`, as far as they name the table's columns.
fn leading_columns(keys: &[ast::OrderByExpr], columns: &[Column]) -> Vec<ColumnId> {
    let named = |key: &ast::OrderByExpr| match &key.expr {
        ast::Expr::Identifier(name) => columns.iter().find(|column| column.name == identifier(name)),
        ast::Expr::Value(position) => columns.get(position.to_string().parse::<usize>().ok()?.checked_sub(1)?),
        _ => None,
    };
    keys.iter().map_while(named).map(|column| column.id).unique().collect()
}

/// With no design given, a leading integer is taken for a key: joins on it then move no rows.
/// Any other table is hashed by several columns, so that a few distinct values do not skew it.
fn superprojection(table: &str, columns: &[Column], design: &Design, query_order: Vec<ColumnId>) -> Result<Projection> {
    let ids = |names: &[String]| -> Result<Vec<ColumnId>> {
        let id = |name: &String| {
            let column = columns.iter().find(|column| column.name == *name);
            column
                .map(|column| column.id)
                .ok_or_else(|| SqlState::UNDEFINED_COLUMN.error(format!("column \"{name}\" does not exist")))
        };
        names.iter().map(id).collect()
    };
    let hashed_count =
        if matches!(columns[0].sql_type, SqlType::Integer | SqlType::BigInt) { 1 } else { HASHED_COLUMNS };
    let segmented_by = match &design.segmentation {
        Some(Segmentation::ByHash(names)) => Some(ids(names)?),
        Some(Segmentation::Unsegmented) => None,
        None => Some(columns.iter().take(hashed_count).map(|column| column.id).collect()),
    };
    let order_by = match (&design.order_by, &design.segmentation) {
        (Some(names), _) => ids(names)?,
        _ if !query_order.is_empty() => query_order,
        (None, Some(Segmentation::ByHash(names))) => ids(names)?,
        (None, _) => vec![columns[0].id],
    };
    Ok(Projection { name: format!("{table}_super"), order_by, segmented_by })
}
