use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};

use crate::container::{Container, Loaded};
use crate::ids::{ColumnId, Epoch, StorageId, TableId};
use crate::values::{DistinctSketch, SqlType};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: String,
    pub sql_type: SqlType,
    pub not_null: bool,
}

/// How a table's rows are laid out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Projection {
    pub name: String,
    pub order_by: Vec<ColumnId>,
    /// `None` if it is unsegmented.
    pub segmented_by: Option<Vec<ColumnId>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    pub id: TableId,
    pub name: String,
    pub columns: Vec<Column>,
    pub superprojection: Projection,
}

impl TableDefinition {
    /// The places in `columns` of these ids.
    pub fn positions(&self, ids: &[ColumnId]) -> Vec<usize> {
        ids.iter().filter_map(|&id| self.columns.iter().position(|column| column.id == id)).collect()
    }

    /// The schema of rows on their way to a container.
    pub fn schema(&self) -> SchemaRef {
        let field = |column: &Column| Field::new(&column.name, column.sql_type.arrow(), !column.not_null);
        Arc::new(Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }
}

#[derive(Clone, Debug)]
pub struct StoredContainer {
    pub container: Arc<Container>,
    /// The epoch of the commit that added it.
    pub epoch: Epoch,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub definition: Arc<TableDefinition>,
    containers: imbl::OrdMap<StorageId, StoredContainer>,
    sketches: BTreeMap<ColumnId, DistinctSketch>,
    row_count: u64,
}

impl Table {
    pub(super) fn new(definition: TableDefinition) -> Self {
        Self {
            definition: Arc::new(definition),
            containers: imbl::OrdMap::new(),
            sketches: BTreeMap::new(),
            row_count: 0,
        }
    }

    pub fn containers(&self) -> impl Iterator<Item = &StoredContainer> {
        self.containers.values()
    }

    pub fn row_count(&self) -> u64 {
        self.row_count
    }

    /// An estimate.
    pub fn distinct_count(&self, column: ColumnId) -> f64 {
        self.sketches.get(&column).map_or(0.0, DistinctSketch::estimate)
    }

    pub(super) fn add(&mut self, loaded: &Loaded, epoch: Epoch) {
        for container in &loaded.containers {
            self.row_count += container.row_count;
            self.containers.insert(container.file.id, StoredContainer { container: container.clone(), epoch });
        }
        for (column, sketch) in &loaded.sketches {
            self.sketches.entry(*column).or_default().merge(sketch);
        }
    }
}
