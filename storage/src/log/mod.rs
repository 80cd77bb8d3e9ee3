//! The commit log. A commit is the creation of the next numbered object in communal storage.
//!
//! The store lets only one writer create an object, so it orders commits, and no node leads.
//! Files that an entry names must be durable before it is written.
//!
//! Old entries are trimmed, after which a stalled writer could fill their slots again, and a
//! stalled reader could take the gap for the end. So nothing that was read or written counts until
//! the floor has been checked *after* it.

pub(crate) mod backup_target;
mod checkpoint;
mod clock;
mod commit;
mod follow;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use object_store::ObjectMeta;
use object_store::path::Path;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::clock::LogClock;
use self::trim::Floor;
use crate::catalog::container::{ContainerFile, DATA};
use crate::catalog::{Catalog, Change, EntryHead};
use crate::communal::{self, Communal};
use crate::format::LOG_ENTRY;
use crate::ids::Version;
use crate::{Clock, Error, Result};

pub use self::commit::Committed;
pub(crate) use self::commit::Request;
pub(crate) use self::trim::Trimmed;

/// One object of the log. Format version 1 has neither `previous` nor `running_micros`.
#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    /// Tells a writer whether the entry in a slot is its own.
    id: Uuid,
    /// The id of the entry before this one, unless a checkpoint in format version 1 has taken that
    /// entry's place.
    previous: Option<Uuid>,
    time_micros: i64,
    running_micros: Option<i64>,
    commits: Vec<Vec<Arc<Change>>>,
}

impl Entry {
    fn decode(bytes: &[u8], version: Version) -> Result<Self> {
        LOG_ENTRY.decode(bytes, entry_name(version))
    }

    fn head(&self) -> EntryHead {
        EntryHead {
            id: self.id,
            time_micros: self.time_micros,
            running_micros: self.running_micros,
        }
    }

    /// Whether the entry names the catalog's last as its predecessor. Once the chain has begun,
    /// every entry must be part of it.
    fn follows(&self, catalog: &Catalog) -> bool {
        match (self.previous, catalog.entry_id()) {
            (Some(previous), Some(last)) => previous == last,
            _ => !catalog.is_chained(),
        }
    }

    fn apply_to(&self, catalog: &mut Catalog) -> Result<()> {
        catalog.advance(self.head());
        for changes in &self.commits {
            for change in changes {
                catalog.apply(change)?;
            }
            catalog.end_commit(changes);
        }
        Ok(())
    }
}

/// How far a node has read the log.
#[derive(Default)]
struct Known {
    newest: Arc<Catalog>,
    /// The newest catalog's entry as it was stored, or `None` if that catalog came from a
    /// checkpoint.
    last_entry: Option<Bytes>,
    /// The catalogs that callers may still hold, oldest first. Whoever holds one keeps its files
    /// from being deleted.
    handed_out: VecDeque<Weak<Catalog>>,
}

pub struct CommitLog {
    pub(crate) store: Communal,
    /// This node's own clock, which may be wrong.
    pub(crate) clock: Clock,
    pub(crate) log_clock: LogClock,
    known: Mutex<Known>,
    floor: Mutex<Floor>,
    /// The highest slot that is known to be filled. An end before it is a gap.
    highest_slot: AtomicU64,
    /// The fork that this node has met. Once it is set, the node neither reads nor writes.
    fork: OnceLock<Error>,
    /// What stopped the last probe, if that was damage.
    damage: Mutex<Option<Error>>,
    probes_sent: AtomicU64,
    probes: tokio::sync::Mutex<follow::Probes>,
    queue: Mutex<commit::Queue>,
}

impl CommitLog {
    /// Reads the last sound checkpoint and the entries after it. The catalog of an empty store has
    /// version 0.
    pub async fn open(store: Communal, clock: Clock) -> Result<Arc<Self>> {
        let log = Self {
            log_clock: LogClock::new(store.clone(), clock.clone()),
            store,
            clock,
            known: Mutex::default(),
            floor: Mutex::default(),
            highest_slot: AtomicU64::default(),
            fork: OnceLock::new(),
            damage: Mutex::default(),
            probes_sent: AtomicU64::default(),
            probes: tokio::sync::Mutex::default(),
            queue: Mutex::default(),
        };
        match log.load_checkpoint().await {
            // The log may be whole from its start. If it is not, the probe meets this error again.
            Ok(_) | Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => {}
            Err(other) => return Err(other),
        }
        if log.latest().await?.version() == Version(0) {
            log.check_unused().await?;
        }
        Ok(Arc::new(log))
    }

    /// Fails if a store with no log holds anything. A new database would take any container that it
    /// finds for one that never committed, and delete it.
    async fn check_unused(&self) -> Result<()> {
        if backup_target::origin(&self.store).await?.is_some() {
            let message = "the storage holds a backup that was never finished: \
                           run covey backup again";
            return Err(Error::Refused(message.into()));
        }
        let files = communal::list(&self.store, DATA).await?;
        let has_containers = files
            .iter()
            .any(|file| ContainerFile::parse_path(&file.location).is_some());
        // Another node may have made the database meanwhile.
        if has_containers && self.latest().await?.version() == Version(0) {
            return Err(missing("log", Version(1)));
        }
        Ok(())
    }

    /// This node's clock, less any small error that the store's has shown in it.
    pub fn corrected_clock(self: &Arc<Self>) -> Clock {
        let log = self.clone();
        Arc::new(move || log.log_clock.corrected_micros())
    }

    /// The newest catalog that this node has seen. Others may have committed since.
    pub fn cached(&self) -> Arc<Catalog> {
        self.known.lock().newest.clone()
    }

    fn cached_with_entry(&self) -> (Arc<Catalog>, Option<Bytes>) {
        let known = self.known.lock();
        (known.newest.clone(), known.last_entry.clone())
    }

    /// The version of the oldest catalog that is still held.
    pub(crate) fn oldest_in_use(&self) -> Version {
        let mut known = self.known.lock();
        known
            .handed_out
            .retain(|catalog| catalog.strong_count() > 0);
        match known.handed_out.iter().find_map(Weak::upgrade) {
            Some(oldest) => oldest.version(),
            None => known.newest.version(),
        }
    }

    async fn read_bytes(&self, version: Version) -> Result<Option<Bytes>> {
        communal::read(&self.store, &object_path("log", version.0)).await
    }

    async fn read(&self, version: Version) -> Result<Option<Entry>> {
        match self.read_bytes(version).await? {
            Some(bytes) => Ok(Some(Entry::decode(&bytes, version)?)),
            None => Ok(None),
        }
    }

    /// Makes a catalog this node's newest, unless it has a later one.
    fn publish(&self, catalog: Catalog, last_entry: Option<Bytes>) {
        let mut known = self.known.lock();
        if catalog.version() <= known.newest.version() {
            return;
        }
        self.log_clock.observe(catalog.running_micros());
        known.last_entry = last_entry;
        let catalog = Arc::new(catalog);
        let handed_out = &mut known.handed_out;
        // The queue is pruned only when it would grow, so that the cost for each catalog is
        // constant.
        if handed_out.len() == handed_out.capacity() {
            handed_out.retain(|catalog| catalog.strong_count() > 0);
        }
        handed_out.push_back(Arc::downgrade(&catalog));
        let replaced = std::mem::replace(&mut known.newest, catalog);
        // Freeing a catalog may take a while, so the lock is released first.
        drop(known);
        drop(replaced);
    }
}

/// The numbers of the objects in a folder, in order.
async fn list_numbers(store: &Communal, folder: &str) -> Result<Vec<u64>> {
    let objects = communal::list(store, folder).await?;
    let mut numbers: Vec<_> = objects.iter().filter_map(number_of).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The paths of the objects in a folder whose numbers are below `end`.
async fn paths_below(store: &Communal, folder: &str, end: u64) -> Result<Vec<Path>> {
    let numbers = list_numbers(store, folder).await?;
    let below = numbers.into_iter().filter(|&number| number < end);
    Ok(below.map(|number| object_path(folder, number)).collect())
}

fn number_of(object: &ObjectMeta) -> Option<u64> {
    object.location.filename()?.parse().ok()
}

fn missing(folder: &str, version: Version) -> Error {
    Error::damaged(
        "the commit log",
        format!("\"{}\" is missing", object_path(folder, version.0)),
    )
}

fn object_path(folder: &str, number: u64) -> Path {
    Path::from(format!("{folder}/{number:020}"))
}

fn entry_name(version: Version) -> String {
    format!("log entry \"{}\"", object_path("log", version.0))
}
