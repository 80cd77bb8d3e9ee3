//! The session's settings that decide how values are read and written.

use serde::{Deserialize, Serialize};

use super::datetime::Zone;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum DateFormat {
    Iso,
    Sql,
    Postgres,
    German,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum DateOrder {
    Mdy,
    Dmy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum IntervalFormat {
    Postgres,
    Verbose,
    Standard,
    Iso,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Style {
    pub(crate) zone: Zone,
    pub(crate) dates: DateFormat,
    pub(crate) order: DateOrder,
    pub(crate) intervals: IntervalFormat,
    pub(crate) extra_float_digits: i8,
    pub(crate) escapes_bytes: bool,
    /// When the transaction began, which is what `'now'` means.
    pub(crate) now_micros: i64,
}

impl Style {
    /// That of the elements of arrays and records, as they are kept.
    pub(crate) const STORED: Self = Self {
        zone: Zone::Utc,
        dates: DateFormat::Iso,
        order: DateOrder::Mdy,
        intervals: IntervalFormat::Postgres,
        extra_float_digits: 1,
        escapes_bytes: false,
        now_micros: 0,
    };

    /// It differs from that in every way.
    pub(crate) const UNLIKE_STORED: Self = Self {
        zone: Zone::Fixed(-12_345),
        dates: DateFormat::German,
        order: DateOrder::Dmy,
        intervals: IntervalFormat::Iso,
        extra_float_digits: -3,
        escapes_bytes: true,
        now_micros: 1_234_567_890_123_456,
    };
}
