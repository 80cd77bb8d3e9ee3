//! The sum of numerics that have scales of their own, or that could outgrow a fixed-point column.
//!
//! A sum has the largest scale among its values. It is an `i128` for as long as that holds it.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef};
use covey_sql::error::Result;
use covey_sql::types::numeric::arithmetic;
use covey_storage::values::decimal::{DecimalBuilder, Decimals, VARIABLE_NUMERIC};
use covey_storage::values::{Decimal, SmallDecimal};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::distinct::DistinctDecimals;
use super::specials::{Change, Specials};
use super::sum::small_sums;
use super::{counted_rows, sum_state_fields};
use crate::functions::math::decimal::products;

/// Sums its first argument, a numeric of either form. The result is variable.
pub static VARIABLE_SUM: LazyLock<Arc<AggregateUDF>> =
    LazyLock::new(|| VariableSum::of(Terms::FirstArgument));

/// Sums the products of its two arguments, which are fixed-point. Their types may allow a product
/// too long for a fixed-point column, while their values seldom do.
pub static SUM_OF_PRODUCTS: LazyLock<Arc<AggregateUDF>> =
    LazyLock::new(|| VariableSum::of(Terms::Products));

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Terms {
    #[default]
    FirstArgument,
    Products,
}

impl Terms {
    fn of(self, args: &[ArrayRef]) -> Result<ArrayRef> {
        match self {
            Self::FirstArgument => Ok(args[0].clone()),
            Self::Products => products(args[0].as_primitive(), args[1].as_primitive()),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct VariableSum {
    signature: Signature,
    terms: Terms,
}

impl VariableSum {
    fn of(terms: Terms) -> Arc<AggregateUDF> {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(AggregateUDF::new_from_impl(Self { signature, terms }))
    }
}

impl AggregateUDFImpl for VariableSum {
    fn name(&self) -> &str {
        match self.terms {
            Terms::FirstArgument => "sum_variable",
            Terms::Products => "sum_of_products",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> FusionResult<DataType> {
        Ok(VARIABLE_NUMERIC)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> FusionResult<Vec<FieldRef>> {
        if !args.is_distinct {
            return Ok(sum_state_fields(&args));
        }
        let name = format!("{}[values]", args.name);
        Ok(vec![Arc::new(Field::new(name, DataType::BinaryView, true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> FusionResult<Box<dyn Accumulator>> {
        if args.is_distinct {
            Ok(Box::new(DistinctDecimals::new(new_total)))
        } else {
            Ok(Box::new(Total {
                terms: self.terms,
                ..Total::default()
            }))
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> FusionResult<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals {
            terms: self.terms,
            ..Totals::default()
        }))
    }
}

#[derive(Clone, Debug, Default)]
enum Sum {
    #[default]
    Empty,
    /// These are the fields of a [`SmallDecimal`], which take less room beside the tag.
    Small { unscaled: i128, scale: u16 },
    /// The sum is large, NaN or infinite.
    Boxed(Box<Decimal>),
}

impl Sum {
    fn of(value: Decimal) -> Self {
        match value {
            Decimal::Small(SmallDecimal { unscaled, scale }) => Self::Small { unscaled, scale },
            other => Self::Boxed(Box::new(other)),
        }
    }

    fn value(&self) -> Option<Decimal> {
        match *self {
            Self::Empty => None,
            Self::Small { unscaled, scale } => {
                Some(Decimal::Small(SmallDecimal { unscaled, scale }))
            }
            Self::Boxed(ref value) => Some(Decimal::clone(value)),
        }
    }

    /// Adds a term if the sum stays small, and says whether it did.
    #[inline]
    fn try_add_small(&mut self, term: SmallDecimal) -> bool {
        match self {
            Self::Small { unscaled, scale } => {
                let sum = SmallDecimal {
                    unscaled: *unscaled,
                    scale: *scale,
                };
                let Some(sum) = arithmetic::add_small(sum, term) else {
                    return false;
                };
                *unscaled = sum.unscaled;
                *scale = sum.scale;
            }
            Self::Empty => *self = Self::of(Decimal::Small(term)),
            Self::Boxed(_) => return false,
        }
        true
    }

    fn add(&mut self, term: Decimal) -> Result<()> {
        let sum = match self.value() {
            Some(sum) => arithmetic::add(&sum, &term)?,
            None => term,
        };
        *self = Self::of(sum);
        Ok(())
    }

    fn heap_bytes(&self) -> usize {
        let Self::Boxed(value) = self else {
            return 0;
        };
        let digit_bytes = match &**value {
            Decimal::Large(number) => number.as_bigint_and_scale().0.bits().div_ceil(8),
            _ => 0,
        };
        size_of::<Decimal>() + digit_bytes as usize
    }
}

/// The sum of one group, or of a window's frame.
#[derive(Debug, Default)]
struct Total {
    terms: Terms,
    finite: Sum,
    /// For each scale, this has the number of finite values with that scale.
    counts_by_scale: Vec<i64>,
    specials: Specials,
}

fn new_total() -> Box<dyn Accumulator> {
    Box::new(Total::default())
}

impl Total {
    fn apply(&mut self, column: &dyn Array, change: Change) -> Result<()> {
        let values = Decimals::of(column);
        let nulls = column.nulls();
        for row in 0..column.len() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            if change == Change::Add
                && let Some(term) = values.small(row)
                && self.finite.try_add_small(term)
            {
                self.count_scale(term.scale, change);
            } else {
                self.apply_value(values.get(row), change)?;
            }
        }
        Ok(())
    }

    fn apply_value(&mut self, value: Decimal, change: Change) -> Result<()> {
        let Some(scale) = value.scale() else {
            self.specials.count(&value, change);
            return Ok(());
        };
        self.count_scale(scale, change);
        match change {
            Change::Add => self.finite.add(value),
            Change::Retract => self.finite.add(arithmetic::negate(&value)),
        }
    }

    #[inline]
    fn count_scale(&mut self, scale: u16, change: Change) {
        let scale = usize::from(scale);
        if self.counts_by_scale.len() <= scale {
            self.counts_by_scale.resize(scale + 1, 0);
        }
        self.counts_by_scale[scale] += change.sign();
    }

    /// Drops the decimal places that only retracted values had. Those places hold zeros.
    fn drop_unused_places(&mut self) {
        let old_length = self.counts_by_scale.len();
        while self.counts_by_scale.last() == Some(&0) {
            self.counts_by_scale.pop();
        }
        let length = self.counts_by_scale.len();
        if length == 0 {
            self.finite = Sum::Empty;
        } else if length < old_length
            && let Some(sum) = self.finite.value().and_then(|sum| sum.to_big())
        {
            let max_scale = length as i64 - 1;
            self.finite = Sum::of(Decimal::from_big(sum.with_scale(max_scale)));
        }
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        Ok(self.apply(&self.terms.of(values)?, Change::Add)?)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> FusionResult<()> {
        self.apply(&self.terms.of(values)?, Change::Retract)?;
        self.drop_unused_places();
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        Ok(self.apply(&states[0], Change::Add)?)
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        let sum = self.specials.sum().or_else(|| self.finite.value());
        Ok(ScalarValue::LargeBinary(sum.map(|sum| sum.to_bytes())))
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        let count_bytes = self.counts_by_scale.capacity() * size_of::<i64>();
        size_of::<Self>() + count_bytes + self.finite.heap_bytes()
    }
}

/// The sums of many groups.
#[derive(Default)]
struct Totals {
    terms: Terms,
    sums: Vec<Sum>,
    /// The boxed sums take this much memory in all.
    heap_bytes: usize,
}

impl Totals {
    fn add_column(
        &mut self,
        column: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let old_count = self.sums.len();
        self.sums.resize(group_count, Sum::Empty);
        let decimals = Decimals::of(column.as_ref());
        let is_empty = |sum: &Sum| matches!(sum, Sum::Empty);
        if let Some(rows) = counted_rows(column, filter) {
            self.add_rows(decimals, groups, rows.valid_indices())?;
        } else if let Some(fixed) = column.as_primitive_opt::<Decimal128Type>()
            && let Some(subtotals) = small_sums(fixed, groups, group_count)
            && !self.sums[..old_count].iter().any(is_empty)
        {
            // Every group gets a subtotal, which would be wrong for an empty one with no row here.
            self.add_subtotals(subtotals, fixed.scale().cast_unsigned().into())?;
        } else {
            self.add_rows(decimals, groups, 0..groups.len())?;
        }
        Ok(())
    }

    /// Adds the values in these rows, none of which is NULL, to the sums of their groups.
    fn add_rows(
        &mut self,
        values: Decimals,
        groups: &[usize],
        rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        for row in rows {
            let group = groups[row];
            let small = values.small(row);
            if !small.is_some_and(|term| self.sums[group].try_add_small(term)) {
                self.add_any(group, values.get(row))?;
            }
        }
        Ok(())
    }

    #[cold]
    fn add_any(&mut self, group: usize, term: Decimal) -> Result<()> {
        let sum = &mut self.sums[group];
        let old_bytes = sum.heap_bytes();
        sum.add(term)?;
        self.heap_bytes = self.heap_bytes + sum.heap_bytes() - old_bytes;
        Ok(())
    }

    /// Adds to each group its subtotal of a fixed-point column.
    fn add_subtotals(&mut self, subtotals: Vec<i64>, scale: u16) -> Result<()> {
        for (group, subtotal) in subtotals.into_iter().enumerate() {
            let unscaled = subtotal.into();
            let term = SmallDecimal { unscaled, scale };
            if !self.sums[group].try_add_small(term) {
                self.add_any(group, Decimal::Small(term))?;
            }
        }
        Ok(())
    }
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> FusionResult<()> {
        Ok(self.add_column(&self.terms.of(values)?, groups, filter, group_count)?)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> FusionResult<()> {
        Ok(self.add_column(&states[0], groups, None, group_count)?)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> FusionResult<ArrayRef> {
        let sums = emit_to.take_needed(&mut self.sums);
        let mut column = DecimalBuilder::with_capacity(sums.len());
        for sum in sums {
            self.heap_bytes -= sum.heap_bytes();
            match sum {
                Sum::Empty => column.push_null(),
                Sum::Small { unscaled, scale } => {
                    column.push_small(SmallDecimal { unscaled, scale });
                }
                Sum::Boxed(value) => column.push(&value),
            }
        }
        Ok(Arc::new(column.finish()))
    }

    fn state(&mut self, emit_to: EmitTo) -> FusionResult<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> FusionResult<Vec<ArrayRef>> {
        let column = &self.terms.of(values)?;
        if filter.is_none() && *column.data_type() == VARIABLE_NUMERIC {
            return Ok(vec![column.clone()]);
        }
        let decimals = Decimals::of(column.as_ref());
        let counted = counted_rows(column, filter);
        let mut states = DecimalBuilder::with_capacity(column.len());
        for row in 0..column.len() {
            if counted.as_ref().is_none_or(|rows| rows.is_valid(row)) {
                states.push(&decimals.get(row));
            } else {
                states.push_null();
            }
        }
        Ok(vec![Arc::new(states.finish())])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<Sum>() + self.heap_bytes
    }
}
