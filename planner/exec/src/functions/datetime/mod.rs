//! Arithmetic on dates, timestamps and intervals, and their parts.

mod fields;

use arrow::array::ArrayRef;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNanoType,
    TimestampMicrosecondType,
};
use chrono::{Months, NaiveDate};
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::{
    SECOND_MICROS, calendar, checked_date, checked_timestamp, is_infinite, midnight, split,
};
use covey_sql::types::interval::{MONTH_DAYS, out_of_range};
use covey_storage::values::{DAY_MICROS, Interval};
pub use fields::{Field, start_of};

use super::arithmetic::division_by_zero;
use super::call::Row;
use super::{Call, Kernel, Nulls, declare};

declare! {
    ADD_DAYS = Kernel::new("add_days", |call| call.map::<Date32Type>(|row| match row.get::<Date32Type>(0) {
        infinite @ (i32::MIN | i32::MAX) => Ok(infinite),
        days => checked_date(days.checked_add(row.integer(1))),
    }));
    DAYS_BETWEEN = Kernel::new("days_between", |call| call.binary::<Date32Type, Date32Type, Int32Type>(
        |later, earlier| (!is_infinite(midnight(later)) && !is_infinite(midnight(earlier))).then(|| later.wrapping_sub(earlier)),
        |_, _| SqlState::DATETIME_FIELD_OVERFLOW.error("cannot subtract infinite dates"),
    ));
    ADD_INTERVAL = Kernel::new("add_interval", |call| {
        call.map::<TimestampMicrosecondType>(|row| add_interval(timestamp(row, 0), interval(row, 1)))
    });
    TIME_BETWEEN = Kernel::new("time_between", |call| intervals(call, |row| time_between(timestamp(row, 0), timestamp(row, 1))));
    ADD_INTERVALS = Kernel::new("add_intervals", |call| intervals(call, |row| add_intervals(interval(row, 0), interval(row, 1))));
    NEGATE_INTERVAL = Kernel::new("negate_interval", |call| intervals(call, |row| {
        let Interval { months, days, micros } = interval(row, 0);
        checked_interval(months.checked_neg(), days.checked_neg(), micros.checked_neg())
    }));
    MULTIPLY_INTERVAL = Kernel::new("multiply_interval", |call| {
        intervals(call, |row| scale(interval(row, 0), |part| part * row.get::<Float64Type>(1)))
    });
    DIVIDE_INTERVAL = Kernel::new("divide_interval", |call| intervals(call, |row| match row.get::<Float64Type>(1) {
        0.0 => Err(division_by_zero()),
        divisor => scale(interval(row, 0), |part| part / divisor),
    }));
    /// The microseconds by which intervals compare.
    INTERVAL_SPAN = Kernel::new("interval_span", |call| call.map::<Decimal128Type>(|row| Ok(interval(row, 0).span_micros())));
    /// The months, days or microseconds, as the second argument is 0, 1 or 2.
    INTERVAL_PART = Kernel::new("interval_part", |call| call.map::<Int64Type>(|row| {
        let Interval { months, days, micros } = interval(row, 0);
        Ok([months.into(), days.into(), micros][row.integer(1) as usize])
    }));
    INTERVAL_OF_PARTS = Kernel::new("interval_of_parts", |call| intervals(call, |row| {
        let part = |arg| row.get::<Decimal128Type>(arg);
        checked_interval(part(0).try_into().ok(), part(1).try_into().ok(), part(2).try_into().ok())
    }));
    MAKE_DATE = Kernel::new("date_of_parts", |call| call.map::<Date32Type>(|row| make_date(row.integer(0), row.integer(1), row.integer(2))));
    /// The field's name comes second, and for a `timestamptz` its zone's offset third. Most fields of an infinite timestamp are NULL.
    EXTRACT = Kernel::new("extract", fields::extract).with_nulls(Nulls::AlsoForSomeValues);
    TRUNCATE = Kernel::new("truncate_time", fields::truncate);
}

fn timestamp(row: Row, arg: usize) -> i64 {
    row.get::<TimestampMicrosecondType>(arg)
}

fn interval(row: Row, arg: usize) -> Interval {
    row.get::<IntervalMonthDayNanoType>(arg).into()
}

fn intervals(call: &Call, f: impl Fn(Row) -> Result<Interval>) -> Result<ArrayRef> {
    call.map::<IntervalMonthDayNanoType>(|row| f(row).map(Into::into))
}

pub(super) fn add_intervals(a: Interval, b: Interval) -> Result<Interval> {
    checked_interval(
        a.months.checked_add(b.months),
        a.days.checked_add(b.days),
        a.micros.checked_add(b.micros),
    )
}

pub(super) fn checked_interval(
    months: Option<i32>,
    days: Option<i32>,
    micros: Option<i64>,
) -> Result<Interval> {
    months
        .zip(days)
        .zip(micros)
        .map(|((months, days), micros)| Interval {
            months,
            days,
            micros,
        })
        .ok_or_else(out_of_range)
}

/// Adds months first, keeping to the end of a shorter month, then days, then time.
pub fn add_interval(micros: i64, interval: Interval) -> Result<i64> {
    if is_infinite(micros) {
        return Ok(micros);
    }
    let (days, time) = split(micros);
    let months = Months::new(interval.months.unsigned_abs());
    let days = match interval.months {
        0 => Some(days),
        1.. => calendar(days)
            .checked_add_months(months)
            .map(|date| date.to_epoch_days()),
        _ => calendar(days)
            .checked_sub_months(months)
            .map(|date| date.to_epoch_days()),
    };
    let start =
        days.and_then(|days| (i64::from(days) + i64::from(interval.days)).checked_mul(DAY_MICROS));
    checked_timestamp(start.and_then(|start| start.checked_add(time)?.checked_add(interval.micros)))
}

pub(super) fn time_between(later: i64, earlier: i64) -> Result<Interval> {
    if is_infinite(later) || is_infinite(earlier) {
        bail!(
            DATETIME_FIELD_OVERFLOW,
            "cannot subtract infinite timestamps"
        );
    }
    let micros = later.checked_sub(earlier).ok_or_else(out_of_range)?;
    Ok(Interval {
        months: 0,
        days: (micros / DAY_MICROS) as i32,
        micros: micros % DAY_MICROS,
    })
}

/// A fraction of a month spills into days, and one of a day into time.
pub(super) fn scale(interval: Interval, by: impl Fn(f64) -> f64) -> Result<Interval> {
    const DAY_SECONDS: f64 = (DAY_MICROS / SECOND_MICROS) as f64;
    let to_micros = |value: f64| (value * 1e6).round_ties_even() / 1e6;
    let (months, days) = (by(interval.months.into()), by(interval.days.into()));
    let spilled_days = to_micros(months.fract() * f64::from(MONTH_DAYS));
    let spilled_seconds = to_micros((days.fract() + spilled_days.fract()) * DAY_SECONDS);
    let days = days.trunc() + spilled_days.trunc() + (spilled_seconds / DAY_SECONDS).trunc();
    let micros =
        (by(interval.micros as f64) + spilled_seconds % DAY_SECONDS * 1e6).round_ties_even();
    let whole = |value: f64| value.is_finite().then_some(value as i128);
    let narrow = |value: f64| whole(value)?.try_into().ok();
    checked_interval(
        narrow(months),
        narrow(days),
        whole(micros).and_then(|micros| micros.try_into().ok()),
    )
}

pub(super) fn make_date(year: i32, month: i32, day: i32) -> Result<i32> {
    let invalid = || -> Error {
        SqlState::DATETIME_FIELD_OVERFLOW.error(format!(
            "date field value out of range: {year}-{month:02}-{day:02}"
        ))
    };
    let date = NaiveDate::from_ymd_opt(
        year + i32::from(year < 0),
        month.cast_unsigned(),
        day.cast_unsigned(),
    );
    checked_date(Some(
        date.filter(|_| year != 0)
            .ok_or_else(invalid)?
            .to_epoch_days(),
    ))
}
