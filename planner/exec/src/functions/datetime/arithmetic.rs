//! Sums and differences of dates, times and timestamps.

use arrow::array::ArrayRef;
use arrow::datatypes::{Date32Type, Int32Type, TimestampMicrosecondType};
use chrono::{Datelike, Months};
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::datetime::{
    Zone, ZoneOffsets, calendar, checked_date, checked_timestamp, is_infinite, midnight, split,
};
use covey_sql::types::interval::out_of_range;
use covey_sql::types::{INTERVAL, SqlType, Style, TIMESTAMP, TIMESTAMPTZ};
use covey_storage::values::{DAY_MICROS, Interval};

use super::interval::{negate, of_micros};
use super::{interval_at, map_to_intervals, session_zone, timestamp_at};
use crate::functions::declaration::values::{Date, Time, Timestamp, TimestampTz};
use crate::functions::declaration::{Batch, Function, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &ADD_DAYS,
    &Function::batch(
        "-",
        &[signature(&[SqlType::Date, SqlType::Date], SqlType::Integer)],
        days_between,
    ),
    &ADD_INTERVAL,
    &Function::batch(
        "-",
        &[signature(&[TIMESTAMP, TIMESTAMP], INTERVAL)],
        subtract_timestamps,
    ),
    &Function::checked_batch(
        "+",
        &[signature(&[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ)],
        timestamptz_plus_interval,
    )
    .reads_style(),
    &Function::checked_batch(
        "+",
        &[signature(&[INTERVAL, TIMESTAMPTZ], TIMESTAMPTZ)],
        interval_plus_timestamptz,
    )
    .reads_style(),
    &Function::checked_batch(
        "-",
        &[signature(&[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ)],
        timestamptz_minus_interval,
    )
    .reads_style(),
    &Function::row("-", &timestamptz_minus_timestamptz),
    &Function::row("+", &date_plus_time),
    &Function::row("+", &|time: Time, date: Date| date_plus_time(date, time)),
    &Function::row("+", &time_plus_interval),
    &Function::row("+", &|interval: Interval, time: Time| {
        time_plus_interval(time, interval)
    }),
    &Function::row("-", &time_minus_interval),
    &Function::row("-", &|Time(later), Time(earlier)| {
        of_micros(later - earlier)
    }),
    &Function::row("age", &|Timestamp(later), Timestamp(earlier)| {
        age(later, earlier)
    }),
    &Function::row("age", &age_in_zone),
    &Function::row("age", &age_today),
    &Function::row("age", &age_today_in_zone),
    &Function::row("isfinite", &|Date(days)| !is_infinite(midnight(days))),
    &Function::row("isfinite", &|Timestamp(at)| !is_infinite(at)),
    &Function::row("isfinite", &|TimestampTz(at)| !is_infinite(at)),
    &Function::row("isfinite", &|_: Interval| true),
];

pub static ADD_DAYS: Function = Function::batch(
    "+",
    &[signature(&[SqlType::Date, SqlType::Integer], SqlType::Date)],
    add_days,
);

pub static ADD_INTERVAL: Function = Function::batch(
    "+",
    &[signature(&[TIMESTAMP, INTERVAL], TIMESTAMP)],
    add_intervals,
);

fn add_days(batch: &Batch) -> Result<ArrayRef> {
    batch.map::<Date32Type>(|row| match row.get::<Date32Type>(0) {
        infinite @ (i32::MIN | i32::MAX) => Ok(infinite),
        days => checked_date(days.checked_add(row.integer(1))),
    })
}

fn days_between(batch: &Batch) -> Result<ArrayRef> {
    let is_finite = |days| !is_infinite(midnight(days));
    batch.binary::<Date32Type, Date32Type, Int32Type>(
        |later, earlier| {
            (is_finite(later) && is_finite(earlier)).then(|| later.wrapping_sub(earlier))
        },
        |_, _| SqlState::DATETIME_FIELD_OVERFLOW.error("cannot subtract infinite dates"),
    )
}

fn add_intervals(batch: &Batch) -> Result<ArrayRef> {
    batch.map::<TimestampMicrosecondType>(|row| {
        add_interval(timestamp_at(row, 0), interval_at(row, 1))
    })
}

fn subtract_timestamps(batch: &Batch) -> Result<ArrayRef> {
    map_to_intervals(batch, |row| {
        time_between(timestamp_at(row, 0), timestamp_at(row, 1))
    })
}

/// Adds months first, keeping to the end of a shorter month, then days, then time.
fn add_interval(micros: i64, interval: Interval) -> Result<i64> {
    if is_infinite(micros) {
        return Ok(micros);
    }
    checked_timestamp(add_to_finite(micros, interval))
}

fn add_to_finite(micros: i64, interval: Interval) -> Option<i64> {
    let (days, time) = split(micros);
    let days = i64::from(add_months(days, interval.months)?) + i64::from(interval.days);
    days.checked_mul(DAY_MICROS)?
        .checked_add(time)?
        .checked_add(interval.micros)
}

fn add_months(days: i32, months: i32) -> Option<i32> {
    let distance = Months::new(months.unsigned_abs());
    let date = match months {
        0 => return Some(days),
        1.. => calendar(days).checked_add_months(distance)?,
        _ => calendar(days).checked_sub_months(distance)?,
    };
    Some(date.to_epoch_days())
}

/// Adds an interval to a `timestamptz`. Months and days are counted on the zone's clocks, and the
/// rest in real time.
pub fn add_in_zone(micros: i64, interval: Interval, zone: Zone) -> Result<i64> {
    add_on_clocks(micros, interval, &ZoneOffsets::new(zone, 1))
}

fn add_on_clocks(mut micros: i64, interval: Interval, zone: &ZoneOffsets) -> Result<i64> {
    let months = Interval {
        months: interval.months,
        ..Interval::default()
    };
    let days = Interval {
        days: interval.days,
        ..Interval::default()
    };
    for step in [months, days] {
        if step != Interval::default() {
            micros = zone.to_utc(add_interval(zone.to_local(micros)?, step)?)?;
        }
    }
    add_interval(micros, of_micros(interval.micros))
}

fn time_between(later: i64, earlier: i64) -> Result<Interval> {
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

fn timestamptz_plus_interval(batch: &Batch) -> Result<ArrayRef> {
    let zone = session_zone(batch);
    batch.map::<TimestampMicrosecondType>(|row| {
        add_on_clocks(timestamp_at(row, 0), interval_at(row, 1), &zone)
    })
}

fn interval_plus_timestamptz(batch: &Batch) -> Result<ArrayRef> {
    let zone = session_zone(batch);
    batch.map::<TimestampMicrosecondType>(|row| {
        add_on_clocks(timestamp_at(row, 1), interval_at(row, 0), &zone)
    })
}

fn timestamptz_minus_interval(batch: &Batch) -> Result<ArrayRef> {
    let zone = session_zone(batch);
    batch.map::<TimestampMicrosecondType>(|row| {
        add_on_clocks(timestamp_at(row, 0), negate(interval_at(row, 1))?, &zone)
    })
}

fn timestamptz_minus_timestamptz(
    TimestampTz(later): TimestampTz,
    TimestampTz(earlier): TimestampTz,
) -> Result<Interval> {
    time_between(later, earlier)
}

fn date_plus_time(Date(days): Date, Time(micros): Time) -> Result<Timestamp> {
    add_interval(midnight(days), of_micros(micros)).map(Timestamp)
}

fn time_plus_interval(Time(micros): Time, interval: Interval) -> Time {
    Time((micros + interval.micros % DAY_MICROS).rem_euclid(DAY_MICROS))
}

fn time_minus_interval(Time(micros): Time, interval: Interval) -> Time {
    Time((micros - interval.micros % DAY_MICROS).rem_euclid(DAY_MICROS))
}

/// Subtracts field by field. Days are borrowed from the month of the earlier timestamp.
fn age(later: i64, earlier: i64) -> Result<Interval> {
    if later < earlier {
        return negate(age(earlier, later)?);
    }
    if is_infinite(later) || is_infinite(earlier) {
        bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range");
    }
    let (later_days, later_time) = split(later);
    let (earlier_days, earlier_time) = split(earlier);
    let to = calendar(later_days);
    let from = calendar(earlier_days);
    let mut age = Interval {
        months: (to.year() - from.year()) * 12 + to.month() as i32 - from.month() as i32,
        days: to.day() as i32 - from.day() as i32,
        micros: later_time - earlier_time,
    };
    if age.micros < 0 {
        age.micros += DAY_MICROS;
        age.days -= 1;
    }
    if age.days < 0 {
        age.days += i32::from(from.num_days_in_month());
        age.months -= 1;
    }
    Ok(age)
}

fn age_in_zone(
    TimestampTz(later): TimestampTz,
    TimestampTz(earlier): TimestampTz,
    style: &Style,
) -> Result<Interval> {
    age(style.zone.to_local(later)?, style.zone.to_local(earlier)?)
}

fn age_today(Timestamp(at): Timestamp, style: &Style) -> Result<Interval> {
    let (today, _) = split(style.zone.to_local(style.now_micros)?);
    age(midnight(today), at)
}

fn age_today_in_zone(TimestampTz(at): TimestampTz, style: &Style) -> Result<Interval> {
    age_today(Timestamp(style.zone.to_local(at)?), style)
}
