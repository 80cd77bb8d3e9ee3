//! The depot's folder: adds, finds and deletes the copies of containers.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use parking_lot::Mutex;

use super::contents::{Arrival, Contents, DepotFile, Source};
use crate::ids::StorageId;
use crate::{Error, Result};

const EXTENSION: &str = ".vortex";

/// The folder of copies, kept within its size limit.
///
/// Nothing here is synced to disk, because a torn file fails its checksums and is made again.
/// A scan whose copy is removed goes on from communal storage.
#[derive(Debug)]
pub struct Depot {
    folder: PathBuf,
    contents: Mutex<Contents>,
}

impl Depot {
    /// Takes up the files of an earlier run, the newest first, as far as they fit.
    pub fn open(folder: &Path, capacity_bytes: u64) -> Result<Self> {
        let depot = Self {
            folder: folder.to_owned(),
            contents: Mutex::new(Contents {
                capacity_bytes,
                ..Contents::default()
            }),
        };
        depot.take_up_files().map_err(Error::io(folder))?;
        Ok(depot)
    }

    fn take_up_files(&self) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut found = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let name = entry.file_name();
            if let Some(id) = parse_name(&name) {
                let metadata = entry.metadata()?;
                found.push((Reverse(metadata.modified()?), id, metadata.len()));
            } else if name.as_encoded_bytes().starts_with(b".tmp") {
                fs::remove_file(entry.path())?;
            }
        }
        found.sort();

        let mut contents = self.contents.lock();
        for (Reverse(written), id, size_bytes) in found {
            if contents.used_bytes + size_bytes <= contents.capacity_bytes {
                contents.insert(id, size_bytes, Source::Restart, written);
            } else {
                fs::remove_file(self.path(id))?;
            }
        }
        Ok(())
    }

    pub fn capacity_bytes(&self) -> u64 {
        self.contents.lock().capacity_bytes
    }

    pub fn used_bytes(&self) -> u64 {
        self.contents.lock().used_bytes
    }

    pub fn files(&self) -> Vec<DepotFile> {
        self.contents.lock().files.values().cloned().collect()
    }

    /// Reads a whole copy, for another node. This does not count as a use of it.
    pub(crate) async fn read(&self, id: StorageId, max_bytes: u64) -> Result<Vec<u8>> {
        let size_bytes = self
            .contents
            .lock()
            .files
            .get(&id)
            .map(|file| file.size_bytes);
        if size_bytes.is_some_and(|size_bytes| size_bytes > max_bytes) {
            return Err(Error::Refused(format!(
                "the copy of container {id} is too large to send"
            )));
        }
        let path = self.path(id);
        tokio::fs::read(&path).await.map_err(Error::io(&path))
    }

    pub(crate) fn contains(&self, id: StorageId) -> bool {
        self.contents.lock().files.contains_key(&id)
    }

    pub(crate) fn pin_only(&self, ids: HashSet<StorageId>) {
        self.contents.lock().pin_only(ids);
    }

    /// The files that readers have missed since the last call, and whether each had been missed
    /// before.
    pub(crate) fn take_misses(&self) -> Vec<(StorageId, bool)> {
        let mut contents = self.contents.lock();
        std::mem::take(&mut contents.unfilled)
            .into_iter()
            .map(|id| (id, contents.has_missed_again(id)))
            .collect()
    }

    pub(crate) fn would_take(&self, id: StorageId, size_bytes: u64, arrival: Arrival) -> bool {
        self.contents
            .lock()
            .plan_eviction(id, size_bytes, arrival)
            .is_some()
    }

    /// The path of a container's copy, if there is one. This counts as a use of it, or as a miss.
    pub(crate) fn access(&self, id: StorageId) -> Option<PathBuf> {
        let is_hit = self.contents.lock().access(id);
        is_hit.then(|| self.path(id))
    }

    /// Stores the copy that `write` makes and checks at a path, if there is room or room can be
    /// made.
    pub(crate) fn add(
        &self,
        id: StorageId,
        arrival: Arrival,
        write: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let staged =
            tempfile::NamedTempFile::new_in(&self.folder).map_err(Error::io(&self.folder))?;
        write(staged.path())?;
        let size_bytes = staged
            .as_file()
            .metadata()
            .map_err(Error::io(&self.folder))?
            .len();
        let mut contents = self.contents.lock();
        if let Some(victims) = contents.plan_eviction(id, size_bytes, arrival) {
            for victim in victims {
                self.delete(&mut contents, victim);
            }
            staged
                .persist(self.path(id))
                .map_err(|failed| Error::io(&self.folder)(failed.error))?;
            contents.insert(id, size_bytes, arrival.source, SystemTime::now());
        }
        Ok(())
    }

    /// Deletes a copy. Returns false if the depot did not have it.
    pub(crate) fn remove(&self, id: StorageId) -> bool {
        self.delete(&mut self.contents.lock(), id)
    }

    pub(crate) fn clear(&self) {
        let mut contents = self.contents.lock();
        let ids: Vec<_> = contents.files.keys().copied().collect();
        for id in ids {
            self.delete(&mut contents, id);
        }
        contents.misses.clear();
        contents.unfilled.clear();
    }

    fn delete(&self, contents: &mut Contents, id: StorageId) -> bool {
        let was_there = contents.remove(id);
        if was_there && let Err(error) = fs::remove_file(self.path(id)) {
            tracing::debug!("cannot remove {id} from the depot: {error}");
        }
        was_there
    }

    fn path(&self, id: StorageId) -> PathBuf {
        self.folder.join(format!("{id}{EXTENSION}"))
    }
}

/// The container whose copy has this file name, if it is the name of a copy.
fn parse_name(name: &OsStr) -> Option<StorageId> {
    let number = name.to_str()?.strip_suffix(EXTENSION)?;
    number.parse().ok().map(StorageId)
}
