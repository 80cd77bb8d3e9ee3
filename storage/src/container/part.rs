//! What a scan is told of a container: where its rows are, and which of them to leave out.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch,
    RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, take};
use arrow::datatypes::{Field, Int64Type, Schema};
use serde::{Deserialize, Serialize};

use super::arrays::{compact, concat_arrays};
use super::stored::{for_queries, in_current_form};
use super::{Body, stored_name};
use crate::Result;
use crate::catalog::{Column, StoredContainer};
use crate::ids::{ColumnId, Epoch, StorageId};
use crate::values::{RowSet, Rows, TextForm};

/// Deleted ids that span at most this many are expanded into a plain bitmap before rows are tested.
const DENSE_SPAN: u64 = 1 << 24;

/// A container, or several logged ones together, as of one epoch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    id: StorageId,
    pub(super) body: Body,
    first_row: Option<u64>,
    /// The epoch that stands for the rows' own where the container has no column of them.
    epoch: Epoch,
    pub(super) deleted: Option<Arc<RowSet>>,
    /// The epoch after which added rows are left out, or `None` if the container has no such rows.
    pub(super) through: Option<Epoch>,
}

/// Some columns of a run of rows. The count stands apart because there may be no columns.
pub(super) struct KeptRows {
    pub(super) columns: Vec<ArrayRef>,
    row_count: usize,
}

impl Part {
    /// The containers as they were when an epoch closed. Logged ones become one part, which has
    /// only these columns.
    pub fn all_at<'a>(
        epoch: Epoch,
        containers: impl IntoIterator<Item = &'a StoredContainer>,
        columns: &[Column],
        text_form: &dyn TextForm,
    ) -> Result<Vec<Self>> {
        let mut parts = Vec::new();
        for stored in containers {
            if stored.first_epoch() > epoch {
                continue;
            }
            let mut part = Self::less_deleted(stored, epoch);
            if stored.last_epoch() > epoch {
                part.through = Some(epoch);
            }
            parts.push(part);
        }
        Self::combine(parts, columns, text_form)
    }

    /// A part with every row of a container but those that were deleted in this epoch or before it.
    pub(super) fn less_deleted(stored: &StoredContainer, epoch: Epoch) -> Self {
        let container = &stored.container;
        Self {
            id: container.id,
            body: container.body.clone(),
            first_row: container.first_row,
            epoch: stored.last_epoch(),
            deleted: stored.deleted_by(epoch),
            through: None,
        }
    }

    /// Replaces the logged parts with one part, which has only these columns of their undeleted
    /// rows.
    pub(super) fn combine(
        parts: impl IntoIterator<Item = Self>,
        columns: &[Column],
        text_form: &dyn TextForm,
    ) -> Result<Vec<Self>> {
        let mut combined = Vec::new();
        let mut logged = Vec::new();
        for part in parts {
            match &part.body {
                Body::Logged(Rows(rows)) => {
                    logged.push(part.undeleted_rows(rows, 0, columns, text_form)?);
                }
                Body::File(_) => combined.push(part),
            }
        }
        if logged.iter().any(|rows| rows.row_count > 0) {
            combined.push(Self::of_logged_rows(logged, columns)?);
        }
        Ok(combined)
    }

    fn of_logged_rows(runs: Vec<KeptRows>, columns: &[Column]) -> Result<Self> {
        let row_count = runs.iter().map(|run| run.row_count).sum();
        let mut arrays = Vec::new();
        let mut fields = Vec::new();
        for (position, column) in columns.iter().enumerate() {
            let pieces: Vec<_> = runs
                .iter()
                .map(|run| run.columns[position].clone())
                .collect();
            let array = compact(concat_arrays(&pieces)?);
            fields.push(Field::new(
                stored_name(column.id),
                array.data_type().clone(),
                true,
            ));
            arrays.push(array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(row_count));
        let rows =
            RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?;
        Ok(Self {
            id: StorageId(0),
            body: Body::Logged(Rows(rows)),
            first_row: None,
            epoch: Epoch(0),
            deleted: None,
            through: None,
        })
    }

    /// These columns of the undeleted rows in `stored`, which is a run of the container's rows that
    /// starts at `offset`.
    pub(super) fn undeleted_rows(
        &self,
        stored: &RecordBatch,
        offset: usize,
        columns: &[Column],
        text_form: &dyn TextForm,
    ) -> Result<KeptRows> {
        let ids = stored.column_by_name(&stored_name(ColumnId::ROW));
        let kept = match (&self.deleted, ids) {
            (Some(deleted), Some(ids)) => undeleted(deleted, ids),
            _ => self.undeleted_run(offset, stored.num_rows()),
        };
        let kept = kept.map(|kept| BooleanArray::new(kept, None));
        let mut arrays = Vec::new();
        for column in columns {
            let mut values = match stored.column_by_name(&stored_name(column.id)) {
                Some(values) => values.clone(),
                None => self.unstored(column, offset, stored.num_rows(), text_form)?,
            };
            if let Some(kept) = &kept {
                values = filter(&values, kept)?;
            }
            let values = in_current_form(column, values, text_form)?;
            arrays.push(for_queries(values, &column.sql_type.arrow())?);
        }
        Ok(KeptRows {
            columns: arrays,
            row_count: kept.map_or(stored.num_rows(), |kept| kept.true_count()),
        })
    }

    /// Makes up a run of a column that the container does not store.
    pub(super) fn unstored(
        &self,
        column: &Column,
        offset: usize,
        length: usize,
        text_form: &dyn TextForm,
    ) -> Result<ArrayRef> {
        let constant = |value: u64| Arc::new(Int64Array::from_value(value.cast_signed(), length));
        if column.id == ColumnId::ROW
            && let Some(first_row) = self.first_row
        {
            let first = first_row + offset as u64;
            let ids = (0..length).map(|row| (first + row as u64).cast_signed());
            return Ok(Arc::new(Int64Array::from_iter_values(ids)));
        }
        Ok(match (column.id, &column.missing) {
            (ColumnId::EPOCH, _) => constant(self.epoch.0),
            (ColumnId::CONTAINER, _) => constant(self.id.0),
            (_, Some(Rows(value))) => {
                let value = in_current_form(column, value.column(0).clone(), text_form)?;
                take(&value, &UInt32Array::from_value(0, length), None)?
            }
            (_, None) => new_null_array(&column.sql_type.arrow(), length),
        })
    }

    /// Which rows of a run are not deleted, in a container whose ids are consecutive. `None` if
    /// they are not consecutive, or no row of the run is deleted.
    pub(super) fn undeleted_run(&self, offset: usize, length: usize) -> Option<BooleanBuffer> {
        let first = self.first_row? + offset as u64;
        undeleted_from(self.deleted.as_ref()?, first, length)
    }

    pub(super) fn has_id_column(&self) -> bool {
        self.first_row.is_none()
    }
}

/// Which of `length` consecutive ids from `first` are not deleted, or `None` if none is deleted.
fn undeleted_from(deleted: &RowSet, first: u64, length: usize) -> Option<BooleanBuffer> {
    let mut ids = deleted.0.iter();
    ids.advance_to(first);
    let mut offsets = ids
        .map(|id| (id - first) as usize)
        .take_while(|&offset| offset < length)
        .peekable();
    offsets.peek()?;
    let mut kept = BooleanBufferBuilder::new(length);
    kept.append_n(length, true);
    for offset in offsets {
        kept.set_bit(offset, false);
    }
    Some(kept.finish())
}

/// Which of these ids are not deleted, or `None` if nothing is deleted.
pub(super) fn undeleted(deleted: &RowSet, ids: &ArrayRef) -> Option<BooleanBuffer> {
    let ids = ids.as_primitive::<Int64Type>().values();
    let min = deleted.0.min()?;
    let max = deleted.0.max()?;
    let id = |row: usize| ids[row].cast_unsigned();
    if max - min >= DENSE_SPAN || deleted.0.len() > 8 * ids.len() as u64 {
        let is_kept = |row| !deleted.0.contains(id(row));
        return Some(BooleanBuffer::collect_bool(ids.len(), is_kept));
    }
    let kept = undeleted_from(deleted, min, (max - min + 1) as usize)?;
    let is_kept = |row| !(min..=max).contains(&id(row)) || kept.value((id(row) - min) as usize);
    Some(BooleanBuffer::collect_bool(ids.len(), is_kept))
}
