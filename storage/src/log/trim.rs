//! Checkpoints, and the floor: the version up to which entries may have been deleted.
//!
//! Each rise of the floor is a numbered object that is never deleted, so one request shows whether it has moved.
//! It is raised only to a checkpoint, and before anything under it is deleted.

use std::sync::Arc;

use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::{CommitLog, numbered, path};
use crate::catalog::Catalog;
use crate::communal::Communal;
use crate::format::{CHECKPOINT, FLOOR};
use crate::ids::Version;
use crate::node::off_runtime;
use crate::{Error, Result, communal};

/// A checkpoint may be replaced between listing and reading it.
const LOAD_ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Floor {
    /// How often it has been raised.
    number: u64,
    version: Version,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// Where to start looking for the floor.
    floor: Floor,
    catalog: Catalog,
}

impl Checkpoint {
    /// For a log that has no entries.
    pub(super) fn alone(catalog: Catalog) -> Self {
        Self { floor: Floor::default(), catalog }
    }

    pub(super) async fn read(store: &Communal, path: &Path) -> Result<Option<Self>> {
        let (Some(bytes), path) = (communal::read(store, path).await?, path.clone()) else { return Ok(None) };
        off_runtime(move || CHECKPOINT.decode(&bytes, format_args!("checkpoint \"{path}\""))).await.map(Some)
    }

    pub(super) async fn encode(self) -> Result<String> {
        off_runtime(move || CHECKPOINT.encode(&self)).await
    }
}

impl CommitLog {
    pub(super) async fn refresh_floor(&self) -> Result<Version> {
        let mut floor = *self.floor.lock();
        loop {
            let path = path("floor", floor.number + 1);
            let Some(bytes) = communal::read(&self.store, &path).await? else { return Ok(floor.version) };
            floor = FLOOR.decode(&bytes, format_args!("\"{path}\""))?;
            self.note_floor(floor);
        }
    }

    fn note_floor(&self, floor: Floor) {
        let mut known = self.floor.lock();
        *known = floor.max(*known);
    }

    /// Moves on to the newest checkpoint, which must reach the floor.
    pub(super) async fn load_checkpoint(&self) -> Result<()> {
        let floor = self.floor.lock().version;
        for _ in 0..LOAD_ATTEMPTS {
            let path = match numbered(&self.store, "checkpoint").await?.last() {
                None if floor == Version(0) => return Ok(()),
                Some(&newest) if newest >= floor.0 => path("checkpoint", newest),
                _ => continue,
            };
            if let Some(Checkpoint { floor, catalog }) = Checkpoint::read(&self.store, &path).await? {
                self.note_floor(floor);
                self.publish(catalog.with_built_in_pools()?);
                return Ok(());
            }
        }
        Err(Error::damaged("the commit log", format!("\"{}\" is missing", path("checkpoint", floor.0))))
    }

    /// Writes a checkpoint if the last is `interval` entries old, and deletes what no lease needs.
    /// Gives the newest checkpoint's version, and the floor.
    pub(crate) async fn trim(&self, catalog: &Arc<Catalog>, interval: u64) -> Result<(Version, Version)> {
        let (mut checkpoints, floor) = (numbered(&self.store, "checkpoint").await?, *self.floor.lock());
        if catalog.version().0 >= checkpoints.last().unwrap_or(&0) + interval {
            let text = Checkpoint { floor, catalog: catalog.as_ref().clone() }.encode().await?;
            communal::create(&self.store, &path("checkpoint", catalog.version().0), text).await?;
            checkpoints.push(catalog.version().0);
        }
        let newest = Version(checkpoints.last().copied().unwrap_or(0));
        let unneeded = checkpoints.iter().rfind(|&&version| version <= catalog.retention().horizon.0);
        let Some(&version) = unneeded.filter(|&&version| version > floor.version.0) else {
            return Ok((newest, floor.version));
        };

        let raised = Floor { number: floor.number + 1, version: Version(version) };
        communal::create(&self.store, &path("floor", raised.number), FLOOR.encode(&raised)?).await?;
        let entries = numbered(&self.store, "log")
            .await?
            .into_iter()
            .filter(|&slot| slot <= version)
            .map(|slot| path("log", slot));
        let older = checkpoints.into_iter().filter(|&other| other < version).map(|other| path("checkpoint", other));
        communal::delete(&self.store, entries.chain(older).collect()).await?;
        Ok((newest, raised.version))
    }
}
