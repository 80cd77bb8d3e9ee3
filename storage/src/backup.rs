//! Copies one snapshot of a database to a target, where it opens as a database of its own.
//!
//! The copy is the snapshot's files, and then a checkpoint that names them. Until that has been
//! created, the target holds its previous backup whole. A lease keeps the source from deleting the
//! files meanwhile.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};

use crate::catalog::container::DATA;
use crate::catalog::{Catalog, Change};
use crate::communal::{self, Communal};
use crate::container::{ContainerFile, read_verified};
use crate::ids::{Incarnation, Version};
use crate::log::{CommitLog, backup_target};
use crate::{Clock, Error, Result};

const FILES_AT_ONCE: usize = 4;
/// How often the backup renews its lease, which lasts at least a minute.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(10);

/// A number of files, and their total size.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    pub files: usize,
    pub bytes: u64,
}

/// How far a backup has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub total: Count,
    pub copied: Count,
    /// The files of which the target already had a sound copy.
    pub kept: Count,
}

impl Count {
    fn add(&mut self, file: ContainerFile) {
        self.files += 1;
        self.bytes += file.size_bytes;
    }
}

/// Backs up the newest snapshot of `source`. `report` is called at the start, and after each file.
pub async fn back_up(
    source: Communal,
    target: Communal,
    clock: Clock,
    report: impl FnMut(Progress),
) -> Result<()> {
    let log = CommitLog::open(source.clone(), clock).await?;
    let newest = log.cached();
    if newest.version() == Version(0) {
        return Err(Error::Refused("there is no database to back up".into()));
    }
    // A source that is itself a backup stands for its original until a node opens it.
    let is_unopened = newest.cluster().nodes().len() == 0;
    let database = match backup_target::origin(&source).await? {
        Some(original) if is_unopened => original,
        _ => newest.database().id,
    };
    backup_target::claim(&target, database, newest.version()).await?;

    // Nothing cleans a backup that no node has opened, and a lease would be a change to it.
    // A lease would also keep the release that wrote an unchained log from ever reading it again.
    if is_unopened || !newest.is_chained() {
        return copy(&source, &target, &newest, report).await;
    }
    // No node's incarnation has the top bit set.
    let holder = Incarnation(rand::random::<u64>() | 1 << 63);
    let snapshot = renew_lease(&log, holder, newest.version()).await?;
    let copying = copy(&source, &target, &snapshot, report);
    let renewing = keep_lease(&log, holder, snapshot.version());
    tokio::select! {
        outcome = copying => outcome,
        never = renewing => match never {},
    }
}

/// Commits a lease on the catalogs from `oldest` on, and returns the catalog after that commit.
async fn renew_lease(
    log: &Arc<CommitLog>,
    holder: Incarnation,
    oldest: Version,
) -> Result<Catalog> {
    let renewal = Change::RenewLease { holder, oldest };
    let committed = log.commit(None, vec![renewal]).await?;
    Ok(committed.after)
}

async fn keep_lease(log: &Arc<CommitLog>, holder: Incarnation, oldest: Version) -> Infallible {
    loop {
        tokio::time::sleep(RENEWAL_INTERVAL).await;
        if let Err(error) = renew_lease(log, holder, oldest).await {
            tracing::warn!("cannot renew the backup's lease: {error}");
        }
    }
}

async fn copy(
    source: &Communal,
    target: &Communal,
    snapshot: &Catalog,
    mut report: impl FnMut(Progress),
) -> Result<()> {
    let files: Vec<_> = snapshot
        .files()
        .filter_map(|stored| stored.container.file())
        .collect();
    let mut progress = Progress::default();
    for &file in &files {
        progress.total.add(file);
    }
    report(progress);

    let mut copies = futures::stream::iter(&files)
        .map(|&file| copy_file(source, target, file))
        .buffer_unordered(FILES_AT_ONCE);
    while let Some(outcome) = copies.try_next().await? {
        match outcome {
            FileOutcome::Copied(file) => progress.copied.add(file),
            FileOutcome::Kept(file) => progress.kept.add(file),
        }
        report(progress);
    }
    backup_target::replace(target, snapshot.detached()).await?;
    delete_unneeded_files(target, snapshot).await
}

enum FileOutcome {
    Copied(ContainerFile),
    /// The target already had a sound copy of the file.
    Kept(ContainerFile),
}

async fn copy_file(
    source: &Communal,
    target: &Communal,
    file: ContainerFile,
) -> Result<FileOutcome> {
    let is_damaged = match read_verified(target, file).await {
        Ok(_) => return Ok(FileOutcome::Kept(file)),
        Err(Error::Missing(_)) => false,
        Err(Error::Damaged { .. }) => true,
        Err(other) => return Err(other),
    };
    let bytes = read_verified(source, file).await?;
    if is_damaged {
        communal::delete(target, vec![file.path()]).await?;
    }
    communal::upload(target, &file.path(), bytes).await?;
    read_verified(target, file).await?;
    Ok(FileOutcome::Copied(file))
}

/// Deletes the files that only earlier backups had. What another run is copying for a later
/// snapshot is left alone.
async fn delete_unneeded_files(target: &Communal, snapshot: &Catalog) -> Result<()> {
    let needed: HashSet<_> = snapshot.files().map(|stored| stored.container.id).collect();
    let retention = snapshot.retention();
    let mut unneeded = Vec::new();
    for object in communal::list(target, DATA).await? {
        let Some((id, begun)) = ContainerFile::parse_path(&object.location) else {
            continue;
        };
        let is_past = begun < retention.horizon || retention.dropped.contains_key(&id);
        if is_past && !needed.contains(&id) {
            unneeded.push(object.location);
        }
    }
    communal::delete(target, unneeded).await
}
