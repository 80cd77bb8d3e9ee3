//! The sum of floats in a moving frame.
//!
//! DataFusion subtracts each value as it leaves, so one large or infinite value spoils every later sum.
//! Like PostgreSQL, this adds up the frame anew.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion::scalar::ScalarValue;

pub(crate) static MOVING_SUM: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    let (args, result) = (vec![DataType::Float64], Arc::new(DataType::Float64));
    Arc::new(create_udaf(
        "moving_sum",
        args,
        result,
        Volatility::Immutable,
        Arc::new(|_| Ok(Box::<Frame>::default())),
        Arc::default(),
    ))
});

#[derive(Debug, Default)]
struct Frame(VecDeque<f64>);

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.extend(values[0].as_primitive::<Float64Type>().iter().flatten());
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.drain(..values[0].len() - values[0].null_count());
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.iter().copied().reduce(|sum, value| sum + value).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        not_impl_err!("a moving sum is never split into parts")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<f64>()
    }
}
