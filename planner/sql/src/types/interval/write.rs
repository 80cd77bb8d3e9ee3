use std::fmt::{self, Write};

use covey_storage::values::Interval;

use crate::types::datetime::{HOUR_MICROS, MINUTE_MICROS, SECOND_MICROS, write_clock};
use crate::types::style::IntervalFormat;

pub(in crate::types) fn write(
    out: &mut impl Write,
    interval: Interval,
    format: IntervalFormat,
) -> fmt::Result {
    let Interval {
        months,
        days,
        micros,
    } = interval;
    let (months, days) = (i64::from(months), i64::from(days));
    // Seconds are counted in microseconds.
    let parts = [
        months / 12,
        months % 12,
        days,
        micros / HOUR_MICROS,
        micros / MINUTE_MICROS % 60,
        micros % MINUTE_MICROS,
    ];
    match format {
        IntervalFormat::Postgres => write_plain(out, parts, micros),
        IntervalFormat::Verbose => write_verbose(out, parts),
        IntervalFormat::Standard => write_standard(out, parts, micros),
        IntervalFormat::Iso if interval == Interval::default() => out.write_str("PT0S"),
        IntervalFormat::Iso => {
            out.write_char('P')?;
            for (place, (part, letter)) in parts.into_iter().zip("YMDHMS".chars()).enumerate() {
                out.write_str(if place == 3 && micros != 0 { "T" } else { "" })?;
                if part != 0 {
                    write!(out, "{}{letter}", amount(place, part))?;
                }
            }
            Ok(())
        }
    }
}

fn amount(place: usize, part: i64) -> f64 {
    part as f64
        / if place == 5 {
            SECOND_MICROS as f64
        } else {
            1.0
        }
}

fn write_plain(out: &mut impl Write, parts: [i64; 6], micros: i64) -> fmt::Result {
    let (mut gap, mut follows_negative) = ("", false);
    for (amount, unit) in parts
        .into_iter()
        .zip(["year", "mon", "day"])
        .filter(|(amount, _)| *amount != 0)
    {
        let sign = if follows_negative && amount > 0 {
            "+"
        } else {
            ""
        };
        write!(
            out,
            "{gap}{sign}{amount} {unit}{}",
            if amount == 1 { "" } else { "s" }
        )?;
        (gap, follows_negative) = (" ", amount < 0);
    }
    if micros == 0 && !gap.is_empty() {
        return Ok(());
    }
    let sign = match micros < 0 {
        true => "-",
        false if follows_negative => "+",
        false => "",
    };
    write!(out, "{gap}{sign}")?;
    write_clock(out, micros.unsigned_abs())
}

fn write_verbose(out: &mut impl Write, parts: [i64; 6]) -> fmt::Result {
    let Some(sign) = parts.into_iter().find(|&part| part != 0).map(i64::signum) else {
        return out.write_str("@ 0");
    };
    out.write_char('@')?;
    for (place, unit) in ["year", "mon", "day", "hour", "min", "sec"]
        .into_iter()
        .enumerate()
        .filter(|(place, _)| parts[*place] != 0)
    {
        let amount = amount(place, parts[place] * sign);
        write!(
            out,
            " {amount} {unit}{}",
            if amount == 1.0 || place == 5 && amount == -1.0 {
                ""
            } else {
                "s"
            }
        )?;
    }
    out.write_str(if sign < 0 { " ago" } else { "" })
}

fn write_standard(out: &mut impl Write, parts: [i64; 6], micros: i64) -> fmt::Result {
    let ([years, months, days, ..], mut clock) = (parts.map(i64::abs), String::new());
    write_clock(&mut clock, micros.unsigned_abs())?;
    let clock = clock.strip_prefix('0').unwrap_or(&clock);
    let (is_negative, is_positive) = (
        parts.iter().any(|&part| part < 0),
        parts.iter().any(|&part| part > 0),
    );
    let (has_months, has_time, minus) = (
        years + months > 0,
        days > 0 || micros != 0,
        if is_negative { "-" } else { "" },
    );
    if is_negative && is_positive || has_months && has_time {
        let [of_months, of_days, of_time] =
            [parts[0] + parts[1], parts[2], micros].map(|part| if part < 0 { '-' } else { '+' });
        write!(
            out,
            "{of_months}{years}-{months} {of_days}{days} {of_time}{clock}"
        )
    } else if has_months {
        write!(out, "{minus}{years}-{months}")
    } else if days > 0 {
        write!(out, "{minus}{days} {clock}")
    } else if has_time {
        write!(out, "{minus}{clock}")
    } else {
        out.write_char('0')
    }
}
