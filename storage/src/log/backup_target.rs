//! The log of a place that holds a backup: a mark that names its database, and one checkpoint.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::checkpoint::Checkpoint;
use super::{numbered, path};
use crate::catalog::Catalog;
use crate::communal::{self, Communal};
use crate::container::DATA;
use crate::format::BACKUP_ORIGIN;
use crate::ids::Version;
use crate::{Error, Result};

const ORIGIN: &str = "backup";

/// The first thing that a backup writes.
#[derive(Serialize, Deserialize)]
struct Origin {
    database: Uuid,
}

/// The database of which a backup has been begun in a place, finished or not.
pub(crate) async fn origin(store: &Communal) -> Result<Option<Uuid>> {
    let decode = |bytes: bytes::Bytes| {
        BACKUP_ORIGIN.decode(&bytes, format_args!("the backup's \"{ORIGIN}\""))
    };
    Ok(communal::read(store, &ORIGIN.into())
        .await?
        .map(decode)
        .transpose()?
        .map(|origin: Origin| origin.database))
}

/// The target must hold no database, or only backups of this database that are no newer than the version.
pub(crate) async fn claim(target: &Communal, database: Uuid, version: Version) -> Result<()> {
    let foreign =
        || Error::Refused("the target holds another database: give an empty place".into());
    if origin(target).await?.is_none() {
        for folder in ["log", "checkpoint", DATA] {
            if !communal::list(target, folder).await?.is_empty() {
                return Err(foreign());
            }
        }
        communal::upload(
            target,
            &ORIGIN.into(),
            BACKUP_ORIGIN.encode(&Origin { database })?.into(),
        )
        .await?;
    }
    if origin(target).await? == Some(database) {
        check_replaceable(target, version).await
    } else {
        Err(foreign())
    }
}

/// Once a node has opened it, it may have commits of its own.
async fn check_replaceable(store: &Communal, version: Version) -> Result<()> {
    let refuse = |cause: &str| {
        Err(Error::Refused(format!(
            "the target holds another database: {cause}"
        )))
    };
    if !numbered(store, "log").await?.is_empty() || !numbered(store, "floor").await?.is_empty() {
        return refuse("a node has opened that backup since it was made");
    } else if numbered(store, "checkpoint")
        .await?
        .last()
        .is_some_and(|&newest| newest > version.0)
    {
        return refuse("that backup is newer than the database");
    }
    Ok(())
}

/// Makes this the catalog that it opens with.
pub(crate) async fn replace(store: &Communal, catalog: Catalog) -> Result<()> {
    let (version, text) = (
        catalog.version(),
        Checkpoint::alone(catalog).encode().await?,
    );
    check_replaceable(store, version).await?;
    let own = path("checkpoint", version.0);
    if let Err(Error::Damaged { .. }) = Checkpoint::read(store, version).await {
        communal::delete(store, vec![own.clone()]).await?;
    }
    communal::upload(store, &own, text.into()).await?;
    Checkpoint::read(store, version)
        .await?
        .ok_or_else(|| Error::Missing(format!("checkpoint \"{own}\"")))?;
    let older = numbered(store, "checkpoint")
        .await?
        .into_iter()
        .filter(|&other| other < version.0);
    communal::delete(
        store,
        older.map(|other| path("checkpoint", other)).collect(),
    )
    .await
}
