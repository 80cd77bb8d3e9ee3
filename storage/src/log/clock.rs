//! The times that a node puts in its entries.
//!
//! Nodes' clocks differ, so the store's is the judge. It is read from the date of a new object, and
//! carried forward by the monotonic clock. A node's own clock is finer, and is used for as long as
//! it agrees.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use crate::communal::{self, Communal, PROBES};
use crate::values::SECOND_MICROS;
use crate::{Clock, Error, Result};

/// S3 dates objects in whole seconds, so clocks that agree may seem to differ by one.
const AGREEMENT_MICROS: i64 = 2 * SECOND_MICROS;
/// The skew beyond which one of the clocks is plainly wrong, and no one can tell what `now()`
/// should store.
const FAR_OFF_MICROS: i64 = 60 * SECOND_MICROS;
const READING_INTERVAL: Duration = Duration::from_secs(60);
/// A clock that has just been set may be set again, as after a machine has been resumed. It is
/// judged after this long.
const SETTLING_TIME: Duration = Duration::from_secs(5);

fn micros_since(instant: Instant) -> i64 {
    instant.elapsed().as_micros() as i64
}

/// One reading of the store's clock, which showed `store_micros` at some moment between `sent` and
/// `received`.
#[derive(Clone, Copy)]
struct Reading {
    store_micros: i64,
    sent: Instant,
    received: Instant,
    /// This node's clock at `received`.
    local_micros: i64,
    /// Whether the reading was taken because this node's clock had been set.
    is_settling: bool,
}

impl Reading {
    /// Whether this node's clock has jumped since the reading. It also jumps when the machine has
    /// slept, which the monotonic clock does not count.
    fn has_clock_been_set(&self, local_micros: i64) -> bool {
        let expected_micros = self.local_micros + micros_since(self.received);
        (local_micros - expected_micros).abs() > SECOND_MICROS
    }

    fn has_expired(&self) -> bool {
        let lifetime = if self.is_settling {
            SETTLING_TIME
        } else {
            READING_INTERVAL
        };
        self.received.elapsed() > lifetime
    }

    /// Compares what this node's clock shows with what the store's must show by now.
    fn judge(&self, local_micros: i64) -> Now {
        let earliest = self.store_micros + micros_since(self.received);
        let latest = self.store_micros + micros_since(self.sent);
        let nearest = local_micros.max(earliest).min(latest);
        let skew_micros = local_micros - nearest;
        let agrees = skew_micros.abs() <= AGREEMENT_MICROS;
        let is_far_off = skew_micros.abs() > FAR_OFF_MICROS && !self.is_settling;
        Now {
            time_micros: if agrees { local_micros } else { nearest },
            far_off_micros: is_far_off.then_some(skew_micros),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Now {
    /// The time of day, in microseconds since 1970. It is right even if this node's clock is not.
    pub(super) time_micros: i64,
    /// How far this node's clock is ahead of the store's, if they are far apart.
    far_off_micros: Option<i64>,
}

impl Now {
    /// Fails if this node's clock is far from the store's.
    pub(crate) fn check_clock(&self, node_name: &str) -> Result<()> {
        let Some(skew_micros) = self.far_off_micros else {
            return Ok(());
        };
        let seconds = (skew_micros.abs() + SECOND_MICROS / 2) / SECOND_MICROS;
        let side = if skew_micros > 0 {
            "ahead of"
        } else {
            "behind"
        };
        Err(Error::Refused(format!(
            "node {node_name} takes no commits while its clock is {seconds} s {side} that of \
             communal storage: set whichever is wrong"
        )))
    }
}

pub(crate) struct LogClock {
    store: Communal,
    local_clock: Clock,
    reading: Mutex<Option<Reading>>,
    started: Instant,
    /// A lower bound on the running time at `started`.
    running_at_start_micros: AtomicI64,
}

impl LogClock {
    pub(super) fn new(store: Communal, local_clock: Clock) -> Self {
        Self {
            store,
            local_clock,
            reading: Mutex::new(None),
            started: Instant::now(),
            running_at_start_micros: 0.into(),
        }
    }

    /// Learns from an entry that running time has come at least this far.
    pub(super) fn observe(&self, running_micros: i64) {
        let at_start_micros = running_micros - micros_since(self.started);
        self.running_at_start_micros
            .fetch_max(at_start_micros, Ordering::SeqCst);
    }

    pub(super) fn running_micros(&self) -> i64 {
        self.running_at_start_micros.load(Ordering::SeqCst) + micros_since(self.started)
    }

    /// This node's clock, less any small error. A clock that is far off is left as it is, since the
    /// store's may be the one that is wrong.
    pub(super) fn corrected_micros(&self) -> i64 {
        let local_micros = (self.local_clock)();
        let last = *self.reading.lock();
        if let Some(reading) = last
            && !reading.has_clock_been_set(local_micros)
        {
            let judged_micros = reading.judge(local_micros).time_micros;
            if (judged_micros - local_micros).abs() <= FAR_OFF_MICROS {
                return judged_micros;
            }
        }
        local_micros
    }

    /// The time to put in an entry. The store is asked only when the last reading is too old to
    /// trust.
    pub(crate) async fn now(&self) -> Result<Now> {
        let last = *self.reading.lock();
        let local_micros = (self.local_clock)();
        let has_been_set = last.is_some_and(|last| last.has_clock_been_set(local_micros));
        if let Some(last) = last
            && !has_been_set
            && !last.has_expired()
        {
            return Ok(last.judge(local_micros));
        }
        let reading = self.read_store_clock(has_been_set).await?;
        *self.reading.lock() = Some(reading);
        Ok(reading.judge(reading.local_micros))
    }

    async fn read_store_clock(&self, is_settling: bool) -> Result<Reading> {
        let path = Path::from(format!("{PROBES}/{}", Uuid::new_v4()));
        let sent = Instant::now();
        communal::upload(&self.store, &path, "clock".into()).await?;
        let written = Instant::now();
        let probe = self.store.head(&path).await?;
        let store_micros = probe.last_modified.timestamp_micros();
        if let Err(error) = communal::delete(&self.store, vec![path]).await {
            tracing::debug!("a probe is left to the cleaner: {error}");
        }
        // Both ends move up to the present, at which this node's clock is read.
        let since_written = written.elapsed();
        Ok(Reading {
            store_micros: store_micros + since_written.as_micros() as i64,
            sent: sent + since_written,
            received: written + since_written,
            local_micros: (self.local_clock)(),
            is_settling,
        })
    }
}
