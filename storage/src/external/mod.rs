//! Users' own files, which `COPY` reads and writes: on a node's disk, or in S3.

mod reader;
mod writer;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use futures::TryStreamExt;
use glob::{MatchOptions, Pattern};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
pub use reader::Reader;
use serde::{Deserialize, Serialize};
pub use writer::Writer;

use crate::{Error, Result};

const S3: &str = "s3://";
/// As in a shell.
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    /// An absolute path, or `s3://bucket/key`.
    pub location: String,
    pub size_bytes: u64,
    tag: Option<String>,
    modified_seconds: i64,
}

impl File {
    /// Whether a later look, or another node's, has found the same version of the file.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_same_version = match (&self.tag, &other.tag) {
            (Some(own), Some(others)) => own == others,
            _ => self.modified_seconds == other.modified_seconds,
        };
        is_same_version && self.size_bytes == other.size_bytes
    }
}

/// Where some files are: the file system, or one bucket.
pub struct Place {
    store: Arc<dyn ObjectStore>,
    /// What the locations of its files begin with.
    root: String,
}

pub fn is_location(text: &str) -> bool {
    text.starts_with('/') || text.starts_with(S3)
}

fn failure(location: &str, cause: impl Display) -> Error {
    Error::Io(format!("cannot use \"{location}\": {cause}"))
}

impl Place {
    pub fn of(location: &str) -> Result<Self> {
        Ok(
            match location
                .strip_prefix(S3)
                .and_then(|rest| rest.split('/').next())
            {
                // The text is not repeated, since it may have keys in it.
                Some(_) if location.contains('@') && location.matches(':').count() > 1 => {
                    return Err(Error::Io(
                        "give S3's keys in each node's AWS_* settings, not in the URL".into(),
                    ));
                }
                Some(bucket) => Self {
                    store: crate::communal::s3::open(bucket)?,
                    root: format!("{S3}{bucket}/"),
                },
                None => Self {
                    store: Arc::new(LocalFileSystem::new()),
                    root: "/".into(),
                },
            },
        )
    }

    pub fn is_local(&self) -> bool {
        self.root == "/"
    }

    fn path(&self, location: &str) -> Result<Path> {
        let (folder, name) = location.rsplit_once('/').unwrap_or_default();
        // A store takes no `..`, and would make a folder that is missing.
        let key = match self.is_local() {
            true => std::fs::canonicalize(format!("{folder}/"))
                .map_err(|cause| failure(location, cause))?
                .join(name)
                .to_string_lossy()
                .into_owned(),
            false => location.strip_prefix(&self.root).unwrap_or_default().into(),
        };
        Path::parse(key).map_err(|cause| failure(location, cause))
    }

    /// `None` if there is no such file, or it is a folder, a pipe or a device.
    pub async fn file(&self, location: &str) -> Result<Option<File>> {
        if self.is_local() && !std::path::Path::new(location).is_file() {
            return Ok(None);
        }
        match self.store.head(&self.path(location)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(failure(location, cause)),
            Ok(found) => Ok(Some(described(location.into(), &found))),
        }
    }

    /// The file of just this name, or else those that match it as a glob, in the order of their names.
    pub async fn files(&self, pattern: &str) -> Result<Vec<File>> {
        let (exact, mut files) = (self.file(pattern).await?, Vec::new());
        let Some(first_wildcard) = pattern.find(['*', '?', '[']).filter(|_| exact.is_none()) else {
            return Ok(Vec::from_iter(exact));
        };
        if self.is_local() {
            refuse_unreadable_names(pattern)?;
            // Its own test for hidden names panics at one that is not UTF-8.
            let (walk, mut seen) = (
                glob::glob(pattern).map_err(|cause| failure(pattern, cause))?,
                HashSet::new(),
            );
            let is_hidden = |part: &&str| part.starts_with('.') && !matches!(*part, "." | "..");
            let names_hidden = pattern.split('/').filter(is_hidden).count();
            for path in walk {
                let path = path.map_err(|cause| failure(pattern, cause))?;
                let location = path.to_string_lossy();
                // Links and `**` can reach one file by two paths.
                if location.split('/').filter(is_hidden).count() <= names_hidden
                    && seen.insert(
                        std::fs::canonicalize(&*location)
                            .map_err(|cause| failure(&location, cause))?,
                    )
                {
                    files.extend(self.file(&location).await?);
                }
            }
        } else {
            let wanted = Pattern::new(pattern).map_err(|cause| failure(pattern, cause))?;
            let folder = self.path(
                pattern[..first_wildcard]
                    .rsplit_once('/')
                    .unwrap_or_default()
                    .0,
            )?;
            let mut listing = self.store.list(Some(&folder));
            while let Some(found) = listing
                .try_next()
                .await
                .map_err(|cause| failure(pattern, cause))?
            {
                let location = format!("{}{}", self.root, found.location);
                files.extend(
                    wanted
                        .matches_with(&location, MATCHING)
                        .then(|| described(location, &found)),
                );
            }
        }
        files.sort_by(|one, other| one.location.cmp(&other.location));
        Ok(files)
    }
}

/// A glob would pass over them in silence.
fn refuse_unreadable_names(pattern: &str) -> Result<()> {
    let folders = glob::glob(&pattern[..=pattern.rfind('/').unwrap_or_default()])
        .into_iter()
        .flatten()
        .flatten();
    let mut entries = folders.flat_map(std::fs::read_dir).flatten().flatten();
    let unreadable = entries.find(|entry| entry.file_name().to_str().is_none());
    unreadable.map_or(Ok(()), |entry| {
        Err(failure(
            &entry.path().to_string_lossy(),
            "its name is not in UTF-8",
        ))
    })
}

fn described(location: String, found: &object_store::ObjectMeta) -> File {
    // Some stores quote a tag in a reply's head, and not in a listing.
    let tag = found
        .e_tag
        .as_ref()
        .map(|tag| tag.trim_start_matches("W/").trim_matches('"').into());
    File {
        location,
        size_bytes: found.size,
        tag,
        modified_seconds: found.last_modified.timestamp(),
    }
}
