//! Time zones. Offsets are in seconds east of Greenwich.

use covey_storage::values::DAY_MICROS;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Place, SECOND_MICROS, ZoneRules, checked_timestamp, is_infinite, offset_text};
use crate::error::{Result, SqlState, bail};

/// The common ones of PostgreSQL's default set, with their offsets in minutes.
const ABBREVIATIONS: &str = "z 0 zulu 0 ut 0 utc 0 uct 0 gmt 0 wet 0 bst 60 cet 60 met 60 mez 60 wat 60 cest 120 mest 120 \
    mesz 120 eet 120 sast 120 ist 120 eest 180 eat 180 pkt 300 ict 420 hkt 480 awst 480 jst 540 kst 540 \
    acst 570 aest 600 acdt 630 aedt 660 nzst 720 nzdt 780 brt -180 adt -180 ndt -150 nst -210 ast -240 edt -240 est -300 \
    cdt -300 cst -360 mdt -360 mst -420 pdt -420 pst -480 akdt -480 akst -540 hst -600";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Zone {
    Utc,
    Named(Place),
    Fixed(i32),
    /// `MSK`, which has stood for several of this place's offsets.
    MoscowStandard(Place),
}

impl Zone {
    /// A place, or an offset as POSIX writes it, which counts westward: `UTC+3`.
    pub fn named(name: &str, rules: ZoneRules) -> Option<Self> {
        if name.eq_ignore_ascii_case("UTC") {
            return Some(Self::Utc);
        }
        let offset = name.rsplit_once('>').map_or(
            name.trim_start_matches(char::is_alphabetic),
            |(_, offset)| offset,
        );
        rules
            .place(name)
            .map(Self::Named)
            .or_else(|| Some(Self::Fixed(-parse_offset(offset, 167)?)))
    }

    /// As within a value, or after `AT TIME ZONE`, where abbreviations are known too.
    pub fn written(name: &str, rules: ZoneRules) -> Result<Self> {
        let unknown = || {
            SqlState::INVALID_PARAMETER_VALUE.error(format!("time zone \"{name}\" not recognized"))
        };
        Self::abbreviated(name, rules)
            .or_else(|| Self::named(name, rules))
            .ok_or_else(unknown)
    }

    /// As `make_timestamptz` takes it, for which a bare offset counts eastward.
    pub fn offset_or_written(name: &str, rules: ZoneRules) -> Result<Self> {
        let is_offset =
            name.starts_with(|first: char| first.is_ascii_digit() || "+-".contains(first));
        match parse_offset(name, 15) {
            _ if !is_offset => Self::written(name, rules),
            Some(offset) if name.starts_with(['+', '-']) => Ok(Self::Fixed(offset)),
            _ => bail!(
                INVALID_PARAMETER_VALUE,
                "invalid numeric time zone: \"{name}\""
            ),
        }
    }

    fn abbreviated(name: &str, rules: ZoneRules) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "msk" => return rules.place("Europe/Moscow").map(Self::MoscowStandard),
            "sgt" => return Self::named("Asia/Singapore", rules),
            _ => {}
        }
        let mut pairs = ABBREVIATIONS.split(' ').tuples();
        Some(Self::Fixed(
            pairs
                .find(|(known, _)| known.eq_ignore_ascii_case(name))?
                .1
                .parse::<i32>()
                .ok()?
                * 60,
        ))
    }

    /// Whether its offset depends on the date, and so could change with newer rules.
    pub fn follows_rules(self) -> bool {
        match self {
            Self::Utc | Self::Fixed(_) => false,
            Self::Named(place) => place.has_changes(),
            Self::MoscowStandard(_) => true,
        }
    }

    pub fn offset_at(self, utc_micros: i64) -> i32 {
        match self {
            Self::Utc => 0,
            Self::Named(place) => place.rule_at(utc_micros).offset().seconds(),
            Self::Fixed(offset) => offset,
            Self::MoscowStandard(place) => {
                place.last_meaning("MSK", utc_micros).unwrap_or(3 * 3600)
            }
        }
    }

    pub fn abbreviation_at(self, utc_micros: i64) -> String {
        match self {
            Self::Utc => "UTC".into(),
            Self::Named(place) => place.rule_at(utc_micros).abbreviation().into(),
            Self::Fixed(offset) => offset_text(offset),
            Self::MoscowStandard(_) => "MSK".into(),
        }
    }

    pub fn to_local(self, utc_micros: i64) -> Result<i64> {
        if is_infinite(utc_micros) {
            return Ok(utc_micros);
        }
        checked_timestamp(Some(
            utc_micros + i64::from(self.offset_at(utc_micros)) * SECOND_MICROS,
        ))
    }

    /// A time that the clocks skip or repeat is taken as the later of the two moments that it could be.
    pub fn to_utc(self, local_micros: i64) -> Result<i64> {
        if is_infinite(local_micros) {
            return Ok(local_micros);
        }
        let with = |offset: i32| local_micros - i64::from(offset) * SECOND_MICROS;
        if let Self::MoscowStandard(place) = self {
            return checked_timestamp(Some(with(
                self.offset_at(Self::Named(place).to_utc(local_micros)?),
            )));
        }
        let [before, after] =
            [-DAY_MICROS, DAY_MICROS].map(|shift| self.offset_at(local_micros + shift));
        checked_timestamp(Some(with(
            if before == after || self.offset_at(with(after)) == after {
                after
            } else {
                before
            },
        )))
    }
}

/// Such as `-3`, `+0530` or `+05:30:00`.
pub(super) fn parse_offset(text: &str, most_hours: i32) -> Option<i32> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let parts = digits
        .split_terminator(':')
        .map(|part| part.parse::<u16>().ok().map(i32::from));
    let parts: Vec<_> = parts.collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match parts[..] {
        [packed] if digits.len() > 2 && !digits.contains(':') => (packed / 100, packed % 100, 0),
        [hours] => (hours, 0, 0),
        [hours, minutes] => (hours, minutes, 0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (hours <= most_hours && minutes < 60 && seconds < 60)
        .then(|| sign * (hours * 3600 + minutes * 60 + seconds))
}
