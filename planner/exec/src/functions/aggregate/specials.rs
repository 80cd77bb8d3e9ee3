//! Counts the NaNs and infinities in a sum of numerics, so that they can leave a window's frame.

use covey_storage::values::Decimal;

/// Says whether rows enter an aggregate or are taken out of it again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Add,
    Retract,
}

impl Change {
    /// Gives what one row adds to a count.
    pub(super) fn sign(self) -> i64 {
        match self {
            Self::Add => 1,
            Self::Retract => -1,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Specials {
    nan_count: i64,
    infinity_count: i64,
    negative_infinity_count: i64,
}

impl Specials {
    /// Counts a value, unless it is finite.
    pub(super) fn count(&mut self, value: &Decimal, change: Change) {
        match value {
            Decimal::NaN => self.nan_count += change.sign(),
            Decimal::Infinity => self.infinity_count += change.sign(),
            Decimal::NegativeInfinity => self.negative_infinity_count += change.sign(),
            Decimal::Small(_) | Decimal::Large(_) => {}
        }
    }

    /// Gives the sum of the special values, if there are any. No finite value changes that sum.
    pub(super) fn sum(&self) -> Option<Decimal> {
        if self.nan_count > 0 {
            return Some(Decimal::NaN);
        }
        match (self.infinity_count > 0, self.negative_infinity_count > 0) {
            (true, true) => Some(Decimal::NaN),
            (true, false) => Some(Decimal::Infinity),
            (false, true) => Some(Decimal::NegativeInfinity),
            (false, false) => None,
        }
    }
}
