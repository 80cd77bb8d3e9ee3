//! The commit log. A commit is the creation of the next numbered object in communal storage.
//!
//! The store lets only one writer create an object, so it orders commits, and no node leads.
//! A writer that loses a slot applies the winner's entry, checks its own changes against the
//! result, and tries the next slot. Files that an entry names must be durable before it is written.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use uuid::Uuid;

use crate::catalog::{Catalog, Change};
use crate::communal::Communal;
use crate::format::LOG_ENTRY;
use crate::ids::{Incarnation, Version};
use crate::{Error, Result};

/// How often a failed write to a slot that stays empty is tried.
const APPEND_ATTEMPTS: usize = 3;

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    /// Tells a writer whether the entry in a slot is its own.
    commit_id: Uuid,
    changes: Vec<Change>,
}

enum Append {
    Won,
    Lost(Entry),
}

#[derive(Debug)]
pub struct CommitLog {
    store: Communal,
    newest_known: RwLock<Arc<Catalog>>,
    probes_sent: AtomicU64,
    /// The number of the last probe that reached the end of the log.
    last_probe: Mutex<u64>,
    /// Sessions of one node queue here, since racing each other would only waste writes.
    writer: Mutex<()>,
}

impl CommitLog {
    /// Reads the whole log. The catalog of an empty store has version 0.
    pub async fn open(store: Communal) -> Result<Self> {
        let log = Self {
            store,
            newest_known: RwLock::default(),
            probes_sent: AtomicU64::new(0),
            last_probe: Mutex::new(0),
            writer: Mutex::new(()),
        };
        let end = Version(log.latest().await?.version.0 + 1);
        // A lost entry looks like the end of the log, and writing on from there would fork it.
        if log.read(Version(end.0 + 1)).await?.is_some() && log.read(end).await?.is_none() {
            return Err(Error::damaged("the commit log", format!("\"{}\" is missing", path(end))));
        }
        Ok(log)
    }

    /// The newest catalog that this node has seen. Others may have committed since.
    pub fn cached(&self) -> Arc<Catalog> {
        self.newest_known.read().clone()
    }

    /// A catalog with every commit that was acknowledged, on any node, before this call.
    pub async fn latest(&self) -> Result<Arc<Catalog>> {
        let sent_before = self.probes_sent.load(Ordering::SeqCst);
        let mut last_probe = self.last_probe.lock().await;
        // A probe sent while we waited began after we did, so it answers for us too.
        if *last_probe <= sent_before {
            let probe = self.probes_sent.fetch_add(1, Ordering::SeqCst) + 1;
            let mut catalog = self.cached();
            while let Some(entry) = self.read(Version(catalog.version.0 + 1)).await? {
                catalog = self.follow(&catalog, &entry)?;
            }
            *last_probe = probe;
        }
        Ok(self.cached())
    }

    /// Makes the changes durable, all or none, and returns the catalog just after them.
    /// A `writer` whose node has since started again is refused.
    pub async fn commit(&self, writer: Option<Incarnation>, changes: Vec<Change>) -> Result<Arc<Catalog>> {
        let entry = Entry { commit_id: Uuid::new_v4(), changes };
        let bytes = bytes::Bytes::from(LOG_ENTRY.encode(&entry)?);
        let _turn = self.writer.lock().await;
        loop {
            let before = self.latest().await?;
            if writer.is_some_and(|writer| before.cluster().nodes().all(|node| node.incarnation != writer)) {
                return Err(Error::Fenced);
            }
            let mut after = before.with_changes(&entry.changes)?;
            after.version.0 += 1;
            match self.append(after.version, entry.commit_id, &bytes).await? {
                Append::Won => return Ok(self.publish(after)),
                Append::Lost(winner) => self.follow(&before, &winner)?,
            };
        }
    }

    async fn append(&self, version: Version, commit_id: Uuid, bytes: &bytes::Bytes) -> Result<Append> {
        let mut attempt = 1;
        loop {
            let Err(cause) = self.store.put_opts(&path(version), bytes.clone().into(), PutMode::Create.into()).await
            else {
                return Ok(Append::Won);
            };
            // An error is not a loss: even "already exists" can be our own write, retried.
            match self.read(version).await {
                Ok(Some(found)) if found.commit_id == commit_id => return Ok(Append::Won),
                Ok(Some(found)) => return Ok(Append::Lost(found)),
                _ if attempt < APPEND_ATTEMPTS => attempt += 1,
                // The write may still be on its way.
                _ => return Err(Error::CommitInDoubt { version, cause }),
            }
        }
    }

    async fn read(&self, version: Version) -> Result<Option<Entry>> {
        let path = path(version);
        match self.store.get(&path).await {
            Ok(object) => LOG_ENTRY.decode(&object.bytes().await?, format_args!("log entry \"{path}\"")).map(Some),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(other) => Err(other.into()),
        }
    }

    /// Applies the entry that comes after `catalog`.
    fn follow(&self, catalog: &Catalog, entry: &Entry) -> Result<Arc<Catalog>> {
        let version = Version(catalog.version.0 + 1);
        let mut next = (catalog.with_changes(&entry.changes))
            .map_err(|cause| Error::damaged(format_args!("log entry \"{}\"", path(version)), cause))?;
        next.version = version;
        Ok(self.publish(next))
    }

    fn publish(&self, catalog: Catalog) -> Arc<Catalog> {
        let catalog = Arc::new(catalog);
        let mut newest = self.newest_known.write();
        if catalog.version > newest.version {
            *newest = catalog.clone();
        }
        catalog
    }
}

fn path(version: Version) -> Path {
    Path::from(format!("log/{version:020}"))
}
