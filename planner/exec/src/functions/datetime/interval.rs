//! Arithmetic on intervals.

use arrow::array::ArrayRef;
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use covey_sql::error::Result;
use covey_sql::types::INTERVAL;
use covey_sql::types::SqlType::Double;
use covey_sql::types::datetime::SECOND_MICROS;
use covey_sql::types::interval::{MONTH_DAYS, out_of_range};
use covey_storage::values::{DAY_MICROS, Interval};

use super::{interval_at, map_to_intervals};
use crate::functions::declaration::{Batch, Function, signature};
use crate::functions::math::division_by_zero;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &ADD,
    &NEGATE,
    &MULTIPLY,
    &DIVIDE,
    &Function::row("justify_days", &justify_days),
    &Function::row("justify_hours", &justify_hours),
    &Function::row("justify_interval", &justify_interval),
    &SPAN,
    &MONTHS,
    &DAYS,
    &MICROS,
    &OF_PARTS,
];

pub static ADD: Function = Function::batch(
    "+",
    &[signature(&[INTERVAL, INTERVAL], INTERVAL)],
    |batch| map_to_intervals(batch, |row| add(interval_at(row, 0), interval_at(row, 1))),
);

pub static NEGATE: Function = Function::batch("-", &[signature(&[INTERVAL], INTERVAL)], |batch| {
    map_to_intervals(batch, |row| negate(interval_at(row, 0)))
});

pub static MULTIPLY: Function =
    Function::batch("*", &[signature(&[INTERVAL, Double], INTERVAL)], multiply);

pub static DIVIDE: Function =
    Function::batch("/", &[signature(&[INTERVAL, Double], INTERVAL)], divide);

/// Gives the microseconds by which intervals compare.
pub static SPAN: Function = Function::batch("interval_span", &[], |batch| {
    batch.map::<Decimal128Type>(|row| Ok(interval_at(row, 0).span_micros()))
})
.internal();

pub static MONTHS: Function = Function::batch("interval_months", &[], |batch| {
    batch.map::<Int64Type>(|row| Ok(interval_at(row, 0).months.into()))
})
.internal();

pub static DAYS: Function = Function::batch("interval_days", &[], |batch| {
    batch.map::<Int64Type>(|row| Ok(interval_at(row, 0).days.into()))
})
.internal();

pub static MICROS: Function = Function::batch("interval_micros", &[], |batch| {
    batch.map::<Int64Type>(|row| Ok(interval_at(row, 0).micros))
})
.internal();

/// Makes an interval of the sums of some intervals' [`MONTHS`], [`DAYS`] and [`MICROS`].
pub static OF_PARTS: Function = Function::batch("interval_of_parts", &[], |batch| {
    map_to_intervals(batch, |row| {
        let part = |arg| row.get::<Decimal128Type>(arg);
        from_wide_parts(part(0), part(1), part(2))
    })
})
.internal();

pub(super) fn of_micros(micros: i64) -> Interval {
    Interval {
        micros,
        ..Interval::default()
    }
}

/// Makes an interval of parts that checked arithmetic gave.
fn from_checked_parts(
    months: Option<i32>,
    days: Option<i32>,
    micros: Option<i64>,
) -> Result<Interval> {
    match (months, days, micros) {
        (Some(months), Some(days), Some(micros)) => Ok(Interval {
            months,
            days,
            micros,
        }),
        _ => Err(out_of_range()),
    }
}

pub(super) fn from_wide_parts(months: i128, days: i128, micros: i128) -> Result<Interval> {
    from_checked_parts(
        months.try_into().ok(),
        days.try_into().ok(),
        micros.try_into().ok(),
    )
}

pub(crate) fn add(a: Interval, b: Interval) -> Result<Interval> {
    from_checked_parts(
        a.months.checked_add(b.months),
        a.days.checked_add(b.days),
        a.micros.checked_add(b.micros),
    )
}

pub(crate) fn subtract(a: Interval, b: Interval) -> Result<Interval> {
    from_checked_parts(
        a.months.checked_sub(b.months),
        a.days.checked_sub(b.days),
        a.micros.checked_sub(b.micros),
    )
}

pub(super) fn negate(interval: Interval) -> Result<Interval> {
    subtract(Interval::default(), interval)
}

fn multiply(batch: &Batch) -> Result<ArrayRef> {
    map_to_intervals(batch, |row| {
        let factor = row.get::<Float64Type>(1);
        scale(interval_at(row, 0), |part| part * factor)
    })
}

fn divide(batch: &Batch) -> Result<ArrayRef> {
    map_to_intervals(batch, |row| match row.get::<Float64Type>(1) {
        0.0 => Err(division_by_zero()),
        divisor => scale(interval_at(row, 0), |part| part / divisor),
    })
}

/// Scales each part. A fraction of a month spills into days, and one of a day into time.
pub(crate) fn scale(interval: Interval, scale_part: impl Fn(f64) -> f64) -> Result<Interval> {
    const DAY_SECONDS: f64 = (DAY_MICROS / SECOND_MICROS) as f64;
    let to_six_places = |value: f64| (value * 1e6).round_ties_even() / 1e6;
    let months = scale_part(interval.months.into());
    let days = scale_part(interval.days.into());
    let micros = scale_part(interval.micros as f64);

    let spilled_days = to_six_places(months.fract() * f64::from(MONTH_DAYS));
    let spilled_seconds = to_six_places((days.fract() + spilled_days.fract()) * DAY_SECONDS);
    let days = days.trunc() + spilled_days.trunc() + (spilled_seconds / DAY_SECONDS).trunc();
    let micros = (micros + spilled_seconds % DAY_SECONDS * 1e6).round_ties_even();
    if !(months.is_finite() && days.is_finite() && micros.is_finite()) {
        return Err(out_of_range());
    }
    from_wide_parts(months as i128, days as i128, micros as i128)
}

/// Makes an interval in which every 30 days have become a month.
fn with_whole_months(days: i128, micros: i128) -> Result<Interval> {
    let month_days = i128::from(MONTH_DAYS);
    from_wide_parts(days / month_days, days % month_days, micros)
}

fn justify_days(interval: Interval) -> Result<Interval> {
    let days = i128::from(interval.months) * i128::from(MONTH_DAYS) + i128::from(interval.days);
    with_whole_months(days, interval.micros.into())
}

fn justify_hours(interval: Interval) -> Result<Interval> {
    let day_micros = i128::from(DAY_MICROS);
    let micros = i128::from(interval.days) * day_micros + i128::from(interval.micros);
    let months = interval.months.into();
    from_wide_parts(months, micros / day_micros, micros % day_micros)
}

fn justify_interval(interval: Interval) -> Result<Interval> {
    let day_micros = i128::from(DAY_MICROS);
    let micros = interval.span_micros();
    with_whole_months(micros / day_micros, micros % day_micros)
}
