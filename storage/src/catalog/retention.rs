//! Leases, which keep files for the processes that may still use them.
//!
//! Each process holds a lease on the oldest catalog that it uses. The *horizon* is the oldest that
//! any live lease holds, and nothing that only older catalogs need is kept. A lease that has
//! expired holds nothing back, so its holder may find a file gone, or have its commit refused. It
//! never gets a wrong answer, or commits a lost file.
//!
//! Every time here is running time, so no clock that is wrong can make anything expire.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::Catalog;
use super::container::{Container, ContainerFile};
use crate::ids::{Incarnation, StorageId, Version};
use crate::{Error, Result};

impl Catalog {
    /// How long a lease lasts: a minute for every twenty nodes, so that renewals take a bounded
    /// share of the log's commits.
    pub(crate) fn lease_micros(&self) -> i64 {
        let minutes = self.cluster.nodes().len().div_ceil(20).max(1);
        60_000_000 * minutes as i64
    }

    /// Gives `holder` a lease, in place of any that it has, on the catalogs from `oldest` on.
    pub(super) fn grant_lease(&mut self, holder: Incarnation, oldest: Version) {
        let lease = Lease {
            oldest,
            until_micros: self.running_micros() + self.lease_micros(),
        };
        Arc::make_mut(&mut self.retention.leases).insert(holder, lease);
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Lease {
    oldest: Version,
    until_micros: i64,
}

/// A file that no table has any more, and that waits to be deleted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DroppedFile {
    pub(crate) file: ContainerFile,
    /// The first catalog that does not have the file.
    pub(crate) version: Version,
    pub(crate) time_micros: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Retention {
    leases: Arc<BTreeMap<Incarnation, Lease>>,
    pub(crate) horizon: Version,
    pub(crate) dropped: OrdMap<StorageId, DroppedFile>,
}

impl Retention {
    pub(super) fn without_holders(&self) -> Self {
        Self {
            horizon: self.horizon,
            ..Self::default()
        }
    }

    pub(super) fn end_lease(&mut self, holder: Incarnation) {
        Arc::make_mut(&mut self.leases).remove(&holder);
    }

    /// Ends the leases that have expired, and raises the horizon to the oldest catalog that the
    /// others hold.
    pub(super) fn advance_horizon(&mut self, now_micros: i64) {
        Arc::make_mut(&mut self.leases).retain(|_, lease| lease.until_micros > now_micros);
        if let Some(oldest) = self.leases.values().map(|lease| lease.oldest).min() {
            self.horizon = self.horizon.max(oldest);
        }
    }

    /// Refuses a file that was begun before the horizon, since it may have been deleted as one that
    /// never committed.
    pub(super) fn admit(&self, container: &Container) -> Result<()> {
        match container.file() {
            Some(file) if file.begun < self.horizon => {
                Err(Error::Conflict("the expiry of this node's lease"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn retire(&mut self, file: ContainerFile, version: Version, time_micros: i64) {
        let dropped = DroppedFile {
            file,
            version,
            time_micros,
        };
        self.dropped.insert(file.id, dropped);
    }

    pub(super) fn forget(&mut self, deleted: &[StorageId]) {
        for id in deleted {
            self.dropped.remove(id);
        }
    }
}
