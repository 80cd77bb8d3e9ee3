//! Users' own files, which `COPY` reads and writes: on a node's disk, or in S3.

mod reader;
mod writer;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use futures::StreamExt;
use glob::{MatchOptions, Pattern};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub use self::reader::Reader;
pub use self::writer::Writer;

const S3: &str = "s3://";
/// How a glob matches the keys in a bucket, which is as a shell would match paths.
const MATCHING: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// One version of a user's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    /// The file's absolute path, or `s3://bucket/key`.
    pub location: String,
    pub size_bytes: u64,
    tag: Option<String>,
    modified_seconds: i64,
}

impl File {
    /// Whether a later look, or another node's, has found the same version of the file.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_same_version = match (&self.tag, &other.tag) {
            (Some(tag), Some(other_tag)) => tag == other_tag,
            _ => self.modified_seconds == other.modified_seconds,
        };
        is_same_version && self.size_bytes == other.size_bytes
    }
}

/// A store holds users' files. It is the file system, or one bucket.
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// The text that the location of each of its files begins with.
    root: String,
}

pub fn is_location(text: &str) -> bool {
    text.starts_with('/') || text.starts_with(S3)
}

fn failure(location: &str, cause: impl Display) -> Error {
    Error::Io(format!("cannot use \"{location}\": {cause}"))
}

impl Store {
    /// The file system or the bucket in which a location lies.
    pub fn of(location: &str) -> Result<Self> {
        let Some(bucket_and_key) = location.strip_prefix(S3) else {
            return Ok(Self {
                objects: Arc::new(LocalFileSystem::new()),
                root: "/".into(),
            });
        };
        // The error does not repeat the location, since that may have keys in it.
        if location.contains('@') && location.matches(':').count() > 1 {
            return Err(Error::Io(
                "give S3's keys in each node's AWS_* settings, not in the URL".into(),
            ));
        }
        let bucket = bucket_and_key.split('/').next().unwrap_or_default();
        Ok(Self {
            objects: crate::communal::s3::open(bucket)?,
            root: format!("{S3}{bucket}/"),
        })
    }

    pub fn is_local(&self) -> bool {
        self.root == "/"
    }

    /// The store's path for a location.
    fn path(&self, location: &str) -> Result<Path> {
        if !self.is_local() {
            let key = location.strip_prefix(&self.root).unwrap_or_default();
            return Path::parse(key).map_err(|cause| failure(location, cause));
        }
        // A store takes no `..`, and would make a folder that is missing.
        let (folder, name) = location.rsplit_once('/').unwrap_or_default();
        let folder = std::fs::canonicalize(format!("{folder}/"))
            .map_err(|cause| failure(location, cause))?;
        Path::parse(folder.join(name).to_string_lossy()).map_err(|cause| failure(location, cause))
    }

    /// The file at a location. `None` if there is no such file, or it is a folder, a pipe or a
    /// device.
    pub async fn file(&self, location: &str) -> Result<Option<File>> {
        if self.is_local() && !std::path::Path::new(location).is_file() {
            return Ok(None);
        }
        match self.objects.head(&self.path(location)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(failure(location, cause)),
            Ok(found) => Ok(Some(describe(location.into(), &found))),
        }
    }

    /// The file of just this name, or else those that match it as a glob, in the order of their
    /// names.
    pub async fn files(&self, pattern: &str) -> Result<Vec<File>> {
        if let Some(exact) = self.file(pattern).await? {
            return Ok(vec![exact]);
        }
        let Some(first_wildcard) = pattern.find(['*', '?', '[']) else {
            return Ok(Vec::new());
        };
        let mut files = if self.is_local() {
            self.local_matches(pattern).await?
        } else {
            let (folder, _) = pattern[..first_wildcard]
                .rsplit_once('/')
                .unwrap_or_default();
            self.bucket_matches(pattern, folder).await?
        };
        files.sort_by(|left, right| left.location.cmp(&right.location));
        Ok(files)
    }

    async fn local_matches(&self, pattern: &str) -> Result<Vec<File>> {
        refuse_unreadable_names(pattern)?;
        let mut files = Vec::new();
        let mut seen = HashSet::new();
        for path in glob::glob(pattern).map_err(|cause| failure(pattern, cause))? {
            let path = path.map_err(|cause| failure(pattern, cause))?;
            let location = path.to_string_lossy();
            // The library's own test for hidden names panics at one that is not UTF-8.
            if hidden_name_count(&location) > hidden_name_count(pattern) {
                continue;
            }
            // Links and `**` can reach one file by two paths.
            let canonical =
                std::fs::canonicalize(&*location).map_err(|cause| failure(&location, cause))?;
            if seen.insert(canonical)
                && let Some(file) = self.file(&location).await?
            {
                files.push(file);
            }
        }
        Ok(files)
    }

    /// The objects under `folder` that match a glob.
    async fn bucket_matches(&self, pattern: &str, folder: &str) -> Result<Vec<File>> {
        let glob = Pattern::new(pattern).map_err(|cause| failure(pattern, cause))?;
        let mut listing = self.objects.list(Some(&self.path(folder)?));
        let mut files = Vec::new();
        while let Some(object) = listing.next().await {
            let object = object.map_err(|cause| failure(pattern, cause))?;
            let location = format!("{}{}", self.root, object.location);
            if glob.matches_with(&location, MATCHING) {
                files.push(describe(location, &object));
            }
        }
        Ok(files)
    }
}

fn hidden_name_count(path: &str) -> usize {
    let is_hidden = |name: &&str| name.starts_with('.') && !matches!(*name, "." | "..");
    path.split('/').filter(is_hidden).count()
}

/// Fails if a folder that the pattern searches has a name that is not UTF-8, which a glob would
/// pass over in silence. Other failures are left for the glob to report.
fn refuse_unreadable_names(pattern: &str) -> Result<()> {
    let last_slash = pattern.rfind('/').unwrap_or_default();
    let Ok(folders) = glob::glob(&pattern[..=last_slash]) else {
        return Ok(());
    };
    for folder in folders.filter_map(Result::ok) {
        let Ok(entries) = std::fs::read_dir(folder) else {
            continue;
        };
        for entry in entries.filter_map(Result::ok) {
            if entry.file_name().to_str().is_none() {
                let path = entry.path();
                return Err(failure(&path.to_string_lossy(), "its name is not in UTF-8"));
            }
        }
    }
    Ok(())
}

fn describe(location: String, found: &object_store::ObjectMeta) -> File {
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
