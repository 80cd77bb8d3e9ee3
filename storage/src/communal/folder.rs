//! A local folder whose objects survive power loss. `object_store`'s own never calls fsync.
//!
//! Several users may write to it, as when root makes a backup, and several machines may, over NFS.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::PathBuf;
use std::{fmt, path};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};
use rustix::fs::{Mode, OFlags};

use super::PROBES;

pub(crate) const STAGING: &str = "staging";
const FOLDERS: [&str; 6] = ["checkpoint", "data", "floor", "log", PROBES, STAGING];
const STORE_NAME: &str = "folder";

const GROUP_WRITE: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;
const GROUP_READ: u32 = 0o040;
const OTHERS_READ: u32 = 0o004;

/// Whether a folder gave this error. Unlike a request to S3, a write that a folder has failed is
/// not still on its way.
pub(crate) fn is_folder_failure(failure: &Error) -> bool {
    matches!(
        failure,
        Error::Generic {
            store: STORE_NAME,
            ..
        }
    )
}

fn failure(cause: io::Error) -> Error {
    Error::Generic {
        store: STORE_NAME,
        source: cause.into(),
    }
}

#[derive(Debug)]
pub(super) struct DurableFolder {
    files: LocalFileSystem,
    /// The folder in which objects are written. They get their names only when they are whole.
    staging: PathBuf,
}

impl DurableFolder {
    pub(super) fn open(root: &path::Path) -> crate::Result<Self> {
        let absolute = path::absolute(root).map_err(crate::Error::io(root))?;
        create_folders(&absolute).map_err(crate::Error::io(root))?;
        let staging = absolute.join(STAGING);
        Ok(Self {
            files: LocalFileSystem::new_with_prefix(root)?,
            staging,
        })
    }

    fn refuse(&self, operation: &str) -> Error {
        Error::NotImplemented {
            operation: operation.into(),
            implementer: self.to_string(),
        }
    }
}

/// Makes the root and its folders. They are all made at the start, so that no write depends on
/// another's having synced its folder.
fn create_folders(root: &path::Path) -> io::Result<()> {
    let made_count = root
        .ancestors()
        .take_while(|folder| !folder.exists())
        .count();
    fs::create_dir_all(root)?;
    let log = root.join("log").metadata().ok();
    let owner = match &log {
        Some(log) => log.clone(),
        None => root.metadata()?,
    };
    for name in FOLDERS {
        let path = root.join(name);
        match fs::create_dir(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => continue,
            other => other?,
        }
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(&path, flags, Mode::empty())?);
        if log.is_some() || folder.metadata()?.uid() != owner.uid() {
            copy_ownership(&folder, &owner);
        }
        // A copy of a database may lack the folders that were empty. They are made like its log,
        // whatever the umask.
        if let Some(log) = &log
            && folder.metadata()?.mode() != log.mode()
        {
            folder.set_permissions(log.permissions())?;
        }
    }
    for folder in root.ancestors().take(made_count + 1) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// Gives a file the owner and the group of another, as far as this process may.
fn copy_ownership(file: &File, model: &Metadata) {
    if fchown(file, Some(model.uid()), Some(model.gid())).is_err() {
        // Only root may give a file away. Failing to set the group as well is no error either.
        fchown(file, None, Some(model.gid())).ok();
    }
}

/// Lets just those read a new file who may write to its folder. The log holds keys and the hashes
/// of passwords.
fn set_access(file: &File, folder: &Metadata) -> io::Result<()> {
    let readers = if folder.mode() & OTHERS_WRITE != 0 {
        GROUP_READ | OTHERS_READ
    } else if folder.mode() & GROUP_WRITE != 0 {
        GROUP_READ
    } else {
        0
    };
    let mut current = file.metadata()?;
    if (current.uid(), current.gid()) != (folder.uid(), folder.gid()) {
        copy_ownership(file, folder);
        current = file.metadata()?;
    }
    if readers == 0 && current.uid() != folder.uid() && folder.uid() != 0 {
        let message = format!(
            "cannot give a new file to user {}, who owns its folder",
            folder.uid()
        );
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    let mode = 0o600 | readers;
    if current.mode() & mode != mode {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// Whether a file does not exist.
fn is_absent(file: &path::Path) -> bool {
    let is_not_found = || {
        file.metadata()
            .is_err_and(|cause| cause.kind() == io::ErrorKind::NotFound)
    };
    if !is_not_found() {
        return false;
    }
    // NFS remembers that a name was absent until it sees that the folder has changed. Opening the
    // folder makes it look.
    if let Some(folder) = file.parent() {
        File::open(folder).ok();
    }
    is_not_found()
}

fn names_after(folder: &path::Path, last: &str) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        if let Ok(name) = entry?.file_name().into_string()
            && name.as_str() > last
        {
            names.push(name);
        }
    }
    Ok(names)
}

/// The objects in the folder `prefix` whose names sort after `last`.
async fn objects_after(
    files: LocalFileSystem,
    prefix: Path,
    last: String,
) -> Result<Vec<ObjectMeta>> {
    let folder = files.path_to_filesystem(&prefix)?;
    let listing = tokio::task::spawn_blocking(move || names_after(&folder, &last));
    let names = listing.await?.map_err(failure)?;
    let mut objects = Vec::new();
    for name in names {
        match files.head(&prefix.clone().join(name)).await {
            Err(Error::NotFound { .. }) => {}
            other => objects.push(other?),
        }
    }
    Ok(objects)
}

/// Creates `target` durably, unless it exists.
fn create_file(staging: &path::Path, target: &path::Path, payload: &PutPayload) -> io::Result<()> {
    let folder = File::open(target.parent().unwrap_or(staging))?;
    let mut file = tempfile::NamedTempFile::new_in(staging)?;
    set_access(file.as_file(), &folder.metadata()?)?;
    for part in payload {
        file.write_all(part)?;
    }
    file.as_file().sync_all()?;
    file.persist_noclobber(target)?;
    if let Err(error) = folder.sync_all() {
        // The object can now be read, so an error would be taken for a commit whose reply was lost.
        tracing::error!("cannot make {} durable: {error}", target.display());
        std::process::abort();
    }
    Ok(())
}

impl fmt::Display for DurableFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for DurableFolder {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        if options.mode != PutMode::Create {
            return Err(self.refuse("overwriting"));
        }
        let staging = self.staging.clone();
        let target = self.files.path_to_filesystem(location)?;
        match tokio::task::spawn_blocking(move || create_file(&staging, &target, &payload)).await? {
            Ok(()) => Ok(PutResult {
                e_tag: None,
                version: None,
            }),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists {
                    path: location.to_string(),
                    source: cause.into(),
                })
            }
            Err(cause) => Err(failure(cause)),
        }
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Err(self.refuse("uploading in parts"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(self.refuse("copying"))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        // Every statement asks for objects that are not there. This answers without a change of
        // thread.
        if is_absent(&self.files.path_to_filesystem(location)?) {
            let source = io::Error::from(io::ErrorKind::NotFound).into();
            return Err(Error::NotFound {
                path: location.to_string(),
                source,
            });
        }
        self.files.get_opts(location, options).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    /// Lists the names after `offset` directly. The log is listed often, and the library's own way
    /// is slow for each name that it skips.
    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned().unwrap_or_default();
        let last = offset.filename().unwrap_or_default().to_owned();
        if prefix.clone().join(last.as_str()) != *offset {
            return self.files.list_with_offset(Some(&prefix), offset);
        }
        futures::stream::once(objects_after(self.files.clone(), prefix, last))
            .map_ok(|objects| futures::stream::iter(objects).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::chown;

    use super::*;

    const OTHER_USER: u32 = 4321;

    async fn write_entry(root: &path::Path, name: &str) -> Metadata {
        let folder = DurableFolder::open(root).unwrap();
        let path = Path::from(format!("log/{name}"));
        let put = folder.put_opts(&path, "entry".into(), PutMode::Create.into());
        put.await.unwrap();
        root.join("log").join(name).metadata().unwrap()
    }

    #[tokio::test]
    async fn a_file_can_be_read_by_just_those_who_may_write_to_its_folder() {
        for (folder_mode, file_mode) in [(0o755, 0o600), (0o770, 0o640), (0o777, 0o644)] {
            let root = tempfile::tempdir().unwrap();
            let log = root.path().join("log");
            fs::create_dir(&log).unwrap();
            fs::set_permissions(&log, Permissions::from_mode(folder_mode)).unwrap();
            assert_eq!(
                write_entry(root.path(), "1").await.mode() & 0o777,
                file_mode
            );
            assert_eq!(
                root.path().join(STAGING).metadata().unwrap().mode() & 0o777,
                folder_mode
            );
        }
    }

    #[tokio::test]
    async fn what_is_written_belongs_to_the_owner_of_the_folder() {
        let root = tempfile::tempdir().unwrap();
        if rustix::process::geteuid().is_root() {
            chown(root.path(), Some(OTHER_USER), Some(OTHER_USER)).unwrap();
        }
        let owner = root.path().metadata().unwrap();
        let entry = write_entry(root.path(), "1").await;
        for made in [entry, root.path().join(STAGING).metadata().unwrap()] {
            assert_eq!((made.uid(), made.gid()), (owner.uid(), owner.gid()));
        }
    }

    #[tokio::test]
    async fn a_listing_from_an_offset_has_just_the_later_names() {
        let root = tempfile::tempdir().unwrap();
        for name in ["1", "2", "4"] {
            write_entry(root.path(), name).await;
        }
        let folder = DurableFolder::open(root.path()).unwrap();
        let listing = folder.list_with_offset(Some(&"log".into()), &"log/2".into());
        let names: Vec<_> = listing
            .map_ok(|object| object.location.to_string())
            .try_collect()
            .await
            .unwrap();
        assert_eq!(names, ["log/4"]);
    }
}
