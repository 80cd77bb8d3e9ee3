//! Numbers the distinct keys in the order of their arrival.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{concat, take};
use covey_sql::error::{Result, bail};
use covey_storage::container::compact;
use itertools::Itertools;

use super::keys::{KeyColumn, column_for};
use crate::operators::BATCH_ROWS;

/// More than these outgrow the processor's nearer caches.
const CACHED_SLOTS: usize = 1 << 16;
const MAX_GROUPS: usize = 1 << 31;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// The upper half of a hash. Its first bits say where the search for it starts.
    tag: u32,
    /// Counted from 1, so that 0 marks a free slot.
    group: u32,
}

pub(super) struct Table {
    slots: Vec<Slot>,
    seed: u64,
    /// Tests clear some, to make hashes collide.
    pub(super) tag_bits: u32,
    columns: Vec<Box<dyn KeyColumn>>,
    /// The keys of the groups, in the portions in which they came.
    arrivals: Vec<Vec<ArrayRef>>,
    arrival_bytes: usize,
    group_count: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            seed: rand::random(),
            tag_bits: u32::MAX,
            columns: Vec::new(),
            arrivals: Vec::new(),
            arrival_bytes: 0,
            group_count: 0,
        }
    }
}

fn home(tag: u32, slot_count: usize) -> usize {
    ((u64::from(tag) * slot_count as u64) >> 32) as usize
}

impl Table {
    pub(super) fn group_count(&self) -> usize {
        self.group_count
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let columns: usize = self
            .columns
            .iter()
            .map(|column| column.memory_bytes())
            .sum();
        size_of_val(&self.slots[..]) + columns + self.arrival_bytes
    }

    /// The group of each row.
    pub(super) fn assign(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        if self.columns.is_empty() {
            self.columns = keys.iter().map(|key| column_for(key.data_type())).collect();
        }
        let data: Vec<_> = self
            .columns
            .iter()
            .zip(keys)
            .map(|(column, values)| column.keys(values))
            .try_collect()?;
        let row_count = keys[0].len();
        self.make_room(self.group_count + row_count)?;
        let mut hashes = vec![self.seed; row_count];
        self.columns
            .iter()
            .zip(&data)
            .for_each(|(column, keys)| column.mix_into(keys, &mut hashes));
        let tags = hashes
            .iter()
            .map(|hash| (hash >> 32) as u32 & self.tag_bits)
            .collect_vec();
        if self.slots.len() > CACHED_SLOTS {
            // With no branch between them, many of these loads wait for memory at once.
            std::hint::black_box(tags.iter().fold(0, |all, &tag| {
                all ^ self.slots[home(tag, self.slots.len())].tag
            }));
        }

        // Each round takes a row to be of the next group with its tag. The few for which that is wrong go on.
        let (mut groups, mut rows, mut round) =
            (vec![0; row_count], Vec::from_iter(0..row_count as u32), 0);
        while !rows.is_empty() {
            let founders = self.search(&tags, &rows, round, &mut groups);
            if !founders.is_empty() {
                self.append(keys, &founders.into())?;
            }
            let mut unequal = Vec::new();
            self.columns
                .iter()
                .zip(&data)
                .for_each(|(column, keys)| column.compare(keys, &rows, &groups, &mut unequal));
            (rows, round) = (
                unequal.into_iter().sorted_unstable().dedup().collect(),
                round + 1,
            );
        }
        Ok(groups)
    }

    /// Gives the rows that have begun a group.
    fn search(
        &mut self,
        tags: &[u32],
        rows: &[u32],
        round: usize,
        groups: &mut [usize],
    ) -> Vec<u32> {
        let (slots, mut founders) = (&mut self.slots[..], Vec::new());
        for &row in rows {
            let tag = tags[row as usize];
            let (mut place, mut refuted) = (home(tag, slots.len()), round);
            while slots[place].group != 0 && (slots[place].tag != tag || refuted > 0) {
                refuted -= usize::from(slots[place].tag == tag);
                place = (place + 1) & (slots.len() - 1);
            }
            if slots[place].group == 0 {
                founders.push(row);
                slots[place] = Slot {
                    tag,
                    group: (self.group_count + founders.len()) as u32,
                };
            }
            groups[row as usize] = slots[place].group as usize - 1;
        }
        self.group_count += founders.len();
        founders
    }

    fn append(&mut self, keys: &[ArrayRef], rows: &UInt32Array) -> Result<()> {
        let mut arrival = Vec::new();
        for (column, keys) in self.columns.iter_mut().zip(keys) {
            let own = compact(take(keys, rows, None)?);
            column.append(column.keys(&own)?);
            self.arrival_bytes += own.get_array_memory_size();
            arrival.push(own);
        }
        self.arrivals.push(arrival);
        Ok(())
    }

    fn make_room(&mut self, group_count: usize) -> Result<()> {
        if group_count > MAX_GROUPS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "a query has more than {MAX_GROUPS} groups in one partition"
            );
        }
        let slot_count = (group_count * 2).next_power_of_two();
        if slot_count > self.slots.len() {
            let old = std::mem::replace(&mut self.slots, vec![Slot::default(); slot_count]);
            for slot in old.into_iter().filter(|slot| slot.group != 0) {
                let mut place = home(slot.tag, slot_count);
                while self.slots[place].group != 0 {
                    place = (place + 1) & (slot_count - 1);
                }
                self.slots[place] = slot;
            }
        }
        Ok(())
    }

    /// The groups' keys in their order, in portions of about a batch.
    pub(super) fn into_keys(self) -> Result<Vec<Vec<ArrayRef>>> {
        let (mut arrivals, mut portions) = (self.arrivals.into_iter().peekable(), Vec::new());
        while let Some(first) = arrivals.next() {
            let (mut row_count, width, mut joined) = (first[0].len(), first.len(), vec![first]);
            while let Some(next) = arrivals.next_if(|next| row_count + next[0].len() <= BATCH_ROWS)
            {
                row_count += next[0].len();
                joined.push(next);
            }
            let column = |place: usize| {
                concat(&joined.iter().map(|keys| keys[place].as_ref()).collect_vec())
            };
            portions.push((0..width).map(column).try_collect()?);
        }
        Ok(portions)
    }
}
