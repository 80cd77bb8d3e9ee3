//! The sum of decimals. DataFusion's wraps around on overflow.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, FieldRef};
use covey_sql::types::numeric::ten_to;
use covey_storage::values::Numeric;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::numeric::{Magnitude, overflow, shape};

/// The result has the argument's scale, and all 38 digits.
pub static SUM: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    Arc::new(AggregateUDF::new_from_impl(Sum(Signature::any(
        1,
        Volatility::Immutable,
    ))))
});

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum(Signature);

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        "sum_numeric"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(DataType::Decimal128(
            Numeric::MAX_DIGITS,
            shape(&types[0]).1.cast_signed(),
        ))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(
            args.return_field
                .as_ref()
                .clone()
                .with_name(format!("{}[sum]", args.name)),
        )])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total {
            sum: 0,
            count: 0,
            data_type: args.return_type().clone(),
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals {
            sums: Vec::new(),
            data_type: args.return_type().clone(),
        }))
    }
}

fn fits(sum: i128) -> bool {
    sum.unsigned_abs() < ten_to(Numeric::MAX_DIGITS).unsigned_abs()
}

#[derive(Debug)]
struct Total {
    sum: i128,
    count: usize,
    data_type: DataType,
}

impl Total {
    /// Returns how many values there were.
    fn fold(&mut self, values: &ArrayRef, f: impl Fn(i128, i128) -> Option<i128>) -> Result<usize> {
        let numbers = values.as_primitive::<Decimal128Type>();
        let sum = match numbers.null_count() {
            0 => numbers.values().iter().copied().try_fold(self.sum, f),
            _ => numbers.iter().flatten().try_fold(self.sum, f),
        };
        self.sum = sum.ok_or_else(overflow)?;
        Ok(values.len() - values.null_count())
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count += self.fold(&values[0], i128::checked_add)?;
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.count -= self.fold(&values[0], i128::checked_sub)?;
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if !fits(self.sum) {
            return Err(overflow().into());
        }
        ScalarValue::new_primitive::<Decimal128Type>(
            (self.count > 0).then_some(self.sum),
            &self.data_type,
        )
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

struct Totals {
    sums: Vec<i128>,
    data_type: DataType,
}

/// Marks a group that has had no value. It is past the 38 digits that a sum may have.
const NO_SUM: i128 = i128::MIN;

pub(super) fn wanted(values: &ArrayRef, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let passed = filter.map(|filter| {
        NullBuffer::new(filter.nulls().map_or(filter.values().clone(), |nulls| {
            nulls.inner() & filter.values()
        }))
    });
    NullBuffer::union(values.nulls(), passed.as_ref())
}

/// Adds each value to its group's sum. True if one overflowed.
fn add_all(sums: &mut [i128], values: impl Iterator<Item = (usize, i128)>) -> bool {
    for (group, value) in values {
        let sum = &mut sums[group];
        match if *sum == NO_SUM {
            Some(value)
        } else {
            sum.checked_add(value)
        } {
            None | Some(NO_SUM) => return true,
            Some(next) => *sum = next,
        }
    }
    false
}

/// Rows in turn add to different words, so that none waits for the one before.
pub const LANES: usize = 4;

/// Each group's sum, if there are few groups, and the values are so small that no sum can pass 64 bits.
fn small_sums(
    values: &Decimal128Array,
    groups: &[usize],
    group_count: usize,
) -> Option<Vec<[i64; LANES]>> {
    #[inline(never)]
    fn add<const MEASURES: bool>(
        lanes: &mut [[i64; LANES]],
        numbers: &[i128],
        groups: &[usize],
    ) -> Magnitude {
        let mut seen = Magnitude::default();
        for (row, (&number, &group)) in numbers.iter().zip(groups).enumerate() {
            let lane = &mut lanes[group][row % LANES];
            *lane = lane.wrapping_add(if MEASURES {
                seen.narrowed(number)
            } else {
                number as i64
            });
        }
        seen
    }
    let mut lanes =
        (group_count * LANES * 4 <= values.len()).then(|| vec![[0_i64; LANES]; group_count])?;
    let is_small = |bound: u128| bound.saturating_mul(values.len() as u128) <= i64::MAX as u128;
    if is_small(ten_to(values.precision()).unsigned_abs()) {
        add::<false>(&mut lanes, values.values(), groups);
        return Some(lanes);
    }
    is_small(add::<true>(&mut lanes, values.values(), groups).bound()?).then_some(lanes)
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let old_count = self.sums.len();
        self.sums.resize(group_count, NO_SUM);
        let numbers = values[0].as_primitive::<Decimal128Type>().values();
        let has_overflowed = match wanted(&values[0], filter) {
            // A new group has a row here. An old one with no sum may not.
            None if let Some(lanes) = small_sums(values[0].as_primitive(), groups, group_count)
                .filter(|_| !self.sums[..old_count].contains(&NO_SUM)) =>
            {
                add_all(
                    &mut self.sums,
                    lanes
                        .iter()
                        .map(|own| own.iter().sum::<i64>().into())
                        .enumerate(),
                )
            }
            None => add_all(
                &mut self.sums,
                groups.iter().copied().zip(numbers.iter().copied()),
            ),
            Some(rows) => add_all(
                &mut self.sums,
                rows.valid_indices().map(|row| (groups[row], numbers[row])),
            ),
        };
        if has_overflowed {
            Err(overflow().into())
        } else {
            Ok(())
        }
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let mut sums = emit_to.take_needed(&mut self.sums);
        if sums.iter().any(|&sum| sum != NO_SUM && !fits(sum)) {
            return Err(overflow().into());
        }
        let nulls = sums
            .contains(&NO_SUM)
            .then(|| sums.iter().map(|&sum| sum != NO_SUM).collect());
        // Kernels also work on what lies under a NULL.
        sums.iter_mut()
            .filter(|sum| **sum == NO_SUM)
            .for_each(|sum| *sum = 0);
        Ok(Arc::new(
            Decimal128Array::new(sums.into(), nulls).with_data_type(self.data_type.clone()),
        ))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let numbers = values[0].as_primitive::<Decimal128Type>().values().clone();
        Ok(vec![Arc::new(
            Decimal128Array::new(numbers, wanted(&values[0], filter))
                .with_data_type(self.data_type.clone()),
        )])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>()
    }
}
