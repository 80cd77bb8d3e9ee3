//! A checkpoint is the catalog after some entry. One that cannot be read is passed over for an
//! older one.

use std::sync::atomic::Ordering;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::trim::Floor;
use super::{CommitLog, list_numbers, object_path};
use crate::blocking::off_runtime;
use crate::catalog::Catalog;
use crate::communal::Communal;
use crate::format::CHECKPOINT;
use crate::ids::Version;
use crate::{Error, Result, communal};

#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// The floor when the checkpoint was written, from which a reader looks for later ones.
    floor: Floor,
    catalog: Catalog,
}

fn name(version: Version) -> String {
    format!("checkpoint \"{}\"", object_path("checkpoint", version.0))
}

async fn read_as<T: DeserializeOwned + Send + 'static>(
    store: &Communal,
    version: Version,
) -> Result<Option<T>> {
    let Some(bytes) = communal::read(store, &object_path("checkpoint", version.0)).await? else {
        return Ok(None);
    };
    off_runtime(move || CHECKPOINT.decode(&bytes, name(version)))
        .await
        .map(Some)
}

impl Checkpoint {
    /// The checkpoint of a log that has no entries.
    pub(super) fn alone(catalog: Catalog) -> Self {
        Self {
            floor: Floor::default(),
            catalog,
        }
    }

    pub(super) async fn read(store: &Communal, version: Version) -> Result<Option<Self>> {
        match read_as::<Self>(store, version).await? {
            Some(other) if other.catalog.version() != version => Err(Error::damaged(
                name(version),
                format!("it is that of entry {}", other.catalog.version()),
            )),
            found => Ok(found),
        }
    }

    pub(super) async fn encode(self) -> Result<String> {
        off_runtime(move || CHECKPOINT.encode(&self)).await
    }
}

impl CommitLog {
    /// Moves on to the newest checkpoint that can be read. It returns false if there is none beyond
    /// this node's catalog, and fails if there are some and none can be read.
    pub(super) async fn load_checkpoint(&self) -> Result<bool> {
        let floor = self.known_floor().version;
        let min_number = floor.0.max(self.cached().version().0 + 1);
        let mut checkpoints = list_numbers(&self.store, "checkpoint").await?;
        checkpoints.retain(|&number| number >= min_number);
        let mut outcome = Ok(false);
        for number in checkpoints.into_iter().rev() {
            // An older checkpoint will do only if the log leads from there to this one.
            self.highest_slot.fetch_max(number, Ordering::SeqCst);
            match Checkpoint::read(&self.store, Version(number)).await {
                Ok(Some(Checkpoint { floor, mut catalog })) => {
                    self.note_floor(floor);
                    catalog.add_built_in_pools()?;
                    self.publish(catalog, None);
                    return Ok(true);
                }
                // The checkpoint has just been trimmed, so the older ones are no use, and there is
                // a newer one.
                Ok(None) => return Ok(false),
                Err(error) => {
                    tracing::warn!("passing over a checkpoint: {error}");
                    // A failure to read says more than damage does, since another try may succeed.
                    if !matches!(outcome, Err(Error::Io(_))) {
                        outcome = Err(error);
                    }
                }
            }
        }
        outcome
    }

    /// Writes a checkpoint, and succeeds only once it has been read back.
    pub(super) async fn write_checkpoint(&self, catalog: &Catalog) -> Result<()> {
        let version = catalog.version();
        let path = object_path("checkpoint", version.0);
        let checkpoint = Checkpoint {
            floor: self.known_floor(),
            catalog: catalog.clone(),
        };
        let text = checkpoint.encode().await?;
        communal::upload(&self.store, &path, text.into()).await?;
        match Checkpoint::read(&self.store, version).await {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(Error::Missing(name(version))),
            Err(damage @ (Error::Damaged { .. } | Error::NewerFormat { .. })) => {
                communal::delete(&self.store, vec![path]).await?;
                Err(damage)
            }
            Err(other) => Err(other),
        }
    }

    /// The last of these checkpoints that can be read, and whose checksum holds.
    pub(super) async fn last_sound(&self, checkpoints: &[u64]) -> Option<Version> {
        for &number in checkpoints.iter().rev() {
            match read_as::<IgnoredAny>(&self.store, Version(number)).await {
                Ok(Some(_)) => return Some(Version(number)),
                Ok(None) => {}
                Err(error) => tracing::warn!("passing over a checkpoint: {error}"),
            }
        }
        None
    }
}
