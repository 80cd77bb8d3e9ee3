//! `extract`, which gives one field of a date, a time, a timestamp or an interval.

use arrow::array::ArrayRef;
use arrow::datatypes::{Date32Type, Decimal128Type, Int64Type};
use chrono::Datelike;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::SqlType::{self, Date, Text};
use covey_sql::types::datetime::{
    HOUR_MICROS, JULIAN_DAYS, MINUTE_MICROS, SECOND_MICROS, ZoneOffsets, calendar, is_infinite,
    midnight, split,
};
use covey_sql::types::interval::{Length, MONTH_DAYS, Unit};
use covey_sql::types::numeric::arithmetic;
use covey_sql::types::{INTERVAL, NUMERIC, TIME, TIMESTAMP, TIMESTAMPTZ};
use covey_storage::values::{DAY_MICROS, Decimal, Interval, SmallDecimal};

use super::interval::of_micros;
use super::{interval_at, session_zone, timestamp_at};
use crate::functions::declaration::{Batch, Function, NullHandling, Operand, Row, Signature};
use crate::functions::math::numeric;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &extraction(&[
        Signature::numeric(&[Text, Date], result_type),
        Signature::numeric(&[Text, TIMESTAMP], result_type),
        Signature::numeric(&[Text, INTERVAL], result_type),
        Signature::numeric(&[Text, TIME], result_type),
    ]),
    &extraction(&[Signature::numeric(&[Text, TIMESTAMPTZ], result_type)]).reads_style(),
];

const fn extraction(signatures: &'static [Signature]) -> Function {
    // Most fields of an infinite timestamp are NULL.
    Function::batch("extract", signatures, extract)
        .with_null_handling(NullHandling::PropagatesAndAdds)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Unit(Unit),
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
    Julian,
    /// The zone's whole offset, in seconds.
    Zone,
    ZoneHour,
    ZoneMinute,
}

impl Field {
    pub(super) fn named(name: &str) -> Option<Self> {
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

    /// Gives the number of decimal places that the field has in a value of this type. A Julian date
    /// with a time of day has none that is fixed, since it is a quotient.
    fn scale(self, source: SqlType) -> Option<u8> {
        match self {
            _ if source == Date => Some(0),
            Self::Epoch | Self::Unit(Unit::Second) => Some(6),
            Self::Unit(Unit::Millisecond) => Some(3),
            Self::Julian => None,
            _ => Some(0),
        }
    }

    fn is_within_day(self) -> bool {
        matches!(self, Self::Unit(unit) if unit < Unit::Day)
    }

    fn is_of_zone(self) -> bool {
        matches!(self, Self::Zone | Self::ZoneHour | Self::ZoneMinute)
    }

    /// Whether the field grows for ever, and so is infinite in an infinite timestamp.
    fn is_unbounded(self) -> bool {
        matches!(
            self,
            Self::Epoch
                | Self::Julian
                | Self::IsoYear
                | Self::Unit(Unit::Year | Unit::Decade | Unit::Century | Unit::Millennium)
        )
    }
}

/// Reads the field that a call's first argument names, but only once if that is a constant.
pub(super) struct FieldReader {
    constant: Option<Field>,
    /// The type of the value whose field it is.
    source: SqlType,
}

impl FieldReader {
    pub(super) fn new(batch: &Batch) -> Self {
        let constant = match batch.args[0].len() {
            1 => Field::named(batch.first_row().text(0)),
            _ => None,
        };
        Self {
            constant,
            source: batch.call.argument_types()[1],
        }
    }

    #[inline]
    pub(super) fn field(&self, row: Row) -> Result<Field> {
        let field = self.constant.or_else(|| Field::named(row.text(0)));
        field.ok_or_else(|| self.error(SqlState::INVALID_PARAMETER_VALUE, "recognized", row))
    }

    pub(super) fn unsupported(&self, row: Row) -> Error {
        self.error(SqlState::FEATURE_NOT_SUPPORTED, "supported", row)
    }

    fn error(&self, state: SqlState, verb: &str, row: Row) -> Error {
        let unit = row.text(0);
        let type_name = self.source.name();
        state.error(format!("unit \"{unit}\" not {verb} for type {type_name}"))
    }
}

fn result_type(args: &[Operand]) -> SqlType {
    const WHOLE_DIGITS: u8 = 18;
    let name = args[0].expr.as_literal();
    let field = name.and_then(|name| Field::named(name.try_as_str()??));
    match field.and_then(|field| field.scale(args[1].sql_type)) {
        Some(scale) => numeric::exact(WHOLE_DIGITS, scale),
        None => NUMERIC,
    }
}

fn extract(batch: &Batch) -> Result<ArrayRef> {
    let reader = FieldReader::new(batch);
    let zone = session_zone(batch);
    if batch.call.result_type().is_variable_numeric() {
        return batch.map_to_numeric(|row| field_value(&reader, row, &zone));
    }
    batch.map_to_option::<Decimal128Type>(|row| {
        let value = field_value(&reader, row, &zone)?;
        Ok(value.and_then(|value| value.to_fixed()))
    })
}

/// Gives the field that a row's first argument names, of its second argument.
#[inline]
fn field_value(reader: &FieldReader, row: Row, zone: &ZoneOffsets) -> Result<Option<Decimal>> {
    let field = reader.field(row)?;
    let scale = field.scale(reader.source).unwrap_or(0).into();
    let scaled = |unscaled| Decimal::Small(SmallDecimal { unscaled, scale });
    let micros = match reader.source {
        SqlType::Interval(_) => {
            let value = of_interval(interval_at(row, 1), field);
            let value = value.ok_or_else(|| reader.unsupported(row))?;
            return Ok(Some(scaled(value)));
        }
        SqlType::Time(_) if field.is_within_day() || field == Field::Epoch => {
            let since_midnight = of_micros(row.get::<Int64Type>(1));
            return Ok(of_interval(since_midnight, field).map(scaled));
        }
        Date if !field.is_within_day() && !field.is_of_zone() => midnight(row.get::<Date32Type>(1)),
        SqlType::Timestamp(_) if !field.is_of_zone() => timestamp_at(row, 1),
        SqlType::TimestampTz(_) => timestamp_at(row, 1),
        _ => return Err(reader.unsupported(row)),
    };
    if is_infinite(micros) {
        let infinity = if micros > 0 {
            Decimal::Infinity
        } else {
            Decimal::NegativeInfinity
        };
        return Ok(field.is_unbounded().then_some(infinity));
    }
    let offset_seconds = match reader.source {
        SqlType::TimestampTz(_) => zone.offset_at(micros).into(),
        _ => 0,
    };
    let value = of_timestamp(micros, offset_seconds, field);
    Ok(Some(match field {
        Field::Epoch if reader.source == Date => Decimal::from(value / SECOND_MICROS),
        Field::Julian if reader.source != Date => {
            let (_, time) = split(micros + offset_seconds * SECOND_MICROS);
            let fraction = arithmetic::divide(&time.into(), &DAY_MICROS.into())?;
            arithmetic::add(&value.into(), &fraction)?
        }
        _ => scaled(value.into()),
    }))
}

/// Numbers the period of some years in which a year lies. There is no year 0, nor a century 0.
fn period_number(astronomical_year: i32, period_years: i32) -> i64 {
    if astronomical_year > 0 {
        i64::from((astronomical_year + period_years - 1) / period_years)
    } else {
        -i64::from((period_years - astronomical_year) / period_years)
    }
}

/// Gives seconds and milliseconds in microseconds, and only the whole days of a Julian date.
fn of_timestamp(micros: i64, offset_seconds: i64, field: Field) -> i64 {
    let (days, time) = split(micros + offset_seconds * SECOND_MICROS);
    let date = calendar(days);
    match field {
        Field::Unit(Unit::Microsecond | Unit::Millisecond | Unit::Second) => time % MINUTE_MICROS,
        Field::Unit(Unit::Minute) => time / MINUTE_MICROS % 60,
        Field::Unit(Unit::Hour) => time / HOUR_MICROS,
        Field::Unit(Unit::Day) => date.day().into(),
        Field::Unit(Unit::Week) => date.iso_week().week().into(),
        Field::Unit(Unit::Month) => date.month().into(),
        Field::Unit(Unit::Quarter) => date.month().div_ceil(3).into(),
        Field::Unit(Unit::Year) => period_number(date.year(), 1),
        Field::Unit(Unit::Decade) => date.year().div_euclid(10).into(),
        Field::Unit(Unit::Century) => period_number(date.year(), 100),
        Field::Unit(Unit::Millennium) => period_number(date.year(), 1000),
        Field::DayOfWeek => date.weekday().num_days_from_sunday().into(),
        Field::IsoDayOfWeek => date.weekday().number_from_monday().into(),
        Field::DayOfYear => date.ordinal().into(),
        Field::IsoYear => period_number(date.iso_week().year(), 1),
        Field::Epoch => micros,
        Field::Zone => offset_seconds,
        Field::ZoneHour => offset_seconds / 3600,
        Field::ZoneMinute => offset_seconds / 60 % 60,
        Field::Julian => (days + JULIAN_DAYS).into(),
    }
}

/// Gives `None` for a field that intervals do not have.
fn of_interval(interval: Interval, field: Field) -> Option<i128> {
    let Interval {
        months,
        days,
        micros,
    } = interval;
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
