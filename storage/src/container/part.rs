//! What a scan is told of a container: where its rows are, and which of them to leave out.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch,
    RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat, filter, take};
use arrow::datatypes::{Field, Int64Type, Schema};
use serde::{Deserialize, Serialize};

use super::stored::for_queries;
use super::{Body, stored_name};
use crate::Result;
use crate::catalog::{Column, StoredContainer};
use crate::ids::{ColumnId, Epoch, StorageId};
use crate::values::{RowSet, Rows};

/// Deleted ids that span at most this many are spread into plain bits before rows are tested.
const DENSE_SPAN: u64 = 1 << 24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    id: StorageId,
    pub(super) body: Body,
    first_row: Option<u64>,
    /// Stands for the rows' epochs where there is no column of them.
    epoch: Epoch,
    pub(super) deleted: Option<Arc<RowSet>>,
    /// Rows that were added after this are left out. `None` if there are no such rows.
    pub(super) through: Option<Epoch>,
}

impl Part {
    /// The containers as they were when an epoch closed. Logged ones become one part, which has only these columns.
    pub fn all_at<'a>(
        epoch: Epoch,
        containers: impl IntoIterator<Item = &'a StoredContainer>,
        columns: &[Column],
    ) -> Result<Vec<Self>> {
        let part = |stored: &StoredContainer| Self {
            through: Some(epoch).filter(|&epoch| stored.epochs.1 > epoch),
            ..Self::less_deleted(stored, epoch)
        };
        Self::combine(
            containers
                .into_iter()
                .filter(|stored| stored.epochs.0 <= epoch)
                .map(part),
            columns,
        )
    }

    /// Every row but those that were deleted in this epoch or before it.
    pub(super) fn less_deleted(stored: &StoredContainer, epoch: Epoch) -> Self {
        let container = &stored.container;
        Self {
            id: container.id,
            body: container.body.clone(),
            first_row: container.first_row,
            epoch: stored.epochs.1,
            deleted: stored.deleted_by(epoch),
            through: None,
        }
    }

    pub(super) fn combine(
        parts: impl Iterator<Item = Self>,
        columns: &[Column],
    ) -> Result<Vec<Self>> {
        let (mut files, mut pieces, mut row_count) =
            (Vec::new(), vec![Vec::new(); columns.len()], 0);
        for part in parts {
            let Body::Logged(Rows(rows)) = &part.body else {
                files.push(part);
                continue;
            };
            let (arrays, kept_count) = part.undeleted_rows(rows, 0, columns)?;
            row_count += kept_count;
            for (pieces, values) in pieces.iter_mut().zip(arrays) {
                pieces.push(values);
            }
        }
        if row_count > 0 {
            let arrays: Vec<_> = pieces
                .iter()
                .map(|pieces| join(pieces).map(compact))
                .collect::<Result<_>>()?;
            let fields: Vec<_> = columns
                .iter()
                .zip(&arrays)
                .map(|(column, array)| {
                    Field::new(stored_name(column.id), array.data_type().clone(), true)
                })
                .collect();
            let rows = RecordBatch::try_new_with_options(
                Arc::new(Schema::new(fields)),
                arrays,
                &RecordBatchOptions::new().with_row_count(Some(row_count)),
            )?;
            files.push(Self {
                id: StorageId(0),
                body: Body::Logged(Rows(rows)),
                first_row: None,
                epoch: Epoch(0),
                deleted: None,
                through: None,
            });
        }
        Ok(files)
    }

    /// These columns of a run of the container's rows that starts at `offset`, less the deleted ones, and their count.
    pub(super) fn undeleted_rows(
        &self,
        stored: &RecordBatch,
        offset: usize,
        columns: &[Column],
    ) -> Result<(Vec<ArrayRef>, usize)> {
        let kept = match (
            &self.deleted,
            stored.column_by_name(&stored_name(ColumnId::ROW)),
        ) {
            (Some(deleted), Some(ids)) => undeleted(deleted, ids),
            _ => self.undeleted_run(offset, stored.num_rows()),
        };
        let kept = kept.map(|kept| BooleanArray::new(kept, None));
        let mut arrays = Vec::new();
        for column in columns {
            let mut values = match stored.column_by_name(&stored_name(column.id)) {
                Some(values) => values.clone(),
                None => self.unstored(column, offset, stored.num_rows())?,
            };
            if let Some(kept) = &kept {
                values = filter(&values, kept)?;
            }
            arrays.push(for_queries(values, &column.sql_type.arrow())?);
        }
        Ok((
            arrays,
            kept.map_or(stored.num_rows(), |kept| kept.true_count()),
        ))
    }

    /// A run of a column that the container does not store.
    pub(super) fn unstored(
        &self,
        column: &Column,
        offset: usize,
        length: usize,
    ) -> Result<ArrayRef> {
        let constant = |value: u64| Arc::new(Int64Array::from_value(value.cast_signed(), length));
        Ok(match (column.id, self.first_row, &column.missing) {
            (ColumnId::ROW, Some(first), _) => Arc::new(Int64Array::from_iter_values(
                (0..length).map(|row| (first + (offset + row) as u64).cast_signed()),
            )),
            (ColumnId::EPOCH, ..) => constant(self.epoch.0),
            (ColumnId::CONTAINER, ..) => constant(self.id.0),
            (_, _, Some(Rows(value))) => {
                take(value.column(0), &UInt32Array::from_value(0, length), None)?
            }
            (_, _, None) => new_null_array(&column.sql_type.arrow(), length),
        })
    }

    /// For rows with consecutive ids. `None` if they have none, or none of these is deleted.
    pub(super) fn undeleted_run(&self, offset: usize, length: usize) -> Option<BooleanBuffer> {
        undeleted_from(
            self.deleted.as_ref()?,
            self.first_row? + offset as u64,
            length,
        )
    }

    pub(super) fn has_id_column(&self) -> bool {
        self.first_row.is_none()
    }
}

fn undeleted_from(deleted: &RowSet, first: u64, length: usize) -> Option<BooleanBuffer> {
    let mut ids = deleted.0.iter();
    ids.advance_to(first);
    let mut places = ids
        .map(|id| (id - first) as usize)
        .take_while(|&place| place < length)
        .peekable();
    places.peek()?;
    let mut kept = BooleanBufferBuilder::new(length);
    kept.append_n(length, true);
    places.for_each(|place| kept.set_bit(place, false));
    Some(kept.finish())
}

/// Which of these ids are not deleted. `None` if all are not.
pub(super) fn undeleted(deleted: &RowSet, ids: &ArrayRef) -> Option<BooleanBuffer> {
    let ids = ids.as_primitive::<Int64Type>().values();
    let (least, greatest) = (deleted.0.min()?, deleted.0.max()?);
    let id = |row: usize| ids[row].cast_unsigned();
    if greatest - least >= DENSE_SPAN || deleted.0.len() > 8 * ids.len() as u64 {
        return Some(BooleanBuffer::collect_bool(ids.len(), |row| {
            !deleted.0.contains(id(row))
        }));
    }
    let kept = undeleted_from(deleted, least, (greatest - least + 1) as usize)?;
    Some(BooleanBuffer::collect_bool(ids.len(), |row| {
        !(least..=greatest).contains(&id(row)) || kept.value((id(row) - least) as usize)
    }))
}

pub(super) fn join(pieces: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(
        &pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
    )?)
}

pub(super) fn compact_rows(rows: &RecordBatch) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        rows.schema(),
        rows.columns().iter().cloned().map(compact).collect(),
    )?)
}

/// Text that was picked from a batch still holds all of the batch's bytes.
pub fn compact(column: ArrayRef) -> ArrayRef {
    match (column.as_string_view_opt(), column.as_binary_view_opt()) {
        (Some(text), _) => Arc::new(text.gc()),
        (_, Some(bytes)) => Arc::new(bytes.gc()),
        _ => column.clone(),
    }
}
