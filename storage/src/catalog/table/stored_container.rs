//! A container as its table holds it: with the epochs of its rows, and its delete vectors.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::catalog::container::Container;
use crate::ids::Epoch;
use crate::values::RowSet;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredContainer {
    pub container: Arc<Container>,
    /// The first and last epochs in which the container's rows were added.
    pub epochs: (Epoch, Epoch),
    /// The ids of the deleted rows, by the epoch of the delete.
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub delete_vectors: OrdMap<Epoch, Arc<RowSet>>,
    /// The union of the delete vectors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deleted: Option<Arc<RowSet>>,
}

impl StoredContainer {
    pub(super) fn new(container: Arc<Container>, epochs: (Epoch, Epoch)) -> Self {
        Self {
            container,
            epochs,
            delete_vectors: OrdMap::new(),
            deleted: None,
        }
    }

    pub(crate) fn first_epoch(&self) -> Epoch {
        let (first, _) = self.epochs;
        first
    }

    pub(crate) fn last_epoch(&self) -> Epoch {
        let (_, last) = self.epochs;
        last
    }

    pub fn deleted_count(&self) -> u64 {
        self.deleted.as_ref().map_or(0, |rows| rows.0.len())
    }

    /// How many of the container's rows are not deleted.
    pub(super) fn live_count(&self) -> u64 {
        self.container.row_count - self.deleted_count()
    }

    pub(super) fn has_deleted_any(&self, rows: &RowSet) -> bool {
        self.deleted
            .as_ref()
            .is_some_and(|deleted| deleted.overlaps(rows))
    }

    /// The rows that were deleted in this epoch or before it, if there are any.
    pub(crate) fn deleted_by(&self, epoch: Epoch) -> Option<Arc<RowSet>> {
        let (last_delete, _) = self.delete_vectors.get_max()?;
        if *last_delete <= epoch {
            return self.deleted.clone();
        }
        let mut deleted = RowSet::default();
        for (_, rows) in self.delete_vectors.range(..=epoch) {
            deleted.0 |= &rows.0;
        }
        (!deleted.0.is_empty()).then(|| Arc::new(deleted))
    }

    pub(super) fn add_deletes(&mut self, epoch: Epoch, rows: &Arc<RowSet>) {
        let deleted = Arc::make_mut(self.deleted.get_or_insert_default());
        deleted.0 |= &rows.0;
        if let Some(vector) = self.delete_vectors.get_mut(&epoch) {
            Arc::make_mut(vector).0 |= &rows.0;
        } else {
            self.delete_vectors.insert(epoch, rows.clone());
        }
    }
}
