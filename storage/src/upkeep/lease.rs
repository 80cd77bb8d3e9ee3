//! Keeps a process's lease alive, so that the files which it reads are not deleted.

use tokio::time::Instant;

use super::Schedule;
use crate::catalog::{Catalog, Change, Parameter};
use crate::values::SECOND_MICROS;
use crate::{Result, Storage};

/// How often a lease is renewed, at least, in the time that it lasts.
const RENEWALS_PER_LEASE: i64 = 6;

/// Renews a process's lease, and moves it up to the oldest catalog that the process still holds.
#[derive(Default)]
pub struct LeaseKeeper {
    renewal: Schedule,
}

impl LeaseKeeper {
    /// Renews the lease if that is due. It also fails while the node's clock is far off, so that
    /// the node's log says so before a client finds out.
    pub async fn step(&mut self, storage: &Storage) -> Result<()> {
        let interval_seconds = renewal_interval_seconds(&storage.log.cached());
        if self.renewal.is_due(interval_seconds) {
            let started = Instant::now();
            let renewal = Change::RenewLease {
                holder: storage.incarnation,
                oldest: storage.log.oldest_in_use(),
            };
            storage.commit(renewal).await?;
            self.renewal.last = Some(started);
        }
        let now = storage.log.log_clock.now().await?;
        if let Some(node) = storage.log.cached().cluster().node(storage.node) {
            now.check_clock(&node.name)?;
        }
        Ok(())
    }
}

fn renewal_interval_seconds(catalog: &Catalog) -> i64 {
    let lease_seconds = catalog.lease_micros() / SECOND_MICROS;
    // Files are deleted no sooner than leases move, so a short delay needs frequent renewals.
    let delay_seconds = catalog.parameter(Parameter::DelayForDeletes);
    (lease_seconds / RENEWALS_PER_LEASE).min(delay_seconds / 2)
}
