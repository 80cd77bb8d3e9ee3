//! Double-double arithmetic: a number is the sum of two doubles, which gives it about 32 digits.

use std::ops::{Add, Div, Mul, Sub};

/// `high` is the nearest double. After an overflow it is not finite, and stays so.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DoubleDouble {
    pub(super) high: f64,
    pub(super) low: f64,
}

impl DoubleDouble {
    /// Adds two doubles exactly.
    pub(super) fn sum_of(a: f64, b: f64) -> Self {
        let high = a + b;
        let share_of_b = high - a;
        Self {
            high,
            low: (a - (high - share_of_b)) + (b - share_of_b),
        }
    }

    /// Squares without a fused multiply-add, which is a call where the build cannot assume one.
    /// The upper and lower halves of a double's digits have exact products (Dekker's method).
    #[inline]
    pub(super) fn square(self) -> Self {
        const SPLITTER: f64 = ((1 << 27) + 1) as f64;
        let scaled = SPLITTER * self.high;
        let upper = scaled - (scaled - self.high);
        let lower = self.high - upper;
        let product = self.high * self.high;
        let rounding_error = ((upper * upper - product) + 2.0 * upper * lower) + lower * lower;
        Self::normalized(product, rounding_error + 2.0 * (self.high * self.low))
    }

    /// Adds two doubles exactly and more quickly, but `small` must be no larger than `large`.
    fn normalized(large: f64, small: f64) -> Self {
        let high = large + small;
        Self {
            high,
            low: small - (high - large),
        }
    }
}

impl From<f64> for DoubleDouble {
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Add for DoubleDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = Self::sum_of(self.high, other.high);
        Self::normalized(sum.high, sum.low + (self.low + other.low))
    }
}

impl Sub for DoubleDouble {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::add(
            self,
            Self {
                high: -other.high,
                low: -other.low,
            },
        )
    }
}

impl Mul for DoubleDouble {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let product = self.high * other.high;
        let rounding_error = self.high.mul_add(other.high, -product);
        Self::normalized(
            product,
            rounding_error + (self.high * other.low + self.low * other.high),
        )
    }
}

impl Div for DoubleDouble {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        let estimate = self.high / divisor.high;
        let remainder = self - divisor * Self::from(estimate);
        Self::normalized(estimate, remainder.high / divisor.high)
    }
}
