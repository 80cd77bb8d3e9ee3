//! `date_trunc` and `date_bin`, which give the start of the period in which a value lies.

use arrow::array::ArrayRef;
use arrow::datatypes::TimestampMicrosecondType;
use chrono::{Datelike, NaiveDate};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::Text;
use covey_sql::types::datetime::{
    Zone, ZoneOffsets, calendar, checked_timestamp, is_infinite, midnight, split,
};
use covey_sql::types::interval::{self, Length, Unit};
use covey_sql::types::{INTERVAL, TIMESTAMP, TIMESTAMPTZ};
use covey_storage::values::Interval;

use super::extract::{Field, FieldReader};
use super::{interval_at, map_in_named_zone, map_to_intervals, session_zone, timestamp_at};
use crate::functions::declaration::values::{Timestamp, TimestampTz};
use crate::functions::declaration::{Batch, Function, Prepared, signature};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::batch(
        "date_trunc",
        &[signature(&[Text, TIMESTAMP], TIMESTAMP)],
        truncate_timestamps,
    ),
    &Function::batch(
        "date_trunc",
        &[signature(&[Text, INTERVAL], INTERVAL)],
        truncate_intervals,
    ),
    &Function::checked_batch(
        "date_trunc",
        &[signature(&[Text, TIMESTAMPTZ], TIMESTAMPTZ)],
        truncate_in_session_zone,
    )
    .reads_style(),
    &Function::checked_batch(
        "date_trunc",
        &[signature(&[Text, TIMESTAMPTZ, Text], TIMESTAMPTZ)],
        truncate_in_named_zone,
    )
    .reads_zone_rules(),
    &Function::row("date_bin", &bin_timestamp),
    &Function::row("date_bin", &bin_timestamptz),
];

fn truncate_timestamps(batch: &Batch) -> Result<ArrayRef> {
    let reader = FieldReader::new(batch);
    batch.map::<TimestampMicrosecondType>(|row| {
        let Field::Unit(unit) = reader.field(row)? else {
            return Err(reader.unsupported(row));
        };
        match timestamp_at(row, 1) {
            micros if is_infinite(micros) => Ok(micros),
            micros => checked_timestamp(start_of(micros, unit)),
        }
    })
}

fn truncate_intervals(batch: &Batch) -> Result<ArrayRef> {
    let reader = FieldReader::new(batch);
    map_to_intervals(batch, |row| match reader.field(row)? {
        Field::Unit(unit) if unit != Unit::Week => {
            Ok(interval::truncate(interval_at(row, 1), unit))
        }
        _ => Err(reader.unsupported(row)),
    })
}

fn truncate_in_session_zone(batch: &Batch) -> Result<ArrayRef> {
    let zone = session_zone(batch);
    let mut units = Prepared::<Unit>::default();
    batch.map::<TimestampMicrosecondType>(|row| {
        let unit = *units.get(row.text(0), unit_named)?;
        truncate_in_zone(unit, timestamp_at(row, 1), &zone)
    })
}

fn truncate_in_named_zone(batch: &Batch) -> Result<ArrayRef> {
    let mut units = Prepared::<Unit>::default();
    map_in_named_zone(batch, 2, |row, zone| {
        let unit = *units.get(row.text(0), unit_named)?;
        truncate_in_zone(unit, timestamp_at(row, 1), zone)
    })
}

fn unit_named(name: &str) -> Result<Unit> {
    let Some(Field::Unit(unit)) = Field::named(name) else {
        bail!(
            INVALID_PARAMETER_VALUE,
            "unit \"{name}\" not recognized for type timestamp with time zone"
        );
    };
    Ok(unit)
}

fn truncate_in_zone(unit: Unit, at: i64, zone: &ZoneOffsets) -> Result<i64> {
    if is_infinite(at) {
        return Ok(at);
    }
    let local_start = checked_timestamp(start_of(zone.to_local(at)?, unit))?;
    // An hour that the clocks repeat has two starts, and the offset says which is meant.
    if unit < Unit::Day {
        Zone::Fixed(zone.offset_at(at)).to_utc(local_start)
    } else {
        zone.to_utc(local_start)
    }
}

fn start_of(micros: i64, unit: Unit) -> Option<i64> {
    let (days, _) = split(micros);
    match unit.length() {
        Length::Micros(length) => Some(micros - micros.rem_euclid(length)),
        Length::Days(1) => Some(midnight(days)),
        Length::Days(length) => {
            let days_from_monday = calendar(days)
                .weekday()
                .num_days_from_monday()
                .cast_signed();
            Some(midnight(days - days_from_monday % length))
        }
        Length::Months(length) => {
            // Centuries and millennia begin in a year that ends in 1.
            let origin = if unit >= Unit::Century { 12 } else { 0 };
            let date = calendar(days);
            let months = date.year() * 12 + date.month0().cast_signed();
            let months = months - (months - origin).rem_euclid(length);
            let month = months.rem_euclid(12).cast_unsigned() + 1;
            let start = NaiveDate::from_ymd_opt(months.div_euclid(12), month, 1)?;
            Some(midnight(start.to_epoch_days()))
        }
    }
}

fn bin_timestamp(
    stride: Interval,
    Timestamp(at): Timestamp,
    Timestamp(origin): Timestamp,
) -> Result<Timestamp> {
    start_of_bin(stride, at, origin).map(Timestamp)
}

fn bin_timestamptz(
    stride: Interval,
    TimestampTz(at): TimestampTz,
    TimestampTz(origin): TimestampTz,
) -> Result<TimestampTz> {
    start_of_bin(stride, at, origin).map(TimestampTz)
}

fn start_of_bin(stride: Interval, micros: i64, origin: i64) -> Result<i64> {
    if is_infinite(micros) {
        return Ok(micros);
    }
    if stride.months != 0 {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "timestamps cannot be binned into intervals containing months or years"
        );
    }
    if is_infinite(origin) {
        bail!(DATETIME_FIELD_OVERFLOW, "origin out of range");
    }
    let stride_micros = stride.span_micros();
    if stride_micros <= 0 {
        bail!(DATETIME_FIELD_OVERFLOW, "stride must be greater than zero");
    }
    let into_bin = (i128::from(micros) - i128::from(origin)).rem_euclid(stride_micros);
    checked_timestamp((i128::from(micros) - into_bin).try_into().ok())
}
