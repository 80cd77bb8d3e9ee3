//! The log's two measures of time.
//!
//! The *time of day* says when an epoch closed. It comes from a clock, which may be set. *Running time* counts how long
//! nodes have run, by their monotonic clocks. It never goes back, and never gains on real time, so whatever expires is
//! judged by it.
//!
//! When the time of day gains on running time, either every node was stopped or the clock was set ahead. That is a
//! *leap*. If the clock then comes back, the leap was a mistake, and the epochs that closed during it are put right.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Catalog;
use crate::ids::Epoch;

/// Nodes differ by less than this about both measures.
const LEAP_MICROS: i64 = 30_000_000;

/// What a log entry says of itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub(crate) id: Uuid,
    pub(crate) time_micros: i64,
    /// `None` in format version 1.
    pub(crate) running_micros: Option<i64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Leap {
    first_epoch: Epoch,
    running_micros: i64,
    /// How far the time of day was ahead of running time before it.
    lead_before_micros: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Timeline {
    entry_id: Option<Uuid>,
    running_micros: Option<i64>,
    last_leap: Option<Leap>,
}

impl Catalog {
    /// The id of the last entry. A checkpoint in format version 1 does not have it.
    pub(crate) fn entry_id(&self) -> Option<Uuid> {
        self.timeline.entry_id
    }

    /// Whether the last entry names its predecessor, as all do from format version 2 on.
    pub(crate) fn is_chained(&self) -> bool {
        self.timeline.running_micros.is_some()
    }

    /// As of the last entry. Format version 1 judged by the time of day, so running time goes on from that.
    pub(crate) fn running_micros(&self) -> i64 {
        self.timeline.running_micros.unwrap_or(self.time_micros)
    }

    /// The time of day before which everything is at least this old, even if the last leap was a mistake.
    pub(crate) fn time_before(&self, age_micros: i64) -> i64 {
        let running_then = self.running_micros() - age_micros;
        let by_the_clock = self.time_micros - age_micros;
        match self.timeline.last_leap {
            Some(leap) if running_then < leap.running_micros => {
                by_the_clock.min(running_then + leap.lead_before_micros)
            }
            _ => by_the_clock,
        }
    }

    /// Starts on the next entry of the log.
    pub(crate) fn advance(&mut self, stamp: Stamp) {
        if let Some(running_micros) = stamp.running_micros
            && self.version.0 > 0
        {
            self.note_leap(stamp.time_micros, running_micros);
        }
        self.version.0 += 1;
        self.time_micros = stamp.time_micros;
        self.timeline.entry_id = Some(stamp.id);
        self.timeline.running_micros = stamp.running_micros;
    }

    fn note_leap(&mut self, time_micros: i64, running_micros: i64) {
        let lead_before_micros = self.time_micros - self.running_micros();
        let lead_micros = time_micros - running_micros;
        let gain_micros = lead_micros - lead_before_micros;
        if gain_micros > LEAP_MICROS {
            let first_epoch = self.history.current_epoch();
            self.timeline.last_leap = Some(Leap { first_epoch, running_micros, lead_before_micros });
        } else if gain_micros < -LEAP_MICROS
            && time_micros < self.time_micros
            && let Some(leap) = self.timeline.last_leap
            // A clock that goes back further than it leapt is wrong now, and was right then.
            && lead_micros > leap.lead_before_micros - LEAP_MICROS
        {
            self.history.set_back(leap.first_epoch, -gain_micros);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 1000 * DAY;

    /// Each pair is an epoch's time of day after `START`, and its running time, in seconds.
    fn after_epochs(times: &[(i64, i64)]) -> Catalog {
        let mut catalog = Catalog::default();
        for (time, running) in times {
            let time_micros = (START + time) * 1_000_000;
            catalog.advance(Stamp { id: Uuid::nil(), time_micros, running_micros: Some(running * 1_000_000) });
            catalog.history.close_epoch(time_micros);
        }
        catalog
    }

    fn close_times(times: &[(i64, i64)]) -> Vec<i64> {
        after_epochs(times).history.epochs().map(|(_, micros)| micros / 1_000_000 - START).collect()
    }

    #[test]
    fn epochs_that_closed_while_the_clock_was_ahead_are_put_right() {
        assert_eq!(close_times(&[(0, 0), (DAY + 5, 5), (DAY + 7, 7), (9, 9)]), [0, 5, 7, 9]);
    }

    #[test]
    fn a_node_that_starts_with_its_clock_ahead_keeps_the_time_for_which_it_was_stopped() {
        assert_eq!(close_times(&[(0, 0), (DAY + 600, 1), (609, 10)]), [0, 600, 609]);
    }

    #[test]
    fn a_clock_that_falls_behind_changes_no_earlier_epoch() {
        assert_eq!(close_times(&[(0, 0), (600, 1), (609 - DAY, 10), (619, 20)]), [0, 600, 600, 619]);
    }

    #[test]
    fn a_leap_makes_nothing_older() {
        let hour_before = |times| after_epochs(times).time_before(3_600_000_000) / 1_000_000 - START;
        assert_eq!(hour_before(&[(0, 0), (DAY + 5, 5)]), 5 - 3600);
        assert_eq!(hour_before(&[(0, 0), (DAY + 5, 5), (DAY + 4000, 4000)]), DAY + 400);
    }
}
