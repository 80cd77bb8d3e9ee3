//! The commit log. A commit is the creation of the next numbered object in communal storage.
//!
//! The store lets only one writer create an object, so it orders commits, and no node leads.
//! Files that an entry names must be durable before it is written.
//!
//! Old entries are trimmed, after which a stalled writer could fill their slots again, and a stalled reader could take
//! the gap for the end. So nothing that was read or written counts until the floor has been checked *after* it.

pub(crate) mod backup_target;
mod commit;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

pub use commit::Committed;
pub(crate) use commit::Request;
use object_store::path::Path;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use trim::Floor;
use uuid::Uuid;

use crate::catalog::{Catalog, Change};
use crate::communal::{self, Communal};
use crate::format::LOG_ENTRY;
use crate::ids::Version;
use crate::{Clock, Error, Result};

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    /// Tells a writer whether the entry in a slot is its own.
    id: Uuid,
    time_micros: i64,
    commits: Vec<Vec<Arc<Change>>>,
}

#[derive(Default)]
struct Known {
    newest: Arc<Catalog>,
    /// Oldest first. Whoever holds one of these keeps its files from being deleted.
    handed_out: VecDeque<Weak<Catalog>>,
}

pub struct CommitLog {
    pub(crate) store: Communal,
    pub(crate) clock: Clock,
    known: Mutex<Known>,
    floor: Mutex<Floor>,
    probes_sent: AtomicU64,
    /// The number of the last probe that reached the end of the log.
    last_probe: tokio::sync::Mutex<u64>,
    queue: Mutex<commit::Queue>,
}

impl CommitLog {
    /// Reads the last checkpoint and the entries after it. The catalog of an empty store has version 0.
    pub async fn open(store: Communal, clock: Clock) -> Result<Arc<Self>> {
        let (known, floor, queue) = Default::default();
        let log = Self { store, clock, known, floor, probes_sent: 0.into(), last_probe: 0.into(), queue };
        log.load_checkpoint().await?;
        let end = Version(log.latest().await?.version().0 + 1);
        // A lost entry looks like the end of the log, and writing on from there would fork it.
        let has_later = numbered(&log.store, "log").await?.last().is_some_and(|&last| last > end.0);
        if has_later && log.latest().await?.version() < end {
            return Err(Error::damaged("the commit log", format!("\"{}\" is missing", path("log", end.0))));
        }
        if end == Version(1) && backup_target::origin(&log.store).await?.is_some() {
            return Err(Error::Refused(
                "the storage holds a backup that was never finished: run covey backup again".into(),
            ));
        }
        Ok(Arc::new(log))
    }

    /// The newest catalog that this node has seen. Others may have committed since.
    pub fn cached(&self) -> Arc<Catalog> {
        self.known.lock().newest.clone()
    }

    /// A catalog with every commit that was acknowledged, on any node, before this call.
    /// Its files stay in communal storage for as long as it is held.
    pub async fn latest(&self) -> Result<Arc<Catalog>> {
        let sent_before = self.probes_sent.load(Ordering::SeqCst);
        let mut last_probe = self.last_probe.lock().await;
        // A probe sent while we waited began after we did, so it answers for us too.
        if *last_probe <= sent_before {
            let probe = self.probes_sent.fetch_add(1, Ordering::SeqCst) + 1;
            self.catch_up().await?;
            *last_probe = probe;
        }
        Ok(self.cached())
    }

    /// The version of the oldest catalog that is still held.
    pub(crate) fn oldest_in_use(&self) -> Version {
        let mut known = self.known.lock();
        known.handed_out.retain(|catalog| catalog.strong_count() > 0);
        known.handed_out.iter().find_map(Weak::upgrade).unwrap_or_else(|| known.newest.clone()).version()
    }

    async fn catch_up(&self) -> Result<()> {
        loop {
            let start = self.cached();
            let read = self.read_after(&start).await;
            if self.refresh_floor().await? <= start.version() {
                read?.into_iter().for_each(|catalog| self.publish(catalog));
                return Ok(());
            }
            self.load_checkpoint().await?;
        }
    }

    /// `None` if there are no later entries.
    async fn read_after(&self, start: &Catalog) -> Result<Option<Catalog>> {
        let (mut version, mut catalog) = (Version(start.version().0 + 1), None);
        while let Some(entry) = self.read(version).await? {
            let catalog = catalog.get_or_insert_with(|| start.clone());
            catalog.advance(entry.time_micros);
            for changes in &entry.commits {
                (changes.iter().try_for_each(|change| catalog.apply(change)))
                    .map_err(|cause| Error::damaged(entry_name(version), cause))?;
                catalog.close(changes);
            }
            version.0 += 1;
        }
        Ok(catalog)
    }

    async fn read(&self, version: Version) -> Result<Option<Entry>> {
        let bytes = communal::read(&self.store, &path("log", version.0)).await?;
        bytes.map(|bytes| LOG_ENTRY.decode(&bytes, entry_name(version))).transpose()
    }

    fn publish(&self, catalog: Catalog) {
        let mut known = self.known.lock();
        if catalog.version() > known.newest.version() {
            let (catalog, handed_out) = (Arc::new(catalog), &mut known.handed_out);
            if handed_out.len() == handed_out.capacity() {
                handed_out.retain(|catalog| catalog.strong_count() > 0);
            }
            handed_out.push_back(Arc::downgrade(&catalog));
            let replaced = std::mem::replace(&mut known.newest, catalog);
            // Freeing it may take a while.
            drop(known);
            drop(replaced);
        }
    }
}

/// The numbers of the objects in a folder, in order.
async fn numbered(store: &Communal, folder: &str) -> Result<Vec<u64>> {
    let objects = communal::list(store, folder).await?;
    let mut numbers: Vec<_> = objects.iter().filter_map(|object| object.location.filename()?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn path(folder: &str, number: u64) -> Path {
    Path::from(format!("{folder}/{number:020}"))
}

fn entry_name(version: Version) -> String {
    format!("log entry \"{}\"", path("log", version.0))
}
