//! Versions of the time zone rules of all places. A statement takes the version of its catalog, and
//! its plan names that by an ID.
//!
//! A process keeps each version that it has met, so a plan never loses its rules. There are a few
//! versions a year.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use chrono::{Datelike, NaiveDate};
use covey_storage::catalog::{Catalog, TimeZones};
use covey_storage::values::DAY_MICROS;
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneOffsetInfo};
use parking_lot::RwLock;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::tzdata::{Tzdata, ZoneFile};
use super::{SECOND_MICROS, Zone, calendar, split};
use crate::error::Result;

/// The library gives a zone's offsets only up to this year.
const LAST_SUPPORTED_YEAR: i32 = 9998;
/// Weekdays and leap years repeat in this many years.
const CALENDAR_CYCLE_YEARS: i32 = 28;

static KNOWN_VERSIONS: RwLock<Vec<&'static Version>> = RwLock::new(Vec::new());
static BUNDLE: LazyLock<Version> = LazyLock::new(|| Version::new(Tzdata::bundled(), None));

struct Version {
    name: String,
    /// Every version but the bundled one comes from the catalog.
    stored: Option<Arc<TimeZones>>,
    /// The histories are in the order of their lowercase names.
    histories: Vec<History>,
}

/// A history has all the offsets of one place.
struct History {
    name: String,
    lowercase_name: String,
    rules: TimeZone,
    /// Some places have rules of their own for the years before 1970.
    early_rules: Option<TimeZone>,
}

impl History {
    fn parse(file: ZoneFile) -> Option<Self> {
        let parse = |tzif: &[u8]| TimeZone::tzif(&file.name, tzif).ok();
        Some(Self {
            rules: parse(&file.rules)?,
            early_rules: file.early_rules.as_deref().and_then(parse),
            lowercase_name: file.name.to_ascii_lowercase(),
            name: file.name,
        })
    }
}

impl Version {
    fn new(data: Tzdata, stored: Option<Arc<TimeZones>>) -> Self {
        let mut histories: Vec<_> = data.zones.into_iter().filter_map(History::parse).collect();
        histories.sort_by(|a, b| a.lowercase_name.cmp(&b.lowercase_name));
        Self {
            name: data.version,
            stored,
            histories,
        }
    }
}

#[derive(Clone, Copy)]
pub struct ZoneRules {
    /// This is `None` for the bundled version, which is parsed only when a place is looked up.
    version: Option<&'static Version>,
}

impl ZoneRules {
    /// These are the rules in the binary. They serve for text that names no place.
    pub const BUNDLED: Self = Self { version: None };

    fn new(version: &'static Version) -> Self {
        Self {
            version: Some(version),
        }
    }

    pub fn of(catalog: &Catalog) -> Result<Self> {
        match catalog.time_zones() {
            Some(stored) => Self::unpacked(stored),
            None => Ok(Self::BUNDLED),
        }
    }

    /// Gives the rules that a catalog keeps, and unpacks them if this process has not yet.
    pub fn unpacked(stored: &Arc<TimeZones>) -> Result<Self> {
        if let Some(rules) = Self::with_id(stored.id) {
            return Ok(rules);
        }
        let version = Version::new(Tzdata::unpack(stored)?, Some(stored.clone()));
        let mut known = KNOWN_VERSIONS.write();
        // Another thread may have unpacked the same version meanwhile.
        if let Some(rules) = Self::find(&known, stored.id) {
            return Ok(rules);
        }
        let version = Box::leak(Box::new(version));
        known.push(version);
        Ok(Self::new(version))
    }

    fn with_id(id: u64) -> Option<Self> {
        Self::find(&KNOWN_VERSIONS.read(), id)
    }

    fn find(versions: &[&'static Version], id: u64) -> Option<Self> {
        let mut all_rules = versions.iter().map(|&version| Self::new(version));
        all_rules.find(|rules| rules.id() == Some(id))
    }

    /// Finds a zone in any known version, to check a name where there is no catalog. Newer rules
    /// have all the names of older ones.
    pub fn zone_in_any(name: &str) -> Option<Zone> {
        KNOWN_VERSIONS
            .read()
            .iter()
            .rev()
            .find_map(|&version| Zone::named(name, Self::new(version)))
    }

    fn loaded(self) -> &'static Version {
        self.version.unwrap_or_else(|| &BUNDLE)
    }

    pub fn stored(self) -> Option<&'static Arc<TimeZones>> {
        self.version?.stored.as_ref()
    }

    fn id(self) -> Option<u64> {
        self.stored().map(|stored| stored.id)
    }

    pub fn version(self) -> &'static str {
        &self.loaded().name
    }

    pub fn places(self) -> impl Iterator<Item = Place> {
        self.loaded().histories.iter().map(move |history| Place {
            rules: self,
            history,
        })
    }

    pub(super) fn place(self, name: &str) -> Option<Place> {
        let histories = &self.loaded().histories;
        let name = name.to_ascii_lowercase();
        let index = histories
            .binary_search_by(|history| history.lowercase_name.cmp(&name))
            .ok()?;
        Some(Place {
            rules: self,
            history: &histories[index],
        })
    }
}

impl PartialEq for ZoneRules {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl fmt::Debug for ZoneRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.version())
    }
}

impl Serialize for ZoneRules {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.id().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ZoneRules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Option::<u64>::deserialize(deserializer)? {
            None => Ok(Self::BUNDLED),
            Some(id) => Self::with_id(id)
                .ok_or_else(|| D::Error::custom("a plan came before its time zone rules")),
        }
    }
}

/// A place is one of IANA's zones, such as `Europe/Oslo`, under one version of the rules.
#[derive(Clone, Copy)]
pub struct Place {
    rules: ZoneRules,
    history: &'static History,
}

impl Place {
    pub fn name(self) -> &'static str {
        &self.history.name
    }

    fn rules_at(self, utc_micros: i64) -> &'static TimeZone {
        match &self.history.early_rules {
            Some(early_rules) if utc_micros < 0 => early_rules,
            _ => &self.history.rules,
        }
    }

    pub(super) fn offset_info_at(self, utc_micros: i64) -> TimeZoneOffsetInfo<'static> {
        let (days, time_micros) = split(utc_micros);
        let date = supported_equivalent(calendar(days));
        let micros = i64::from(date.to_epoch_days()) * DAY_MICROS + time_micros;
        let moment = Timestamp::from_second(micros.div_euclid(SECOND_MICROS));
        self.rules_at(utc_micros)
            .to_offset_info(moment.unwrap_or(Timestamp::MIN))
    }

    /// Gives the offset that an abbreviation had when it was last in use, up to a moment.
    pub(super) fn last_offset_called(self, abbreviation: &str, utc_micros: i64) -> Option<i32> {
        let moment = Timestamp::from_microsecond(utc_micros.checked_add(1)?).ok()?;
        let mut transitions = self.rules_at(utc_micros).preceding(moment);
        let transition =
            transitions.find(|transition| transition.abbreviation() == abbreviation)?;
        Some(transition.offset().seconds())
    }

    /// Lists the moments after a range's start at which the offset may change, by the rules that
    /// hold at that start.
    pub(super) fn transitions_within(self, utc_micros: Range<i64>) -> impl Iterator<Item = i64> {
        let start = Timestamp::from_second(utc_micros.start.div_euclid(SECOND_MICROS));
        let rules = self.rules_at(utc_micros.start);
        let transitions = rules.following(start.unwrap_or(Timestamp::MIN));
        let moments = transitions.map(|transition| transition.timestamp().as_microsecond());
        moments.take_while(move |moment| utc_micros.contains(moment))
    }

    pub(super) fn has_transitions(self) -> bool {
        let mut transitions = self.history.rules.following(Timestamp::MIN);
        transitions.next().is_some()
    }

    pub fn has_summer_time_at(self, utc_micros: i64) -> bool {
        self.offset_info_at(utc_micros).dst().is_dst()
    }
}

/// Moves a date that is too late for the library to a year that has the same calendar, in which the
/// same rules give the same offset.
fn supported_equivalent(date: NaiveDate) -> NaiveDate {
    if date.year() <= LAST_SUPPORTED_YEAR {
        return date;
    }
    (0..CALENDAR_CYCLE_YEARS)
        .filter_map(|years_back| date.with_year(LAST_SUPPORTED_YEAR - years_back))
        .find(|other| other.weekday() == date.weekday() && other.leap_year() == date.leap_year())
        .unwrap_or(date)
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.rules == other.rules && self.name() == other.name()
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Place {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.rules, self.name()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Place {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (rules, name) = <(ZoneRules, String)>::deserialize(deserializer)?;
        rules
            .place(&name)
            .ok_or_else(|| D::Error::custom("unknown time zone"))
    }
}
