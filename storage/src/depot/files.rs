use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::ids::StorageId;
use crate::{Error, Result};

const EXTENSION: &str = ".vortex";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DepotFile {
    pub id: StorageId,
    pub size_bytes: u64,
    pub access_count: u64,
    pub last_access: SystemTime,
}

/// The folder of copies, and its size limit. A full depot takes no more: scans read around it.
///
/// Nothing here is synced to disk, because a torn file fails its checksums and is made again.
#[derive(Debug)]
pub struct Depot {
    folder: PathBuf,
    capacity_bytes: u64,
    contents: Mutex<Contents>,
}

#[derive(Debug, Default)]
struct Contents {
    files: HashMap<StorageId, DepotFile>,
    used_bytes: u64,
}

impl Contents {
    fn admit(&mut self, id: StorageId, size_bytes: u64, capacity_bytes: u64) -> bool {
        let fits = self.used_bytes + size_bytes <= capacity_bytes;
        if fits {
            let file = DepotFile { id, size_bytes, access_count: 0, last_access: SystemTime::now() };
            self.used_bytes += size_bytes;
            self.used_bytes -= self.files.insert(id, file).map_or(0, |old| old.size_bytes);
        }
        fits
    }
}

impl Depot {
    /// Takes up the files of an earlier run, as far as they fit.
    pub fn open(folder: &Path, capacity_bytes: u64) -> Result<Self> {
        let mut contents = Contents::default();
        let mut take_up = || -> std::io::Result<()> {
            fs::create_dir_all(folder)?;
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let name = entry.file_name();
                let id = name.to_str().and_then(|name| name.strip_suffix(EXTENSION)?.parse().ok()).map(StorageId);
                let size_bytes = entry.metadata()?.len();
                let is_ours = id.is_some() || name.as_encoded_bytes().starts_with(b".tmp");
                if is_ours && !id.is_some_and(|id| contents.admit(id, size_bytes, capacity_bytes)) {
                    fs::remove_file(entry.path())?;
                }
            }
            Ok(())
        };
        take_up().map_err(Error::io(folder))?;
        Ok(Self { folder: folder.to_owned(), capacity_bytes, contents: Mutex::new(contents) })
    }

    pub fn files(&self) -> Vec<DepotFile> {
        self.contents.lock().files.values().cloned().collect()
    }

    pub(crate) fn contains(&self, id: StorageId) -> bool {
        self.contents.lock().files.contains_key(&id)
    }

    pub(crate) fn has_room(&self, size_bytes: u64) -> bool {
        self.contents.lock().used_bytes + size_bytes <= self.capacity_bytes
    }

    /// The path of a container's copy, if there is one. This counts as a use of it.
    pub(crate) fn access(&self, id: StorageId) -> Option<PathBuf> {
        let mut contents = self.contents.lock();
        let file = contents.files.get_mut(&id)?;
        file.access_count += 1;
        file.last_access = SystemTime::now();
        Some(self.path(id))
    }

    /// Stores a copy if `check` passes on the written file. False if there was no room.
    pub(crate) fn add(&self, id: StorageId, bytes: &[u8], check: impl FnOnce(&Path) -> Result<()>) -> Result<bool> {
        let mut staged = tempfile::NamedTempFile::new_in(&self.folder).map_err(Error::io(&self.folder))?;
        staged.write_all(bytes).map_err(Error::io(&self.folder))?;
        check(staged.path())?;
        let mut contents = self.contents.lock();
        let fits = contents.admit(id, bytes.len() as u64, self.capacity_bytes);
        if fits {
            staged.persist(self.path(id)).map_err(|failed| Error::io(&self.folder)(failed.error))?;
        }
        Ok(fits)
    }

    /// False if the depot did not have it. A scan that is using the copy goes on from communal storage.
    pub(crate) fn remove(&self, id: StorageId) -> bool {
        let mut contents = self.contents.lock();
        let Some(file) = contents.files.remove(&id) else { return false };
        contents.used_bytes -= file.size_bytes;
        if let Err(error) = fs::remove_file(self.path(id)) {
            tracing::debug!("cannot remove {id} from the depot: {error}");
        }
        true
    }

    fn path(&self, id: StorageId) -> PathBuf {
        self.folder.join(format!("{id}{EXTENSION}"))
    }
}
