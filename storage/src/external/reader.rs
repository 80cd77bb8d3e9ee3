//! Reads one version of a user's file. If the file changes, a read fails rather than give bytes of
//! another version.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::{File, Store, describe, failure};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Reader {
    store: Arc<dyn ObjectStore>,
    path: Path,
    file: File,
    is_local: bool,
}

impl Reader {
    pub fn new(store: &Store, file: &File) -> Result<Self> {
        let path = store.path(&file.location)?;
        Ok(Self {
            store: store.objects.clone(),
            path,
            file: file.clone(),
            is_local: store.is_local(),
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let options = GetOptions {
            range: Some(range.into()),
            ..GetOptions::default()
        };
        let outcome = match self.store.get_opts(&self.path, options).await {
            Ok(reply) if self.differs_from(&reply.meta) => return Err(self.changed()),
            Ok(reply) => reply.bytes().await,
            Err(cause) => Err(cause),
        };
        // A file on disk can be written to during a read. A read may also have failed because the
        // file is now shorter.
        if (self.is_local || outcome.is_err()) && self.has_changed().await {
            return Err(self.changed());
        }
        outcome.map_err(|cause| failure(&self.file.location, cause))
    }

    fn differs_from(&self, found: &ObjectMeta) -> bool {
        let found = describe(self.file.location.clone(), found);
        !self.file.is_same_as(&found)
    }

    async fn has_changed(&self) -> bool {
        match self.store.head(&self.path).await {
            Ok(found) => self.differs_from(&found),
            Err(cause) => matches!(cause, object_store::Error::NotFound { .. }),
        }
    }

    fn changed(&self) -> Error {
        failure(
            &self.file.location,
            "it was changed, replaced or removed during the load",
        )
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[tokio::test]
    async fn a_read_fails_once_the_file_has_changed_in_any_way() {
        let changes: [fn(&std::path::Path) -> std::io::Result<()>; 4] = [
            |path| fs::write(path, "1"),
            |path| fs::write(path, "12345678"),
            |path| fs::remove_file(path),
            |path| {
                fs::write(path.with_extension("new"), "abcd")?;
                fs::rename(path.with_extension("new"), path)
            },
        ];
        for change in changes {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("rows");
            fs::write(&path, "1234").unwrap();
            let store = Store::of("/").unwrap();
            let file = store.file(path.to_str().unwrap()).await.unwrap().unwrap();
            let reader = Reader::new(&store, &file).unwrap();
            assert_eq!(reader.read(0..2).await.unwrap(), "12");

            change(&path).unwrap();
            let error = reader.read(2..4).await.unwrap_err().to_string();
            assert!(
                error.ends_with("it was changed, replaced or removed during the load"),
                "{error}"
            );
        }
    }
}
