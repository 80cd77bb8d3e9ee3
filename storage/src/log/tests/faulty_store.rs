//! A store in memory, whose next writes fail as a test has scripted.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use uuid::Uuid;

use crate::catalog::Change;
use crate::communal::PROBES;
use crate::format::LOG_ENTRY;
use crate::ids::Version;
use crate::log::Entry;

#[derive(Debug)]
pub(super) enum Fault {
    FailBeforeWriting,
    FailAfterWriting,
    /// The write lands and is then forbidden, as when the S3 library repeats it after its key has
    /// expired.
    ForbidAfterWriting,
    Forbid,
    WriteGarbage,
    /// Another node takes the slot first, with these changes.
    LoseTo(Vec<Change>),
}

#[derive(Debug, Default)]
pub(super) struct FaultyStore {
    pub(super) objects: InMemory,
    pub(super) next_puts: parking_lot::Mutex<VecDeque<Fault>>,
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.objects.fmt(f)
    }
}

type StoreResult<T> = object_store::Result<T>;

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> StoreResult<PutResult> {
        let timed_out = object_store::Error::Generic {
            store: "faulty",
            source: "timed out".into(),
        };
        let forbidden = object_store::Error::PermissionDenied {
            path: path.to_string(),
            source: "403".into(),
        };
        let fault = if path.as_ref().starts_with(PROBES) {
            None
        } else {
            self.next_puts.lock().pop_front()
        };
        match fault {
            Some(Fault::FailBeforeWriting) => return Err(timed_out),
            Some(Fault::FailAfterWriting) => {
                self.objects.put_opts(path, payload, options).await?;
                return Err(timed_out);
            }
            Some(Fault::ForbidAfterWriting) => {
                self.objects.put_opts(path, payload, options).await?;
                return Err(forbidden);
            }
            Some(Fault::Forbid) => return Err(forbidden),
            Some(Fault::WriteGarbage) => {
                return self.objects.put_opts(path, "garbage".into(), options).await;
            }
            Some(Fault::LoseTo(changes)) => {
                let mut rival = Entry::decode(&Bytes::from(payload.clone()), Version(0)).unwrap();
                rival.id = Uuid::new_v4();
                rival.commits = vec![changes.into_iter().map(Arc::new).collect()];
                let text = LOG_ENTRY.encode(&rival).unwrap();
                self.objects.put(path, text.into()).await?;
            }
            None => {}
        }
        self.objects.put_opts(path, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        self.objects.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> StoreResult<GetResult> {
        self.objects.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, StoreResult<Path>>,
    ) -> BoxStream<'static, StoreResult<Path>> {
        self.objects.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        self.objects.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> StoreResult<ListResult> {
        self.objects.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> StoreResult<()> {
        self.objects.copy_opts(from, to, options).await
    }
}
