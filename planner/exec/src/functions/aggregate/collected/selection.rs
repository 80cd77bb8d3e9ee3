//! Finds the rows that would be at some ranks if a group were sorted, without sorting it.

use std::cmp::Ordering;

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use covey_sql::error::Result;
use covey_storage::values::float_key;

use super::rows::{Groups, RowOrder};

/// Appends an entry for each of a group's values that is not NULL. An entry's upper half compares
/// as the value does, and its lower half is the row, which settles ties.
type PushEntries = fn(&Groups, usize, &mut Vec<i128>);

/// Selects among the values of one group at a time. Rows that tie rank in the order of arrival.
pub(super) enum Selector {
    Native {
        push_entries: PushEntries,
        entries: Vec<i128>,
    },
    Compared {
        order: RowOrder,
        rows: Vec<usize>,
    },
}

impl Selector {
    pub(super) fn new(groups: &Groups) -> Result<Self> {
        let push_entries: PushEntries = match groups.column(0).data_type() {
            DataType::Int16 => push_integers::<Int16Type>,
            DataType::Int32 => push_integers::<Int32Type>,
            DataType::Int64 => push_integers::<Int64Type>,
            DataType::Date32 => push_integers::<Date32Type>,
            DataType::Timestamp(..) => push_integers::<TimestampMicrosecondType>,
            DataType::Float32 => push_floats::<Float32Type>,
            DataType::Float64 => push_floats::<Float64Type>,
            _ => {
                return Ok(Self::Compared {
                    order: groups.order()?,
                    rows: Vec::new(),
                });
            }
        };
        Ok(Self::Native {
            push_entries,
            entries: Vec::new(),
        })
    }

    /// Goes on to a group, and counts its values that are not NULL.
    pub(super) fn load(&mut self, groups: &Groups, group: usize) -> usize {
        match self {
            Self::Native {
                push_entries,
                entries,
            } => {
                entries.clear();
                push_entries(groups, group, entries);
                entries.len()
            }
            Self::Compared { rows, .. } => {
                rows.clear();
                rows.extend(groups.valid_rows(group));
                rows.len()
            }
        }
    }

    /// Prepares [`Self::row_at`] for these ranks, which count from 0, ascend, and all differ.
    pub(super) fn select(&mut self, ranks: &[usize]) {
        match self {
            Self::Native { entries, .. } => select_ranks(entries, 0, ranks, &i128::cmp),
            Self::Compared { order, rows } => {
                let compare = |a: &usize, b: &usize| order.compare(*a, *b).then(a.cmp(b));
                select_ranks(rows, 0, ranks, &compare);
            }
        }
    }

    pub(super) fn row_at(&self, rank: usize) -> usize {
        match self {
            Self::Native { entries, .. } => entries[rank] as u64 as usize,
            Self::Compared { rows, .. } => rows[rank],
        }
    }
}

/// Moves to each of the ranks the item that belongs there. The items start at `first_rank`.
fn select_ranks<T>(
    items: &mut [T],
    first_rank: usize,
    ranks: &[usize],
    compare: &impl Fn(&T, &T) -> Ordering,
) {
    let middle = ranks.len() / 2;
    let Some(&rank) = ranks.get(middle) else {
        return;
    };
    let (before, _, after) = items.select_nth_unstable_by(rank - first_rank, compare);
    select_ranks(before, first_rank, &ranks[..middle], compare);
    select_ranks(after, rank + 1, &ranks[middle + 1..], compare);
}

fn push_integers<T: ArrowPrimitiveType<Native: Into<i64>>>(
    groups: &Groups,
    group: usize,
    entries: &mut Vec<i128>,
) {
    push_keys::<T>(groups, group, entries, Into::into);
}

fn push_floats<T: ArrowPrimitiveType<Native: Into<f64>>>(
    groups: &Groups,
    group: usize,
    entries: &mut Vec<i128>,
) {
    push_keys::<T>(groups, group, entries, |value| float_key(value.into()));
}

fn push_keys<T: ArrowPrimitiveType>(
    groups: &Groups,
    group: usize,
    entries: &mut Vec<i128>,
    key_of: impl Fn(T::Native) -> i64,
) {
    let column = groups.column(0).as_primitive::<T>();
    let values = &column.values()[..];
    let flipped_bits: i64 = if groups.is_descending() { -1 } else { 0 };
    let entry = |row: usize| (i128::from(key_of(values[row]) ^ flipped_bits) << 64) | row as i128;
    if column.nulls().is_none() {
        entries.extend(groups.range(group).map(entry));
    } else {
        entries.extend(groups.valid_rows(group).map(entry));
    }
}
