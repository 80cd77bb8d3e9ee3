//! The session's settings that decide how values are read and written.

use serde::{Deserialize, Serialize};

use super::datetime::{Zone, ZoneRules};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DateFormat {
    Iso,
    Sql,
    Postgres,
    German,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DateOrder {
    Mdy,
    Dmy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum IntervalFormat {
    Postgres,
    Verbose,
    Standard,
    Iso,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Style {
    pub zone: Zone,
    /// These rules serve for the zones that values and arguments name.
    pub zone_rules: ZoneRules,
    pub dates: DateFormat,
    pub order: DateOrder,
    pub intervals: IntervalFormat,
    pub extra_float_digits: i8,
    pub escapes_bytes: bool,
    /// This is when the transaction began, which is what `'now'` means.
    pub now_micros: i64,
}

impl Style {
    /// Gives the same settings, under another version of the rules of time zones.
    pub fn under(self, zone_rules: ZoneRules) -> Self {
        let zone = match self.zone {
            Zone::Named(place) => Zone::named(place.name(), zone_rules).unwrap_or(self.zone),
            other => other,
        };
        Self {
            zone,
            zone_rules,
            ..self
        }
    }

    /// The elements of arrays and records are kept as text in this style.
    pub const STORED: Self = Self {
        zone: Zone::Utc,
        zone_rules: ZoneRules::BUNDLED,
        dates: DateFormat::Iso,
        order: DateOrder::Mdy,
        intervals: IntervalFormat::Postgres,
        extra_float_digits: 1,
        escapes_bytes: false,
        now_micros: 0,
    };

    /// This style differs from [`Self::STORED`] in every setting.
    pub const UNLIKE_STORED: Self = Self {
        zone: Zone::Fixed(-12_345),
        zone_rules: ZoneRules::BUNDLED,
        dates: DateFormat::German,
        order: DateOrder::Dmy,
        intervals: IntervalFormat::Iso,
        extra_float_digits: -3,
        escapes_bytes: true,
        now_micros: 1_234_567_890_123_456,
    };
}
