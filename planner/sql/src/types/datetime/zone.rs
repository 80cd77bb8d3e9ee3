//! Time zones. Offsets are in seconds east of Greenwich.

use serde::{Deserialize, Serialize};

use super::{Place, ZoneOffsets, ZoneRules, offset_text};
use crate::error::{Result, bail};

/// An offset that is written within a value has at most this many hours.
pub(super) const MAX_DISPLACEMENT_HOURS: i32 = 15;
/// An offset in a POSIX zone's name is less than a week.
const MAX_POSIX_HOURS: i32 = 167;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Zone {
    Utc,
    Named(Place),
    Fixed(i32),
    /// This is `MSK`, which has stood for several of Moscow's offsets.
    MoscowStandard(Place),
}

/// Gives the offset of the common abbreviations in PostgreSQL's default set.
fn abbreviation_offset_minutes(lowercase_name: &str) -> Option<i32> {
    Some(match lowercase_name {
        "hst" => -600,
        "akst" => -540,
        "pst" | "akdt" => -480,
        "mst" | "pdt" => -420,
        "cst" | "mdt" => -360,
        "est" | "cdt" => -300,
        "ast" | "edt" => -240,
        "nst" => -210,
        "brt" | "adt" => -180,
        "ndt" => -150,
        "z" | "zulu" | "ut" | "utc" | "uct" | "gmt" | "wet" => 0,
        "bst" | "cet" | "met" | "mez" | "wat" => 60,
        "cest" | "mest" | "mesz" | "eet" | "sast" | "ist" => 120,
        "eest" | "eat" => 180,
        "pkt" => 300,
        "ict" => 420,
        "hkt" | "awst" => 480,
        "jst" | "kst" => 540,
        "acst" => 570,
        "aest" => 600,
        "acdt" => 630,
        "aedt" => 660,
        "nzst" => 720,
        "nzdt" => 780,
        _ => return None,
    })
}

impl Zone {
    /// Finds a place, or reads an offset as POSIX writes it, which counts westward: `UTC+3`.
    pub fn named(name: &str, rules: ZoneRules) -> Option<Self> {
        if name.eq_ignore_ascii_case("UTC") {
            return Some(Self::Utc);
        }
        if let Some(place) = rules.place(name) {
            return Some(Self::Named(place));
        }
        let offset = match name.rsplit_once('>') {
            Some((_, offset)) => offset,
            None => name.trim_start_matches(char::is_alphabetic),
        };
        let westward_seconds = parse_offset(offset, MAX_POSIX_HOURS)?;
        Some(Self::Fixed(-westward_seconds))
    }

    /// Finds a zone that is written within a value or after `AT TIME ZONE`, where abbreviations are
    /// known too.
    pub fn written(name: &str, rules: ZoneRules) -> Result<Self> {
        match Self::abbreviated(name, rules).or_else(|| Self::named(name, rules)) {
            Some(zone) => Ok(zone),
            None => bail!(
                INVALID_PARAMETER_VALUE,
                "time zone \"{name}\" not recognized"
            ),
        }
    }

    /// Finds a zone as `make_timestamptz` takes it, for which a bare offset counts eastward.
    pub fn offset_or_written(name: &str, rules: ZoneRules) -> Result<Self> {
        let has_sign = name.starts_with(['+', '-']);
        if !has_sign && !name.starts_with(|first: char| first.is_ascii_digit()) {
            return Self::written(name, rules);
        }
        match parse_offset(name, MAX_DISPLACEMENT_HOURS) {
            Some(offset) if has_sign => Ok(Self::Fixed(offset)),
            _ => bail!(
                INVALID_PARAMETER_VALUE,
                "invalid numeric time zone: \"{name}\""
            ),
        }
    }

    fn abbreviated(name: &str, rules: ZoneRules) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "msk" => rules.place("Europe/Moscow").map(Self::MoscowStandard),
            "sgt" => Self::named("Asia/Singapore", rules),
            other => Some(Self::Fixed(abbreviation_offset_minutes(other)? * 60)),
        }
    }

    /// Says whether the zone's offset depends on the date, and so could change with newer rules.
    pub fn follows_rules(self) -> bool {
        match self {
            Self::Utc | Self::Fixed(_) => false,
            Self::Named(place) => place.has_transitions(),
            Self::MoscowStandard(_) => true,
        }
    }

    pub fn offset_at(self, utc_micros: i64) -> i32 {
        match self {
            Self::Utc => 0,
            Self::Named(place) => place.offset_info_at(utc_micros).offset().seconds(),
            Self::Fixed(offset) => offset,
            Self::MoscowStandard(place) => place
                .last_offset_called("MSK", utc_micros)
                .unwrap_or(3 * 3600),
        }
    }

    pub fn abbreviation_at(self, utc_micros: i64) -> String {
        match self {
            Self::Utc => "UTC".into(),
            Self::Named(place) => place.offset_info_at(utc_micros).abbreviation().into(),
            Self::Fixed(offset) => offset_text(offset),
            Self::MoscowStandard(_) => "MSK".into(),
        }
    }

    /// Converts one value. [`ZoneOffsets`] is quicker for many.
    pub fn to_local(self, utc_micros: i64) -> Result<i64> {
        ZoneOffsets::new(self, 1).to_local(utc_micros)
    }

    /// Converts one value, as [`ZoneOffsets::to_utc`] does.
    pub fn to_utc(self, local_micros: i64) -> Result<i64> {
        ZoneOffsets::new(self, 1).to_utc(local_micros)
    }
}

/// Parses an offset such as `-3`, `+0530` or `+05:30:00` into seconds.
pub(super) fn parse_offset(text: &str, max_hours: i32) -> Option<i32> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let mut parts = Vec::new();
    for part in digits.split_terminator(':') {
        parts.push(i32::from(part.parse::<u16>().ok()?));
    }
    let (hours, minutes, seconds) = match parts[..] {
        [packed] if digits.len() > 2 && !digits.contains(':') => (packed / 100, packed % 100, 0),
        [hours] => (hours, 0, 0),
        [hours, minutes] => (hours, minutes, 0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    if hours > max_hours || minutes >= 60 || seconds >= 60 {
        return None;
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some(sign * (hours * 3600 + minutes * 60 + seconds))
}
