//! What a projection is: which values of a table it holds, and how they are laid out.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Column, StoredSql, TableDefinition};
use crate::ids::{ColumnId, ObjectId};
use crate::values::SqlType;
use crate::values::format_1::StoredType;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub name: String,
    pub order_by: Vec<ColumnId>,
    /// The columns whose hash gives a row's shard, or `None` if the projection is unsegmented. If
    /// one of them has been dropped, a row may be in any shard.
    pub segmented_by: Option<Vec<ColumnId>>,
    /// Whether a user chose the projection's sort order.
    #[serde(default)]
    pub is_designed: bool,
    /// The names of the columns that do not go by the table's names for them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub column_names: BTreeMap<ColumnId, String>,
    /// The encodings that a user asked for. They are only recorded: each block gets the encoding
    /// that suits its values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub encodings: BTreeMap<ColumnId, String>,
}

/// A projection whose rows are made from the superprojection's. They are kept as a table of their
/// own, under `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derived {
    pub id: ObjectId,
    pub projection: Projection,
    /// The projection's columns. A copy of one of the table's columns has that column's id.
    pub columns: Vec<ColumnId>,
    pub computed: BTreeMap<ColumnId, Computed>,
    pub shape: Shape,
}

/// A column of a derived projection that holds an expression or an aggregate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Computed {
    pub formula: StoredSql,
    #[serde(deserialize_with = "type_of_stored_values")]
    pub sql_type: SqlType,
    pub is_aggregate: bool,
    /// Whether the column is a count that was not asked for, and that averages need.
    pub is_hidden: bool,
}

/// Reads the type of a computed column. One of format version 1 keeps the form of its stored
/// values, so that the upgrade can tell whether they are of use.
fn type_of_stored_values<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SqlType, D::Error> {
    Ok(match StoredType::deserialize(deserializer)? {
        StoredType::Format1 { numeric } => SqlType::Numeric(numeric.same_form()),
        StoredType::Other(sql_type) => sql_type,
    })
}

/// How a derived projection's rows relate to its table's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// The projection has a row for each of the table's, with the same id.
    Rows,
    /// Each row sums up some of a group's rows. A group has one for each commit that added to it,
    /// until they are joined.
    Groups,
    /// The projection has the first `count` rows of each group, and perhaps more. Each key of
    /// `order` is a column, whether it ascends, and whether NULLs come first.
    FirstRows {
        count: u64,
        keys: Vec<ColumnId>,
        order: Vec<(ColumnId, bool, bool)>,
    },
}

impl Derived {
    /// Whether the projection could take the superprojection's place.
    pub fn is_super(&self, table: &TableDefinition) -> bool {
        self.shape == Shape::Rows
            && self.computed.is_empty()
            && self.columns.len() == table.columns.len()
    }

    pub fn is_aggregate(&self, column: ColumnId) -> bool {
        self.computed
            .get(&column)
            .is_some_and(|computed| computed.is_aggregate)
    }

    pub fn is_hidden(&self, column: ColumnId) -> bool {
        self.computed
            .get(&column)
            .is_some_and(|computed| computed.is_hidden)
    }

    /// The columns whose values make a group, or `None` if the projection has a row for each of the
    /// table's.
    pub fn group_keys(&self) -> Option<Vec<ColumnId>> {
        match &self.shape {
            Shape::Rows => None,
            Shape::Groups => {
                let mut keys = self.columns.clone();
                keys.retain(|&id| !self.is_aggregate(id));
                Some(keys)
            }
            Shape::FirstRows { keys, .. } => Some(keys.clone()),
        }
    }

    /// Whether the projection has no meaning without this column of the table.
    pub fn depends_on(&self, column: ColumnId) -> bool {
        let is_ranked = match &self.shape {
            Shape::FirstRows { order, .. } => order.iter().any(|&(id, ..)| id == column),
            Shape::Rows | Shape::Groups => false,
        };
        let segmented_by = self.projection.segmented_by.as_deref().unwrap_or_default();
        let mut formulas = self.computed.values().map(|computed| &computed.formula);
        is_ranked
            || self.columns == [column]
            || self.projection.order_by.contains(&column)
            || segmented_by.contains(&column)
            || self.group_keys().is_some_and(|keys| keys.contains(&column))
            || formulas.any(|formula| formula.reads(column))
    }

    /// The definition of the table that keeps the projection's rows.
    pub fn definition(&self, table: &TableDefinition) -> TableDefinition {
        let columns = self
            .columns
            .iter()
            .filter_map(|&id| self.stored_column(id, table))
            .collect();
        let mut definition = TableDefinition::new(columns, self.projection.clone());
        definition.borrows_ids = self.shape == Shape::Rows;
        definition
    }

    /// One column as the projection stores it: without the table's constraints and default.
    fn stored_column(&self, id: ColumnId, table: &TableDefinition) -> Option<Column> {
        let mut column = match self.computed.get(&id) {
            Some(computed) => Column::new(id, String::new(), computed.sql_type),
            None => {
                let original = table.columns.iter().find(|column| column.id == id)?;
                Column {
                    missing: original.missing.clone(),
                    format_1: original.format_1,
                    ..Column::new(id, original.name.clone(), original.sql_type)
                }
            }
        };
        if let Some(name) = self.projection.column_names.get(&id) {
            column.name.clone_from(name);
        }
        Some(column)
    }
}
