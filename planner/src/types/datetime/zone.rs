//! Time zones. Offsets are in seconds east of Greenwich.

use std::sync::LazyLock;

use chrono::{Datelike, NaiveDate};
use covey_storage::values::DAY_MICROS;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneOffsetInfo};
use serde::{Deserialize, Serialize};

use super::{SECOND_MICROS, calendar, checked_timestamp, is_infinite, offset_text, split};
use crate::error::{Result, SqlState};

/// The zones' rules can be asked up to this year.
const LAST_LISTED_YEAR: i32 = 9998;

/// These keep apart the early histories of zones that agree since 1970, as Debian's do.
static PLACES: LazyLock<Vec<Place>> = LazyLock::new(|| {
    let place = |name: &'static str| {
        Some(Place { name, rules: TimeZone::tzif(name, tzdb_data::find_raw(name.as_bytes())?).ok()? })
    };
    let places = tzdb_data::TZ_NAMES.iter().copied().filter_map(place);
    places.sorted_by_key(|place| place.name.to_ascii_lowercase()).collect()
});

/// The common ones of PostgreSQL's default set, with their offsets in minutes.
const ABBREVIATIONS: &str = "z 0 zulu 0 ut 0 utc 0 uct 0 gmt 0 wet 0 bst 60 cet 60 met 60 mez 60 wat 60 cest 120 mest 120 \
    mesz 120 eet 120 sast 120 ist 120 eest 180 eat 180 pkt 300 ict 420 hkt 480 awst 480 jst 540 kst 540 \
    acst 570 aest 600 acdt 630 aedt 660 nzst 720 nzdt 780 brt -180 adt -180 ndt -150 nst -210 ast -240 edt -240 est -300 \
    cdt -300 cst -360 mdt -360 mst -420 pdt -420 pst -480 akdt -480 akst -540 hst -600";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Zone {
    Utc,
    Named(#[serde(with = "by_name")] &'static Place),
    Fixed(i32),
    /// `MSK`, which has stood for several offsets.
    MoscowStandard,
}

#[derive(Debug)]
pub(crate) struct Place {
    pub(crate) name: &'static str,
    rules: TimeZone,
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Place {
    pub(crate) fn all() -> &'static [Self] {
        &PLACES
    }

    fn named(name: &str) -> Option<&'static Self> {
        let lowercase = |name: &str| name.to_ascii_lowercase();
        PLACES.get(PLACES.binary_search_by_key(&lowercase(name), |place| lowercase(place.name)).ok()?)
    }

    fn rule_at(&self, utc_micros: i64) -> TimeZoneOffsetInfo<'_> {
        let (days, time) = split(utc_micros);
        let mut date = calendar(days);
        if date.year() > LAST_LISTED_YEAR {
            let shape = |date: NaiveDate| (date.weekday(), date.leap_year());
            let mut earlier = (0..28).filter_map(|back| date.with_year(LAST_LISTED_YEAR - back));
            date = earlier.find(|&other| shape(other) == shape(date)).unwrap_or(date);
        }
        let second = (i64::from(date.to_epoch_days()) * DAY_MICROS + time).div_euclid(SECOND_MICROS);
        self.rules.to_offset_info(Timestamp::from_second(second).unwrap_or(Timestamp::MIN))
    }

    /// The offset that an abbreviation had when it was last in use.
    fn last_meaning(&self, abbreviation: &str, utc_micros: i64) -> Option<i32> {
        let mut changes = self.rules.preceding(Timestamp::from_microsecond(utc_micros.checked_add(1)?).ok()?);
        Some(changes.find(|change| change.abbreviation() == abbreviation)?.offset().seconds())
    }

    pub(crate) fn has_summer_time_at(&self, utc_micros: i64) -> bool {
        self.rule_at(utc_micros).dst().is_dst()
    }
}

mod by_name {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::Place;

    pub(super) fn serialize<S: Serializer>(place: &Place, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(place.name)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<&'static Place, D::Error> {
        Place::named(&String::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("unknown time zone"))
    }
}

impl Zone {
    /// A place, or an offset as POSIX writes it, which counts westward: `UTC+3`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        if name.eq_ignore_ascii_case("UTC") {
            return Some(Self::Utc);
        }
        let offset = name.rsplit_once('>').map_or(name.trim_start_matches(char::is_alphabetic), |(_, offset)| offset);
        Place::named(name).map(Self::Named).or_else(|| Some(Self::Fixed(-parse_offset(offset, 167)?)))
    }

    /// As within a value, or after `AT TIME ZONE`, where abbreviations are known too.
    pub(crate) fn written(name: &str) -> Result<Self> {
        let unknown = || SqlState::INVALID_PARAMETER_VALUE.error(format!("time zone \"{name}\" not recognized"));
        Self::abbreviated(name).or_else(|| Self::named(name)).ok_or_else(unknown)
    }

    fn abbreviated(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "msk" => return Some(Self::MoscowStandard),
            "sgt" => return Self::named("Asia/Singapore"),
            _ => {}
        }
        let mut pairs = ABBREVIATIONS.split(' ').tuples();
        Some(Self::Fixed(pairs.find(|(known, _)| known.eq_ignore_ascii_case(name))?.1.parse::<i32>().ok()? * 60))
    }

    pub(crate) fn offset_at(self, utc_micros: i64) -> i32 {
        match self {
            Self::Utc => 0,
            Self::Named(place) => place.rule_at(utc_micros).offset().seconds(),
            Self::Fixed(offset) => offset,
            Self::MoscowStandard => Place::named("Europe/Moscow")
                .and_then(|place| place.last_meaning("MSK", utc_micros))
                .unwrap_or(3 * 3600),
        }
    }

    pub(crate) fn abbreviation_at(self, utc_micros: i64) -> String {
        match self {
            Self::Utc => "UTC".into(),
            Self::Named(place) => place.rule_at(utc_micros).abbreviation().into(),
            Self::Fixed(offset) => offset_text(offset),
            Self::MoscowStandard => "MSK".into(),
        }
    }

    pub(crate) fn to_local(self, utc_micros: i64) -> Result<i64> {
        if is_infinite(utc_micros) {
            return Ok(utc_micros);
        }
        checked_timestamp(Some(utc_micros + i64::from(self.offset_at(utc_micros)) * SECOND_MICROS))
    }

    /// A time that the clocks skip or repeat is taken as the later of the two moments that it could be.
    pub(crate) fn to_utc(self, local_micros: i64) -> Result<i64> {
        if is_infinite(local_micros) {
            return Ok(local_micros);
        }
        let with = |offset: i32| local_micros - i64::from(offset) * SECOND_MICROS;
        let [before, after] = [-DAY_MICROS, DAY_MICROS].map(|shift| self.offset_at(local_micros + shift));
        checked_timestamp(Some(with(if before == after || self.offset_at(with(after)) == after {
            after
        } else {
            before
        })))
    }
}

/// Such as `-3`, `+0530` or `+05:30:00`.
pub(super) fn parse_offset(text: &str, most_hours: i32) -> Option<i32> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let parts: Vec<_> = digits.split(':').map(|part| part.parse::<u16>().ok().map(i32::from)).collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match parts[..] {
        [packed] if digits.len() > 2 => (packed / 100, packed % 100, 0),
        [hours] => (hours, 0, 0),
        [hours, minutes] => (hours, minutes, 0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (hours <= most_hours && minutes < 60 && seconds < 60).then(|| sign * (hours * 3600 + minutes * 60 + seconds))
}
