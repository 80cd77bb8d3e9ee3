//! Communal storage: objects that are created once, durably, and never changed.

pub(crate) mod folder;
pub(crate) mod s3;
mod timeouts;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use crate::retry::Backoff;
use crate::{Error, Result};

pub(crate) use self::folder::STAGING;
pub(crate) use self::upload::{OpenUpload, upload};

pub type Communal = Arc<dyn ObjectStore>;

/// The folder of objects that are written only to try the store.
pub(crate) const PROBES: &str = "probe";

/// How a request that the store may or may not have acted on is repeated.
pub(crate) const BACKOFF: Backoff = Backoff {
    max_attempts: 6,
    first_pause: Duration::from_millis(20),
    max_pause: Duration::from_millis(320),
};

/// Opens `s3://bucket/prefix`, or a folder, which is created if need be.
pub async fn open(location: &std::path::Path) -> Result<Communal> {
    let store: Communal = match location.to_string_lossy().split_once("://") {
        Some(("s3", bucket_and_prefix)) => s3::open(bucket_and_prefix)?,
        Some(_) => {
            return Err(Error::Io(format!(
                "cannot use \"{}\": give a folder or s3://bucket/prefix",
                location.display()
            )));
        }
        None => Arc::new(folder::DurableFolder::open(location)?),
    };
    check_conditional_put(&store).await?;
    Ok(store)
}

/// Creates an object, in one attempt. It fails if the object exists.
pub(crate) async fn create(
    store: &Communal,
    path: &Path,
    bytes: impl Into<Bytes>,
) -> object_store::Result<()> {
    let bytes: Bytes = bytes.into();
    store
        .put_opts(path, bytes.into(), PutMode::Create.into())
        .await?;
    Ok(())
}

/// Whether a write that failed like this can never land. One that was sent over a network still
/// may.
fn is_final(failure: &object_store::Error) -> bool {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    folder::is_folder_failure(failure)
        || matches!(
            failure,
            NotFound { .. } | PermissionDenied { .. } | Unauthenticated { .. }
        )
}

/// Reads a whole object, or returns `None` if there is none.
pub(crate) async fn read(store: &Communal, path: &Path) -> Result<Option<Bytes>> {
    let download = async { store.get(path).await?.bytes().await };
    match download.await {
        Ok(bytes) => Ok(Some(bytes)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(other) => Err(other.into()),
    }
}

/// The objects in a folder, in no order. Objects that come or go meanwhile may be left out.
pub(crate) async fn list(store: &Communal, folder: &str) -> Result<Vec<ObjectMeta>> {
    Ok(store.list(Some(&folder.into())).try_collect().await?)
}

/// Deletes objects. It is no error if some are gone already.
pub(crate) async fn delete(store: &Communal, paths: Vec<Path>) -> Result<()> {
    with_retries(|| delete_once(store, paths.clone())).await?;
    Ok(())
}

async fn delete_once(store: &Communal, paths: Vec<Path>) -> object_store::Result<()> {
    let mut outcomes = store.delete_stream(futures::stream::iter(paths).map(Ok).boxed());
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
            Err(other) => return Err(other),
        }
    }
    Ok(())
}

/// Repeats a request that may be made twice, but that the library does not repeat once its
/// connection has broken.
async fn with_retries<F: Future<Output = object_store::Result<()>>>(
    request: impl Fn() -> F,
) -> object_store::Result<()> {
    let mut retry = BACKOFF.start();
    loop {
        let Err(failure) = request().await else {
            return Ok(());
        };
        let may_pass =
            matches!(failure, object_store::Error::Generic { .. }) && !is_final(&failure);
        if !may_pass || !retry.has_attempts_left() {
            return Err(failure);
        }
        retry.pause().await;
    }
}

/// Fails unless the store refuses to create an object twice. Commits are ordered by
/// create-if-absent, so a store that ignores it would lose them.
async fn check_conditional_put(store: &Communal) -> Result<()> {
    let path = Path::from(format!("{PROBES}/{}", uuid::Uuid::new_v4()));
    upload(store, &path, "probe".into()).await?;
    let again = with_retries(|| create(store, &path, "probe")).await;
    delete(store, vec![path]).await?;
    match again {
        Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(other) => Err(other.into()),
        Ok(()) => Err(Error::NoConditionalPut),
    }
}
