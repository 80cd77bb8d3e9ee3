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

#[derive(Debug)]
pub(super) struct DurableFolder {
    files: LocalFileSystem,
    /// Objects are written here, and get their names only when they are whole.
    staging: PathBuf,
}

impl DurableFolder {
    pub(super) fn open(root: &path::Path) -> crate::Result<Self> {
        let staging = path::absolute(root.join("staging")).map_err(crate::Error::io(root))?;
        create_folder(&staging).map_err(crate::Error::io(root))?;
        Ok(Self { files: LocalFileSystem::new_with_prefix(root)?, staging })
    }

    fn refuse(&self, operation: &str) -> Error {
        Error::NotImplemented { operation: operation.into(), implementer: self.to_string() }
    }
}

fn create_folder(folder: &path::Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else {
        return Ok(());
    };
    create_folder(parent)?;
    fs::create_dir_all(folder)?;
    File::open(parent)?.sync_all()
}

fn create_file(staging: &path::Path, target: &path::Path, payload: &PutPayload) -> io::Result<()> {
    let folder = target.parent().unwrap_or(staging);
    create_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(staging)?;
    for part in payload {
        file.write_all(part)?;
    }
    file.as_file().sync_all()?;
    file.persist_noclobber(target)?;
    File::open(folder)?.sync_all()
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
            Err(cause) => Err(Error::Generic { store: "folder", source: cause.into() }),
        }
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Err(self.refuse("uploading in parts"))
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(self.refuse("copying"))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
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
