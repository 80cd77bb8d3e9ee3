use tokio::time::Instant;

use super::{SECOND_MICROS, Schedule};
use crate::catalog::{Change, Parameter};
use crate::{Result, Storage};

/// Renews a process's lease, and moves it up to the oldest catalog that the process still holds.
#[derive(Default)]
pub struct LeaseKeeper(Schedule);

impl LeaseKeeper {
    /// Also fails while the node's clock is far off, so that its log says so before a client finds out.
    pub async fn step(&mut self, storage: &Storage) -> Result<()> {
        // Files are deleted no sooner than leases move, so a short delay needs frequent renewals.
        let interval = {
            let catalog = storage.log.cached();
            (catalog.parameter(Parameter::DelayForDeletes) / 2)
                .min(catalog.lease_micros() / SECOND_MICROS / 6)
        };
        if self.0.is_due(interval) {
            let started = Instant::now();
            storage
                .commit(Change::RenewLease {
                    holder: storage.incarnation,
                    oldest: storage.log.oldest_in_use(),
                })
                .await?;
            self.0.last = Some(started);
        }
        let now = storage.log.log_clock.now().await?;
        storage
            .log
            .cached()
            .cluster()
            .node(storage.node)
            .map_or(Ok(()), |node| now.check_clock(&node.name))
    }
}
