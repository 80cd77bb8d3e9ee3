//! Builds a column of any `numeric` type, in the form that the type has.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Builder};
use covey_storage::values::decimal::DecimalBuilder;
use covey_storage::values::{Decimal, FixedPoint, Numeric, SmallDecimal, SqlType};

use super::literal::parse_plain;
use super::{fit, parse, ten_to, too_large};
use crate::error::Result;

/// Each value is fitted to the type as it is added, and so may be rounded or refused.
pub struct NumericBuilder {
    numeric: Numeric,
    values: Values,
}

enum Values {
    Fixed(Decimal128Builder, FixedPoint),
    Variable(DecimalBuilder),
}

impl NumericBuilder {
    pub fn new(numeric: Numeric, capacity: usize) -> Self {
        let values = match numeric.fixed_point() {
            Some(digits) => {
                let data_type = SqlType::Numeric(numeric).arrow();
                let builder = Decimal128Builder::with_capacity(capacity).with_data_type(data_type);
                Values::Fixed(builder, digits)
            }
            None => Values::Variable(DecimalBuilder::with_capacity(capacity)),
        };
        Self { numeric, values }
    }

    /// Makes a builder whose column is variable, whatever form the type has.
    pub fn variable(numeric: Numeric, capacity: usize) -> Self {
        let values = Values::Variable(DecimalBuilder::with_capacity(capacity));
        Self { numeric, values }
    }

    #[inline]
    pub fn push(&mut self, value: Decimal) -> Result<()> {
        match value {
            Decimal::Small(small) => self.push_small(small),
            other => self.push_fitted(other),
        }
    }

    #[inline]
    pub fn push_small(&mut self, value: SmallDecimal) -> Result<()> {
        match &mut self.values {
            Values::Fixed(builder, digits) if let Some(unscaled) = padded(value, *digits) => {
                builder.append_value(unscaled);
            }
            Values::Variable(builder) if self.numeric == Numeric::Bare => builder.push_small(value),
            _ => self.push_fitted(Decimal::Small(value))?,
        }
        Ok(())
    }

    #[inline]
    pub fn push_text(&mut self, text: &str) -> Result<()> {
        match parse_plain(text.as_bytes()) {
            Some(small) => self.push_small(small),
            None => self.push_fitted(parse(text)?),
        }
    }

    fn push_fitted(&mut self, value: Decimal) -> Result<()> {
        let value = fit(value, self.numeric)?;
        match &mut self.values {
            Values::Fixed(builder, _) => {
                builder.append_value(value.to_fixed().ok_or_else(too_large)?)
            }
            Values::Variable(builder) => builder.push(&value),
        }
        Ok(())
    }

    #[inline]
    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Fixed(builder, _) => builder.append_null(),
            Values::Variable(builder) => builder.push_null(),
        }
    }

    pub fn finish(self) -> ArrayRef {
        match self.values {
            Values::Fixed(mut builder, _) => Arc::new(builder.finish()),
            Values::Variable(builder) => Arc::new(builder.finish()),
        }
    }
}

/// Gives the unscaled value that a fixed-point type has for a number which it holds exactly.
#[inline]
fn padded(value: SmallDecimal, digits: FixedPoint) -> Option<i128> {
    let added_places = digits.scale.checked_sub(u8::try_from(value.scale).ok()?)?;
    let fits = value.unscaled.abs() < ten_to(digits.precision - added_places);
    fits.then(|| value.unscaled * ten_to(added_places))
}
