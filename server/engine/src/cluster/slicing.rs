//! Splits the rows of a load into slices: those of one shard and one partition.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use covey_sql::error::{Result, SqlState};
use covey_sql::types::{STORED_TEXT, SqlType};
use covey_storage::catalog::{Cluster, TableDefinition};
use covey_storage::container::{Slice, compact_rows};
use covey_storage::ids::ShardId;
use covey_storage::shards::{hash_rows, hashed_form};
use covey_storage::values::{Key, fingerprints};
use itertools::Itertools;

/// Each partition of a load has a container in every shard, and rows that wait for it.
const MAX_PARTITIONS: usize = 1024;

/// Some rows that all belong to one slice.
pub(super) struct SliceRows {
    pub(super) slice: Slice,
    pub(super) rows: RecordBatch,
}

/// Splits the batches of one load.
pub(super) struct Slicer<'a> {
    cluster: &'a Cluster,
    table: &'a TableDefinition,
    /// The partitions that the load has had rows for.
    partitions: BTreeSet<Key>,
}

impl<'a> Slicer<'a> {
    pub(super) fn new(cluster: &'a Cluster, table: &'a TableDefinition) -> Self {
        Self {
            cluster,
            table,
            partitions: BTreeSet::new(),
        }
    }

    /// `columns` are the table's, and then the rows' partitions if they have any.
    pub(super) fn split(&mut self, mut columns: Vec<ArrayRef>) -> Result<Vec<SliceRows>> {
        let schema = self.table.schema();
        let partitions = columns.split_off(schema.fields().len()).pop();
        let rows = RecordBatch::try_new(schema, columns)?;
        let by_shard = self.indices_by_shard(&rows)?;
        let mut pieces = Vec::new();
        let Some(partitions) = partitions else {
            for (shard, indices) in by_shard {
                pieces.push(take_slice(&rows, indices, shard, None)?);
            }
            return Ok(pieces);
        };
        let fingerprints = fingerprints(std::slice::from_ref(&partitions), true)?;
        for (shard, indices) in by_shard {
            let by_partition = indices
                .into_iter()
                .into_group_map_by(|&row| fingerprints[row as usize]);
            for indices in by_partition.into_values() {
                let partition = Key::of(&partitions, indices[0] as usize);
                self.count_partition(partition.as_ref())?;
                pieces.push(take_slice(&rows, indices, shard, partition)?);
            }
        }
        Ok(pieces)
    }

    /// Gives the indices of the rows of each shard that has any.
    fn indices_by_shard(&self, rows: &RecordBatch) -> Result<BTreeMap<ShardId, Vec<u32>>> {
        let mut by_shard: BTreeMap<ShardId, Vec<u32>> = BTreeMap::new();
        if self.table.superprojection.segmented_by.is_none() {
            if rows.num_rows() > 0 {
                by_shard.insert(ShardId::REPLICA, (0..rows.num_rows() as u32).collect());
            }
            return Ok(by_shard);
        }
        let positions = match self.table.hashed_positions() {
            Some(positions) => positions,
            // Once a column of the segmentation has been dropped, any shard will do.
            None => (0..rows.num_columns()).collect(),
        };
        let mut hashed = Vec::new();
        for position in positions {
            // A borrowed row id follows the table's columns.
            let column = self.table.columns.get(position);
            let sql_type = column.map_or(SqlType::BigInt, |column| column.sql_type);
            hashed.push(hashed_form(rows.column(position), sql_type, STORED_TEXT)?);
        }
        for (row, hash) in (0..).zip(hash_rows(&hashed)?) {
            let shard = self.cluster.shard_of(hash);
            by_shard.entry(shard).or_default().push(row);
        }
        Ok(by_shard)
    }

    fn count_partition(&mut self, partition: Option<&Key>) -> Result<()> {
        if self.table.partition_by.is_some()
            && let Some(partition) = partition
        {
            self.partitions.insert(partition.clone());
        }
        if self.partitions.len() > MAX_PARTITIONS {
            let message =
                format!("one statement may add rows to at most {MAX_PARTITIONS} partitions");
            return Err(SqlState::PROGRAM_LIMIT_EXCEEDED.error(message).with_hint(
                "Partition by something coarser, such as the month, or load a range at a time.",
            ));
        }
        Ok(())
    }
}

fn take_slice(
    rows: &RecordBatch,
    indices: Vec<u32>,
    shard: ShardId,
    partition: Option<Key>,
) -> Result<SliceRows> {
    let taken = take_record_batch(rows, &UInt32Array::from(indices))?;
    Ok(SliceRows {
        slice: Slice { shard, partition },
        rows: compact_rows(&taken)?,
    })
}
