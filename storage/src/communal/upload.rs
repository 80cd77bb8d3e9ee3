//! Writes an object whose name no one else uses.
//!
//! The library repeats a throttled request, but not a conditional write whose connection broke, since it may have landed.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error, MultipartUpload, ObjectStoreExt, PutPayload, Result, UploadPart};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::{Communal, create, is_final};

/// How often a write that may not have landed is tried.
pub(crate) const ATTEMPTS: u32 = 6;
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// Waits after a failed attempt, which are counted from 1.
pub(crate) async fn back_off(attempt: u32) {
    tokio::time::sleep(Duration::from_millis(10 << attempt)).await;
}

pub(crate) async fn upload(store: &Communal, path: &Path, bytes: Bytes) -> Result<()> {
    let mut attempt = 1;
    loop {
        match put(store, path, &bytes).await {
            // S3 also says this of a write that is still under way.
            Err(Error::AlreadyExists { .. }) if store.head(path).await.is_ok() => return Ok(()),
            Err(failure) if attempt < ATTEMPTS && !is_final(&failure) => back_off(attempt).await,
            outcome => return outcome,
        }
        attempt += 1;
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

/// An upload in parts. S3 keeps and charges for the parts until it is ended, so one that is dropped aborts itself.
pub(crate) struct OpenUpload {
    /// `None` once it has ended.
    upload: Option<Box<dyn MultipartUpload>>,
}

impl OpenUpload {
    pub(crate) async fn begin(store: &Communal, path: &Path) -> Result<Self> {
        let store = store.clone();
        let path = path.clone();
        // The task outlives a caller that is cancelled, and then drops the upload that the store has begun.
        let begin = async move {
            Ok(Self {
                upload: Some(store.put_multipart(&path).await?),
            })
        };
        tokio::spawn(begin)
            .await
            .map_err(|source| Error::JoinError { source })?
    }

    pub(crate) fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.upload
            .as_mut()
            .expect("ending an upload consumes it")
            .put_part(part)
    }

    /// Every part must have been sent. If this fails, the upload is aborted.
    pub(crate) async fn complete(mut self) -> Result<()> {
        let outcome = self
            .upload
            .as_mut()
            .expect("ending an upload consumes it")
            .complete()
            .await;
        match outcome {
            Ok(_) => self.upload = None,
            Err(_) => self.abort().await,
        }
        outcome.map(drop)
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
