use super::{SECOND_MICROS, Schedule};
use crate::catalog::{Change, Parameter};
use crate::{Result, Storage};

/// Renews a process's lease, and moves it up to the oldest catalog that the process still holds.
#[derive(Default)]
pub struct LeaseKeeper(Schedule);

impl LeaseKeeper {
    pub async fn step(&mut self, storage: &Storage) -> Result<()> {
        // Files are deleted no sooner than leases move, so a short delay needs frequent renewals.
        let interval = {
            let catalog = storage.log.cached();
            (catalog.parameter(Parameter::DelayForDeletes) / 2).min(catalog.lease_micros() / SECOND_MICROS / 6)
        };
        let now = (storage.log.clock)();
        if self.0.is_due(now, interval) {
            storage
                .commit(Change::RenewLease { holder: storage.incarnation, oldest: storage.log.oldest_in_use() })
                .await?;
            self.0.last_micros = Some(now);
        }
        Ok(())
    }
}
