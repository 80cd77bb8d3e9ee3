//! Chooses the superprojection of a new table: its name, its segmentation and its sort order.

use covey_sql::ast::{self, CreateTable, Segmentation, Written};
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType;
use covey_storage::catalog::{Column, Projection};
use covey_storage::ids::{ColumnId, ObjectId};
use itertools::Itertools;

use super::draft::Draft;
use crate::context::StatementContext;
use crate::naming::{default_superprojection_name, unused_name};

/// A table is segmented by at most this many columns when it has nothing that looks like a key.
const MAX_HASHED_COLUMNS: usize = 8;

/// Makes the superprojection of a draft that has all its columns and constraints.
pub(super) fn first_superprojection(
    cx: &mut StatementContext,
    draft: &Draft,
    create: &CreateTable,
) -> Result<Projection> {
    let segmented_by = match &create.design.segmentation {
        Some(Segmentation::ByHash(keys)) => Some(key_columns(draft, keys)?),
        Some(Segmentation::Unsegmented) => None,
        None => Some(default_segmentation(draft)),
    };
    let order_by = sort_order(draft, create)?;
    let mut projection = Projection {
        name: superprojection_name(cx, draft.schema, &draft.name)?,
        order_by: order_by.into_iter().unique().collect(),
        segmented_by,
        is_designed: create.design.order_by.is_some(),
        ..Projection::default()
    };
    for element in &create.columns {
        if let Some(encoding) = &element.encoding {
            let column = draft.column_id(&element.name)?;
            projection.encodings.insert(column, encoding.clone());
        }
    }
    Ok(projection)
}

/// Makes a name for a table's superprojection that no other projection of the schema has.
pub(super) fn superprojection_name(
    cx: &mut StatementContext,
    schema: ObjectId,
    table: &str,
) -> Result<String> {
    cx.with_context(|context| {
        let is_taken = |name: &str| context.projection_owner(schema, name).is_some();
        let usual = default_superprojection_name(table);
        if is_taken(&usual) {
            return Ok(unused_name(table, "super", is_taken));
        }
        Ok(usual)
    })
}

/// Segments rows by the primary key, or by a leading integer, which is taken for one: joins on it
/// then move no rows. Any other table is hashed by several columns, so that a few values do not
/// skew it.
fn default_segmentation(draft: &Draft) -> Vec<ColumnId> {
    if let Some(primary_key) = draft.primary_key() {
        return primary_key;
    }
    let columns = &draft.definition.columns;
    let count = match columns[0].sql_type {
        SqlType::Integer | SqlType::BigInt => 1,
        _ => MAX_HASHED_COLUMNS,
    };
    // An array or a `jsonb` is slow to hash, and no join gains from it.
    let has_only_nested = columns.iter().all(|column| column.sql_type.is_nested());
    let hashed = columns
        .iter()
        .filter(|column| has_only_nested || !column.sql_type.is_nested());
    hashed.take(count).map(|column| column.id).collect()
}

/// Sorts by the first of these that the statement has: the table's `ORDER BY`, its query's, a
/// primary key, and `SEGMENTED BY`. With none of them, it sorts by the first column.
fn sort_order(draft: &Draft, create: &CreateTable) -> Result<Vec<ColumnId>> {
    let columns = &draft.definition.columns;
    if let Some(keys) = &create.design.order_by {
        return key_columns(draft, keys);
    }
    if let Some(query) = &create.query {
        // The query's keys count only as far as they name the table's columns.
        let keys = query.order_by.iter();
        let leading = keys.map_while(|key| sorted_column(&key.value, columns));
        let ids: Vec<_> = leading.map(|column| column.id).collect();
        if !ids.is_empty() {
            return Ok(ids);
        }
    }
    if let Some(primary_key) = draft.primary_key() {
        return Ok(primary_key);
    }
    if let Some(Segmentation::ByHash(keys)) = &create.design.segmentation {
        return key_columns(draft, keys);
    }
    Ok(vec![columns[0].id])
}

/// Gives the column that a key of a query's `ORDER BY` names, by its number or by its name.
fn sorted_column<'c>(key: &ast::Expr, columns: &'c [Column]) -> Option<&'c Column> {
    if let ast::Expr::Number(digits) = key {
        let number: usize = digits.parse().ok()?;
        return columns.get(number.checked_sub(1)?);
    }
    let name = key.unqualified_name()?;
    columns.iter().find(|column| column.name == name)
}

/// Resolves the keys of a table's `ORDER BY` or `SEGMENTED BY`, which must be plain columns.
fn key_columns(draft: &Draft, keys: &[Written<ast::Expr>]) -> Result<Vec<ColumnId>> {
    let mut ids = Vec::new();
    for key in keys {
        let Some(name) = key.parsed.column_name() else {
            let feature = format!("the expression {} in a table's design", key.text);
            return Err(Error::unsupported(feature)
                .with_hint("Name plain columns, or use CREATE PROJECTION."));
        };
        ids.push(draft.column_id(name)?);
    }
    Ok(ids)
}
