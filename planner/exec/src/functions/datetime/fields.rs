//! `extract` and `date_trunc`.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type, TimestampMicrosecondType};
use chrono::{Datelike, NaiveDate};
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::datetime::{
    HOUR_MICROS, JULIAN_DAYS, MINUTE_MICROS, SECOND_MICROS, calendar, checked_timestamp,
    is_infinite, midnight, split,
};
use covey_sql::types::interval as intervals_of;
use covey_sql::types::interval::{Length, MONTH_DAYS, Unit};
use covey_sql::types::numeric::{divide_rounding, ten_to};
use covey_storage::values::{DAY_MICROS, Interval};

use super::{interval, intervals, timestamp};
use crate::functions::call::{Call, Row};
use crate::functions::numeric::shape;

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Unit(Unit),
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
    Julian,
    /// The whole offset in seconds, its hours, and its minutes.
    Zone,
    ZoneHour,
    ZoneMinute,
}

impl Field {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "epoch" => Self::Epoch,
            "julian" => Self::Julian,
            "timezone" => Self::Zone,
            "timezone_hour" => Self::ZoneHour,
            "timezone_minute" => Self::ZoneMinute,
            other => Self::Unit(Unit::named(other)?),
        })
    }

    /// The decimal places of its value.
    pub fn scale(self) -> u8 {
        match self {
            Self::Epoch | Self::Unit(Unit::Second) => 6,
            Self::Julian => 12,
            Self::Unit(Unit::Millisecond) => 3,
            _ => 0,
        }
    }
}

fn type_name(call: &Call) -> &'static str {
    match call.args[0].data_type() {
        DataType::Date32 => "date",
        DataType::Interval(_) => "interval",
        DataType::Int64 => "time without time zone",
        _ if call.args.len() > 2 => "timestamp with time zone",
        _ => "timestamp without time zone",
    }
}

fn unsupported(call: &Call, row: Row) -> Error {
    SqlState::FEATURE_NOT_SUPPORTED.error(format!(
        "unit \"{}\" not supported for type {}",
        row.text(1),
        type_name(call)
    ))
}

/// Reads each row's field name, but only once if it is a constant.
fn field_reader(call: &Call) -> impl Fn(Row) -> Result<Field> {
    let constant = (call.args[1].len() == 1)
        .then(|| Field::named(call.first_row().text(1)))
        .flatten();
    move |row| {
        constant
            .or_else(|| Field::named(row.text(1)))
            .ok_or_else(|| {
                SqlState::INVALID_PARAMETER_VALUE.error(format!(
                    "unit \"{}\" not recognized for type {}",
                    row.text(1),
                    type_name(call)
                ))
            })
    }
}

pub(super) fn extract(call: &Call) -> Result<ArrayRef> {
    let (field_of, scale, source) = (
        field_reader(call),
        shape(&call.result).1,
        call.args[0].data_type(),
    );
    call.map_to_option::<Decimal128Type>(|row| {
        let field = field_of(row)?;
        let value = match source {
            DataType::Interval(_) => {
                of_interval(interval(row, 0), field).ok_or_else(|| unsupported(call, row))?
            }
            DataType::Date32 if matches!(field, Field::Unit(unit) if unit < Unit::Day) => {
                return Err(unsupported(call, row));
            }
            DataType::Int64 => match field {
                Field::Epoch
                | Field::Unit(
                    Unit::Microsecond
                    | Unit::Millisecond
                    | Unit::Second
                    | Unit::Minute
                    | Unit::Hour,
                ) => {
                    let micros = row.get::<Int64Type>(0);
                    of_interval(
                        Interval {
                            micros,
                            ..Interval::default()
                        },
                        field,
                    )
                    .unwrap_or(0)
                }
                _ => return Err(unsupported(call, row)),
            },
            _ if matches!(field, Field::Zone | Field::ZoneHour | Field::ZoneMinute)
                && !row.has(2) =>
            {
                return Err(unsupported(call, row));
            }
            _ => {
                let offset = if row.has(2) { row.integer(2).into() } else { 0 };
                let micros = if *source == DataType::Date32 {
                    midnight(row.get::<Date32Type>(0))
                } else {
                    timestamp(row, 0)
                };
                match field {
                    _ if !is_infinite(micros) => of_timestamp(micros, offset, field),
                    Field::Epoch
                    | Field::Julian
                    | Field::IsoYear
                    | Field::Unit(Unit::Year | Unit::Decade | Unit::Century | Unit::Millennium) => {
                        return Err(Error::unsupported("an infinite numeric"));
                    }
                    _ => return Ok(None),
                }
            }
        };
        Ok(Some(match scale.checked_sub(field.scale()) {
            Some(up) => value * ten_to(up),
            None => value / ten_to(field.scale() - scale),
        }))
    })
}

/// In units of the field's last decimal place.
fn of_timestamp(micros: i64, offset: i64, field: Field) -> i128 {
    let (days, time) = split(micros + offset * SECOND_MICROS);
    let date = calendar(days);
    // There is no year 0, nor a century 0.
    let ordinal = |year: i32, length: i32| {
        i64::from(if year > 0 {
            (year + length - 1) / length
        } else {
            -((length - year) / length)
        })
    };
    i128::from(match field {
        Field::Unit(Unit::Microsecond | Unit::Millisecond | Unit::Second) => time % MINUTE_MICROS,
        Field::Unit(Unit::Minute) => time / MINUTE_MICROS % 60,
        Field::Unit(Unit::Hour) => time / HOUR_MICROS,
        Field::Unit(Unit::Day) => date.day().into(),
        Field::Unit(Unit::Week) => date.iso_week().week().into(),
        Field::Unit(Unit::Month) => date.month().into(),
        Field::Unit(Unit::Quarter) => date.month().div_ceil(3).into(),
        Field::Unit(Unit::Year) => ordinal(date.year(), 1),
        Field::Unit(Unit::Decade) => date.year().div_euclid(10).into(),
        Field::Unit(Unit::Century) => ordinal(date.year(), 100),
        Field::Unit(Unit::Millennium) => ordinal(date.year(), 1000),
        Field::DayOfWeek => date.weekday().num_days_from_sunday().into(),
        Field::IsoDayOfWeek => date.weekday().number_from_monday().into(),
        Field::DayOfYear => date.ordinal().into(),
        Field::IsoYear => ordinal(date.iso_week().year(), 1),
        Field::Epoch => micros,
        Field::Zone => offset,
        Field::ZoneHour => offset / 3600,
        Field::ZoneMinute => offset / 60 % 60,
        Field::Julian => {
            let micros = i128::from(days + JULIAN_DAYS) * i128::from(DAY_MICROS) + i128::from(time);
            return divide_rounding(micros * ten_to(field.scale()), DAY_MICROS.into());
        }
    })
}

fn of_interval(
    Interval {
        months,
        days,
        micros,
    }: Interval,
    field: Field,
) -> Option<i128> {
    Some(match field {
        Field::Unit(Unit::Microsecond | Unit::Millisecond | Unit::Second) => {
            (micros % MINUTE_MICROS).into()
        }
        Field::Unit(Unit::Minute) => (micros / MINUTE_MICROS % 60).into(),
        Field::Unit(Unit::Hour) => (micros / HOUR_MICROS).into(),
        Field::Unit(Unit::Day) => days.into(),
        Field::Unit(Unit::Month) => (months % 12).into(),
        Field::Unit(Unit::Quarter) => (months % 12 / 3 + 1).into(),
        Field::Unit(unit) => match unit.length() {
            Length::Months(length) => (months / length).into(),
            _ => return None,
        },
        Field::Epoch => {
            // A year counts as 365¼ days.
            let quarter_days = i128::from(months / 12) * 1461
                + (i128::from(months % 12 * MONTH_DAYS) + i128::from(days)) * 4;
            quarter_days * i128::from(DAY_MICROS / 4) + i128::from(micros)
        }
        _ => return None,
    })
}

pub(super) fn truncate(call: &Call) -> Result<ArrayRef> {
    let field_of = field_reader(call);
    let is_interval = matches!(call.result, DataType::Interval(_));
    let unit_of = |row: Row| match field_of(row)? {
        Field::Unit(unit) if !(is_interval && unit == Unit::Week) => Ok(unit),
        _ => Err(unsupported(call, row)),
    };
    if is_interval {
        return intervals(call, |row| {
            Ok(intervals_of::truncate(interval(row, 0), unit_of(row)?))
        });
    }
    call.map::<TimestampMicrosecondType>(|row| match (timestamp(row, 0), unit_of(row)?) {
        (micros, _) if is_infinite(micros) => Ok(micros),
        (micros, unit) => checked_timestamp(start_of(micros, unit)),
    })
}

pub fn start_of(micros: i64, unit: Unit) -> Option<i64> {
    let days = split(micros).0;
    let date = calendar(days);
    Some(match unit.length() {
        Length::Micros(length) => micros - micros.rem_euclid(length),
        Length::Days(length) => {
            midnight(days - date.weekday().num_days_from_monday().cast_signed() % length)
        }
        Length::Months(length) => {
            // Centuries and millennia begin in a year that ends in 1.
            let origin = if unit >= Unit::Century { 12 } else { 0 };
            let month = date.year() * 12 + date.month0().cast_signed();
            let month = month - (month - origin).rem_euclid(length);
            midnight(
                NaiveDate::from_ymd_opt(
                    month.div_euclid(12),
                    month.rem_euclid(12).cast_unsigned() + 1,
                    1,
                )?
                .to_epoch_days(),
            )
        }
    })
}
