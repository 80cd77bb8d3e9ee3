//! The log of a backup's target: a mark that names the database, and one checkpoint.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::checkpoint::Checkpoint;
use super::{list_numbers, object_path, paths_below};
use crate::catalog::Catalog;
use crate::catalog::container::DATA;
use crate::communal::{self, Communal};
use crate::format::BACKUP_ORIGIN;
use crate::ids::Version;
use crate::{Error, Result};

const ORIGIN: &str = "backup";

/// The first thing that a backup writes.
#[derive(Serialize, Deserialize)]
struct Origin {
    database: Uuid,
}

/// The database of which a backup has been begun in a store, whether or not it was finished.
pub(crate) async fn origin(store: &Communal) -> Result<Option<Uuid>> {
    let Some(bytes) = communal::read(store, &ORIGIN.into()).await? else {
        return Ok(None);
    };
    let origin: Origin = BACKUP_ORIGIN.decode(&bytes, format_args!("the backup's \"{ORIGIN}\""))?;
    Ok(Some(origin.database))
}

/// Marks a target as the backup of `database`. It must hold no database, or only a backup of this
/// one that is no newer than `version`.
pub(crate) async fn claim(target: &Communal, database: Uuid, version: Version) -> Result<()> {
    if origin(target).await?.is_none() {
        for folder in ["log", "checkpoint", DATA] {
            if !communal::list(target, folder).await?.is_empty() {
                return Err(occupied("give an empty place"));
            }
        }
        let mark = BACKUP_ORIGIN.encode(&Origin { database })?;
        communal::upload(target, &ORIGIN.into(), mark.into()).await?;
    }
    // Another backup may have marked the target first.
    if origin(target).await? != Some(database) {
        return Err(occupied("give an empty place"));
    }
    check_replaceable(target, version).await
}

/// Fails if the backup in a store is newer than `version`, or if a node has opened it, since it may
/// then have commits of its own.
async fn check_replaceable(store: &Communal, version: Version) -> Result<()> {
    for folder in ["log", "floor"] {
        if !list_numbers(store, folder).await?.is_empty() {
            return Err(occupied("a node has opened that backup since it was made"));
        }
    }
    let checkpoints = list_numbers(store, "checkpoint").await?;
    if checkpoints.last().is_some_and(|&newest| newest > version.0) {
        return Err(occupied("that backup is newer than the database"));
    }
    Ok(())
}

fn occupied(detail: &str) -> Error {
    Error::Refused(format!("the target holds another database: {detail}"))
}

/// Makes `catalog` the one that the backup opens with.
pub(crate) async fn replace(store: &Communal, catalog: Catalog) -> Result<()> {
    let version = catalog.version();
    let text = Checkpoint::alone(catalog).encode().await?;
    check_replaceable(store, version).await?;
    let new_path = object_path("checkpoint", version.0);
    if let Err(Error::Damaged { .. }) = Checkpoint::read(store, version).await {
        communal::delete(store, vec![new_path.clone()]).await?;
    }
    communal::upload(store, &new_path, text.into()).await?;
    if Checkpoint::read(store, version).await?.is_none() {
        return Err(Error::Missing(format!("checkpoint \"{new_path}\"")));
    }
    let older = paths_below(store, "checkpoint", version.0).await?;
    communal::delete(store, older).await
}
