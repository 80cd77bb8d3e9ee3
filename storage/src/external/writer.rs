//! Writes a user's file, which appears only once it is whole. A writer that is dropped leaves
//! nothing behind.

use std::sync::Arc;

use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::{JoinHandle, JoinSet};

use super::{Store, failure};
use crate::Result;
use crate::communal::OpenUpload;

const MIN_PART_BYTES: u64 = 10 << 20;
const MAX_PART_BYTES: u64 = 5 << 30;
/// The memory for the parts that are being sent while the next is filled. A larger part is sent
/// alone.
const IN_FLIGHT_BYTES: u64 = 2 * MIN_PART_BYTES;

/// The size of the next part. S3 takes at most 10,000 parts, and we cannot know a file's size
/// beforehand. So parts grow with the file, just fast enough to reach S3's largest object.
fn next_part_bytes(sent_bytes: u64) -> u64 {
    (sent_bytes / 1250).clamp(MIN_PART_BYTES, MAX_PART_BYTES)
}

pub struct Writer {
    store: Arc<dyn ObjectStore>,
    path: Path,
    location: String,
    in_flight: JoinSet<object_store::Result<()>>,
    /// The request that begins the upload, until its answer has been taken. It is kept here because
    /// a write may be dropped while it waits, and [`Self::abort`] must still find the upload.
    beginning: Option<JoinHandle<object_store::Result<OpenUpload>>>,
    /// The upload in parts, or `None` while the file is smaller than a part.
    upload: Option<OpenUpload>,
    sent_bytes: u64,
    part: Vec<u8>,
}

impl Writer {
    pub fn new(store: &Store, location: &str) -> Result<Self> {
        Ok(Self {
            store: store.objects.clone(),
            path: store.path(location)?,
            location: location.into(),
            in_flight: JoinSet::new(),
            beginning: None,
            upload: None,
            sent_bytes: 0,
            part: Vec::new(),
        })
    }

    /// Appends everything that `bytes` gives to the file.
    pub async fn write_from(&mut self, mut bytes: impl AsyncRead + Unpin) -> Result<()> {
        loop {
            let part_bytes = next_part_bytes(self.sent_bytes);
            let mut rest_of_part = (&mut bytes).take(part_bytes - self.part.len() as u64);
            rest_of_part
                .read_to_end(&mut self.part)
                .await
                .map_err(|cause| failure(&self.location, cause))?;
            if (self.part.len() as u64) < part_bytes {
                return Ok(());
            }
            self.send_part().await?;
            self.wait_for_parts((IN_FLIGHT_BYTES / part_bytes) as usize)
                .await?;
        }
    }

    /// Makes the file appear.
    pub async fn finish(&mut self) -> Result<()> {
        if self.upload.is_some() && !self.part.is_empty() {
            self.send_part().await?;
        }
        self.wait_for_parts(0).await?;
        let failed = |cause| failure(&self.location, cause);
        if let Some(upload) = self.upload.take() {
            return upload.complete().await.map_err(failed);
        }
        let whole = PutPayload::from(std::mem::take(&mut self.part));
        self.store.put(&self.path, whole).await.map_err(failed)?;
        Ok(())
    }

    /// Gives up the file, as dropping the writer does, but returns only once the store has been
    /// told.
    pub async fn abort(mut self) {
        if let Some(beginning) = self.beginning
            && let Ok(Ok(upload)) = beginning.await
        {
            self.upload = Some(upload);
        }
        // The store may keep a part that lands after the abort.
        while self.in_flight.join_next().await.is_some() {}
        if let Some(upload) = self.upload {
            upload.abort().await;
        }
    }

    async fn send_part(&mut self) -> Result<()> {
        let upload = match &mut self.upload {
            Some(upload) => upload,
            None => {
                let begun = self.begin_upload().await?;
                self.upload.insert(begun)
            }
        };
        self.sent_bytes += self.part.len() as u64;
        let part = PutPayload::from(std::mem::take(&mut self.part));
        self.in_flight.spawn(upload.put_part(part));
        Ok(())
    }

    async fn begin_upload(&mut self) -> Result<OpenUpload> {
        let beginning = self
            .beginning
            .get_or_insert_with(|| OpenUpload::begin_in_task(&self.store, &self.path));
        let begun = beginning.await;
        self.beginning = None;
        begun?.map_err(|cause| failure(&self.location, cause))
    }

    async fn wait_for_parts(&mut self, max_running: usize) -> Result<()> {
        while self.in_flight.len() > max_running
            && let Some(sent) = self.in_flight.join_next().await
        {
            sent?.map_err(|cause| failure(&self.location, cause))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_parts_hold_the_largest_object() {
        let sent_bytes =
            (0..10_000).fold(0, |sent_bytes, _| sent_bytes + next_part_bytes(sent_bytes));
        assert!(sent_bytes >= 5 << 40, "{sent_bytes}");
    }
}
