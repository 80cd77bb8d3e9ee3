//! Converts between UTC and a zone's clocks, for one value or for many.
//!
//! A search of a zone's rules is slow, so time is cut into periods of about a hundred days, and the
//! offsets of each are kept once they have been found. Nearly every period has at most one
//! transition. In any other, each value is searched for.

use std::cell::Cell;
use std::ops::Range;

use covey_storage::values::DAY_MICROS;

use super::{Place, SECOND_MICROS, Zone, checked_timestamp, is_infinite};
use crate::error::Result;

/// A period lasts two to the power of this, in microseconds. One begins with 1970, so none has both
/// a place's early rules and its later ones.
const PERIOD_BITS: u32 = 43;
/// These periods cover the years from 5000 BC to 9700, for which transitions can be listed.
const LISTED_PERIODS: Range<i64> = -25_000..27_750;
/// The periods of any 140 years have a slot each.
const SLOT_COUNT: usize = 512;
/// For fewer values than this, it is quicker to search for each.
const MIN_CACHED_VALUES: usize = 32;

#[derive(Clone, Copy)]
struct Period {
    number: i64,
    /// This is `None` if the period's offsets must be searched for.
    transition: Option<Transition>,
}

/// The one change of offset in a period. If there is none, both offsets are the same.
#[derive(Clone, Copy)]
struct Transition {
    utc_micros: i64,
    offset_before: i32,
    offset_after: i32,
}

impl Period {
    const UNLISTED: Self = Self {
        number: i64::MIN,
        transition: None,
    };

    fn of(place: Place, number: i64) -> Self {
        let start = number << PERIOD_BITS;
        let end = (number + 1) << PERIOD_BITS;
        let mut moments = place.transitions_within(start..end);
        let utc_micros = moments.next().unwrap_or(start);
        let transition = match moments.next() {
            Some(_) => None,
            None => Some(Transition {
                utc_micros,
                offset_before: Zone::Named(place).offset_at(start),
                offset_after: Zone::Named(place).offset_at(utc_micros),
            }),
        };
        Self { number, transition }
    }
}

/// A zone, with the offsets that have been found in it.
pub struct ZoneOffsets {
    zone: Zone,
    /// This is empty if nothing is cached.
    slots: Vec<Cell<Period>>,
}

impl ZoneOffsets {
    /// Prepares to convert about `value_count` values.
    pub fn new(zone: Zone, value_count: usize) -> Self {
        let slots = match zone {
            Zone::Named(_) if value_count >= MIN_CACHED_VALUES => {
                vec![Cell::new(Period::UNLISTED); SLOT_COUNT]
            }
            _ => Vec::new(),
        };
        Self { zone, slots }
    }

    pub fn zone(&self) -> Zone {
        self.zone
    }

    /// Gives the offset in seconds east of Greenwich.
    #[inline]
    pub fn offset_at(&self, utc_micros: i64) -> i32 {
        match self.transition_near(utc_micros) {
            Some(transition) if utc_micros < transition.utc_micros => transition.offset_before,
            Some(transition) => transition.offset_after,
            None => self.zone.offset_at(utc_micros),
        }
    }

    #[inline]
    fn transition_near(&self, utc_micros: i64) -> Option<Transition> {
        let Zone::Named(place) = self.zone else {
            return None;
        };
        let number = utc_micros >> PERIOD_BITS;
        if !LISTED_PERIODS.contains(&number) {
            return None;
        }
        let slot = self.slots.get(number as usize % SLOT_COUNT)?;
        if slot.get().number != number {
            slot.set(Period::of(place, number));
        }
        slot.get().transition
    }

    #[inline]
    pub fn to_local(&self, utc_micros: i64) -> Result<i64> {
        if is_infinite(utc_micros) {
            return Ok(utc_micros);
        }
        let offset_micros = i64::from(self.offset_at(utc_micros)) * SECOND_MICROS;
        checked_timestamp(Some(utc_micros + offset_micros))
    }

    /// Converts a local time to UTC. A time that the clocks skip or repeat is taken as the later of
    /// the two moments that it could be.
    pub fn to_utc(&self, local_micros: i64) -> Result<i64> {
        if is_infinite(local_micros) {
            return Ok(local_micros);
        }
        let offset = match self.zone {
            Zone::MoscowStandard(place) => self.offset_at(Zone::Named(place).to_utc(local_micros)?),
            _ => self.offset_of_local(local_micros),
        };
        checked_timestamp(Some(without_offset(local_micros, offset)))
    }

    fn offset_of_local(&self, local_micros: i64) -> i32 {
        let before = self.offset_at(local_micros - DAY_MICROS);
        let after = self.offset_at(local_micros + DAY_MICROS);
        if before == after || self.offset_at(without_offset(local_micros, after)) == after {
            after
        } else {
            before
        }
    }
}

fn without_offset(local_micros: i64, offset_seconds: i32) -> i64 {
    local_micros - i64::from(offset_seconds) * SECOND_MICROS
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::datetime::ZoneRules;

    #[test]
    fn cached_offsets_are_those_of_a_search_in_every_place() {
        const YEAR_MICROS: i64 = 365 * DAY_MICROS;
        let years = -90 * YEAR_MICROS..75 * YEAR_MICROS;
        for place in ZoneRules::BUNDLED.places() {
            let zone = Zone::Named(place);
            let offsets = ZoneOffsets::new(zone, MIN_CACHED_VALUES);
            let regular = years.clone().step_by(1000 * DAY_MICROS as usize);
            let far = [-6000, 7700, 9000, 200_000].map(|years| years * YEAR_MICROS);
            let transitions = place.transitions_within(years.clone());
            for moment in regular.chain(far).chain(transitions) {
                for at in [moment - 1, moment] {
                    assert_eq!(offsets.offset_at(at), zone.offset_at(at), "{place:?} {at}");
                }
            }
        }
    }
}
