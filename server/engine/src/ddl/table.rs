//! `CREATE TABLE`, and the design that a table gets.

use std::sync::Arc;

use covey_planner::bind::places_of;
use covey_planner::plan::Query;
use covey_sql::ast::{self, CreateTable, Design, Segmentation, Written};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::{SqlType, Value};
use covey_storage::catalog::{Change, Column, Object, ObjectKind, Projection, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};
use futures::TryStreamExt;
use itertools::Itertools;

use super::column::set_filler;
use super::constraint::add_constraints;
use super::like::{copy_properties, find_model};
use super::projection::superprojection_name;
use super::{check_lifetimes, new_relation, place_for};
use crate::context::StatementContext;
use crate::dml::write::add_rows;

pub(super) const MAX_COLUMNS: usize = 1600;
/// How many columns a table is segmented by when it has no key, and its first does not look like one.
const HASHED_COLUMNS: usize = 8;

/// A table's definition while it is being made or changed.
pub(super) struct Draft {
    pub(super) id: ObjectId,
    pub(super) schema: ObjectId,
    pub(super) name: String,
    /// What it is a draft of.
    pub(super) base: Object,
    pub(super) definition: TableDefinition,
}

impl Draft {
    pub(super) fn of(object: &Object) -> Result<Self> {
        let ObjectKind::Table(definition) = &object.kind else {
            bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a table", object.name)
        };
        Ok(Self {
            id: object.id,
            schema: object.parent,
            name: object.name.clone(),
            base: object.clone(),
            definition: definition.as_ref().clone(),
        })
    }

    pub(super) fn object(&self) -> Object {
        Object {
            kind: ObjectKind::Table(Arc::new(self.definition.clone())),
            ..self.base.clone()
        }
    }

    pub(super) fn places(&self, names: &[String]) -> Result<Vec<usize>> {
        places_of(
            &self.name,
            self.definition.columns.iter().map(|column| &column.name),
            names,
        )
    }

    pub(super) fn place(&self, name: &String) -> Result<usize> {
        Ok(self.places(std::slice::from_ref(name))?[0])
    }

    pub(super) fn id(&self, name: &String) -> Result<ColumnId> {
        Ok(self.definition.columns[self.place(name)?].id)
    }

    pub(super) fn ids(&self, names: &[String]) -> Result<Vec<ColumnId>> {
        Ok(self
            .places(names)?
            .into_iter()
            .map(|place| self.definition.columns[place].id)
            .collect())
    }

    pub(super) fn primary_key(&self) -> Option<Vec<ColumnId>> {
        self.definition
            .unique_keys()
            .find(|(_, key)| key.is_primary)
            .map(|(_, key)| key.columns.clone())
    }

    /// With no design given, rows are placed by the primary key, or by a leading integer, which is taken for one: joins
    /// on it then move no rows. Any other table is hashed by several columns, so that a few values do not skew it.
    fn superprojection(&self, design: &Design, query_order: Vec<ColumnId>) -> Result<Projection> {
        let (columns, key) = (&self.definition.columns, self.primary_key());
        let id = |key: &Written<ast::Expr>| match key.parsed.column_name() {
            Some(name) => self.id(&name.to_owned()),
            None => Err(Error::unsupported(format_args!(
                "the expression {} in a table's design",
                key.text
            ))
            .with_hint("Name plain columns, or use CREATE PROJECTION.")),
        };
        let ids = |keys: &[Written<ast::Expr>]| keys.iter().map(id).collect::<Result<Vec<_>>>();
        let leads_with_integer = matches!(columns[0].sql_type, SqlType::Integer | SqlType::BigInt);
        let segmented_by = match (&design.segmentation, &key) {
            (Some(Segmentation::ByHash(keys)), _) => Some(ids(keys)?),
            (Some(Segmentation::Unsegmented), _) => None,
            (None, Some(key)) => Some(key.clone()),
            (None, None) => Some(
                columns
                    .iter()
                    .take(if leads_with_integer {
                        1
                    } else {
                        HASHED_COLUMNS
                    })
                    .map(|column| column.id)
                    .collect(),
            ),
        };
        let order_by = match (&design.order_by, &design.segmentation) {
            (Some(keys), _) => ids(keys)?,
            _ if !query_order.is_empty() => query_order,
            (None, Some(Segmentation::ByHash(keys))) => key.map_or_else(|| ids(keys), Ok)?,
            (None, _) => key.unwrap_or(vec![columns[0].id]),
        };
        let order_by = order_by.into_iter().unique().collect();
        Ok(Projection {
            order_by,
            segmented_by,
            is_designed: design.order_by.is_some(),
            ..Projection::default()
        })
    }
}

/// Gives the count of rows, if it loads some.
pub(super) async fn create_table(
    cx: &mut StatementContext<'_>,
    create: &CreateTable,
    parameters: &[Value],
) -> Result<Option<u64>> {
    let select = create
        .query
        .as_ref()
        .map(|query| cx.bind(parameters, |binder| binder.select_for_table(query)))
        .transpose()?;
    let Some((schema, name)) = place_for(cx, &create.name)? else {
        return Ok(None);
    };
    if create.on_commit.is_some() && schema != cx.home().temporary_schema {
        bail!(
            INVALID_TABLE_DEFINITION,
            "ON COMMIT can only be used on temporary tables"
        );
    }
    let models: Vec<_> = create
        .likes
        .iter()
        .map(|like| find_model(cx, like))
        .try_collect()?;
    let mut described: Vec<_> = match &select {
        None => create
            .columns
            .iter()
            .map(|column| {
                column
                    .data_type
                    .column_type()
                    .map(|sql_type| (&column.name, sql_type))
            })
            .try_collect()?,
        Some(select) if create.column_names.len() > select.columns.len() => {
            bail!(SYNTAX_ERROR, "too many column names were specified")
        }
        Some(select) => select
            .columns
            .iter()
            .enumerate()
            .map(|(place, column)| {
                (
                    create.column_names.get(place).unwrap_or(&column.name),
                    column.sql_type,
                )
            })
            .collect(),
    };
    for model in models.iter().rev() {
        let place = model.like.position;
        described.splice(
            place..place,
            model
                .columns
                .iter()
                .map(|column| (&column.name, column.sql_type)),
        );
    }
    let columns: Vec<_> = (1..)
        .zip(described)
        .map(|(id, (name, sql_type))| Column::new(ColumnId(id), name.clone(), sql_type))
        .collect();
    check_columns(&columns)?;

    let partition_by = create.design.partition_by.as_ref();
    let partition_by =
        partition_by.map(|by| cx.bind(&[], |binder| binder.new_partitioning(by, &columns)));
    let definition = TableDefinition {
        on_commit: create.on_commit.unwrap_or_default(),
        partition_by: partition_by.transpose()?,
        ..TableDefinition::new(columns, Projection::default())
    };
    let mut draft = Draft::of(&new_relation(
        cx,
        schema,
        name,
        ObjectKind::Table(Arc::new(definition)),
    )?)?;
    let mut encodings = Vec::new();
    for element in &create.columns {
        let place = draft.place(&element.name)?;
        draft.definition.columns[place].not_null = element.not_null;
        encodings.extend(
            element
                .encoding
                .clone()
                .map(|encoding| (draft.definition.columns[place].id, encoding)),
        );
        set_filler(cx, &mut draft, place, element.filler.as_ref())?;
    }
    models
        .iter()
        .try_for_each(|model| copy_properties(cx, model, &mut draft))?;
    add_constraints(
        cx,
        &mut draft,
        create
            .columns
            .iter()
            .flat_map(|column| &column.constraints)
            .chain(&create.constraints),
    )?;
    let query_order = create
        .query
        .as_ref()
        .map(|query| leading_columns(&query.order_by, &draft.definition.columns));
    draft.definition.superprojection =
        draft.superprojection(&create.design, query_order.unwrap_or_default())?;
    draft.definition.superprojection.encodings = encodings.into_iter().collect();
    draft.definition.superprojection.name = superprojection_name(cx, schema, &draft.name)?;
    check_lifetimes(cx, &draft.object())?;
    cx.stage(Change::Create(draft.object()))?;
    match select.filter(|_| !create.with_no_data) {
        Some(select) => fill_table(cx, draft.id, select.query).await.map(Some),
        None => Ok(None),
    }
}

/// Adds the rows of a query that has the table's columns, and gives their count.
pub(super) async fn fill_table(
    cx: &mut StatementContext<'_>,
    table: ObjectId,
    query: Query,
) -> Result<u64> {
    let (runner, table) = (cx.runner()?, cx.table(table)?);
    let rules = cx.bind(&[], |binder| binder.row_rules(&table))?;
    let rows = runner
        .rows(query)
        .await?
        .and_then(move |rows| std::future::ready(rules.admit(rows.into_parts().1)));
    add_rows(cx, &runner, &table, rows).await
}

fn check_columns(columns: &[Column]) -> Result<()> {
    match columns
        .iter()
        .map(|column| &column.name)
        .duplicates()
        .next()
    {
        _ if columns.is_empty() => Err(Error::unsupported("a table with no columns")),
        _ if columns.len() > MAX_COLUMNS => Err(too_many_columns()),
        Some(name) => bail!(
            DUPLICATE_COLUMN,
            "column \"{name}\" specified more than once"
        ),
        None => Ok(()),
    }
}

pub(super) fn too_many_columns() -> Error {
    SqlState::TOO_MANY_COLUMNS.error(format!("tables can have at most {MAX_COLUMNS} columns"))
}

/// The first keys of a query's `ORDER BY`, as far as they name the table's columns.
fn leading_columns(keys: &[ast::SortKey], columns: &[Column]) -> Vec<ColumnId> {
    let named = |key: &ast::SortKey| match &key.value {
        ast::Expr::Number(position) => columns.get(position.parse::<usize>().ok()?.checked_sub(1)?),
        other => {
            let name = other.unqualified_name()?;
            columns.iter().find(|column| column.name == name)
        }
    };
    keys.iter()
        .map_while(named)
        .map(|column| column.id)
        .unique()
        .collect()
}
