//! Writes an object whose name no one else uses.
//!
//! The library repeats a throttled request, but not a conditional write whose connection broke,
//! since it may have landed.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error, MultipartUpload, ObjectStoreExt, PutPayload, Result, UploadPart};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::{BACKOFF, Communal, create, is_final};

const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// Writes an object, and repeats a write that may not have landed.
pub(crate) async fn upload(store: &Communal, path: &Path, bytes: Bytes) -> Result<()> {
    let mut retry = BACKOFF.start();
    loop {
        match put(store, path, &bytes).await {
            // S3 also says "already exists" of a write that is still under way.
            Err(Error::AlreadyExists { .. }) if store.head(path).await.is_ok() => return Ok(()),
            Err(failure) if !is_final(&failure) && retry.has_attempts_left() => retry.pause().await,
            outcome => return outcome,
        }
    }
}

async fn put(store: &Communal, path: &Path, bytes: &Bytes) -> Result<()> {
    if bytes.len() > PART_BYTES {
        match OpenUpload::begin(store, path).await {
            // A folder has no use for parts.
            Err(Error::NotImplemented { .. }) => {}
            upload => return put_parts(upload?, bytes).await,
        }
    }
    create(store, path, bytes.clone()).await
}

async fn put_parts(mut upload: OpenUpload, bytes: &Bytes) -> Result<()> {
    let parts: Vec<_> = bytes
        .chunks(PART_BYTES)
        .map(|part| upload.put_part(bytes.slice_ref(part).into()))
        .collect();
    let sent: Result<()> = futures::stream::iter(parts)
        .buffer_unordered(PARTS_IN_FLIGHT)
        .try_collect()
        .await;
    if sent.is_err() {
        upload.abort().await;
        return sent;
    }
    upload.complete().await
}

/// An upload in parts. S3 keeps and charges for the parts until it is ended, so one that is dropped
/// aborts itself.
pub(crate) struct OpenUpload {
    /// The store's upload, or `None` once it has ended.
    upload: Option<Box<dyn MultipartUpload>>,
}

impl OpenUpload {
    async fn begin(store: &Communal, path: &Path) -> Result<Self> {
        Self::begin_in_task(store, path)
            .await
            .map_err(|source| Error::JoinError { source })?
    }

    /// The task outlives a caller that is cancelled, and then drops the upload that the store has
    /// begun.
    pub(crate) fn begin_in_task(store: &Communal, path: &Path) -> JoinHandle<Result<Self>> {
        let store = store.clone();
        let path = path.clone();
        tokio::spawn(async move {
            Ok(Self {
                upload: Some(store.put_multipart(&path).await?),
            })
        })
    }

    fn upload_mut(&mut self) -> &mut Box<dyn MultipartUpload> {
        self.upload.as_mut().expect("ending an upload consumes it")
    }

    pub(crate) fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.upload_mut().put_part(part)
    }

    /// Ends an upload of which every part has been sent. If that fails, the upload is aborted.
    pub(crate) async fn complete(mut self) -> Result<()> {
        if let Err(error) = self.upload_mut().complete().await {
            self.abort().await;
            return Err(error);
        }
        self.upload = None;
        Ok(())
    }

    pub(crate) async fn abort(mut self) {
        if let Some(task) = self.start_abort() {
            task.await.ok();
        }
    }

    fn start_abort(&mut self) -> Option<JoinHandle<()>> {
        let mut upload = self.upload.take()?;
        let abort = async move {
            if let Err(error) = upload.abort().await {
                tracing::debug!("cannot abort an upload: {error}");
            }
        };
        Some(Handle::try_current().ok()?.spawn(abort))
    }
}

impl Drop for OpenUpload {
    fn drop(&mut self) {
        self.start_abort();
    }
}
