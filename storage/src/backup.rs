//! Copies one snapshot of a database to a place where it opens as a database of its own.
//!
//! The copy is the snapshot's files, and then a checkpoint that names them. Until that has been created, the place
//! holds its previous backup whole. A lease keeps the source from deleting the files meanwhile.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;

use crate::catalog::{Catalog, Change};
use crate::communal::{self, Communal};
use crate::container::{ContainerFile, DATA, read_verified};
use crate::ids::{Incarnation, Version};
use crate::log::{CommitLog, backup_target};
use crate::{Clock, Error, Result};

const FILES_AT_ONCE: usize = 4;
/// A lease lasts at least a minute.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    pub files: usize,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub total: Count,
    pub copied: Count,
    /// The target had these already, and they are sound.
    pub kept: Count,
}

impl Count {
    fn add(&mut self, file: ContainerFile) {
        *self = Self {
            files: self.files + 1,
            bytes: self.bytes + file.size_bytes,
        };
    }
}

/// `report` is called at the start, and after each file.
pub async fn back_up(
    source: Communal,
    target: Communal,
    clock: Clock,
    report: impl FnMut(Progress),
) -> Result<()> {
    let log = CommitLog::open(source.clone(), clock).await?;
    let seen = log.cached();
    if seen.version() == Version(0) {
        return Err(Error::Refused("there is no database to back up".into()));
    }
    let is_unopened = seen.cluster().nodes().len() == 0;
    let origin = backup_target::origin(&source)
        .await?
        .filter(|_| is_unopened);
    backup_target::claim(
        &target,
        origin.unwrap_or(seen.database().id),
        seen.version(),
    )
    .await?;
    // Nothing cleans a backup that no node has opened, and a lease would be a change to it.
    // A lease would also keep the release that wrote an unchained log from ever reading it again.
    if is_unopened || !seen.is_chained() {
        return copy(&source, &target, &seen, report).await;
    }
    // No node's incarnation comes near this.
    let holder = Incarnation(rand::random::<u64>() | 1 << 63);
    let lease = |oldest| log.commit(None, vec![Change::RenewLease { holder, oldest }]);
    let snapshot = lease(seen.version()).await?.after;
    let renew = async {
        loop {
            tokio::time::sleep(RENEWAL_INTERVAL).await;
            if let Err(error) = lease(snapshot.version()).await {
                tracing::warn!("cannot renew the backup's lease: {error}");
            }
        }
    };
    tokio::select! {
        outcome = copy(&source, &target, &snapshot, report) => outcome,
        never = renew => never,
    }
}

async fn copy(
    source: &Communal,
    target: &Communal,
    snapshot: &Catalog,
    mut report: impl FnMut(Progress),
) -> Result<()> {
    let stored = snapshot.tables().flat_map(|table| table.files());
    let (files, mut progress): (Vec<_>, _) = (
        stored.filter_map(|own| own.container.file()).collect(),
        Progress::default(),
    );
    files.iter().for_each(|&file| progress.total.add(file));
    report(progress);
    let mut copies = futures::stream::iter(&files)
        .map(|&file| copy_file(source, target, file))
        .buffer_unordered(FILES_AT_ONCE);
    while let Some((file, is_copied)) = copies.try_next().await? {
        if is_copied {
            &mut progress.copied
        } else {
            &mut progress.kept
        }
        .add(file);
        report(progress);
    }
    backup_target::replace(target, snapshot.detached()).await?;

    // What another run is copying for a later snapshot is left alone.
    let named: HashSet<_> = files.iter().map(|file| file.id).collect();
    let (horizon, dropped) = (snapshot.retention().horizon, &snapshot.retention().dropped);
    let is_unneeded = |path: &Path| {
        ContainerFile::parse_path(path).is_some_and(|(id, begun)| {
            !named.contains(&id) && (begun < horizon || dropped.contains_key(&id))
        })
    };
    let found = communal::list(target, DATA)
        .await?
        .into_iter()
        .map(|object| object.location);
    communal::delete(target, found.filter(is_unneeded).collect()).await
}

/// Also gives whether the target lacked a sound copy.
async fn copy_file(
    source: &Communal,
    target: &Communal,
    file: ContainerFile,
) -> Result<(ContainerFile, bool)> {
    let is_damaged = match read_verified(target, file).await {
        Ok(_) => return Ok((file, false)),
        Err(Error::Missing(_)) => false,
        Err(Error::Damaged { .. }) => true,
        Err(other) => return Err(other),
    };
    let bytes = read_verified(source, file).await?;
    if is_damaged {
        communal::delete(target, vec![file.path()]).await?;
    }
    communal::upload(target, &file.path(), bytes).await?;
    read_verified(target, file).await.map(|_| (file, true))
}
