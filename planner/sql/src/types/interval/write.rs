//! Writes intervals in each of PostgreSQL's interval styles.

use std::fmt::{self, Write};

use covey_storage::values::Interval;

use crate::types::datetime::{HOUR_MICROS, MINUTE_MICROS, SECOND_MICROS, write_clock};
use crate::types::style::IntervalFormat;

/// These are the fields that are written. Each has the sign of the part that it comes from.
struct Fields {
    years: i64,
    months: i64,
    days: i64,
    hours: i64,
    minutes: i64,
    seconds: f64,
}

impl From<Interval> for Fields {
    fn from(interval: Interval) -> Self {
        let months = i64::from(interval.months);
        Self {
            years: months / 12,
            months: months % 12,
            days: interval.days.into(),
            hours: interval.micros / HOUR_MICROS,
            minutes: interval.micros / MINUTE_MICROS % 60,
            seconds: (interval.micros % MINUTE_MICROS) as f64 / SECOND_MICROS as f64,
        }
    }
}

/// Gives the signs of an interval's months, days and time.
fn signs(interval: Interval) -> [i64; 3] {
    [
        interval.months.signum().into(),
        interval.days.signum().into(),
        interval.micros.signum(),
    ]
}

fn plural_suffix(is_one: bool) -> &'static str {
    if is_one { "" } else { "s" }
}

pub(in crate::types) fn write(
    out: &mut impl Write,
    interval: Interval,
    format: IntervalFormat,
) -> fmt::Result {
    match format {
        IntervalFormat::Postgres => write_postgres(out, interval),
        IntervalFormat::Verbose => write_verbose(out, interval),
        IntervalFormat::Standard => write_standard(out, interval),
        IntervalFormat::Iso => write_iso(out, interval),
    }
}

/// Writes a form such as `1 year -2 days +03:00:00`.
fn write_postgres(out: &mut impl Write, interval: Interval) -> fmt::Result {
    let fields = Fields::from(interval);
    let date_fields = [
        (fields.years, "year"),
        (fields.months, "mon"),
        (fields.days, "day"),
    ];
    let mut separator = "";
    let mut follows_negative = false;
    for (amount, unit) in date_fields {
        if amount == 0 {
            continue;
        }
        out.write_str(separator)?;
        if follows_negative && amount > 0 {
            out.write_char('+')?;
        }
        write!(out, "{amount} {unit}{}", plural_suffix(amount == 1))?;
        separator = " ";
        follows_negative = amount < 0;
    }
    let has_date = !separator.is_empty();
    if has_date && interval.micros == 0 {
        return Ok(());
    }
    out.write_str(separator)?;
    if interval.micros < 0 {
        out.write_char('-')?;
    } else if follows_negative {
        out.write_char('+')?;
    }
    write_clock(out, interval.micros.unsigned_abs())
}

/// Writes a form such as `@ 1 year -2 days ago`, in which the first field is positive.
fn write_verbose(out: &mut impl Write, interval: Interval) -> fmt::Result {
    let Some(sign) = signs(interval).into_iter().find(|&sign| sign != 0) else {
        return out.write_str("@ 0");
    };
    let fields = Fields::from(interval);
    let whole_fields = [
        (fields.years, "year"),
        (fields.months, "mon"),
        (fields.days, "day"),
        (fields.hours, "hour"),
        (fields.minutes, "min"),
    ];
    out.write_char('@')?;
    for (amount, unit) in whole_fields {
        let amount = amount * sign;
        if amount != 0 {
            write!(out, " {amount} {unit}{}", plural_suffix(amount == 1))?;
        }
    }
    let seconds = fields.seconds * sign as f64;
    if seconds != 0.0 {
        write!(out, " {seconds} sec{}", plural_suffix(seconds.abs() == 1.0))?;
    }
    if sign < 0 {
        out.write_str(" ago")?;
    }
    Ok(())
}

/// Writes `1-2` or `3 4:05:06`, with one sign. An interval that the standard cannot express has all
/// three parts, each with a sign.
fn write_standard(out: &mut impl Write, interval: Interval) -> fmt::Result {
    let fields = Fields::from(interval);
    let years = fields.years.abs();
    let months = fields.months.abs();
    let days = fields.days.abs();
    let mut clock = String::new();
    write_clock(&mut clock, interval.micros.unsigned_abs())?;
    let clock = clock.strip_prefix('0').unwrap_or(&clock);

    let signs = signs(interval);
    let has_negative = signs.contains(&-1);
    let has_mixed_signs = has_negative && signs.contains(&1);
    let has_months = interval.months != 0;
    let has_days_or_time = interval.days != 0 || interval.micros != 0;
    if has_mixed_signs || (has_months && has_days_or_time) {
        let [month_sign, day_sign, time_sign] = signs.map(|sign| if sign < 0 { '-' } else { '+' });
        write!(out, "{month_sign}{years}-{months} ")?;
        return write!(out, "{day_sign}{days} {time_sign}{clock}");
    }
    if has_negative {
        out.write_char('-')?;
    }
    if has_months {
        write!(out, "{years}-{months}")
    } else if days > 0 {
        write!(out, "{days} {clock}")
    } else if has_days_or_time {
        out.write_str(clock)
    } else {
        out.write_char('0')
    }
}

/// Writes a form such as `P1Y2DT3H`.
fn write_iso(out: &mut impl Write, interval: Interval) -> fmt::Result {
    if interval == Interval::default() {
        return out.write_str("PT0S");
    }
    let fields = Fields::from(interval);
    out.write_char('P')?;
    write_iso_field(out, fields.years, 'Y')?;
    write_iso_field(out, fields.months, 'M')?;
    write_iso_field(out, fields.days, 'D')?;
    if interval.micros != 0 {
        out.write_char('T')?;
    }
    write_iso_field(out, fields.hours, 'H')?;
    write_iso_field(out, fields.minutes, 'M')?;
    if fields.seconds != 0.0 {
        write!(out, "{}S", fields.seconds)?;
    }
    Ok(())
}

fn write_iso_field(out: &mut impl Write, amount: i64, designator: char) -> fmt::Result {
    if amount != 0 {
        write!(out, "{amount}{designator}")?;
    }
    Ok(())
}
