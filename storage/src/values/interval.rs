//! The value of an `interval`, and its form in Arrow.

use arrow::datatypes::IntervalMonthDayNano;

pub const SECOND_MICROS: i64 = 1_000_000;
pub const DAY_MICROS: i64 = 86_400_000_000;

/// An interval, with PostgreSQL's three parts.
///
/// In Arrow it is a `MonthDayNano` whose last field holds microseconds: nanoseconds would overflow
/// at 292 years, which a sum reaches. So no Arrow or DataFusion arithmetic may touch one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    /// The length by which intervals compare, with a month of 30 days.
    pub fn span_micros(self) -> i128 {
        let days = i128::from(self.months) * 30 + i128::from(self.days);
        days * i128::from(DAY_MICROS) + i128::from(self.micros)
    }
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self {
            months: value.months,
            days: value.days,
            micros: value.nanoseconds,
        }
    }
}

impl From<Interval> for IntervalMonthDayNano {
    fn from(value: Interval) -> Self {
        Self::new(value.months, value.days, value.micros)
    }
}
