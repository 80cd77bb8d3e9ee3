//! A hash table with linear probing, which numbers distinct keys in the order of their arrival.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{concat, take};
use covey_sql::error::{Result, bail};
use covey_storage::container::compact;
use itertools::Itertools;

use super::direct::DirectIndex;
use super::keys::{EncodedKeys, KeyColumn, new_column};
use crate::operators::BATCH_ROWS;

/// More slots than this outgrow the processor's nearer caches.
const MAX_CACHED_SLOTS: usize = 1 << 16;
const MAX_GROUPS: usize = 1 << 31;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The tag is the upper half of a hash. Its first bits say where the search for it starts.
    tag: u32,
    /// Groups are counted from 1 here, so that 0 marks a free slot.
    group: u32,
}

impl Slot {
    fn is_free(self) -> bool {
        self.group == 0
    }
}

pub(super) struct GroupTable {
    slots: Vec<Slot>,
    direct: DirectIndex,
    seed: u64,
    /// Tests clear some bits of this mask, to make hashes collide.
    pub(super) tag_mask: u32,
    columns: Vec<Box<dyn KeyColumn>>,
    /// The keys of the groups are also kept as arrays, in the batches in which they were added.
    key_batches: Vec<Vec<ArrayRef>>,
    key_batch_bytes: usize,
    group_count: usize,
}

impl Default for GroupTable {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            direct: DirectIndex::default(),
            seed: rand::random(),
            tag_mask: u32::MAX,
            columns: Vec::new(),
            key_batches: Vec::new(),
            key_batch_bytes: 0,
            group_count: 0,
        }
    }
}

/// Gives the index of the slot at which the search for a tag starts.
fn home_slot(tag: u32, slot_count: usize) -> usize {
    ((u64::from(tag) * slot_count as u64) >> 32) as usize
}

impl GroupTable {
    pub(super) fn group_count(&self) -> usize {
        self.group_count
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let column_bytes: usize = self
            .columns
            .iter()
            .map(|column| column.memory_bytes())
            .sum();
        size_of_val(&self.slots[..])
            + self.direct.memory_bytes()
            + column_bytes
            + self.key_batch_bytes
    }

    /// Finds the group of each row, and adds a group for each key that is new.
    pub(super) fn assign_groups(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        let Some(integers) = DirectIndex::integer_keys(keys, self.group_count) else {
            return self.assign_by_hashing(keys);
        };
        if let Some(groups) = self.direct.look_up(&integers) {
            return Ok(groups);
        }
        let groups = self.assign_by_hashing(keys)?;
        self.direct.learn(&integers, &groups);
        Ok(groups)
    }

    fn assign_by_hashing(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        if self.columns.is_empty() {
            self.columns = keys.iter().map(|key| new_column(key.data_type())).collect();
        }
        let mut encoded = Vec::new();
        for (column, values) in self.columns.iter().zip(keys) {
            encoded.push(column.encode(values)?);
        }
        let row_count = keys[0].len();
        self.reserve(self.group_count + row_count)?;
        let tags = self.tags(&encoded, row_count);
        if self.slots.len() > MAX_CACHED_SLOTS {
            self.prefetch_slots(&tags);
        }

        // Each round takes a row to be of the next group that has its tag. The few rows for which
        // that proves wrong go on to another round.
        let mut groups = vec![0; row_count];
        let mut rows = Vec::from_iter(0..row_count as u32);
        let mut round = 0;
        while !rows.is_empty() {
            let new_group_rows = self.probe(&tags, &rows, round, &mut groups);
            if !new_group_rows.is_empty() {
                self.append_keys(keys, &new_group_rows.into())?;
            }
            rows = self.mismatches(&encoded, &rows, &groups);
            round += 1;
        }
        Ok(groups)
    }

    fn tags(&self, encoded: &[EncodedKeys], row_count: usize) -> Vec<u32> {
        let mut hashes = vec![self.seed; row_count];
        for (column, keys) in self.columns.iter().zip(encoded) {
            column.update_hashes(keys, &mut hashes);
        }
        hashes
            .iter()
            .map(|hash| (hash >> 32) as u32 & self.tag_mask)
            .collect()
    }

    /// With no branch between them, many of these loads wait for memory at once.
    fn prefetch_slots(&self, tags: &[u32]) {
        let loaded = tags.iter().fold(0, |bits, &tag| {
            bits ^ self.slots[home_slot(tag, self.slots.len())].tag
        });
        std::hint::black_box(loaded);
    }

    /// Assigns each of the rows to a group that has its tag, after skipping those that earlier
    /// rounds have tried. Returns the rows that found none, and so have begun a group.
    fn probe(
        &mut self,
        tags: &[u32],
        rows: &[u32],
        round: usize,
        groups: &mut [usize],
    ) -> Vec<u32> {
        let slots = &mut self.slots[..];
        let mut new_group_rows = Vec::new();
        for &row in rows {
            let tag = tags[row as usize];
            let mut index = home_slot(tag, slots.len());
            let mut skips_left = round;
            while !slots[index].is_free() && (slots[index].tag != tag || skips_left > 0) {
                skips_left -= usize::from(slots[index].tag == tag);
                index = (index + 1) & (slots.len() - 1);
            }
            if slots[index].is_free() {
                new_group_rows.push(row);
                let group = (self.group_count + new_group_rows.len()) as u32;
                slots[index] = Slot { tag, group };
            }
            groups[row as usize] = slots[index].group as usize - 1;
        }
        self.group_count += new_group_rows.len();
        new_group_rows
    }

    /// Finds those of the rows whose keys are not those of the group that they were assigned to.
    fn mismatches(&self, encoded: &[EncodedKeys], rows: &[u32], groups: &[usize]) -> Vec<u32> {
        let mut mismatches = Vec::new();
        for (column, keys) in self.columns.iter().zip(encoded) {
            column.find_mismatches(keys, rows, groups, &mut mismatches);
        }
        mismatches.sort_unstable();
        mismatches.dedup();
        mismatches
    }

    fn append_keys(&mut self, keys: &[ArrayRef], rows: &UInt32Array) -> Result<()> {
        let mut key_batch = Vec::new();
        for (column, keys) in self.columns.iter_mut().zip(keys) {
            let new_keys = compact(take(keys, rows, None)?);
            column.append(column.encode(&new_keys)?);
            self.key_batch_bytes += new_keys.get_array_memory_size();
            key_batch.push(new_keys);
        }
        self.key_batches.push(key_batch);
        Ok(())
    }

    /// Grows the table until this many groups would leave half of it free.
    fn reserve(&mut self, group_count: usize) -> Result<()> {
        if group_count > MAX_GROUPS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a query has more than {MAX_GROUPS} groups in one partition"
            );
        }
        let slot_count = (group_count * 2).next_power_of_two();
        if slot_count <= self.slots.len() {
            return Ok(());
        }
        let old_slots = std::mem::replace(&mut self.slots, vec![Slot::default(); slot_count]);
        for slot in old_slots.into_iter().filter(|slot| !slot.is_free()) {
            let mut index = home_slot(slot.tag, slot_count);
            while !self.slots[index].is_free() {
                index = (index + 1) & (slot_count - 1);
            }
            self.slots[index] = slot;
        }
        Ok(())
    }

    /// Gives the key columns of the groups in their order, in batches of up to [`BATCH_ROWS`].
    pub(super) fn into_keys(self) -> Result<Vec<Vec<ArrayRef>>> {
        let mut pieces = self.key_batches.into_iter().peekable();
        let mut batches = Vec::new();
        while let Some(first) = pieces.next() {
            let mut row_count = first[0].len();
            let mut batch_pieces = vec![first];
            while let Some(next) = pieces.next_if(|next| row_count + next[0].len() <= BATCH_ROWS) {
                row_count += next[0].len();
                batch_pieces.push(next);
            }
            batches.push(concat_columns(&batch_pieces)?);
        }
        Ok(batches)
    }
}

fn concat_columns(pieces: &[Vec<ArrayRef>]) -> Result<Vec<ArrayRef>> {
    let mut columns = Vec::new();
    for index in 0..pieces[0].len() {
        let arrays = pieces.iter().map(|piece| piece[index].as_ref());
        columns.push(concat(&arrays.collect_vec())?);
    }
    Ok(columns)
}
