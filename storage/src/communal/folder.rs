//! A local folder whose objects survive power loss. `object_store`'s own never calls fsync.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::{fmt, path};

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

pub(crate) const STAGING: &str = "staging";
const FOLDERS: [&str; 6] = ["checkpoint", "data", "floor", "log", "probe", STAGING];
pub(super) const STORE_NAME: &str = "folder";

#[derive(Debug)]
pub(super) struct DurableFolder {
    files: LocalFileSystem,
    /// Objects are written here, and get their names only when they are whole.
    staging: PathBuf,
}

impl DurableFolder {
    pub(super) fn open(root: &path::Path) -> crate::Result<Self> {
        let absolute = path::absolute(root).map_err(crate::Error::io(root))?;
        create_folders(&absolute).map_err(crate::Error::io(root))?;
        let staging = absolute.join(STAGING);
        Ok(Self { files: LocalFileSystem::new_with_prefix(root)?, staging })
    }

    fn refuse(&self, operation: &str) -> Error {
        Error::NotImplemented { operation: operation.into(), implementer: self.to_string() }
    }
}

/// They are all made at the start, so that no write depends on another's having synced its folder.
fn create_folders(root: &path::Path) -> io::Result<()> {
    let made_count = root.ancestors().take_while(|folder| !folder.exists()).count();
    FOLDERS.iter().try_for_each(|name| fs::create_dir_all(root.join(name)))?;
    root.ancestors().take(made_count + 1).try_for_each(|folder| File::open(folder)?.sync_all())
}

fn create_file(staging: &path::Path, target: &path::Path, payload: &PutPayload) -> io::Result<()> {
    let folder = File::open(target.parent().unwrap_or(staging))?;
    let mut file = tempfile::NamedTempFile::new_in(staging)?;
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
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        if options.mode != PutMode::Create {
            return Err(self.refuse("overwriting"));
        }
        let (staging, target) = (self.staging.clone(), self.files.path_to_filesystem(location)?);
        match tokio::task::spawn_blocking(move || create_file(&staging, &target, &payload)).await? {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: location.to_string(), source: cause.into() })
            }
            Err(cause) => Err(Error::Generic { store: STORE_NAME, source: cause.into() }),
        }
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(self.refuse("uploading in parts"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(self.refuse("copying"))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        // Every statement asks for objects that are not there. This answers without a change of thread.
        if let Err(cause) = self.files.path_to_filesystem(location)?.metadata()
            && cause.kind() == io::ErrorKind::NotFound
        {
            return Err(Error::NotFound { path: location.to_string(), source: cause.into() });
        }
        self.files.get_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }
}
