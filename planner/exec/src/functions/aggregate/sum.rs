//! The sum of fixed-point numerics that are so short that no number of rows can overflow it.
//! DataFusion's sum would take NaN and the infinities for numbers.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, FieldRef};
use covey_sql::error::Error;
use covey_sql::types::numeric::ten_to;
use covey_storage::values::Decimal;
use covey_storage::values::decimal::{FIXED_NAN, SMALL_DIGITS, is_finite_fixed};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::specials::{Change, Specials};
use super::{counted_rows, sum_state_fields};
use crate::functions::math::decimal::Magnitude;

/// A count of rows has at most 19 digits, so a sum of values of this precision has at most 38.
pub const MAX_TERM_PRECISION: u8 = 19;

/// The argument has at most [`MAX_TERM_PRECISION`] digits, or is itself a result of this aggregate.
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
        match types {
            [DataType::Decimal128(_, scale)] => Ok(DataType::Decimal128(SMALL_DIGITS, *scale)),
            _ => Err(Error::bug("a fixed-point sum has another argument").into()),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(sum_state_fields(&args))
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total {
            sum: 0,
            count: 0,
            specials: Specials::default(),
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

/// The sum of one group, or of a window's frame.
#[derive(Debug)]
struct Total {
    /// This is the sum of the finite values.
    sum: i128,
    count: usize,
    specials: Specials,
    data_type: DataType,
}

impl Total {
    /// Counts the special values, and gives the sum of the others.
    fn subtotal(&mut self, values: &ArrayRef, change: Change) -> i128 {
        let numbers = values.as_primitive::<Decimal128Type>();
        match numbers.null_count() {
            0 => self.subtotal_of(numbers.values().iter().copied(), change),
            _ => self.subtotal_of(numbers.iter().flatten(), change),
        }
    }

    fn subtotal_of(&mut self, numbers: impl Iterator<Item = i128>, change: Change) -> i128 {
        let mut subtotal = 0;
        for number in numbers {
            if is_finite_fixed(number) {
                subtotal += number;
            } else {
                self.specials.count(&Decimal::from_fixed(number, 0), change);
            }
        }
        subtotal
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.sum += self.subtotal(&values[0], Change::Add);
        self.count += values[0].len() - values[0].null_count();
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.sum -= self.subtotal(&values[0], Change::Retract);
        self.count -= values[0].len() - values[0].null_count();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = match self.specials.sum() {
            Some(special) => special.to_fixed(),
            None => (self.count > 0).then_some(self.sum),
        };
        ScalarValue::new_primitive::<Decimal128Type>(sum, &self.data_type)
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

/// Adds each value to its group's sum.
fn add_all(sums: &mut [i128], values: impl Iterator<Item = (usize, i128)>) {
    for (group, value) in values {
        let sum = &mut sums[group];
        *sum = if *sum == NO_SUM {
            value
        } else if is_finite_fixed(*sum) && is_finite_fixed(value) {
            *sum + value
        } else {
            special_sum(*sum, value)
        };
    }
}

/// Adds two values, of which at least one is NaN or infinite.
#[cold]
fn special_sum(left: i128, right: i128) -> i128 {
    if is_finite_fixed(left) {
        right
    } else if is_finite_fixed(right) || left == right {
        left
    } else {
        FIXED_NAN
    }
}

/// Rows in turn add to different words, so that none waits for the one before.
pub const LANES: usize = 4;

/// Sums each group in lanes, if there are few groups, and the values are finite and so small that
/// no sum can pass 64 bits.
pub(super) fn small_sums(
    values: &Decimal128Array,
    groups: &[usize],
    group_count: usize,
) -> Option<Vec<i64>> {
    if group_count * LANES * 4 > values.len() {
        return None;
    }
    let mut lanes = vec![[0_i64; LANES]; group_count];
    let type_bound = ten_to(values.precision()).unsigned_abs();
    let are_exact = if has_small_sum(type_bound, values.len()) {
        add_to_lanes::<false>(&mut lanes, values.values(), groups)
    } else {
        add_to_lanes::<true>(&mut lanes, values.values(), groups)
    };
    are_exact.then(|| lanes.iter().map(|group| group.iter().sum()).collect())
}

/// Says whether this many values, none further from zero than the bound, add up within 64 bits.
fn has_small_sum(bound: u128, value_count: usize) -> bool {
    bound.saturating_mul(value_count as u128) <= i64::MAX as u128
}

/// Adds the low 64 bits of each number, and says whether that gave the true sums. Unless it
/// `MEASURES` the numbers, it takes the finite ones to be small enough.
#[inline(never)]
fn add_to_lanes<const MEASURES: bool>(
    lanes: &mut [[i64; LANES]],
    numbers: &[i128],
    groups: &[usize],
) -> bool {
    let mut magnitude = Magnitude::default();
    // The high word of a small number is -1 or 0, and that of a special value is neither.
    let mut high_bits = 0;
    for (row, (&number, &group)) in numbers.iter().zip(groups).enumerate() {
        let narrow = if MEASURES {
            magnitude.narrowed(number)
        } else {
            high_bits |= ((number >> 64) as u64).wrapping_add(1);
            number as i64
        };
        let lane = &mut lanes[group][row % LANES];
        *lane = lane.wrapping_add(narrow);
    }
    if MEASURES {
        let bound = magnitude.bound();
        bound.is_some_and(|bound| has_small_sum(bound, numbers.len()))
    } else {
        high_bits <= 1
    }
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
        if let Some(rows) = counted_rows(&values[0], filter) {
            let terms = rows.valid_indices().map(|row| (groups[row], numbers[row]));
            add_all(&mut self.sums, terms);
        } else if let Some(subtotals) = small_sums(column, groups, group_count)
            && !self.sums[..old_count].contains(&NO_SUM)
        {
            // Lanes give every group a sum. That is right for a new group, which has a row here,
            // but an old group with no sum may have none.
            let terms = subtotals.into_iter().map(i128::from).enumerate();
            add_all(&mut self.sums, terms);
        } else {
            let terms = groups.iter().copied().zip(numbers.iter().copied());
            add_all(&mut self.sums, terms);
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
