//! The floor: the version up to which entries may have been deleted.
//!
//! Each rise of the floor is a numbered object that is never deleted, so one request shows whether
//! it has moved. It is raised before anything under it is deleted, and only to the older of two
//! checkpoints that have just been read. So if either is damaged later, the other and the log still
//! lead to the newest catalog. That needs no older containers, since no one stops at an older
//! catalog.

use serde::{Deserialize, Serialize};

use super::{CommitLog, list_numbers, object_path, paths_below};
use crate::catalog::Catalog;
use crate::format::FLOOR;
use crate::ids::Version;
use crate::{Error, Result, communal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Floor {
    /// How often the floor has been raised.
    number: u64,
    pub(super) version: Version,
}

/// How a trim has left the log.
#[derive(Clone, Copy)]
pub(crate) struct Trimmed {
    newest_checkpoint: Version,
    /// The checkpoint to which the floor can rise once no lease holds it back.
    next_floor: Option<Version>,
}

impl Trimmed {
    /// Whether another trim would write a checkpoint or raise the floor.
    pub(crate) fn is_outdated(&self, catalog: &Catalog, interval: u64) -> bool {
        catalog.version().0 >= self.newest_checkpoint.0 + interval
            || self
                .next_floor
                .is_some_and(|version| version <= catalog.retention().horizon)
    }
}

impl CommitLog {
    pub(super) fn known_floor(&self) -> Floor {
        *self.floor.lock()
    }

    /// Reads any rises of the floor that this node has not seen, and returns the floor.
    pub(super) async fn refresh_floor(&self) -> Result<Version> {
        let mut floor = self.known_floor();
        loop {
            let number = floor.number + 1;
            let path = object_path("floor", number);
            let Some(bytes) = communal::read(&self.store, &path).await? else {
                return Ok(floor.version);
            };
            let decoded = FLOOR.decode(&bytes, format_args!("\"{path}\""));
            floor = match decoded {
                Err(damage @ Error::Damaged { .. }) => {
                    tracing::warn!("working out the floor from the checkpoints: {damage}");
                    let version = self.highest_possible_floor().await?.ok_or(damage)?;
                    Floor { number, version }
                }
                other => other?,
            };
            self.note_floor(floor);
        }
    }

    /// The second newest checkpoint, above which the floor cannot be. A floor that is taken to be
    /// too high is safe: it only makes a node load a checkpoint.
    async fn highest_possible_floor(&self) -> Result<Option<Version>> {
        let checkpoints = list_numbers(&self.store, "checkpoint").await?;
        let index = checkpoints.len().saturating_sub(2);
        Ok(checkpoints.get(index).copied().map(Version))
    }

    pub(super) fn note_floor(&self, floor: Floor) {
        let mut known = self.floor.lock();
        *known = floor.max(*known);
    }

    /// Writes a checkpoint if the last sound one is `interval` entries old, and deletes what no one
    /// needs.
    pub(crate) async fn trim(&self, catalog: &Catalog, interval: u64) -> Result<Trimmed> {
        let floor = self.known_floor();
        let mut checkpoints = list_numbers(&self.store, "checkpoint").await?;
        checkpoints.retain(|&number| number >= floor.version.0);
        let mut newest = self.last_sound(&checkpoints).await.unwrap_or_default();
        // A backup has a single checkpoint and no log before it, as has a trimmed log of format
        // version 1.
        let lacks_fallback = checkpoints.len() == 1
            && catalog.version() > newest
            && self.read_bytes(Version(1)).await?.is_none();
        if lacks_fallback || catalog.version().0 >= newest.0 + interval {
            self.write_checkpoint(catalog).await?;
            newest = catalog.version();
        }

        checkpoints.retain(|&number| floor.version.0 < number && number < newest.0);
        let horizon = catalog.retention().horizon;
        let released_count = checkpoints.partition_point(|&number| number <= horizon.0);
        let (released, held) = checkpoints.split_at(released_count);
        if let Some(version) = self.last_sound(released).await {
            let number = floor.number + 1;
            self.raise_floor(Floor { number, version }).await?;
        }
        Ok(Trimmed {
            newest_checkpoint: newest,
            next_floor: held.first().copied().map(Version),
        })
    }

    async fn raise_floor(&self, raised: Floor) -> Result<()> {
        let record = FLOOR.encode(&raised)?;
        communal::create(&self.store, &object_path("floor", raised.number), record).await?;
        let mut unneeded = paths_below(&self.store, "log", raised.version.0 + 1).await?;
        unneeded.extend(paths_below(&self.store, "checkpoint", raised.version.0).await?);
        communal::delete(&self.store, unneeded).await
    }
}
