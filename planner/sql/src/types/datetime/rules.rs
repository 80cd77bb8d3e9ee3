//! The rules of all places, in one version. A statement takes those of its catalog, and its plan names them by their id.
//!
//! A process keeps each version that it has met, so a plan never loses its rules. There are a few versions a year.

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
use crate::error::{Error, Result};

/// The zones' rules can be asked up to this year.
const LAST_LISTED_YEAR: i32 = 9998;

static KNOWN: RwLock<Vec<&'static Version>> = RwLock::new(Vec::new());
static BUNDLE: LazyLock<Version> = LazyLock::new(|| Version::new(Tzdata::bundled(), None));

struct Version {
    name: String,
    /// `None` for the bundle.
    stored: Option<Arc<TimeZones>>,
    /// Each after its name in lowercase, and in that order.
    places: Vec<(String, History)>,
}

struct History {
    name: String,
    rules: TimeZone,
    /// For the years before 1970, if they have rules of their own.
    early_rules: Option<TimeZone>,
}

impl Version {
    fn new(data: Tzdata, stored: Option<Arc<TimeZones>>) -> Self {
        let place = |file: ZoneFile| {
            let rules = TimeZone::tzif(&file.name, &file.rules).ok()?;
            let early_rules = file
                .early_rules
                .and_then(|early| TimeZone::tzif(&file.name, &early).ok());
            Some((
                file.name.to_ascii_lowercase(),
                History {
                    name: file.name,
                    rules,
                    early_rules,
                },
            ))
        };
        let mut places: Vec<_> = data.zones.into_iter().filter_map(place).collect();
        places.sort_by(|a, b| a.0.cmp(&b.0));
        Self {
            name: data.version,
            stored,
            places,
        }
    }
}

#[derive(Clone, Copy)]
pub struct ZoneRules(Option<&'static Version>);

impl ZoneRules {
    /// Those of the binary, for text that names no place.
    pub const BUNDLED: Self = Self(None);

    pub fn of(catalog: &Catalog) -> Result<Self> {
        catalog
            .time_zones()
            .map_or(Ok(Self::BUNDLED), Self::unpacked)
    }

    pub fn unpacked(stored: &Arc<TimeZones>) -> Result<Self> {
        if let Some(known) = Self::with_id(stored.id) {
            return Ok(known);
        }
        let version = Version::new(Tzdata::unpack(stored)?, Some(stored.clone()));
        let mut known = KNOWN.write();
        if !known
            .iter()
            .any(|&other| Self(Some(other)).id() == Some(stored.id))
        {
            known.push(Box::leak(Box::new(version)));
        }
        drop(known);
        Self::with_id(stored.id).ok_or_else(|| Error::bug("time zone rules were lost"))
    }

    fn with_id(id: u64) -> Option<Self> {
        KNOWN
            .read()
            .iter()
            .map(|&version| Self(Some(version)))
            .find(|rules| rules.id() == Some(id))
    }

    /// For checking a name where there is no catalog. Newer rules have all the names of older ones.
    pub fn zone_in_any(name: &str) -> Option<Zone> {
        KNOWN
            .read()
            .iter()
            .rev()
            .find_map(|&version| Zone::named(name, Self(Some(version))))
    }

    fn get(self) -> &'static Version {
        self.0.unwrap_or_else(|| &BUNDLE)
    }

    pub fn stored(self) -> Option<&'static Arc<TimeZones>> {
        self.0?.stored.as_ref()
    }

    fn id(self) -> Option<u64> {
        self.stored().map(|stored| stored.id)
    }

    pub fn version(self) -> &'static str {
        &self.get().name
    }

    pub fn places(self) -> impl Iterator<Item = Place> {
        self.get().places.iter().map(move |(_, history)| Place {
            rules: self,
            history,
        })
    }

    pub(super) fn place(self, name: &str) -> Option<Place> {
        let places = &self.get().places;
        let name = name.to_ascii_lowercase();
        let position = places
            .binary_search_by(|(known, _)| known.cmp(&name))
            .ok()?;
        Some(Place {
            rules: self,
            history: &places[position].1,
        })
    }
}

impl PartialEq for ZoneRules {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl std::fmt::Debug for ZoneRules {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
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
        self.history
            .early_rules
            .as_ref()
            .filter(|_| utc_micros < 0)
            .unwrap_or(&self.history.rules)
    }

    pub(super) fn rule_at(self, utc_micros: i64) -> TimeZoneOffsetInfo<'static> {
        let (days, time) = split(utc_micros);
        let mut date = calendar(days);
        if date.year() > LAST_LISTED_YEAR {
            let shape = |date: NaiveDate| (date.weekday(), date.leap_year());
            let mut earlier = (0..28).filter_map(|back| date.with_year(LAST_LISTED_YEAR - back));
            date = earlier
                .find(|&other| shape(other) == shape(date))
                .unwrap_or(date);
        }
        let second =
            (i64::from(date.to_epoch_days()) * DAY_MICROS + time).div_euclid(SECOND_MICROS);
        self.rules_at(utc_micros)
            .to_offset_info(Timestamp::from_second(second).unwrap_or(Timestamp::MIN))
    }

    /// The offset that an abbreviation had when it was last in use.
    pub(super) fn last_meaning(self, abbreviation: &str, utc_micros: i64) -> Option<i32> {
        let moment = Timestamp::from_microsecond(utc_micros.checked_add(1)?).ok()?;
        let mut changes = self.rules_at(utc_micros).preceding(moment);
        Some(
            changes
                .find(|change| change.abbreviation() == abbreviation)?
                .offset()
                .seconds(),
        )
    }

    pub(super) fn has_changes(self) -> bool {
        self.history
            .rules
            .following(Timestamp::MIN)
            .next()
            .is_some()
    }

    pub fn has_summer_time_at(self, utc_micros: i64) -> bool {
        self.rule_at(utc_micros).dst().is_dst()
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.rules == other.rules && self.name() == other.name()
    }
}

impl std::fmt::Debug for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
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
