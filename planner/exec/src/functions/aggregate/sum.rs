//! The sum of numerics. DataFusion's wraps around on overflow.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};

use arrow::datatypes::{DataType, Decimal128Type, FieldRef};
use covey_sql::types::numeric::ten_to;
use covey_storage::values::Numeric;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::{counted_rows, sum_state_fields};
use crate::functions::math::decimal::{DecimalType, Magnitude};
use crate::functions::math::numeric_overflow;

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
        let scale = DecimalType::of(&types[0]).scale.cast_signed();
        Ok(DataType::Decimal128(Numeric::MAX_DIGITS, scale))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(sum_state_fields(&args))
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

/// The sum of one group.
#[derive(Debug)]
struct Total {
    sum: i128,
    count: usize,
    data_type: DataType,
}

impl Total {
    /// Folds the values into the sum, and gives the number of those that are not NULL.
    fn fold(
        &mut self,
        values: &ArrayRef,
        apply: impl Fn(i128, i128) -> Option<i128>,
    ) -> Result<usize> {
        let numbers = values.as_primitive::<Decimal128Type>();
        let sum = match numbers.null_count() {
            0 => numbers.values().iter().copied().try_fold(self.sum, apply),
            _ => numbers.iter().flatten().try_fold(self.sum, apply),
        };
        self.sum = sum.ok_or_else(numeric_overflow)?;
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
            return Err(numeric_overflow().into());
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

/// The sums of many groups.
struct Totals {
    sums: Vec<i128>,
    data_type: DataType,
}

/// Marks a group that has had no value. It is past the 38 digits that a sum may have.
const NO_SUM: i128 = i128::MIN;

/// Adds each value to its group's sum, and says whether a sum overflowed.
fn add_all(sums: &mut [i128], values: impl Iterator<Item = (usize, i128)>) -> bool {
    for (group, value) in values {
        let sum = &mut sums[group];
        let next = if *sum == NO_SUM {
            Some(value)
        } else {
            sum.checked_add(value)
        };
        match next {
            None | Some(NO_SUM) => return true,
            Some(next) => *sum = next,
        }
    }
    false
}

/// Rows in turn add to different words, so that none waits for the one before.
pub const LANES: usize = 4;

/// Sums each group in lanes, if there are few groups, and the values are so small that no sum can
/// pass 64 bits.
fn small_sums(
    values: &Decimal128Array,
    groups: &[usize],
    group_count: usize,
) -> Option<Vec<[i64; LANES]>> {
    if group_count * LANES * 4 > values.len() {
        return None;
    }
    let mut lanes = vec![[0_i64; LANES]; group_count];
    let is_small = |bound: u128| bound.saturating_mul(values.len() as u128) <= i64::MAX as u128;
    if is_small(ten_to(values.precision()).unsigned_abs()) {
        add_to_lanes::<false>(&mut lanes, values.values(), groups);
        return Some(lanes);
    }
    let magnitude = add_to_lanes::<true>(&mut lanes, values.values(), groups);
    is_small(magnitude.bound()?).then_some(lanes)
}

/// Adds the low 64 bits of each number. The magnitude that it gives is real only if `MEASURES`.
#[inline(never)]
fn add_to_lanes<const MEASURES: bool>(
    lanes: &mut [[i64; LANES]],
    numbers: &[i128],
    groups: &[usize],
) -> Magnitude {
    let mut magnitude = Magnitude::default();
    for (row, (&number, &group)) in numbers.iter().zip(groups).enumerate() {
        let narrow = if MEASURES {
            magnitude.narrowed(number)
        } else {
            number as i64
        };
        let lane = &mut lanes[group][row % LANES];
        *lane = lane.wrapping_add(narrow);
    }
    magnitude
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
        let column = values[0].as_primitive::<Decimal128Type>();
        let numbers = column.values();
        let has_overflowed = if let Some(rows) = counted_rows(&values[0], filter) {
            let terms = rows.valid_indices().map(|row| (groups[row], numbers[row]));
            add_all(&mut self.sums, terms)
        } else if let Some(lanes) = small_sums(column, groups, group_count)
            && !self.sums[..old_count].contains(&NO_SUM)
        {
            // Lanes give every group a sum. That is right for a new group, which has a row here,
            // but an old group with no sum may have none.
            let totals = lanes.iter().map(|group| group.iter().sum::<i64>().into());
            add_all(&mut self.sums, totals.enumerate())
        } else {
            let terms = groups.iter().copied().zip(numbers.iter().copied());
            add_all(&mut self.sums, terms)
        };
        if has_overflowed {
            return Err(numeric_overflow().into());
        }
        Ok(())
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
            return Err(numeric_overflow().into());
        }
        let mut nulls = None;
        if sums.contains(&NO_SUM) {
            nulls = Some(sums.iter().map(|&sum| sum != NO_SUM).collect());
            // Kernels also work on what lies under a NULL.
            for sum in sums.iter_mut().filter(|sum| **sum == NO_SUM) {
                *sum = 0;
            }
        }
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
            Decimal128Array::new(numbers, counted_rows(&values[0], filter))
                .with_data_type(self.data_type.clone()),
        )])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<i128>()
    }
}
