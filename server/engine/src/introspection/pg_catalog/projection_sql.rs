//! Writes the `CREATE PROJECTION` statement that would make a projection again.

use std::collections::BTreeMap;

use arrow::compute::SortOptions;
use covey_sql::error::Result;
use covey_sql::names::quoted_if_needed;
use covey_storage::catalog::{Derived, Object, Projection, Shape, TableDefinition};
use covey_storage::ids::{ColumnId, ObjectId};
use itertools::Itertools;

use super::definitions::{column_of, direction_words, over_row};
use super::{Class, Viewpoint};

/// A column of a projection, as its statement has it.
struct ListedColumn {
    id: ColumnId,
    name: String,
    /// The column's item in the select list.
    value: String,
}

impl Viewpoint {
    pub(crate) fn projection_definition(
        &self,
        table: &Object,
        definition: &TableDefinition,
        derived: &Derived,
    ) -> Result<String> {
        let projection = &derived.projection;
        let columns = listed_columns(table, definition, derived)?;
        let value_of = |id: &ColumnId| {
            let column = columns.iter().find(|column| column.id == *id)?;
            Some(column.value.clone())
        };
        let label = |column: &ListedColumn| match projection.encodings.get(&column.id) {
            Some(encoding) => format!("{} ENCODING {encoding}", quoted_if_needed(&column.name)),
            None => quoted_if_needed(&column.name),
        };
        // The hint lets a superprojection take the place of the one that a new table gets.
        let hint = if derived.id == table.id {
            " /*+createtype(P)*/"
        } else {
            ""
        };
        Ok(format!(
            "CREATE PROJECTION {}.{}{hint} ({}) AS\n    SELECT {}\n    FROM {}{}{}",
            quoted_if_needed(self.schema_of(Class::Stored(table)).name),
            quoted_if_needed(&projection.name),
            columns.iter().map(label).join(", "),
            columns.iter().map(|column| &column.value).join(", "),
            self.full_name(Class::Stored(table)),
            shape_clause(derived, value_of),
            layout_clauses(projection, value_of),
        ))
    }
}

/// Describes a table's superprojection in the way that its other projections are described.
pub(super) fn superprojection_as_derived(table: ObjectId, definition: &TableDefinition) -> Derived {
    Derived {
        id: table,
        projection: definition.superprojection.clone(),
        columns: definition.columns.iter().map(|column| column.id).collect(),
        computed: BTreeMap::new(),
        shape: Shape::Rows,
    }
}

fn listed_columns(
    table: &Object,
    definition: &TableDefinition,
    derived: &Derived,
) -> Result<Vec<ListedColumn>> {
    let mut listed: Vec<ListedColumn> = Vec::new();
    for column in derived.definition(definition).columns {
        let id = column.id;
        if derived.is_hidden(id) {
            continue;
        }
        let value = match (derived.computed.get(&id), column_of(table, id)) {
            (Some(computed), _) => over_row(&computed.formula, table)?,
            (None, Some(table_column)) => quoted_if_needed(&table_column.name),
            (None, None) => String::new(),
        };
        // Two aggregates may have one name, which a list of columns may not.
        let mut name = column.name;
        if listed.iter().any(|earlier| earlier.name == name) {
            name = format!("{name}_{}", listed.len());
        }
        listed.push(ListedColumn { id, name, value });
    }
    Ok(listed)
}

/// Writes the `GROUP BY` or the `LIMIT` of a projection that has one.
fn shape_clause(derived: &Derived, value_of: impl Fn(&ColumnId) -> Option<String>) -> String {
    let group_keys = derived.group_keys().unwrap_or_default();
    let group_keys = group_keys.iter().filter_map(&value_of).join(", ");
    match &derived.shape {
        Shape::Groups if !group_keys.is_empty() => format!("\n    GROUP BY {group_keys}"),
        Shape::Rows | Shape::Groups => String::new(),
        Shape::FirstRows { count, order, .. } => {
            let sort_key = |&(id, ascends, nulls_first): &(ColumnId, bool, bool)| {
                Some(value_of(&id)? + direction_words(SortOptions::new(!ascends, nulls_first)))
            };
            let mut window = format!("ORDER BY {}", order.iter().filter_map(sort_key).join(", "));
            if !group_keys.is_empty() {
                window = format!("PARTITION BY {group_keys} {window}");
            }
            format!("\n    LIMIT {count} OVER ({window})")
        }
    }
}

/// Writes a projection's order and segmentation. `value_of` gives the text for a column, unless
/// the column has been dropped.
pub(super) fn layout_clauses(
    projection: &Projection,
    value_of: impl Fn(&ColumnId) -> Option<String>,
) -> String {
    let mut clauses = String::new();
    let order = projection.order_by.iter().filter_map(&value_of).join(", ");
    if !order.is_empty() {
        clauses += &format!("\n    ORDER BY {order}");
    }
    let Some(keys) = &projection.segmented_by else {
        return clauses + "\n    UNSEGMENTED ALL NODES";
    };
    if let Some(keys) = keys.iter().map(&value_of).collect::<Option<Vec<_>>>() {
        clauses += &format!("\n    SEGMENTED BY HASH({}) ALL NODES", keys.join(", "));
    }
    clauses
}
