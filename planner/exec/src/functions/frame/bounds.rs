//! Finds the rows that each row of a window partition has in its frame.

use std::ops::Range;

use arrow::array::{ArrayRef, make_comparator};
use arrow::compute::{SortOptions, partition};
use covey_sql::ast::Exclusion;
use covey_sql::error::{Error, Result};

use super::{Bound, OverFrame};
use crate::functions::declaration::SortDirection;

/// The rows of one frame, which `EXCLUDE` may have cut in pieces.
pub(super) struct Frame {
    /// The rows before those that are excluded, or all the rows if none is.
    pub(super) before: Range<usize>,
    /// The current row, if only its ties are excluded.
    pub(super) current: Range<usize>,
    pub(super) after: Range<usize>,
}

impl Frame {
    /// Whether all the frame's rows are in `before`.
    pub(super) fn is_contiguous(&self) -> bool {
        self.current.is_empty() && self.after.is_empty()
    }

    pub(super) fn rows(&self) -> impl DoubleEndedIterator<Item = usize> + use<> {
        let first_pieces = self.before.clone().chain(self.current.clone());
        first_pieces.chain(self.after.clone())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Start,
    End,
}

struct Partition {
    row_count: usize,
    /// The groups of rows whose sort keys are equal.
    groups: Vec<Range<usize>>,
}

/// Gives the frame of each row. `columns` are the call's arguments after the function's own.
pub(super) fn frames(
    call: &OverFrame,
    columns: &[ArrayRef],
    row_count: usize,
) -> Result<Vec<Frame>> {
    let (keys, mut limits) = columns.split_at(call.order.len());
    let partition = Partition::new(keys, row_count)?;
    let [start, end] = call.bounds;
    let starts = partition.edges(start, Side::Start, &mut limits, &call.order)?;
    let ends = partition.edges(end, Side::End, &mut limits, &call.order)?;
    let mut frames = Vec::with_capacity(row_count);
    for peers in &partition.groups {
        for row in peers.clone() {
            let span = starts[row]..ends[row].max(starts[row]);
            frames.push(exclude(span, call.exclusion, row, peers));
        }
    }
    Ok(frames)
}

fn exclude(span: Range<usize>, exclusion: Exclusion, row: usize, peers: &Range<usize>) -> Frame {
    let clamp = |index: usize| index.clamp(span.start, span.end);
    let excluded = match exclusion {
        Exclusion::Nothing => span.end..span.end,
        Exclusion::Row => row..row + 1,
        Exclusion::Group | Exclusion::Ties => peers.clone(),
    };
    let current = match exclusion {
        Exclusion::Ties => clamp(row)..clamp(row + 1),
        _ => 0..0,
    };
    Frame {
        before: span.start..clamp(excluded.start),
        current,
        after: clamp(excluded.end)..span.end,
    }
}

impl Partition {
    fn new(keys: &[ArrayRef], row_count: usize) -> Result<Self> {
        let all_rows = 0..row_count;
        let groups = if keys.is_empty() {
            vec![all_rows]
        } else {
            partition(keys)?.ranges()
        };
        Ok(Self { row_count, groups })
    }

    /// Gives for each row the index at which its frame starts, or the index just past its end. A
    /// [`Bound::Value`] takes its two columns from `limits`.
    fn edges(
        &self,
        bound: Bound,
        side: Side,
        limits: &mut &[ArrayRef],
        order: &[SortDirection],
    ) -> Result<Vec<usize>> {
        let shifted = |index: usize, offset: i64| {
            let edge = if side == Side::End { index + 1 } else { index };
            (edge as i64).saturating_add(offset).max(0) as usize
        };
        match bound {
            Bound::Unbounded if side == Side::Start => Ok(vec![0; self.row_count]),
            Bound::Unbounded => Ok(vec![self.row_count; self.row_count]),
            Bound::Rows(offset) => {
                let edge = |row| shifted(row, offset).min(self.row_count);
                Ok((0..self.row_count).map(edge).collect())
            }
            Bound::Groups(offset) => {
                let mut edges = Vec::with_capacity(self.row_count);
                for (group, peers) in self.groups.iter().enumerate() {
                    edges.resize(peers.end, self.start_of_group(shifted(group, offset)));
                }
                Ok(edges)
            }
            Bound::Value => {
                let [keys, values, rest @ ..] = *limits else {
                    return Err(Error::bug("a frame has no limits"));
                };
                *limits = rest;
                self.edges_by_value(keys, values, side, order[0])
            }
        }
    }

    fn edges_by_value(
        &self,
        keys: &ArrayRef,
        values: &ArrayRef,
        side: Side,
        direction: SortDirection,
    ) -> Result<Vec<usize>> {
        let options = SortOptions::new(!direction.is_ascending, direction.has_nulls_first);
        let compare = make_comparator(keys, values, options)?;
        let mut edges = Vec::with_capacity(self.row_count);
        for row in 0..self.row_count {
            let group = self.groups.partition_point(|peers| match side {
                Side::Start => compare(peers.start, row).is_lt(),
                Side::End => compare(peers.start, row).is_le(),
            });
            edges.push(self.start_of_group(group));
        }
        Ok(edges)
    }

    /// A group past the last starts at the partition's end.
    fn start_of_group(&self, group: usize) -> usize {
        self.groups
            .get(group)
            .map_or(self.row_count, |peers| peers.start)
    }
}
