//! The sum of doubles. DataFusion's becomes infinite on overflow, where PostgreSQL's fails.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::{counted_rows, sum_state_fields};
use crate::functions::math::float_overflow;

pub static FLOAT_SUM: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    Arc::new(AggregateUDF::new_from_impl(Sum(Signature::any(
        1,
        Volatility::Immutable,
    ))))
});

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum(Signature);

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        "sum_float"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(sum_state_fields(&args))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total::default()))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals::default()))
    }
}

fn add(sum: &mut Option<f64>, value: f64) -> Result<()> {
    let before = sum.unwrap_or(0.0);
    let after = before + value;
    if after.is_infinite() && before.is_finite() && value.is_finite() {
        return Err(float_overflow().into());
    }
    *sum = Some(after);
    Ok(())
}

/// The sum of one group, which is `None` until it has a value.
#[derive(Debug, Default)]
struct Total {
    sum: Option<f64>,
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<Float64Type>();
        if let Some(sum) = arrow::compute::sum(values)
            && sum.is_finite()
        {
            return add(&mut self.sum, sum);
        }
        // Only adding one value at a time tells an overflow from an infinite value.
        for value in values.iter().flatten() {
            add(&mut self.sum, value)?;
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::Float64(self.sum))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// The sums of many groups.
#[derive(Default)]
struct Totals {
    sums: Vec<Option<f64>>,
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, None);
        let numbers = values[0].as_primitive::<Float64Type>().values();
        if let Some(rows) = counted_rows(&values[0], filter) {
            for row in rows.valid_indices() {
                add(&mut self.sums[groups[row]], numbers[row])?;
            }
        } else {
            for (&group, &value) in groups.iter().zip(numbers.iter()) {
                add(&mut self.sums[group], value)?;
            }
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
        Ok(Arc::new(Float64Array::from(
            emit_to.take_needed(&mut self.sums),
        )))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let numbers = values[0].as_primitive::<Float64Type>().values().clone();
        Ok(vec![Arc::new(Float64Array::new(
            numbers,
            counted_rows(&values[0], filter),
        ))])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<Option<f64>>()
    }
}
