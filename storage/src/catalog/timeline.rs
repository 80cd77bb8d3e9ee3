//! The log's two measures of time.
//!
//! The *time of day* says when an epoch closed. It comes from a clock, which may be set. *Running
//! time* counts how long nodes have run, by their monotonic clocks. It never goes back, and never
//! gains on real time, so whatever expires is judged by it.
//!
//! When the time of day gains on running time, either every node was stopped or the clock was set
//! ahead. That is a *leap*. If the clock then comes back, the leap was a mistake, and all that was
//! dated since is put right. If it goes ahead again by as much, coming back was the mistake, and
//! that is undone.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Catalog;
use crate::values::DAY_MICROS;

/// The smallest gain that counts as a leap. Nodes differ by less than this about both measures.
const LEAP_MICROS: i64 = 30_000_000;
/// A clock that has been kept for this much running time is taken to have been right.
const DOUBT_MICROS: i64 = 7 * DAY_MICROS;
const MAX_LEAPS: usize = 16;

/// What a log entry says of itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EntryHead {
    pub(crate) id: Uuid,
    pub(crate) time_micros: i64,
    /// The entry's running time, which format version 1 does not have.
    pub(crate) running_micros: Option<i64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Leap {
    /// The latest time of day that was recorded before the leap.
    after_micros: i64,
    running_micros: i64,
    gain_micros: i64,
    /// How much of the gain the clock has given up since.
    lost_micros: i64,
}

impl Leap {
    fn remaining_micros(&self) -> i64 {
        self.gain_micros - self.lost_micros
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Timeline {
    entry_id: Option<Uuid>,
    running_micros: Option<i64>,
    /// The leaps that may yet prove to be mistakes, oldest first.
    leaps: Vec<Leap>,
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

    /// The running time of the last entry. Format version 1 judged by the time of day, so running
    /// time goes on from that.
    pub(crate) fn running_micros(&self) -> i64 {
        self.timeline.running_micros.unwrap_or(self.time_micros)
    }

    /// The time of day before which everything is at least `age_micros` old, even if the leaps
    /// since were mistakes.
    pub(crate) fn time_before(&self, age_micros: i64) -> i64 {
        let running_then = self.running_micros() - age_micros;
        let leaps_since = self
            .timeline
            .leaps
            .iter()
            .filter(|leap| leap.running_micros > running_then);
        let doubted_micros: i64 = leaps_since.map(|leap| leap.remaining_micros().max(0)).sum();
        self.time_micros - age_micros - doubted_micros
    }

    /// The time of day for a change that is made now. It never goes back, even if the clock does.
    pub(super) fn change_time_micros(&self) -> i64 {
        let last_close = self
            .history
            .close_time(self.history.last_closed())
            .unwrap_or(i64::MIN);
        self.time_micros.max(last_close)
    }

    /// Starts on the next entry of the log.
    pub(crate) fn advance(&mut self, head: EntryHead) {
        if let Some(running_micros) = head.running_micros
            && self.version.0 > 0
        {
            self.compare_measures(head.time_micros, running_micros);
        }
        self.version.0 += 1;
        self.time_micros = head.time_micros;
        self.timeline.entry_id = Some(head.id);
        self.timeline.running_micros = head.running_micros;
    }

    /// Notes by how much the time of day has gained on running time, or lost, since the last entry.
    fn compare_measures(&mut self, time_micros: i64, running_micros: i64) {
        self.timeline
            .leaps
            .retain(|leap| running_micros - leap.running_micros < DOUBT_MICROS);
        let passed_micros = time_micros - self.time_micros;
        let ran_micros = running_micros - self.running_micros();
        let gain_micros = passed_micros - ran_micros;
        if gain_micros > LEAP_MICROS {
            self.note_gain(gain_micros, running_micros);
        } else if gain_micros < -LEAP_MICROS && passed_micros < 0 {
            self.note_loss(-gain_micros);
        }
    }

    /// Records a leap, unless the gain only undoes a loss.
    fn note_gain(&mut self, gain_micros: i64, running_micros: i64) {
        let is_undone = |leap: &&mut Leap| (leap.lost_micros - gain_micros).abs() < LEAP_MICROS;
        if let Some(leap) = self.timeline.leaps.iter_mut().rfind(is_undone) {
            let lost_micros = std::mem::take(&mut leap.lost_micros);
            let after_micros = leap.after_micros;
            self.shift_times(after_micros, lost_micros);
            return;
        }
        let leap = Leap {
            after_micros: self.change_time_micros(),
            running_micros,
            gain_micros,
            lost_micros: 0,
        };
        if self.timeline.leaps.len() == MAX_LEAPS {
            self.timeline.leaps.remove(0);
        }
        self.timeline.leaps.push(leap);
    }

    /// Puts right the times since the leap that a loss takes back. A clock that goes back further
    /// than any leap is wrong at present, and was right before, so that changes nothing.
    fn note_loss(&mut self, loss_micros: i64) {
        let explains_it = |leap: &&mut Leap| leap.remaining_micros() > loss_micros - LEAP_MICROS;
        if let Some(leap) = self.timeline.leaps.iter_mut().rfind(explains_it) {
            leap.lost_micros += loss_micros;
            let after_micros = leap.after_micros;
            self.shift_times(after_micros, -loss_micros);
        }
    }

    /// Moves every recorded time that is later than `after_micros`, and keeps their order.
    fn shift_times(&mut self, after_micros: i64, shift_micros: i64) {
        let shifted = |time: i64| {
            if time > after_micros {
                (time + shift_micros).max(after_micros + 1)
            } else {
                time
            }
        };
        self.history.redate(shifted);
        self.lineage.redate(shifted);
        for leap in &mut self.timeline.leaps {
            leap.after_micros = shifted(leap.after_micros);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 1000 * DAY;

    /// A catalog in which epochs have closed. Each pair is an epoch's time of day after `START`,
    /// and its running time, in seconds.
    fn after_epochs(times: &[(i64, i64)]) -> Catalog {
        let mut catalog = Catalog::default();
        for (time, running) in times {
            let time_micros = (START + time) * 1_000_000;
            catalog.advance(EntryHead {
                id: Uuid::nil(),
                time_micros,
                running_micros: Some(running * 1_000_000),
            });
            catalog.history.close_epoch(time_micros);
        }
        catalog
    }

    fn close_times(times: &[(i64, i64)]) -> Vec<i64> {
        after_epochs(times)
            .history
            .epochs()
            .map(|(_, micros)| micros / 1_000_000 - START)
            .collect()
    }

    #[test]
    fn epochs_that_closed_while_the_clock_was_ahead_are_put_right() {
        assert_eq!(
            close_times(&[(0, 0), (DAY + 5, 5), (DAY + 7, 7), (9, 9)]),
            [0, 5, 7, 9]
        );
    }

    #[test]
    fn a_node_that_starts_with_its_clock_ahead_keeps_the_time_for_which_it_was_stopped() {
        assert_eq!(
            close_times(&[(0, 0), (DAY + 600, 1), (609, 10)]),
            [0, 600, 609]
        );
    }

    #[test]
    fn a_clock_that_falls_behind_changes_no_earlier_epoch() {
        assert_eq!(
            close_times(&[(0, 0), (600, 1), (609 - DAY, 10), (619, 20)]),
            [0, 600, 600, 619]
        );
    }

    #[test]
    fn a_restart_while_the_clock_is_ahead_does_not_hide_the_leap() {
        assert_eq!(
            close_times(&[(0, 0), (DAY + 5, 5), (DAY + 305, 6), (309, 10)]),
            [0, 5, 305, 309]
        );
    }

    #[test]
    fn a_clock_that_falls_behind_by_less_than_a_stop_does_no_lasting_harm() {
        let times = close_times(&[(0, 0), (2 * DAY, 1), (DAY + 9, 10), (2 * DAY + 19, 20)]);
        assert_eq!(times, [0, 2 * DAY, 2 * DAY + 9, 2 * DAY + 19]);
    }

    #[test]
    fn a_clock_that_leaps_twice_is_put_right_twice() {
        assert_eq!(
            close_times(&[(0, 0), (DAY + 5, 5), (9, 9), (DAY + 20, 20), (30, 30)]),
            [0, 5, 9, 20, 30]
        );
    }

    #[test]
    fn a_leap_of_long_ago_is_not_doubted() {
        let times = close_times(&[
            (0, 0),
            (DAY, 1),
            (31 * DAY, 30 * DAY),
            (31 * DAY - 300, 30 * DAY),
        ]);
        assert_eq!(times, [0, DAY, 31 * DAY, 31 * DAY]);
    }

    #[test]
    fn a_leap_makes_nothing_older() {
        let hour_before =
            |times| after_epochs(times).time_before(3_600_000_000) / 1_000_000 - START;
        assert_eq!(hour_before(&[(0, 0), (DAY + 5, 5)]), 5 - 3600);
        assert_eq!(
            hour_before(&[(0, 0), (DAY + 5, 5), (DAY + 4000, 4000)]),
            DAY + 400
        );
    }
}
