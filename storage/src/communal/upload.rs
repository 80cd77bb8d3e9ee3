//! Writes an object whose name no one else uses.
//!
//! The library repeats a throttled request, but not a conditional write whose connection broke, since it may have landed.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error, MultipartUpload, ObjectStoreExt, Result};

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
        match store.put_multipart(path).await {
            // A folder has no use for parts.
            Err(Error::NotImplemented { .. }) => {}
            upload => return put_parts(upload?, bytes).await,
        }
    }
    create(store, path, bytes.clone()).await
}

async fn put_parts(mut upload: Box<dyn MultipartUpload>, bytes: &Bytes) -> Result<()> {
    let parts: Vec<_> = bytes.chunks(PART_BYTES).map(|part| upload.put_part(bytes.slice_ref(part).into())).collect();
    let mut outcome = futures::stream::iter(parts).buffer_unordered(PARTS_IN_FLIGHT).try_collect().await;
    if outcome.is_ok() {
        outcome = upload.complete().await.map(drop);
    }
    if outcome.is_err()
        && let Err(error) = upload.abort().await
    {
        tracing::debug!("cannot abort an upload: {error}");
    }
    outcome
}
