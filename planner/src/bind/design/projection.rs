//! Checks `CREATE PROJECTION`, and gives what the catalog keeps of it.

use std::collections::BTreeMap;

use covey_sql::ast::{
    self, CreateProjection, FirstRows, ProjectionColumn, ProjectionItem, Segmentation, Written,
};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::names::quoted_if_needed;
use covey_sql::text::with_function;
use covey_sql::types::SqlType;
use covey_storage::catalog::{Computed, Derived, Projection, Shape, StoredSql, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::computed::{can_be_stored_key, has_aggregate};
use crate::bind::Binder;
use crate::bind::expr::{Typed, label};
use crate::bind::scope::Output;
use crate::plan::expr::{name_of, visit};

/// How many columns a projection is sorted or segmented by, if it does not say.
const DEFAULT_KEY_COUNT: usize = 8;

/// A column of the projection.
struct Item {
    id: ColumnId,
    name: String,
    value: Typed,
}

#[derive(Clone, Copy, PartialEq)]
enum Visibility {
    Shown,
    /// The column is kept only for the projection's upkeep.
    Hidden,
}

/// A projection whose definition is being bound.
struct Draft<'d, 'a> {
    binder: &'d mut Binder<'a>,
    table: &'d TableDefinition,
    /// These outputs hold the values of the table's columns.
    row: Vec<Output>,
    items: Vec<Item>,
    computed: BTreeMap<ColumnId, Computed>,
}

/// Whether the value has one call of an aggregate, with no `DISTINCT` or `ORDER BY`.
fn has_one_plain_aggregate(value: &Expr) -> bool {
    let mut calls = Vec::new();
    visit(value, |part| {
        if let Expr::AggregateFunction(call) = part {
            calls.push(call.params.clone());
        }
    });
    matches!(&calls[..], [call] if !call.distinct && call.order_by.is_empty())
}

/// Checks that the partial values of a group can be combined, by the same function or by a sum.
/// Gives the name of the function.
fn check_aggregate<'e>(written: &'e Written<ast::Expr>, value: &Typed) -> Result<&'e str> {
    let name = match &written.parsed {
        ast::Expr::Call(call) => Some(call.name.last()),
        _ => None,
    };
    let is_plain = has_one_plain_aggregate(&value.expr);
    let hint = match name {
        Some("sum") if value.sql_type == SqlType::Real => "Cast the values to double precision.",
        Some(name @ ("sum" | "count" | "min" | "max")) if is_plain => return Ok(name),
        Some("avg") => "Keep the sum. A query for the average will use it.",
        _ => {
            "A column may be one call of sum, count, min or max, with no DISTINCT, \
             and not of intervals or arrays."
        }
    };
    let text = &written.text;
    let message = format!("the aggregate {text} cannot be maintained in a projection");
    Err(SqlState::FEATURE_NOT_SUPPORTED
        .error(message)
        .with_hint(hint))
}

fn rows_per_group(limit: &ast::Expr) -> Result<u64> {
    if let ast::Expr::Number(digits) = limit
        && let Ok(count @ 1..) = digits.parse()
    {
        return Ok(count);
    }
    bail!(
        INVALID_ROW_COUNT_IN_LIMIT,
        "a projection's LIMIT must be a whole number, and at least 1"
    )
}

/// Gives the columns that a projection is sorted or segmented by, if it does not say.
fn default_keys(derived: &Derived) -> Vec<ColumnId> {
    let first_columns = derived.columns.iter().take(DEFAULT_KEY_COUNT);
    derived
        .group_keys()
        .unwrap_or_else(|| first_columns.copied().collect())
}

/// Segments a projection as its table is, where it can be.
fn default_segmentation(derived: &Derived, table: &TableDefinition) -> Option<Vec<ColumnId>> {
    let table_keys = table.superprojection.segmented_by.as_ref()?;
    let has_table_keys = table_keys.iter().all(|id| derived.columns.contains(id));
    if derived.shape == Shape::Rows && has_table_keys {
        return Some(table_keys.clone());
    }
    let keys = default_keys(derived);
    if keys.is_empty() { None } else { Some(keys) }
}

/// Columns.
impl Draft<'_, '_> {
    fn bind(&mut self, text: &str) -> Result<(StoredSql, Typed)> {
        self.binder
            .new_computed(text, &self.table.columns, &self.row)
    }

    /// Adds the columns of the select list. Gives the texts of the counts that an aggregate
    /// projection must keep beside them: one of the rows, and one of the values of each sum.
    fn add_select_list(&mut self, items: &[ProjectionItem]) -> Result<Vec<String>> {
        let mut counts = vec!["count(*)".to_owned()];
        for item in items {
            match item {
                ProjectionItem::Wildcard => {
                    for column in &self.table.columns {
                        let text = quoted_if_needed(&column.name);
                        self.add(&text, column.name.clone(), Visibility::Shown)?;
                    }
                }
                ProjectionItem::Value { value, alias } => {
                    let name = alias.clone().unwrap_or_else(|| label(&value.parsed));
                    let bound = self.add(&value.text, name, Visibility::Shown)?;
                    if has_aggregate(&bound.expr) && check_aggregate(value, &bound)? == "sum" {
                        counts.push(with_function(&value.text, "count")?);
                    }
                }
            }
        }
        Ok(counts)
    }

    fn add_missing_counts(&mut self, counts: &[String]) -> Result<()> {
        for text in counts {
            let (_, value) = self.bind(text)?;
            if self.position_of_value(&value).is_none() {
                self.add(text, "count".into(), Visibility::Hidden)?;
            }
        }
        Ok(())
    }

    /// Adds a column, and gives its value.
    fn add(&mut self, text: &str, name: String, visibility: Visibility) -> Result<Typed> {
        let (stored, value) = self.bind(text)?;
        let id = match self.copied_column(&value) {
            Some(id) => id,
            None => self.add_computed(text, stored, &value, visibility)?,
        };
        self.items.push(Item {
            id,
            name,
            value: value.clone(),
        });
        Ok(value)
    }

    /// Finds the table's column that the value just copies, unless an earlier item has its id.
    fn copied_column(&self, value: &Typed) -> Option<ColumnId> {
        let name = name_of(&value.expr)?;
        let position = self.row.iter().position(|output| output.id == *name)?;
        let column = &self.table.columns[position];
        let is_taken = self.items.iter().any(|item| item.id == column.id);
        if is_taken || column.sql_type != value.sql_type {
            return None;
        }
        Some(column.id)
    }

    fn add_computed(
        &mut self,
        text: &str,
        stored: StoredSql,
        value: &Typed,
        visibility: Visibility,
    ) -> Result<ColumnId> {
        let is_aggregate = has_aggregate(&value.expr);
        if stored.columns.is_empty() && !is_aggregate {
            bail!(
                INVALID_OBJECT_DEFINITION,
                "the expression {text} in a projection reads no column"
            );
        }
        let id = ColumnId(ColumnId::FIRST_COMPUTED.0 + self.computed.len() as u32);
        let computed = Computed {
            formula: stored,
            sql_type: value.sql_type,
            is_aggregate,
            is_hidden: visibility == Visibility::Hidden,
        };
        self.computed.insert(id, computed);
        Ok(id)
    }

    /// Gives the columns the names that the statement lists, if it lists any.
    fn rename(&mut self, columns: &[ProjectionColumn]) -> Result<()> {
        let listed = columns.len();
        let selected = self.items.len();
        if listed > 0 && listed != selected {
            bail!(
                SYNTAX_ERROR,
                "the projection lists {listed} columns, and its query gives {selected}"
            );
        }
        let names = columns.iter().map(|column| &column.name);
        if let Some(name) = names.duplicates().next() {
            bail!(
                DUPLICATE_COLUMN,
                "column \"{name}\" specified more than once"
            );
        }
        for (item, column) in self.items.iter_mut().zip(columns) {
            item.name.clone_from(&column.name);
        }
        Ok(())
    }

    /// Makes a projection that has its columns' names and encodings, and no order or segmentation.
    fn projection(&self, create: &CreateProjection) -> Projection {
        let mut projection = Projection {
            name: create.name.last().into(),
            is_designed: true,
            ..Projection::default()
        };
        for item in &self.items {
            let mut columns = self.table.columns.iter();
            if !columns.any(|column| column.id == item.id && column.name == item.name) {
                projection.column_names.insert(item.id, item.name.clone());
            }
        }
        for (item, column) in self.items.iter().zip(&create.columns) {
            if let Some(encoding) = &column.encoding {
                projection.encodings.insert(item.id, encoding.clone());
            }
        }
        projection
    }
}

/// Keys.
impl Draft<'_, '_> {
    fn position_of_value(&self, value: &Typed) -> Option<usize> {
        let mut items = self.items.iter();
        items.position(|item| item.value.expr == value.expr)
    }

    /// Finds the column that a key means: by its number, as an expression over the table, or by
    /// the name that it has in the projection.
    fn find_key(&mut self, key: &Written<ast::Expr>) -> Result<Option<&Item>> {
        if let ast::Expr::Number(digits) = &key.parsed {
            return Ok(match digits.parse::<usize>() {
                Ok(number @ 1..) => self.items.get(number - 1),
                _ => None,
            });
        }
        let name = key.parsed.column_name();
        let named = self.items.iter().position(|item| name == Some(&item.name));
        let position = match self.bind(&key.text) {
            Ok((_, value)) => self.position_of_value(&value).or(named),
            Err(_) if named.is_some() => named,
            Err(error) => return Err(error),
        };
        Ok(position.map(|position| &self.items[position]))
    }

    fn key(&mut self, key: &Written<ast::Expr>, clause: &str) -> Result<ColumnId> {
        let Some(item) = self.find_key(key)? else {
            bail!(
                INVALID_COLUMN_REFERENCE,
                "{} in {clause} is not one of the projection's columns",
                key.text
            );
        };
        if has_aggregate(&item.value.expr) {
            bail!(
                GROUPING_ERROR,
                "aggregate functions are not allowed in a projection's {clause}"
            );
        }
        Ok(item.id)
    }

    fn keys(&mut self, keys: &[Written<ast::Expr>], clause: &str) -> Result<Vec<ColumnId>> {
        keys.iter().map(|key| self.key(key, clause)).collect()
    }

    fn shape(&mut self, create: &CreateProjection) -> Result<Shape> {
        let has_aggregates = self.computed.values().any(|column| column.is_aggregate);
        let is_grouped = has_aggregates || !create.group_by.is_empty();
        match &create.first_rows {
            Some(_) if is_grouped => Err(Error::unsupported("LIMIT in an aggregate projection")),
            Some(limit) => self.top_k_shape(limit),
            None if is_grouped => self.grouped_shape(&create.group_by),
            None => Ok(Shape::Rows),
        }
    }

    fn top_k_shape(&mut self, limit: &FirstRows) -> Result<Shape> {
        let count = rows_per_group(&limit.count)?;
        if limit.order_by.is_empty() || limit.has_frame {
            bail!(
                WINDOWING_ERROR,
                "a projection's LIMIT needs an ORDER BY, and takes no frame"
            );
        }
        let mut order = Vec::new();
        for key in &limit.order_by {
            let id = self.key(&key.value, "ORDER BY")?;
            order.push((id, key.is_ascending, key.has_nulls_first));
        }
        let keys = self.keys(&limit.partition_by, "PARTITION BY")?;
        for item in &self.items {
            if keys.contains(&item.id) {
                check_group_key(item)?;
            }
        }
        Ok(Shape::FirstRows { count, keys, order })
    }

    fn grouped_shape(&mut self, group_by: &[Written<ast::Expr>]) -> Result<Shape> {
        let keys = self.keys(group_by, "GROUP BY")?;
        for item in &self.items {
            if keys.contains(&item.id) {
                check_group_key(item)?;
            } else if !has_aggregate(&item.value.expr) {
                bail!(
                    GROUPING_ERROR,
                    "column \"{}\" must appear in the GROUP BY clause \
                     or be used in an aggregate function",
                    item.name
                );
            }
        }
        Ok(Shape::Groups)
    }
}

fn check_group_key(item: &Item) -> Result<()> {
    let sql_type = item.value.sql_type;
    if !can_be_stored_key(sql_type) {
        return Err(Error::unsupported(format_args!(
            "a projection that groups by {}",
            sql_type.name()
        )));
    }
    Ok(())
}

impl Binder<'_> {
    pub fn new_projection(
        &mut self,
        create: &CreateProjection,
        table: &TableDefinition,
        id: ObjectId,
    ) -> Result<Derived> {
        let mut draft = Draft {
            row: self.outputs_for(&table.columns),
            binder: self,
            table,
            items: Vec::new(),
            computed: BTreeMap::new(),
        };
        let counts = draft.add_select_list(&create.items)?;
        draft.rename(&create.columns)?;
        let shape = draft.shape(create)?;
        let sort_keys = match &create.design.order_by {
            Some(keys) => Some(draft.keys(keys, "ORDER BY")?),
            None => None,
        };
        let hashed_keys = match &create.design.segmentation {
            Some(Segmentation::ByHash(keys)) => Some(draft.keys(keys, "SEGMENTED BY")?),
            _ => None,
        };
        if shape == Shape::Groups {
            draft.add_missing_counts(&counts)?;
        }

        let mut derived = Derived {
            id,
            projection: draft.projection(create),
            columns: draft.items.iter().map(|item| item.id).collect(),
            computed: draft.computed,
            shape,
        };
        derived.projection.segmented_by = match create.design.segmentation {
            Some(_) => hashed_keys,
            None => default_segmentation(&derived, table),
        };
        let sort_keys = sort_keys.unwrap_or_else(|| default_keys(&derived));
        derived.projection.order_by = sort_keys.into_iter().unique().collect();
        Ok(derived)
    }
}
