//! What a projection is: which values of a table it holds, and how they are laid out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Column, StoredSql, TableDefinition};
use crate::ids::{ColumnId, ObjectId};
use crate::values::SqlType;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub name: String,
    pub order_by: Vec<ColumnId>,
    /// `None` if it is unsegmented. If one of these has been dropped, a row may be in any shard.
    pub segmented_by: Option<Vec<ColumnId>>,
    /// Whether a user chose its order.
    #[serde(default)]
    pub is_designed: bool,
    /// Of the columns that do not go by the table's names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub column_names: BTreeMap<ColumnId, String>,
    /// They are only recorded: each block gets the encoding that suits its values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub encodings: BTreeMap<ColumnId, String>,
}

/// A projection whose rows are made from the superprojection's. They are kept as a table of their own, under `id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derived {
    pub id: ObjectId,
    pub projection: Projection,
    /// A copy of one of the table's columns has that column's id.
    pub columns: Vec<ColumnId>,
    pub computed: BTreeMap<ColumnId, Computed>,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Computed {
    pub formula: StoredSql,
    pub sql_type: SqlType,
    pub is_aggregate: bool,
    /// A count that was not asked for, and that averages need.
    pub is_hidden: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    /// A row for each of the table's, with the same id.
    Rows,
    /// Each row sums up some of a group's rows. A group has one for each commit that added to it, until they are joined.
    Groups,
    /// The first rows of each group, and perhaps more. Each key of the order says if it ascends, and if NULLs come first.
    FirstRows {
        count: u64,
        keys: Vec<ColumnId>,
        order: Vec<(ColumnId, bool, bool)>,
    },
}

impl Derived {
    /// Whether it could take the superprojection's place.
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

    /// The columns whose values make a group. `None` if it has a row for each of the table's.
    pub fn group_keys(&self) -> Option<Vec<ColumnId>> {
        match &self.shape {
            Shape::Rows => None,
            Shape::Groups => Some(
                self.columns
                    .iter()
                    .copied()
                    .filter(|&id| !self.is_aggregate(id))
                    .collect(),
            ),
            Shape::FirstRows { keys, .. } => Some(keys.clone()),
        }
    }

    /// Whether it has no meaning without this column of the table.
    pub fn rests_on(&self, column: ColumnId) -> bool {
        let Projection {
            order_by,
            segmented_by,
            ..
        } = &self.projection;
        let is_ranked = matches!(&self.shape, Shape::FirstRows { order, .. } if order.iter().any(|key| key.0 == column));
        is_ranked
            || self.columns == [column]
            || order_by
                .iter()
                .chain(segmented_by.iter().flatten())
                .any(|&id| id == column)
            || self.group_keys().is_some_and(|keys| keys.contains(&column))
            || self
                .computed
                .values()
                .any(|computed| computed.formula.reads(column))
    }

    /// That of the table which keeps its rows.
    pub fn definition(&self, table: &TableDefinition) -> TableDefinition {
        let column = |&id: &ColumnId| {
            let column = match self.computed.get(&id) {
                Some(computed) => Column::new(id, String::new(), computed.sql_type),
                None => table.columns.iter().find(|column| column.id == id)?.clone(),
            };
            let name = self
                .projection
                .column_names
                .get(&id)
                .cloned()
                .unwrap_or(column.name);
            Some(Column {
                missing: column.missing,
                ..Column::new(id, name, column.sql_type)
            })
        };
        TableDefinition {
            borrows_ids: self.shape == Shape::Rows,
            ..TableDefinition::new(
                self.columns.iter().filter_map(column).collect(),
                self.projection.clone(),
            )
        }
    }
}
