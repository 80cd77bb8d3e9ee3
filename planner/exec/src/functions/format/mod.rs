//! `to_char`, and the functions that read what it writes.

mod number_template;
mod read_number;
mod read_time;
mod template;
mod time_fields;
mod write_number;
mod write_time;

use covey_sql::error::Result;
use covey_sql::types::datetime::{checked_timestamp, fit, is_infinite, midnight};
use covey_sql::types::{SqlType, Style};
use covey_storage::values::{Decimal, Interval};

use write_number::{write_float, write_numeric};
use write_time::Parts;

use super::declaration::Function;
use super::declaration::values::{Date, Timestamp, TimestampTz};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("to_char", &write_timestamp),
    &Function::row("to_char", &write_timestamptz),
    &Function::row("to_char", &write_interval),
    &Function::row("to_char", &|value: i32, template: &str| {
        write_numeric(i64::from(value).into(), template)
    }),
    &Function::row("to_char", &|value: i64, template: &str| {
        write_numeric(value.into(), template)
    }),
    &Function::row("to_char", &write_numeric),
    &Function::row("to_char", &|value: f32, template: &str| {
        write_float(value.into(), f32::DIGITS, template)
    }),
    &Function::row("to_char", &|value: f64, template: &str| {
        write_float(value, f64::DIGITS, template)
    }),
    &Function::row("to_number", &to_number),
    &Function::row("to_date", &to_date),
    &Function::row("to_timestamp", &to_timestamp),
];

fn write_timestamp(Timestamp(at): Timestamp, template: &str) -> Result<Option<String>> {
    if is_infinite(at) || template.is_empty() {
        return Ok(None);
    }
    Parts::of_timestamp(at).write(template).map(Some)
}

fn write_timestamptz(
    TimestampTz(at): TimestampTz,
    template: &str,
    style: &Style,
) -> Result<Option<String>> {
    if is_infinite(at) || template.is_empty() {
        return Ok(None);
    }
    let parts = Parts::of_timestamptz(at, style.zone)?;
    parts.write(template).map(Some)
}

fn write_interval(interval: Interval, template: &str) -> Result<Option<String>> {
    if template.is_empty() {
        return Ok(None);
    }
    Parts::of_interval(interval).write(template).map(Some)
}

fn to_number(text: &str, template: &str) -> Result<Option<Decimal>> {
    if template.is_empty() {
        return Ok(None);
    }
    read_number::read(text, template).map(Some)
}

fn to_date(text: &str, template: &str) -> Result<Date> {
    let fields = read_time::read(text, template)?;
    Ok(Date(fields.clock_time(text)?.days))
}

fn to_timestamp(text: &str, template: &str, style: &Style) -> Result<TimestampTz> {
    let fields = read_time::read(text, template)?;
    let local = fields.clock_time(text)?;
    let zone = local.zone.unwrap_or(style.zone);
    let at = zone.to_utc(midnight(local.days) + local.micros)?;
    let rounded = fit(at, SqlType::TimestampTz(fields.places));
    checked_timestamp(Some(rounded)).map(TimestampTz)
}
