//! Computes an aggregate of the distinct values of a numeric. Values that differ only in their
//! scale are one value, which keeps the scale that came first.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use covey_sql::error::Error;
use covey_storage::values::Decimal;
use covey_storage::values::decimal::{DecimalBuilder, Decimals};
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::scalar::ScalarValue;

/// The state is a `BinaryView` of all the encoded values, each after its length.
#[derive(Debug)]
pub(super) struct DistinctDecimals {
    values_by_key: HashMap<Vec<u8>, Decimal>,
    key_bytes: usize,
    /// Makes the accumulator that takes the values once they are distinct.
    new_accumulator: fn() -> Box<dyn Accumulator>,
}

impl DistinctDecimals {
    pub(super) fn new(new_accumulator: fn() -> Box<dyn Accumulator>) -> Self {
        Self {
            values_by_key: HashMap::new(),
            key_bytes: 0,
            new_accumulator,
        }
    }

    fn insert(&mut self, value: Decimal) {
        self.values_by_key
            .entry(value.key())
            .or_insert_with_key(|key| {
                self.key_bytes += key.capacity();
                value
            });
    }
}

impl Accumulator for DistinctDecimals {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        let column = args[0].as_ref();
        let values = Decimals::of(column);
        for row in 0..column.len() {
            if column.is_valid(row) {
                self.insert(values.get(row));
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for mut state in states[0].as_binary_view().iter().flatten() {
            while let Some((length, rest)) = state.split_first_chunk() {
                let length = u32::from_le_bytes(*length) as usize;
                let Some((encoded, rest)) = rest.split_at_checked(length) else {
                    return Err(Error::bug("a set of numerics is cut short").into());
                };
                self.insert(Decimal::decode(encoded));
                state = rest;
            }
        }
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut column = DecimalBuilder::with_capacity(self.values_by_key.len());
        for value in self.values_by_key.values() {
            column.push(value);
        }
        let column: ArrayRef = Arc::new(column.finish());
        let mut accumulator = (self.new_accumulator)();
        accumulator.update_batch(&[column])?;
        accumulator.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let mut state = Vec::new();
        for (key, value) in &self.values_by_key {
            // A value is as long as its key.
            state.extend((key.len() as u32).to_le_bytes());
            value.encode(&mut state);
        }
        Ok(vec![ScalarValue::BinaryView(Some(state))])
    }

    fn size(&self) -> usize {
        let table_bytes = self.values_by_key.capacity() * size_of::<(Vec<u8>, Decimal)>();
        // The digits of a large value take no more room than its key.
        size_of::<Self>() + table_bytes + 2 * self.key_bytes
    }
}
