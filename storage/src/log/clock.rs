//! The times that a node puts in its entries.
//!
//! Nodes' clocks differ, so the store's is the judge. It is read from the date of a new object, and carried forward by
//! the monotonic clock. A node's own clock is finer, and is used for as long as it agrees.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use crate::communal::{self, Communal};
use crate::{Clock, Error, Result};

/// The folder of objects that are written only to try the store.
pub(crate) const PROBES: &str = "probe";

const SECOND_MICROS: i64 = 1_000_000;
/// S3 dates objects in whole seconds, so clocks that agree may seem to differ by one.
const AGREEMENT_MICROS: i64 = 2 * SECOND_MICROS;
/// Beyond this, one of the clocks is plainly wrong, and no one can tell what `now()` should store.
const FAR_OFF_MICROS: i64 = 60 * SECOND_MICROS;
const READING_INTERVAL: Duration = Duration::from_secs(60);
/// A clock that has just been set may be set again, as after a machine has been resumed. It is judged after this long.
const SETTLING_TIME: Duration = Duration::from_secs(5);

fn micros_since(instant: Instant) -> i64 {
    instant.elapsed().as_micros() as i64
}

/// The store's clock showed `store_micros` at some moment between `sent` and `received`.
#[derive(Clone, Copy)]
struct Reading {
    store_micros: i64,
    sent: Instant,
    received: Instant,
    /// This node's clock at `received`.
    own_micros: i64,
    /// Whether it was taken because this node's clock had been set.
    is_settling: bool,
}

impl Reading {
    /// It also is when the machine has slept, which the monotonic clock does not count.
    fn has_clock_been_set(&self, own_micros: i64) -> bool {
        (own_micros - self.own_micros - micros_since(self.received)).abs() > SECOND_MICROS
    }

    fn has_expired(&self) -> bool {
        self.received.elapsed()
            > if self.is_settling {
                SETTLING_TIME
            } else {
                READING_INTERVAL
            }
    }

    fn judge(&self, own_micros: i64) -> Now {
        let earliest = self.store_micros + micros_since(self.received);
        let latest = self.store_micros + micros_since(self.sent);
        let nearest = own_micros.max(earliest).min(latest);
        let skew_micros = own_micros - nearest;
        Now {
            time_micros: if skew_micros.abs() <= AGREEMENT_MICROS {
                own_micros
            } else {
                nearest
            },
            far_off_micros: Some(skew_micros)
                .filter(|skew| skew.abs() > FAR_OFF_MICROS && !self.is_settling),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Now {
    /// Since 1970. It is right even if this node's clock is not.
    pub(super) time_micros: i64,
    /// How far this node's clock is ahead of the store's, if they are far apart.
    far_off_micros: Option<i64>,
}

impl Now {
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
            "node {node_name} takes no commits while its clock is {seconds} s {side} that of communal storage: \
             set whichever is wrong"
        )))
    }
}

pub(crate) struct LogClock {
    store: Communal,
    own: Clock,
    reading: Mutex<Option<Reading>>,
    started: Instant,
    /// The least that running time can have been at `started`.
    running_at_start_micros: AtomicI64,
}

impl LogClock {
    pub(super) fn new(store: Communal, own: Clock) -> Self {
        Self {
            store,
            own,
            reading: Mutex::new(None),
            started: Instant::now(),
            running_at_start_micros: 0.into(),
        }
    }

    /// Learns from an entry that running time has come at least this far.
    pub(super) fn observe(&self, running_micros: i64) {
        self.running_at_start_micros.fetch_max(
            running_micros - micros_since(self.started),
            Ordering::SeqCst,
        );
    }

    pub(super) fn running_micros(&self) -> i64 {
        self.running_at_start_micros.load(Ordering::SeqCst) + micros_since(self.started)
    }

    /// A clock that is far off is left as it is, since the store's may be the one that is wrong.
    pub(super) fn corrected_micros(&self) -> i64 {
        let own_micros = (self.own)();
        let reading = self
            .reading
            .lock()
            .filter(|reading| !reading.has_clock_been_set(own_micros));
        let judged = reading.map(|reading| reading.judge(own_micros).time_micros);
        judged
            .filter(|judged| (judged - own_micros).abs() <= FAR_OFF_MICROS)
            .unwrap_or(own_micros)
    }

    /// Asks the store only now and then.
    pub(crate) async fn now(&self) -> Result<Now> {
        let last = *self.reading.lock();
        let own_micros = (self.own)();
        let has_been_set = last.is_some_and(|last| last.has_clock_been_set(own_micros));
        if let Some(last) = last.filter(|last| !has_been_set && !last.has_expired()) {
            return Ok(last.judge(own_micros));
        }
        let reading = self.read_store_clock(has_been_set).await?;
        *self.reading.lock() = Some(reading);
        Ok(reading.judge(reading.own_micros))
    }

    async fn read_store_clock(&self, is_settling: bool) -> Result<Reading> {
        let path = Path::from(format!("{PROBES}/{}", Uuid::new_v4()));
        let sent = Instant::now();
        communal::upload(&self.store, &path, "clock".into()).await?;
        let written = Instant::now();
        let store_micros = self
            .store
            .head(&path)
            .await?
            .last_modified
            .timestamp_micros();
        if let Err(error) = communal::delete(&self.store, vec![path]).await {
            tracing::debug!("a probe is left to the cleaner: {error}");
        }
        // Both ends move up to the present, at which this node's clock is read.
        let since_written = written.elapsed();
        Ok(Reading {
            store_micros: store_micros + since_written.as_micros() as i64,
            sent: sent + since_written,
            received: written + since_written,
            own_micros: (self.own)(),
            is_settling,
        })
    }
}
