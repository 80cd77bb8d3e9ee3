//! A test that keeps one exact number or time between constants. It takes one pass, and none for a chunk that lies within.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use covey_storage::values::{Bounds, Key};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};

use crate::operators::bits::verdicts;

/// Both ends are included.
pub(super) struct Range {
    low: i128,
    high: i128,
}

impl Range {
    /// `None` unless the predicate, which reads one column of this type, says just that.
    pub(super) fn of(predicate: &Arc<dyn PhysicalExpr>, data_type: &DataType) -> Option<Self> {
        let (mut low, mut high) = match data_type {
            DataType::Int32 | DataType::Date32 => (i32::MIN.into(), i32::MAX.into()),
            DataType::Int64 | DataType::Timestamp(TimeUnit::Microsecond, _) => {
                (i64::MIN.into(), i64::MAX.into())
            }
            DataType::Decimal128(..) => (i128::MIN, i128::MAX),
            _ => return None,
        };
        for part in split_conjunction(predicate) {
            let test = part
                .downcast_ref::<BinaryExpr>()
                .filter(|test| test.left().is::<Column>())?;
            let constant = test
                .right()
                .downcast_ref::<Literal>()?
                .value()
                .to_array()
                .ok()?;
            let Key::Number(end) =
                Key::of(&constant, 0).filter(|_| constant.data_type() == data_type)?
            else {
                return None;
            };
            match test.op() {
                Operator::Eq => (low, high) = (low.max(end), high.min(end)),
                Operator::Gt => low = low.max(end.checked_add(1)?),
                Operator::GtEq => low = low.max(end),
                Operator::Lt => high = high.min(end.checked_sub(1)?),
                Operator::LtEq => high = high.min(end),
                _ => return None,
            }
        }
        (low <= high).then_some(Self { low, high })
    }

    pub(super) fn holds_all(&self, bounds: &Bounds) -> bool {
        let Some((Key::Number(least), Key::Number(greatest))) = bounds.range else {
            return false;
        };
        bounds.null_count == 0 && self.low <= least && greatest <= self.high
    }

    pub(super) fn test(&self, values: &ArrayRef) -> BooleanBuffer {
        macro_rules! within {
            ($type:ty, $native:ty) => {{
                let (low, span) = (
                    self.low as $native,
                    (self.high as $native).abs_diff(self.low as $native),
                );
                verdicts(values.as_primitive::<$type>().values(), move |value| {
                    value.wrapping_sub(low).cast_unsigned() <= span
                })
            }};
        }
        let passed = match values.data_type() {
            DataType::Int32 => within!(Int32Type, i32),
            DataType::Date32 => within!(Date32Type, i32),
            DataType::Int64 => within!(Int64Type, i64),
            DataType::Timestamp(..) => within!(TimestampMicrosecondType, i64),
            _ => within!(Decimal128Type, i128),
        };
        values
            .nulls()
            .map_or(passed.clone(), |nulls| nulls.inner() & &passed)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_expr::conjunction;
    use datafusion::scalar::ScalarValue;
    use proptest::prelude::*;

    use super::*;
    use crate::operators::samples::{batch, column};
    use crate::operators::truths;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_passes_the_rows_that_datafusions_comparisons_do(
            keys in prop::collection::vec(prop::option::weighted(0.9, -9..9), 0..200),
            place in prop::sample::select(vec![0, 1, 5]),
            ends in prop::collection::vec((prop::sample::select(vec![Operator::Eq, Operator::Gt, Operator::GtEq, Operator::Lt, Operator::LtEq]), -9..9), 1..3),
        ) {
            let rows = batch(&Vec::from_iter(keys.into_iter().map(|key| (key, None))));
            let predicate = conjunction(ends.into_iter().map(|(operator, key)| {
                let end = ScalarValue::try_from_array(batch(&[(Some(key), None)]).column(place), 0).unwrap();
                Arc::new(BinaryExpr::new(column(place), operator, Arc::new(Literal::new(end)))) as _
            }));
            let expected = truths(predicate.evaluate(&rows)?.into_array(rows.num_rows())?.as_boolean());
            let range = Range::of(&predicate, rows.column(place).data_type());
            prop_assert_eq!(range.map_or(BooleanBuffer::new_unset(rows.num_rows()), |range| range.test(rows.column(place))), expected);
        }
    }
}
