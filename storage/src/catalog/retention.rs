//! What must be kept for those who are still at work.
//!
//! Each process holds a lease on the oldest catalog that it uses. The *horizon* is the oldest that any live lease
//! holds, and nothing that only older catalogs need is kept. A lease that has expired holds nothing back, so its
//! holder may find a file gone, or have its commit refused. It never gets a wrong answer, or commits a lost file.
//!
//! Every time here is running time, so no clock that is wrong can make anything expire.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use super::Catalog;
use crate::container::{Container, ContainerFile};
use crate::ids::{Incarnation, StorageId, Version};
use crate::{Error, Result};

impl Catalog {
    /// A minute for every twenty nodes, so that renewals take a bounded share of the log's commits.
    pub(crate) fn lease_micros(&self) -> i64 {
        60_000_000 * self.cluster.nodes().len().div_ceil(20).max(1) as i64
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Lease {
    oldest: Version,
    until_micros: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DroppedFile {
    pub(crate) file: ContainerFile,
    /// The first catalog that does not have it.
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

    pub(super) fn hand_over(
        &mut self,
        from: Option<Incarnation>,
        to: Incarnation,
        oldest: Version,
        until_micros: i64,
    ) {
        let leases = Arc::make_mut(&mut self.leases);
        leases.retain(|&holder, _| Some(holder) != from);
        leases.insert(
            to,
            Lease {
                oldest,
                until_micros,
            },
        );
    }

    /// True if the horizon has moved.
    pub(super) fn renew(
        &mut self,
        holder: Incarnation,
        oldest: Version,
        time_micros: i64,
        lease_micros: i64,
    ) -> bool {
        self.hand_over(None, holder, oldest, time_micros + lease_micros);
        Arc::make_mut(&mut self.leases).retain(|_, lease| lease.until_micros > time_micros);
        let (before, held) = (
            self.horizon,
            self.leases.values().map(|lease| lease.oldest).min(),
        );
        self.horizon = before.max(held.unwrap_or(before));
        self.horizon > before
    }

    /// A file that was begun before the horizon may have been deleted as one that never committed.
    pub(super) fn admit(&self, container: &Container) -> Result<()> {
        match container.file() {
            Some(file) if file.begun < self.horizon => {
                Err(Error::Conflict("the expiry of this node's lease"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn retire(&mut self, file: ContainerFile, version: Version, time_micros: i64) {
        self.dropped.insert(
            file.id,
            DroppedFile {
                file,
                version,
                time_micros,
            },
        );
    }
}
