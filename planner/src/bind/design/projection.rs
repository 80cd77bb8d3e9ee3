//! Checks `CREATE PROJECTION`, and gives what the catalog keeps of it.

use std::collections::BTreeMap;

use covey_sql::ast::{
    self, CreateProjection, ProjectionColumn, ProjectionItem, Segmentation, Written,
};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::names::quoted_if_needed;
use covey_sql::text::with_function;
use covey_sql::types::{SqlType, has_own_key};
use covey_storage::catalog::{Computed, Derived, Projection, Shape, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::formula::has_aggregate;
use crate::bind::Binder;
use crate::bind::expr::{Typed, label};

use crate::bind::scope::Output;
use crate::plan::expr::{name_of, visit};

/// How many columns a projection is sorted or segmented by, if it does not say.
const DEFAULT_KEYS: usize = 8;

struct Item {
    id: ColumnId,
    name: String,
    value: Typed,
}

struct Draft<'a> {
    table: &'a TableDefinition,
    outputs: Vec<Output>,
    items: Vec<Item>,
    computed: BTreeMap<ColumnId, Computed>,
}

/// The function's name, if the parts of a group's value can be joined by the same function or by a sum.
fn check_aggregate(written: &Written<ast::Expr>, value: &Typed) -> Result<String> {
    let mut parts = Vec::new();
    visit(&value.expr, |part| {
        parts.extend(if let Expr::AggregateFunction(call) = part {
            Some(call.params.clone())
        } else {
            None
        })
    });
    let name = match &written.parsed {
        ast::Expr::Call(call) => Some(call.name.last()),
        _ => None,
    };
    let is_simple = matches!(&parts[..], [only] if !only.distinct && only.order_by.is_empty());
    let hint = match name {
        Some("sum") if value.sql_type == SqlType::Real => "Cast the values to double precision.",
        Some(name @ ("sum" | "count" | "min" | "max")) if is_simple => return Ok(name.into()),
        Some("avg") => "Keep the sum. A query for the average will use it.",
        _ => {
            "A column may be one call of sum, count, min or max, with no DISTINCT, and not of intervals or arrays."
        }
    };
    Err(SqlState::FEATURE_NOT_SUPPORTED
        .error(format!(
            "the aggregate {} cannot be maintained in a projection",
            written.text
        ))
        .with_hint(hint))
}

impl Draft<'_> {
    fn add(
        &mut self,
        binder: &mut Binder,
        text: &str,
        name: String,
        is_hidden: bool,
    ) -> Result<&Item> {
        let (formula, value) = binder.new_formula(text, &self.table.columns, &self.outputs)?;
        let copied = self
            .outputs
            .iter()
            .position(|output| name_of(&value.expr) == Some(&output.id));
        let copied = copied
            .map(|place| &self.table.columns[place])
            .filter(|column| column.sql_type == value.sql_type);
        let is_aggregate = has_aggregate(&value.expr);
        let id = match copied
            .map(|column| column.id)
            .filter(|&id| self.items.iter().all(|item| item.id != id))
        {
            Some(id) => id,
            None if formula.columns.is_empty() && !is_aggregate => {
                bail!(
                    INVALID_OBJECT_DEFINITION,
                    "the expression {text} in a projection reads no column"
                )
            }
            None => {
                let id = ColumnId(ColumnId::FIRST_COMPUTED.0 + self.computed.len() as u32);
                self.computed.insert(
                    id,
                    Computed {
                        formula,
                        sql_type: value.sql_type,
                        is_aggregate,
                        is_hidden,
                    },
                );
                id
            }
        };
        self.items.push(Item { id, name, value });
        Ok(&self.items[self.items.len() - 1])
    }

    /// The column that a key means: by its position, as an expression over the table, or by its own name.
    fn key(&self, binder: &mut Binder, key: &Written<ast::Expr>, clause: &str) -> Result<ColumnId> {
        let named = self
            .items
            .iter()
            .find(|item| key.parsed.column_name() == Some(&item.name));
        let item = match &key.parsed {
            ast::Expr::Number(position) => position
                .parse()
                .ok()
                .and_then(|number: usize| self.items.get(number.checked_sub(1)?)),
            _ => match binder.new_formula(&key.text, &self.table.columns, &self.outputs) {
                Ok((_, value)) => self
                    .items
                    .iter()
                    .find(|item| item.value.expr == value.expr)
                    .or(named),
                Err(error) => Some(named.ok_or(error)?),
            },
        };
        match item {
            Some(item) if has_aggregate(&item.value.expr) => {
                bail!(
                    GROUPING_ERROR,
                    "aggregate functions are not allowed in a projection's {clause}"
                )
            }
            Some(item) => Ok(item.id),
            None => bail!(
                INVALID_COLUMN_REFERENCE,
                "{} in {clause} is not one of the projection's columns",
                key.text
            ),
        }
    }

    fn keys(
        &self,
        binder: &mut Binder,
        keys: &[Written<ast::Expr>],
        clause: &str,
    ) -> Result<Vec<ColumnId>> {
        keys.iter()
            .map(|key| self.key(binder, key, clause))
            .collect()
    }

    fn shape(&self, binder: &mut Binder, create: &CreateProjection) -> Result<Shape> {
        let is_grouped = !create.group_by.is_empty()
            || self.computed.values().any(|computed| computed.is_aggregate);
        let (keys, shape) = match &create.first_rows {
            Some(_) if is_grouped => {
                return Err(Error::unsupported("LIMIT in an aggregate projection"));
            }
            Some(window) => {
                let count = match &window.count {
                    ast::Expr::Number(digits) => digits.parse().ok(),
                    _ => None,
                };
                let Some(count @ 1..) = count else {
                    bail!(
                        INVALID_ROW_COUNT_IN_LIMIT,
                        "a projection's LIMIT must be a whole number, and at least 1"
                    )
                };
                if window.order_by.is_empty() || window.has_frame {
                    bail!(
                        WINDOWING_ERROR,
                        "a projection's LIMIT needs an ORDER BY, and takes no frame"
                    );
                }
                let mut order = Vec::new();
                for key in &window.order_by {
                    let id = self.key(binder, &key.value, "ORDER BY")?;
                    order.push((id, key.is_ascending, key.has_nulls_first));
                }
                let keys = self.keys(binder, &window.partition_by, "PARTITION BY")?;
                (keys.clone(), Shape::FirstRows { count, keys, order })
            }
            None if is_grouped => (
                self.keys(binder, &create.group_by, "GROUP BY")?,
                Shape::Groups,
            ),
            None => return Ok(Shape::Rows),
        };
        for Item { id, name, value } in &self.items {
            if shape == Shape::Groups && !keys.contains(id) && !has_aggregate(&value.expr) {
                bail!(
                    GROUPING_ERROR,
                    "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
                );
            } else if keys.contains(id) && has_own_key(value.sql_type) {
                return Err(Error::unsupported(format_args!(
                    "a projection that groups by {}",
                    value.sql_type.name()
                )));
            }
        }
        Ok(shape)
    }
}

impl Binder<'_> {
    pub fn new_projection(
        &mut self,
        create: &CreateProjection,
        table: &TableDefinition,
        id: ObjectId,
    ) -> Result<Derived> {
        let outputs = self.outputs_for(&table.columns);
        let mut draft = Draft {
            table,
            outputs,
            items: Vec::new(),
            computed: BTreeMap::new(),
        };
        let mut counts = vec!["count(*)".to_owned()];
        for item in &create.items {
            let ProjectionItem::Value {
                value: written,
                alias,
            } = item
            else {
                for name in table.columns.iter().map(|column| &column.name) {
                    draft.add(self, &quoted_if_needed(name), name.clone(), false)?;
                }
                continue;
            };
            let name = alias.clone().unwrap_or_else(|| label(&written.parsed));
            let Item { value, .. } = draft.add(self, &written.text, name, false)?;
            if has_aggregate(&value.expr) && check_aggregate(written, value)? == "sum" {
                counts.push(with_function(&written.text, "count")?);
            }
        }
        let listed = create.columns.len();
        let selected = draft.items.len();
        if listed > 0 && listed != selected {
            bail!(
                SYNTAX_ERROR,
                "the projection lists {listed} columns, and its query gives {selected}"
            );
        }
        for (item, column) in draft.items.iter_mut().zip(&create.columns) {
            item.name.clone_from(&column.name);
        }
        let names = create.columns.iter().map(|column| &column.name);
        if let Some(name) = names.duplicates().next() {
            bail!(
                DUPLICATE_COLUMN,
                "column \"{name}\" specified more than once"
            );
        }
        let shape = draft.shape(self, create)?;
        let order_by = create
            .design
            .order_by
            .as_ref()
            .map(|keys| draft.keys(self, keys, "ORDER BY"))
            .transpose()?;
        let hashed = match &create.design.segmentation {
            Some(Segmentation::ByHash(keys)) => Some(draft.keys(self, keys, "SEGMENTED BY")?),
            _ => None,
        };
        for count in counts.iter().filter(|_| shape == Shape::Groups) {
            let value = self.new_formula(count, &table.columns, &draft.outputs)?.1;
            if draft.items.iter().all(|item| item.value.expr != value.expr) {
                draft.add(self, count, "count".into(), true)?;
            }
        }

        let Draft {
            items, computed, ..
        } = draft;
        let is_renamed = |item: &&Item| {
            table
                .columns
                .iter()
                .all(|own| own.id != item.id || own.name != item.name)
        };
        let encoding =
            |(item, column): (&Item, &ProjectionColumn)| Some((item.id, column.encoding.clone()?));
        let projection = Projection {
            name: create.name.last().into(),
            is_designed: true,
            column_names: items
                .iter()
                .filter(is_renamed)
                .map(|item| (item.id, item.name.clone()))
                .collect(),
            encodings: items
                .iter()
                .zip(&create.columns)
                .filter_map(encoding)
                .collect(),
            ..Projection::default()
        };
        let mut derived = Derived {
            id,
            projection,
            columns: items.iter().map(|item| item.id).collect(),
            computed,
            shape,
        };
        let leading = derived
            .group_keys()
            .unwrap_or_else(|| derived.columns.iter().take(DEFAULT_KEYS).copied().collect());
        let like_table = table.superprojection.segmented_by.clone();
        derived.projection.segmented_by = match (&create.design.segmentation, like_table) {
            (Some(_), _) | (None, None) => hashed,
            (None, Some(keys))
                if derived.shape == Shape::Rows
                    && keys.iter().all(|id| derived.columns.contains(id)) =>
            {
                Some(keys)
            }
            (None, Some(_)) => Some(leading.clone()).filter(|keys| !keys.is_empty()),
        };
        derived.projection.order_by = order_by.unwrap_or(leading).into_iter().unique().collect();
        Ok(derived)
    }
}
