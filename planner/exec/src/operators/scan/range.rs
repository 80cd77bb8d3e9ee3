//! A predicate that keeps one exact number or time between constants. It takes one pass over a
//! column, and none for a chunk whose bounds lie within it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int32Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use covey_sql::types::constant_key;
use covey_storage::values::{Bounds, Key};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};

use crate::operators::bits::mask_where;

/// The range includes both of its ends.
pub(super) struct RangePredicate {
    low: i128,
    high: i128,
}

impl RangePredicate {
    /// Recognizes a predicate on one column of this type that only compares it with constants.
    pub(super) fn from_expr(
        predicate: &Arc<dyn PhysicalExpr>,
        data_type: &DataType,
    ) -> Option<Self> {
        let Self { mut low, mut high } = Self::whole_type(data_type)?;
        for conjunct in split_conjunction(predicate) {
            let comparison = conjunct.downcast_ref::<BinaryExpr>()?;
            if !comparison.left().is::<Column>() {
                return None;
            }
            let constant = constant_of_type(comparison.right(), data_type)?;
            match comparison.op() {
                Operator::Eq => {
                    low = low.max(constant);
                    high = high.min(constant);
                }
                Operator::Gt => low = low.max(constant.checked_add(1)?),
                Operator::GtEq => low = low.max(constant),
                Operator::Lt => high = high.min(constant.checked_sub(1)?),
                Operator::LtEq => high = high.min(constant),
                _ => return None,
            }
        }
        if low > high {
            return None;
        }
        Some(Self { low, high })
    }

    fn whole_type(data_type: &DataType) -> Option<Self> {
        let high = match data_type {
            DataType::Int32 | DataType::Date32 => i32::MAX.into(),
            DataType::Int64 | DataType::Timestamp(TimeUnit::Microsecond, _) => i64::MAX.into(),
            DataType::Decimal128(..) => i128::MAX,
            _ => return None,
        };
        let low = -high - 1;
        Some(Self { low, high })
    }

    /// Says whether every row of a chunk with these bounds passes.
    pub(super) fn contains(&self, bounds: &Bounds) -> bool {
        let Some((Key::Number(min), Key::Number(max))) = bounds.range else {
            return false;
        };
        bounds.null_count == 0 && self.low <= min && max <= self.high
    }

    pub(super) fn evaluate(&self, values: &ArrayRef) -> BooleanBuffer {
        // One unsigned comparison checks both ends, since a value below `low` wraps around.
        macro_rules! mask_within {
            ($arrow_type:ty, $native:ty) => {{
                let low = self.low as $native;
                let span = low.abs_diff(self.high as $native);
                let is_within =
                    move |value: $native| value.wrapping_sub(low).cast_unsigned() <= span;
                mask_where(values.as_primitive::<$arrow_type>().values(), is_within)
            }};
        }
        let passed = match values.data_type() {
            DataType::Int32 => mask_within!(Int32Type, i32),
            DataType::Date32 => mask_within!(Date32Type, i32),
            DataType::Int64 => mask_within!(Int64Type, i64),
            DataType::Timestamp(..) => mask_within!(TimestampMicrosecondType, i64),
            _ => mask_within!(Decimal128Type, i128),
        };
        match values.nulls() {
            Some(nulls) => nulls.inner() & &passed,
            None => passed,
        }
    }
}

fn constant_of_type(expr: &Arc<dyn PhysicalExpr>, data_type: &DataType) -> Option<i128> {
    let constant = expr.downcast_ref::<Literal>()?.value();
    match constant_key(constant)? {
        Key::Number(number) if constant.data_type() == *data_type => Some(number),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use datafusion::physical_expr::conjunction;
    use datafusion::scalar::ScalarValue;
    use proptest::prelude::*;

    use super::*;
    use crate::operators::bits::mask_of_true;
    use crate::operators::samples::{
        DECIMAL, DENSE, Row, SPARSE, batch, check_property, column, rows,
    };

    const OPERATORS: &[Operator] = &[
        Operator::Eq,
        Operator::Gt,
        Operator::GtEq,
        Operator::Lt,
        Operator::LtEq,
    ];

    /// Compares a column with the value that it has in a row with this key.
    fn comparison(index: usize, operator: Operator, key: i32) -> Arc<dyn PhysicalExpr> {
        let row = batch(&[Row::with_key(Some(key))]);
        let constant = Literal::new(ScalarValue::try_from_array(row.column(index), 0).unwrap());
        Arc::new(BinaryExpr::new(column(index), operator, Arc::new(constant)))
    }

    #[test]
    fn it_passes_the_rows_that_datafusions_comparisons_do() {
        let columns = prop::sample::select(vec![DENSE, SPARSE, DECIMAL]);
        let ends = prop::collection::vec((prop::sample::select(OPERATORS), -9..9), 1..3);
        check_property(
            256,
            (rows(9, 0..200), columns, ends),
            |(rows, index, ends)| {
                let rows = batch(&rows);
                let comparisons = ends
                    .into_iter()
                    .map(|(operator, key)| comparison(index, operator, key));
                let predicate = conjunction(comparisons);
                let expected = predicate.evaluate(&rows)?.into_array(rows.num_rows())?;

                let values = rows.column(index);
                let passed = match RangePredicate::from_expr(&predicate, values.data_type()) {
                    Some(range) => range.evaluate(values),
                    None => BooleanBuffer::new_unset(rows.num_rows()),
                };
                prop_assert_eq!(passed, mask_of_true(expected.as_boolean()));
                Ok(())
            },
        );
    }
}
