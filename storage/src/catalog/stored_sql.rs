//! The one shape of all SQL that the catalog keeps: views, defaults, checks, indexes, partitions
//! and projections.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::ids::{ColumnId, ObjectId};

/// SQL that means the same to every reader, and keeps its meaning when what it names is renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredSql {
    /// The SQL text. Its literals are read in UTC, with ISO and MDY dates and PostgreSQL's own
    /// style of intervals.
    pub text: String,
    /// The relations that the text names, by the name as it is written there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub relations: BTreeMap<String, Binding>,
    /// For an expression over a table's row, the columns that it reads, with the names that it has
    /// for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<(ColumnId, String)>,
}

/// The relation that a name in stored SQL stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub object: ObjectId,
    /// The relation's columns, with the names that they had. A view's are numbered from 1.
    pub columns: Vec<(ColumnId, String)>,
    /// The relation's columns that the SQL reads.
    pub used: BTreeSet<ColumnId>,
}

impl StoredSql {
    pub(super) fn dependencies(&self) -> impl Iterator<Item = (ObjectId, Vec<ColumnId>)> {
        self.relations
            .values()
            .map(|binding| (binding.object, binding.used.iter().copied().collect()))
    }

    /// Whether the SQL names this relation.
    pub fn names(&self, object: ObjectId) -> bool {
        self.relations
            .values()
            .any(|binding| binding.object == object)
    }

    /// Whether the expression reads this column of its own table's row.
    pub fn reads(&self, column: ColumnId) -> bool {
        self.columns.iter().any(|&(id, _)| id == column)
    }
}
