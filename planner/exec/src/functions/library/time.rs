use std::time::Duration;

use chrono::Datelike;
use covey_sql::error::{Result, SqlState, bail};
use covey_sql::types::datetime::{
    HOUR_MICROS, MINUTE_MICROS, SECOND_MICROS, Zone, ZoneRules, calendar, checked_timestamp,
    is_infinite, midnight, now_micros, split,
};
use covey_sql::types::interval::{MONTH_DAYS, Unit};
use covey_sql::types::{SqlType, Style, datetime, interval};
use covey_storage::values::{DAY_MICROS, Interval};

use super::argument::{Date, Moment, Time, Timestamp};
use super::{Builtin, builtins};
use crate::functions::datetime::{
    Field, add_interval, checked_interval, make_date, start_of, time_between,
};

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        ":to_local"(at: Moment, style: &Style) -> Timestamp { Timestamp(style.zone.to_local(at.0)?) }
        ":to_utc"(at: Timestamp, style: &Style) -> Moment { Moment(style.zone.to_utc(at.0)?) }
        ":utc_offset"(at: Moment, style: &Style) -> i32 { style.zone.offset_at(at.0) }
        ":time_of_day"(at: Timestamp) -> Option<Time> { (!is_infinite(at.0)).then(|| Time(split(at.0).1)) }
        ":time_of_interval"(span: Interval) -> Time { Time(span.micros.rem_euclid(DAY_MICROS)) }
        ":interval_of_time"(time: Time) -> Interval { of_micros(time.0) }
        ":fit_time"(time: Time, target: SqlType) -> Time { Time(datetime::fit(time.0, target)) }
        ":fit_timestamp"(at: Timestamp, target: SqlType) -> Timestamp { Timestamp(datetime::fit(at.0, target)) }
        ":fit_interval"(span: Interval, target: SqlType) -> Interval { interval::fit(span, target) }

        "timezone"(zone: &str, at: Moment, rules: ZoneRules) -> Timestamp { Timestamp(Zone::written(zone, rules)?.to_local(at.0)?) }
        "timezone"(zone: &str, at: Timestamp, rules: ZoneRules) -> Moment { Moment(Zone::written(zone, rules)?.to_utc(at.0)?) }
        "timezone"(offset: Interval, at: Moment) -> Timestamp { Timestamp(zone_of(offset)?.to_local(at.0)?) }
        "timezone"(offset: Interval, at: Timestamp) -> Moment { Moment(zone_of(offset)?.to_utc(at.0)?) }
        "+"(at: Moment, span: Interval, style: &Style) -> Moment { Moment(add_in_zone(at.0, span, style.zone)?) }
        "+"(span: Interval, at: Moment, style: &Style) -> Moment { Moment(add_in_zone(at.0, span, style.zone)?) }
        "-"(at: Moment, span: Interval, style: &Style) -> Moment {
            let back = checked_interval(span.months.checked_neg(), span.days.checked_neg(), span.micros.checked_neg())?;
            Moment(add_in_zone(at.0, back, style.zone)?)
        }
        "-"(later: Moment, earlier: Moment) -> Interval { time_between(later.0, earlier.0)? }
        "+"(day: Date, time: Time) -> Timestamp { Timestamp(add_interval(midnight(day.0), of_micros(time.0))?) }
        "+"(time: Time, day: Date) -> Timestamp { Timestamp(add_interval(midnight(day.0), of_micros(time.0))?) }
        "+"(time: Time, span: Interval) -> Time { Time((time.0 + span.micros % DAY_MICROS).rem_euclid(DAY_MICROS)) }
        "+"(span: Interval, time: Time) -> Time { Time((time.0 + span.micros % DAY_MICROS).rem_euclid(DAY_MICROS)) }
        "-"(time: Time, span: Interval) -> Time { Time((time.0 - span.micros % DAY_MICROS).rem_euclid(DAY_MICROS)) }
        "-"(later: Time, earlier: Time) -> Interval { of_micros(later.0 - earlier.0) }

        "date_trunc"(unit: &str, at: Moment, style: &Style) -> Moment { Moment(truncate(unit, at.0, style.zone)?) }
        "date_trunc"(unit: &str, at: Moment, zone: &str, rules: ZoneRules) -> Moment { Moment(truncate(unit, at.0, Zone::written(zone, rules)?)?) }
        "date_bin"(stride: Interval, at: Timestamp, origin: Timestamp) -> Timestamp { Timestamp(bin(stride, at.0, origin.0)?) }
        "date_bin"(stride: Interval, at: Moment, origin: Moment) -> Moment { Moment(bin(stride, at.0, origin.0)?) }
        "age"(later: Timestamp, earlier: Timestamp) -> Interval { age(later.0, earlier.0)? }
        "age"(later: Moment, earlier: Moment, style: &Style) -> Interval { age(style.zone.to_local(later.0)?, style.zone.to_local(earlier.0)?)? }
        "age"(at: Timestamp, style: &Style) -> Interval { age(today(style)?, at.0)? }
        "age"(at: Moment, style: &Style) -> Interval { age(today(style)?, style.zone.to_local(at.0)?)? }
        "isfinite"(day: Date) -> bool { !is_infinite(midnight(day.0)) }
        "isfinite"(at: Timestamp) -> bool { !is_infinite(at.0) }
        "isfinite"(at: Moment) -> bool { !is_infinite(at.0) }
        "isfinite"(_span: Interval) -> bool { true }
        "justify_days"(span: Interval) -> Interval {
            let days = i64::from(span.months) * i64::from(MONTH_DAYS) + i64::from(span.days);
            checked_interval((days / 30).try_into().ok(), Some((days % 30) as i32), Some(span.micros))?
        }
        "justify_hours"(span: Interval) -> Interval {
            let (micros, day) = (Interval { months: 0, ..span }.span_micros(), i128::from(DAY_MICROS));
            checked_interval(Some(span.months), (micros / day).try_into().ok(), Some((micros % day) as i64))?
        }
        "justify_interval"(span: Interval) -> Interval {
            let (days, micros) = (span.span_micros() / i128::from(DAY_MICROS), span.span_micros() % i128::from(DAY_MICROS));
            checked_interval((days / 30).try_into().ok(), Some((days % 30) as i32), Some(micros as i64))?
        }

        "make_time"(hour: i32, minute: i32, second: f64) -> Time { Time(make_time(hour, minute, second)?) }
        "make_timestamp"(year: i32, month: i32, day: i32, hour: i32, minute: i32, second: f64) -> Timestamp {
            Timestamp(make_local([year, month, day, hour, minute], second)?)
        }
        "make_timestamptz"(year: i32, month: i32, day: i32, hour: i32, minute: i32, second: f64, style: &Style) -> Moment {
            Moment(style.zone.to_utc(make_local([year, month, day, hour, minute], second)?)?)
        }
        "make_timestamptz"(year: i32, month: i32, day: i32, hour: i32, minute: i32, second: f64, zone: &str, rules: ZoneRules) -> Moment {
            let zone = Zone::offset_or_written(zone, rules)?;
            Moment(zone.to_utc(make_local([year, month, day, hour, minute], second)?)?)
        }
        "make_interval"(years: i32, months: i32, weeks: i32, days: i32, hours: i32, minutes: i32, seconds: f64) -> Interval {
            let total = |large: i32, size: i64, small: i32| (i64::from(large) * size + i64::from(small)).try_into().ok();
            let micros = (i128::from(hours) * 60 + i128::from(minutes)) * i128::from(MINUTE_MICROS);
            let micros = micros_of(seconds).and_then(|seconds| (micros + i128::from(seconds)).try_into().ok());
            checked_interval(total(years, 12, months), total(weeks, 7, days), micros)?
        }
        "to_timestamp"(seconds: f64) -> Moment {
            Moment(if seconds.is_infinite() { seconds as i64 } else { checked_timestamp(micros_of(seconds))? })
        }
        "clock_timestamp"() -> Moment { Moment(now_micros()) }
    }
}

fn of_micros(micros: i64) -> Interval {
    Interval {
        micros,
        ..Interval::default()
    }
}

fn micros_of(seconds: f64) -> Option<i64> {
    let size = Duration::try_from_secs_f64(seconds.abs()).ok()?;
    i64::try_from((size.as_nanos() + 500) / 1000)
        .ok()
        .map(|micros| if seconds < 0.0 { -micros } else { micros })
}

fn today(style: &Style) -> Result<i64> {
    Ok(midnight(split(style.zone.to_local(style.now_micros)?).0))
}

fn zone_of(offset: Interval) -> Result<Zone> {
    match (
        offset.months,
        offset.days,
        i32::try_from(offset.micros / SECOND_MICROS),
    ) {
        (0, 0, Ok(seconds)) => Ok(Zone::Fixed(seconds)),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "interval time zone must not include months or days"
        ),
    }
}

/// Months and days are counted on the zone's clocks, and the rest in real time.
pub fn add_in_zone(mut micros: i64, span: Interval, zone: Zone) -> Result<i64> {
    let steps = [
        Interval {
            days: 0,
            micros: 0,
            ..span
        },
        Interval {
            months: 0,
            micros: 0,
            ..span
        },
    ];
    for step in steps
        .into_iter()
        .filter(|step| *step != Interval::default())
    {
        micros = zone.to_utc(add_interval(zone.to_local(micros)?, step)?)?;
    }
    add_interval(micros, of_micros(span.micros))
}

fn truncate(unit: &str, micros: i64, zone: Zone) -> Result<i64> {
    let Some(Field::Unit(known)) = Field::named(unit) else {
        bail!(
            INVALID_PARAMETER_VALUE,
            "unit \"{unit}\" not recognized for type timestamp with time zone"
        );
    };
    if is_infinite(micros) {
        return Ok(micros);
    }
    let start = checked_timestamp(start_of(zone.to_local(micros)?, known))?;
    if known < Unit::Day {
        Zone::Fixed(zone.offset_at(micros))
    } else {
        zone
    }
    .to_utc(start)
}

fn bin(stride: Interval, micros: i64, origin: i64) -> Result<i64> {
    match stride.span_micros() {
        _ if is_infinite(micros) => Ok(micros),
        _ if stride.months != 0 => {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "timestamps cannot be binned into intervals containing months or years"
            )
        }
        _ if is_infinite(origin) => bail!(DATETIME_FIELD_OVERFLOW, "origin out of range"),
        ..=0 => bail!(DATETIME_FIELD_OVERFLOW, "stride must be greater than zero"),
        size => checked_timestamp(
            (i128::from(micros) - (i128::from(micros) - i128::from(origin)).rem_euclid(size))
                .try_into()
                .ok(),
        ),
    }
}

/// Subtracts field by field. Days are borrowed from the month of the earlier one.
fn age(later: i64, earlier: i64) -> Result<Interval> {
    if later < earlier {
        return age(earlier, later).map(|span| Interval {
            months: -span.months,
            days: -span.days,
            micros: -span.micros,
        });
    } else if is_infinite(later) || is_infinite(earlier) {
        bail!(DATETIME_FIELD_OVERFLOW, "timestamp out of range");
    }
    let ([to, from], micros) = (
        [later, earlier].map(|at| calendar(split(at).0)),
        split(later).1 - split(earlier).1,
    );
    let days = to.day() as i32 - from.day() as i32 - i32::from(micros < 0);
    let months = (to.year() - from.year()) * 12 + to.month() as i32
        - from.month() as i32
        - i32::from(days < 0);
    Ok(Interval {
        months,
        days: days
            + if days < 0 {
                from.num_days_in_month().into()
            } else {
                0
            },
        micros: micros.rem_euclid(DAY_MICROS),
    })
}

fn make_time(hour: i32, minute: i32, second: f64) -> Result<i64> {
    let micros = micros_of(second).filter(|micros| {
        (0..=MINUTE_MICROS).contains(micros)
            && (0..60).contains(&minute)
            && (0..=24).contains(&hour)
    });
    let time = micros
        .map(|micros| i64::from(hour) * HOUR_MICROS + i64::from(minute) * MINUTE_MICROS + micros);
    let out_of_range = || {
        SqlState::DATETIME_FIELD_OVERFLOW.error(format!(
            "time field value out of range: {hour}:{minute:02}:{second:02}"
        ))
    };
    time.filter(|&time| time <= DAY_MICROS)
        .ok_or_else(out_of_range)
}

fn make_local([year, month, day, hour, minute]: [i32; 5], second: f64) -> Result<i64> {
    checked_timestamp(Some(
        midnight(make_date(year, month, day)?) + make_time(hour, minute, second)?,
    ))
}
