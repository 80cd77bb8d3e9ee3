//! Sums up exact moments by group, in a tight loop for the values that fit in 64 bits.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::i256;
use covey_storage::values::decimal::Decimals;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::exact::{ExactMoments, ScaleMoments, Terms};
use super::moments::{ManyGroups, column};
use crate::functions::aggregate::counted_rows;

/// No number of rows that can be counted makes these sums overflow.
#[derive(Clone, Copy, Default)]
struct NarrowSums {
    count: i64,
    sum: i128,
    squares: u128,
    /// The sum of the squares has wrapped around this many times.
    carries: u64,
}

impl NarrowSums {
    #[inline]
    fn add(&mut self, value: i64) {
        let magnitude = u128::from(value.unsigned_abs());
        let (squares, has_wrapped) = self.squares.overflowing_add(magnitude * magnitude);
        self.count += 1;
        self.sum += i128::from(value);
        self.squares = squares;
        self.carries += u64::from(has_wrapped);
    }

    fn moments(self, scale: u16) -> ScaleMoments {
        ScaleMoments {
            scale,
            count: self.count,
            sum: self.sum,
            squares: i256::from_parts(self.squares, self.carries.into()),
        }
    }
}

#[derive(Default)]
pub(super) struct ExactGroups {
    /// There is one for each group.
    narrow: Vec<NarrowSums>,
    /// The narrow values have this scale, which is their column's.
    scale: u16,
    /// This takes all the other values, and the states that are merged.
    wide: ManyGroups<ExactMoments>,
}

impl ExactGroups {
    fn add_narrow(
        &mut self,
        values: impl Iterator<Item = i64>,
        groups: &[usize],
        counted: Option<NullBuffer>,
    ) {
        let sums = &mut self.narrow[..];
        let rows = values.zip(groups);
        let Some(counted) = counted else {
            for (value, &group) in rows {
                sums[group].add(value);
            }
            return;
        };
        for ((value, &group), is_counted) in rows.zip(counted.iter()) {
            if is_counted {
                sums[group].add(value);
            }
        }
    }
}

/// NaN and the infinities are held as numbers that do not fit.
fn are_narrow(unscaled: &[i128]) -> bool {
    unscaled.iter().all(|&value| i64::try_from(value).is_ok())
}

impl GroupsAccumulator for ExactGroups {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.narrow.resize(group_count, NarrowSums::default());
        let counted = counted_rows(&args[0], filter);
        match Terms::of(&args[0]) {
            Terms::Integers(values) => {
                let values = values.iter().map(|&value| i64::from(value));
                self.add_narrow(values, groups, counted);
            }
            Terms::BigInts(values) => self.add_narrow(values.iter().copied(), groups, counted),
            Terms::Numerics(Decimals::Fixed { unscaled, scale }) if are_narrow(unscaled) => {
                self.scale = scale.into();
                self.add_narrow(unscaled.iter().map(|&value| value as i64), groups, counted);
            }
            Terms::Numerics(_) => self.wide.update_batch(args, groups, filter, group_count)?,
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.narrow.resize(group_count, NarrowSums::default());
        self.wide.merge_batch(states, groups, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let wide = self.wide.take(emit_to, self.narrow.len());
        let narrow = emit_to.take_needed(&mut self.narrow);
        let scale = self.scale;
        let totals = wide.into_iter().zip(narrow).map(|(mut moments, sums)| {
            if sums.count > 0 {
                moments.merge_scale(sums.moments(scale));
            }
            moments
        });
        Ok(column(totals))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.wide.convert_to_state(args, filter)
    }

    fn size(&self) -> usize {
        self.narrow.capacity() * size_of::<NarrowSums>() + self.wide.size()
    }
}
