//! What a table is, apart from its rows.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use super::{Derived, Projection, StoredSql};
use crate::ids::{ColumnId, ObjectId};
use crate::values::format_1::StoredType;
use crate::values::{Format1Numeric, Numeric, Rows, SqlType};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredColumn")]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub sql_type: SqlType,
    pub not_null: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<StoredSql>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// The value in containers that are older than the column, if it is not NULL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Rows>,
    /// The type of a bare `numeric` in the containers that format version 1 wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format_1: Option<Format1Numeric>,
}

/// A column as any version of the format has it.
#[derive(Deserialize)]
struct StoredColumn {
    id: ColumnId,
    name: String,
    sql_type: StoredType,
    not_null: bool,
    default: Option<StoredSql>,
    identity: Option<Identity>,
    missing: Option<Rows>,
    format_1: Option<Format1Numeric>,
}

impl TryFrom<StoredColumn> for Column {
    type Error = ArrowError;

    fn try_from(stored: StoredColumn) -> Result<Self, ArrowError> {
        let (sql_type, format_1) = match stored.sql_type {
            StoredType::Other(sql_type) => (sql_type, stored.format_1),
            StoredType::Format1 { numeric } => match numeric.declared() {
                Some(declared) => (SqlType::Numeric(declared), None),
                None => (SqlType::Numeric(Numeric::Bare), Some(numeric)),
            },
        };
        let mut missing = stored.missing;
        if let Some(numeric) = format_1
            && let Some(Rows(row)) = &mut missing
            && let Some(value) = row.column(0).as_primitive_opt()
        {
            *row = RecordBatch::try_from_iter([("value", numeric.decode(value))])?;
        }
        Ok(Self {
            id: stored.id,
            name: stored.name,
            sql_type,
            not_null: stored.not_null,
            default: stored.default,
            identity: stored.identity,
            missing,
            format_1,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Identity {
    Always,
    ByDefault,
}

impl Column {
    pub fn new(id: ColumnId, name: String, sql_type: SqlType) -> Self {
        Self {
            id,
            name,
            sql_type,
            not_null: false,
            default: None,
            identity: None,
            missing: None,
            format_1: None,
        }
    }

    pub(crate) fn hidden(id: ColumnId, name: &str) -> Self {
        Self {
            not_null: true,
            ..Self::new(id, name.into(), SqlType::BigInt)
        }
    }

    /// The hidden columns that say where a row is: its container, and its id.
    pub fn locators() -> &'static [Self; 2] {
        static LOCATORS: LazyLock<[Column; 2]> = LazyLock::new(|| {
            [
                Column::hidden(ColumnId::CONTAINER, "container"),
                Column::hidden(ColumnId::ROW, "row"),
            ]
        });
        &LOCATORS
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constraint {
    pub name: String,
    pub rule: Rule,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Unique(UniqueKey),
    Check(StoredSql),
    /// A foreign key, which is not enforced. `actions` are its `ON DELETE` and `ON UPDATE` clauses,
    /// as text.
    ForeignKey {
        columns: Vec<ColumnId>,
        table: ObjectId,
        referenced: Vec<ColumnId>,
        actions: String,
    },
    /// An index, which has no effect but that of its `key`, if it is unique. `body` is the text
    /// that followed the table's name.
    Index {
        #[serde(flatten)]
        body: StoredSql,
        key: Option<UniqueKey>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UniqueKey {
    pub columns: Vec<ColumnId>,
    pub is_primary: bool,
    pub nulls_are_equal: bool,
}

impl Rule {
    pub fn key(&self) -> Option<&UniqueKey> {
        match self {
            Self::Unique(key) | Self::Index { key: Some(key), .. } => Some(key),
            _ => None,
        }
    }

    pub fn sql(&self) -> Option<&StoredSql> {
        match self {
            Self::Check(sql) | Self::Index { body: sql, .. } => Some(sql),
            Self::Unique(_) | Self::ForeignKey { .. } => None,
        }
    }

    /// Whether clients see an index with the constraint's name.
    pub fn has_index(&self) -> bool {
        matches!(self, Self::Unique(_) | Self::Index { .. })
    }

    pub fn columns(&self) -> Vec<ColumnId> {
        match self {
            Self::Unique(UniqueKey { columns, .. }) | Self::ForeignKey { columns, .. } => {
                columns.clone()
            }
            Self::Check(sql) | Self::Index { body: sql, .. } => {
                sql.columns.iter().map(|&(id, _)| id).collect()
            }
        }
    }
}

/// What becomes of a temporary table when a transaction commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum OnCommit {
    #[default]
    PreserveRows,
    DeleteRows,
    Drop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub columns: Vec<Column>,
    /// The greatest id that a column has had.
    pub last_column: ColumnId,
    pub superprojection: Projection,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub derived: Vec<Derived>,
    /// The partition expression. Each container, of any projection, holds rows with one value of
    /// it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition_by: Option<StoredSql>,
    /// Whether new rows come with their ids, which are those of another table's rows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub borrows_ids: bool,
    pub constraints: Vec<Constraint>,
    pub on_commit: OnCommit,
    /// A counter that rises with each change after which rows that were made before it could be
    /// wrong.
    pub design: u32,
}

impl TableDefinition {
    pub fn new(columns: Vec<Column>, superprojection: Projection) -> Self {
        let last_column = columns
            .iter()
            .map(|column| column.id)
            .max()
            .unwrap_or_default();
        Self {
            columns,
            last_column,
            superprojection,
            derived: Vec::new(),
            partition_by: None,
            borrows_ids: false,
            constraints: Vec::new(),
            on_commit: OnCommit::default(),
            design: 0,
        }
    }

    /// The positions in `columns` of these ids. An id that no column has is left out.
    pub fn positions(&self, ids: &[ColumnId]) -> Vec<usize> {
        ids.iter()
            .filter_map(|&id| self.columns.iter().position(|column| column.id == id))
            .collect()
    }

    /// The positions of the columns whose hash gives each row's shard. `None` if the table is
    /// unsegmented, or one of them has been dropped.
    pub fn hashed_positions(&self) -> Option<Vec<usize>> {
        let ids = self.superprojection.segmented_by.as_ref()?;
        let positions = self.positions(ids);
        (positions.len() == ids.len()).then_some(positions)
    }

    /// Like [`Self::hashed_positions`], but `None` unless rows that are equal in those columns lie
    /// in one shard. Nested values are hashed as their text, in which equal ones may differ.
    pub fn colocated_positions(&self) -> Option<Vec<usize>> {
        let positions = self.hashed_positions()?;
        let is_nested = |&position: &usize| self.columns[position].sql_type.is_nested();
        if positions.iter().any(is_nested) {
            return None;
        }
        Some(positions)
    }

    /// The positions of the columns by which containers are sorted.
    pub(crate) fn sort_positions(&self) -> Vec<usize> {
        self.positions(&self.superprojection.order_by)
    }

    /// The table's unique keys, each with the name of its constraint.
    pub fn unique_keys(&self) -> impl Iterator<Item = (&String, &UniqueKey)> {
        self.constraints
            .iter()
            .filter_map(|constraint| Some((&constraint.name, constraint.rule.key()?)))
    }

    pub fn projections(&self) -> impl Iterator<Item = &Projection> {
        [&self.superprojection]
            .into_iter()
            .chain(self.derived.iter().map(|derived| &derived.projection))
    }

    /// The columns that new rows have: the table's, and then the row id if the table borrows ids.
    pub(crate) fn loaded_columns(&self) -> Vec<&Column> {
        let mut columns: Vec<_> = self.columns.iter().collect();
        if self.borrows_ids {
            let [_container, row_id] = Column::locators();
            columns.push(row_id);
        }
        columns
    }

    /// The schema of rows on their way to a container.
    pub fn schema(&self) -> SchemaRef {
        let mut fields = Vec::new();
        for column in self.loaded_columns() {
            fields.push(Field::new(
                &column.name,
                column.sql_type.arrow(),
                !column.not_null,
            ));
        }
        Arc::new(Schema::new(fields))
    }
}
