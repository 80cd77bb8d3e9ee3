//! One process's clock, which may be wrong from the start, and may be set at any time.

use std::sync::Arc;

use covey_storage::Clock;
use parking_lot::Mutex;

use crate::world::World;

const SKEWS_SECONDS: [i64; 8] = [1, -1, 20, -45, 70, -70, 86_400, -86_400];
const FAR_OFF_SECONDS: i64 = 60;

pub(crate) struct SkewedClock {
    world: Arc<World>,
    /// Every skew that the clock has had, in seconds.
    skews: Mutex<Vec<i64>>,
}

impl SkewedClock {
    pub(crate) fn new(world: Arc<World>) -> Arc<Self> {
        let clock = Self {
            world,
            skews: Mutex::default(),
        };
        clock.set();
        Arc::new(clock)
    }

    pub(crate) fn set(&self) {
        let world = &self.world;
        let is_wrong = world.chance(world.faults().wrong_clock);
        let skew = if is_wrong {
            SKEWS_SECONDS[world.below(SKEWS_SECONDS.len() as u64) as usize]
        } else {
            0
        };
        self.skews.lock().push(skew);
    }

    pub(crate) fn reader(self: &Arc<Self>) -> Clock {
        let clock = self.clone();
        Arc::new(move || {
            let skew_seconds = *clock.skews.lock().last().unwrap();
            clock.world.true_micros() + skew_seconds * 1_000_000
        })
    }

    pub(crate) fn has_been_far_off(&self) -> bool {
        self.skews
            .lock()
            .iter()
            .any(|skew| skew.abs() > FAR_OFF_SECONDS)
    }

    pub(crate) fn has_always_been_far_off(&self) -> bool {
        matches!(self.skews.lock()[..], [skew] if skew.abs() > FAR_OFF_SECONDS)
    }
}
