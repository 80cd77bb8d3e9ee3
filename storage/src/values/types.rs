use std::fmt;

use arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

pub const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SqlType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    Numeric(Numeric),
    Text,
    Varchar(Option<u32>),
    /// Kept without its trailing spaces, which are put back for output.
    Char(Option<u32>),
    /// Days since 1970. The least and greatest values are the infinities.
    Date,
    /// Microseconds since 1970. The least and greatest values are the infinities.
    Timestamp,
    Interval,
}

/// A decimal of `precision` digits, `scale` of them after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Numeric {
    pub precision: u8,
    pub scale: u8,
    pub places: Places,
}

/// How many decimal places a numeric shows. PostgreSQL keeps this in each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Places {
    /// The user wrote `numeric(p, s)`: values are rounded to the scale, and show all of it.
    Declared,
    /// Trailing zeros are dropped, down to this many places.
    AtLeast(u8),
    /// As `AtLeast`, but padded to 16 significant digits, as PostgreSQL shows a quotient.
    Quotient(u8),
}

impl Numeric {
    pub const MAX_DIGITS: u8 = 38;
    /// `numeric` with no modifier.
    pub const BARE: Self = Self { precision: Self::MAX_DIGITS, scale: 18, places: Places::AtLeast(0) };

    pub fn whole_digits(self) -> u8 {
        self.precision - self.scale
    }

    pub fn least_places(self) -> u8 {
        match self.places {
            Places::Declared => self.scale,
            Places::AtLeast(places) | Places::Quotient(places) => places,
        }
    }
}

/// An interval, with PostgreSQL's three parts.
///
/// In Arrow it is a `MonthDayNano` whose last field holds microseconds: nanoseconds would overflow
/// at 292 years, which a sum reaches. So no Arrow or DataFusion arithmetic may touch one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl Interval {
    /// The length by which intervals compare, with a month of 30 days.
    pub fn span_micros(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY_MICROS) + i128::from(self.micros)
    }
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self { months: value.months, days: value.days, micros: value.nanoseconds }
    }
}

impl From<Interval> for IntervalMonthDayNano {
    fn from(value: Interval) -> Self {
        Self::new(value.months, value.days, value.micros)
    }
}

impl SqlType {
    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::SmallInt => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Numeric(numeric) => DataType::Decimal128(numeric.precision, numeric.scale.cast_signed()),
            Self::Text | Self::Varchar(_) | Self::Char(_) => DataType::Utf8View,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }

    /// PostgreSQL's name for the type, with no modifier.
    pub fn name(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::SmallInt => "smallint",
            Self::Integer => "integer",
            Self::BigInt => "bigint",
            Self::Real => "real",
            Self::Double => "double precision",
            Self::Numeric(_) => "numeric",
            Self::Text => "text",
            Self::Varchar(_) => "character varying",
            Self::Char(_) => "character",
            Self::Date => "date",
            Self::Timestamp => "timestamp without time zone",
            Self::Interval => "interval",
        }
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || self.is_float() || matches!(self, Self::Numeric(_))
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Varchar(_) | Self::Char(_))
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => write!(f, "({length})"),
            Self::Numeric(Numeric { precision, scale, places: Places::Declared }) => {
                write!(f, "({precision},{scale})")
            }
            _ => Ok(()),
        }
    }
}
