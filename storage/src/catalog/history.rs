//! The epochs that queries can still read, and when each closed.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::ids::Epoch;

/// The epochs that can be read: from the Ancient History Mark to the last that was closed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    /// When each epoch closed, in microseconds since 1970. The times never decrease.
    close_times: OrdMap<Epoch, i64>,
}

impl History {
    /// The epoch that the next commit to change data will close.
    pub fn current_epoch(&self) -> Epoch {
        Epoch(self.close_times.get_max().map_or(0, |(last, _)| last.0 + 1))
    }

    pub fn last_closed(&self) -> Epoch {
        Epoch(self.current_epoch().0.saturating_sub(1))
    }

    /// The Ancient History Mark: the oldest epoch that can be read.
    pub fn ahm(&self) -> Epoch {
        self.close_times
            .get_min()
            .map_or(Epoch(0), |(first, _)| *first)
    }

    /// The epochs, oldest first, each with the time at which it closed.
    pub fn epochs(&self) -> impl DoubleEndedIterator<Item = (Epoch, i64)> {
        self.close_times.iter().map(|(&epoch, &time)| (epoch, time))
    }

    pub fn close_time(&self, epoch: Epoch) -> Option<i64> {
        self.close_times.get(&epoch).copied()
    }

    /// The last epoch that had closed by a time, or `None` if that time is before the AHM.
    pub fn epoch_at(&self, time_micros: i64) -> Option<Epoch> {
        self.epochs()
            .take_while(|&(_, closed)| closed <= time_micros)
            .last()
            .map(|(epoch, _)| epoch)
    }

    pub(super) fn epoch_count(&self) -> usize {
        self.close_times.len()
    }

    pub(super) fn close_epoch(&mut self, time_micros: i64) {
        let previous = self
            .close_times
            .get_max()
            .map_or(i64::MIN, |&(_, time)| time);
        self.close_times
            .insert(self.current_epoch(), time_micros.max(previous));
    }

    pub(super) fn redate(&mut self, corrected: impl Fn(i64) -> i64) {
        self.close_times = self
            .epochs()
            .map(|(epoch, time)| (epoch, corrected(time)))
            .collect();
    }

    pub(super) fn advance_ahm(&mut self, epoch: Epoch) {
        let new_ahm = epoch.min(self.last_closed());
        for older in self.ahm().0..new_ahm.0 {
            self.close_times.remove(&Epoch(older));
        }
    }
}
