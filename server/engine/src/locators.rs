//! Collects the rows that a query has chosen for deletion.
//!
//! A row's *locator* is the id of its container and its own id. Such a query gives these as its
//! first two columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use covey_storage::ids::StorageId;
use covey_storage::values::RowSet;

/// The locator columns of one batch.
pub(crate) struct Locators<'a> {
    container_ids: &'a Int64Array,
    row_ids: &'a Int64Array,
}

impl<'a> Locators<'a> {
    pub(crate) const COLUMN_COUNT: usize = 2;

    pub(crate) fn of(batch: &'a RecordBatch) -> Self {
        Self {
            container_ids: batch.column(0).as_primitive::<Int64Type>(),
            row_ids: batch.column(1).as_primitive::<Int64Type>(),
        }
    }

    /// Whether this row of the batch names a stored row. A row that only adds has a NULL locator.
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.container_ids.is_valid(row)
    }
}

/// The ids of the rows to delete, by container.
#[derive(Default)]
pub(crate) struct Deletes {
    by_container: BTreeMap<StorageId, RowSet>,
}

impl Deletes {
    /// Adds the stored row that this row of a batch names. Gives `false` if it was there already.
    pub(crate) fn insert(&mut self, locators: &Locators, row: usize) -> bool {
        let container = StorageId(locators.container_ids.value(row).cast_unsigned());
        let RowSet(row_ids) = self.by_container.entry(container).or_default();
        row_ids.insert(locators.row_ids.value(row).cast_unsigned())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_container.is_empty()
    }

    /// Gives the rows in the form that a change to the catalog takes.
    pub(crate) fn into_row_sets(self) -> BTreeMap<StorageId, Arc<RowSet>> {
        self.by_container
            .into_iter()
            .map(|(container, rows)| (container, Arc::new(rows)))
            .collect()
    }
}
