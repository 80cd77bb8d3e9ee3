//! Encodes a merge's sorted rows, each with the others of its shard.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use super::Layout;
use crate::Result;
use crate::catalog::Cluster;
use crate::container::arrays::{compact_rows, sort};
use crate::container::encoder::{CHUNKS_PER_ROW_GROUP, Encoder};
use crate::ids::ShardId;
use crate::values::hash::{hash_rows, hashed_form};
use crate::values::{RowSet, TextForm};

/// A container that has yet to be finished and written.
pub(super) struct OpenOutput {
    pub(super) shard: ShardId,
    pub(super) encoder: Encoder,
    pub(super) row_ids: RowSet,
}

pub(super) struct Outputs {
    layout: Arc<Layout>,
    cluster: Arc<Cluster>,
    home: ShardId,
    /// The positions of the hashed columns, if rows may belong to other shards than `home`.
    hashed: Option<Vec<usize>>,
    text_form: &'static dyn TextForm,
    by_shard: BTreeMap<ShardId, OpenOutput>,
}

impl Outputs {
    pub(super) fn new(
        layout: Arc<Layout>,
        cluster: Arc<Cluster>,
        home: ShardId,
        hashed: Option<Vec<usize>>,
        text_form: &'static dyn TextForm,
    ) -> Self {
        Self {
            layout,
            cluster,
            home,
            hashed,
            text_form,
            by_shard: BTreeMap::new(),
        }
    }

    /// Sorts pieces of the inputs together, and adds their rows after all earlier ones.
    pub(super) fn push_unsorted(&mut self, pieces: Vec<Vec<ArrayRef>>) -> Result<()> {
        let sorted = sort(&self.layout.key, pieces)?;
        for chunk in self.layout.chunks_of(sorted)? {
            self.push(&chunk)?;
        }
        Ok(())
    }

    fn push(&mut self, chunk: &RecordBatch) -> Result<()> {
        let Some(hashed) = &self.hashed else {
            return self.push_to(self.home, chunk);
        };
        let mut columns = Vec::new();
        for &position in hashed {
            let sql_type = self.layout.columns[position].sql_type;
            columns.push(hashed_form(
                chunk.column(position),
                sql_type,
                self.text_form,
            )?);
        }
        let hashes = hash_rows(&columns)?;
        let shards = hashes.into_iter().map(|hash| self.cluster.shard_of(hash));
        let rows_by_shard = shards.zip(0_u32..).into_group_map();
        for (shard, indexes) in rows_by_shard {
            let rows = take_record_batch(chunk, &UInt32Array::from(indexes))?;
            self.push_to(shard, &rows)?;
        }
        self.limit_waiting_rows()
    }

    /// The size so far of all the files that are being made.
    pub(super) fn file_bytes(&self) -> u64 {
        self.by_shard
            .values()
            .map(|output| output.encoder.file_bytes())
            .sum()
    }

    /// Takes out the output with the largest file. Later rows of its shard go to a new container.
    pub(super) fn take_largest(&mut self) -> Option<OpenOutput> {
        let shard = self
            .by_shard
            .values()
            .max_by_key(|output| output.encoder.file_bytes())?
            .shard;
        self.by_shard.remove(&shard)
    }

    fn push_to(&mut self, shard: ShardId, rows: &RecordBatch) -> Result<()> {
        let layout = &self.layout;
        let output = match self.by_shard.entry(shard) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(OpenOutput {
                shard,
                encoder: Encoder::new(&layout.columns, layout.chunk_bytes)?,
                row_ids: RowSet::default(),
            }),
        };
        let ids = rows
            .column(layout.row_id_position)
            .as_primitive::<Int64Type>();
        let ids = ids.values().iter().map(|id| id.cast_unsigned());
        output.row_ids.0.extend(ids);
        // A few rows that wait would otherwise keep all the text that they were read with.
        output.encoder.push(compact_rows(rows)?.columns())?;
        Ok(())
    }

    fn waiting_bytes(&self) -> u64 {
        self.by_shard
            .values()
            .map(|output| output.encoder.waiting_bytes())
            .sum()
    }

    /// Flushes encoders until the rows that wait take no more than two row groups would, however
    /// many shards there are.
    fn limit_waiting_rows(&mut self) -> Result<()> {
        let max_bytes = 2 * CHUNKS_PER_ROW_GROUP as u64 * self.layout.chunk_bytes;
        while self.waiting_bytes() > max_bytes {
            let encoders = self.by_shard.values_mut().map(|output| &mut output.encoder);
            if let Some(fullest) = encoders.max_by_key(|encoder| encoder.waiting_bytes()) {
                fullest.flush()?;
            }
        }
        Ok(())
    }
}
