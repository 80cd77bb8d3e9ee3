//! A node's folder: its lock, its identity, and the room in it for the depot and for spills.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Depot;
use crate::catalog::Database;
use crate::format::NODE_IDENTITY;
use crate::{Error, Result};

/// The share of its disk that a depot may fill, unless a size is given.
const DEFAULT_DISK_SHARE: f64 = 0.6;

#[derive(Serialize, Deserialize)]
struct Identity {
    database: Uuid,
    node_name: String,
}

/// A node's folder, locked against other processes for as long as this lives.
#[derive(Debug)]
pub struct NodeDir {
    path: PathBuf,
    _lock: File,
}

impl NodeDir {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            _lock: lock(path).map_err(Error::io(path))?,
            path: path.to_owned(),
        })
    }

    /// The name under which this folder last served in this database.
    pub fn node_name(&self, database: &Database) -> Result<Option<String>> {
        let path = self.path.join("identity");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(Error::io(&path))?,
        };
        let identity: Identity =
            NODE_IDENTITY.decode(&bytes, format_args!("\"{}\"", path.display()))?;
        if identity.database != database.id {
            let folder = self.path.display();
            tracing::warn!(
                "\"{folder}\" last served another database: if that is not meant, check --storage"
            );
            return Ok(None);
        }
        Ok(Some(identity.node_name))
    }

    /// Records the name under which this folder serves in a database.
    pub fn remember(&self, database: &Database, node_name: &str) -> Result<()> {
        let text = NODE_IDENTITY.encode(&Identity {
            database: database.id,
            node_name: node_name.into(),
        })?;
        self.write_identity(&text).map_err(Error::io(&self.path))
    }

    fn write_identity(&self, text: &str) -> io::Result<()> {
        let staged = self.path.join("identity.new");
        fs::write(&staged, text)?;
        File::open(&staged)?.sync_all()?;
        fs::rename(&staged, self.path.join("identity"))
    }

    /// Makes the folder for spilled rows, and deletes what an earlier run left there.
    pub fn empty_spill_folder(&self) -> Result<PathBuf> {
        let folder = self.path.join("spill");
        create_empty(&folder).map_err(Error::io(&folder))?;
        Ok(folder)
    }

    pub fn depot(&self, capacity_bytes: Option<u64>) -> Result<Depot> {
        let capacity_bytes = match capacity_bytes {
            Some(given) => given,
            None => {
                let disk = rustix::fs::statvfs(&self.path)
                    .map_err(|errno| Error::io(&self.path)(errno.into()))?;
                ((disk.f_blocks * disk.f_frsize) as f64 * DEFAULT_DISK_SHARE) as u64
            }
        };
        Depot::open(&self.path.join("depot"), capacity_bytes)
    }
}

fn lock(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(fs::TryLockError::WouldBlock) => Err(io::Error::other("another node is running in it")),
        Err(fs::TryLockError::Error(cause)) => Err(cause),
    }
}

fn create_empty(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::remove_dir_all(folder)?;
    fs::create_dir(folder)
}
