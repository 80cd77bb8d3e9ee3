//! Communal storage: objects that are created once, durably, and never changed.

pub(crate) mod folder;
mod patience;
pub(crate) mod s3;
mod upload;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use folder::STAGING;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

pub(crate) use upload::{ATTEMPTS, OpenUpload, back_off, upload};

use crate::{Error, Result};

pub type Communal = Arc<dyn ObjectStore>;

/// Opens `s3://bucket/prefix`, or a folder, which is created if need be.
pub async fn open(location: &std::path::Path) -> Result<Communal> {
    let store: Communal = match location.to_string_lossy().split_once("://") {
        Some(("s3", place)) => s3::open(place)?,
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

pub(crate) async fn create(
    store: &Communal,
    path: &Path,
    bytes: impl Into<Bytes>,
) -> object_store::Result<()> {
    store
        .put_opts(path, bytes.into().into(), PutMode::Create.into())
        .await
        .map(drop)
}

/// Whether a write that failed like this can never land. One sent over a network still may.
pub(crate) fn is_final(failure: &object_store::Error) -> bool {
    use object_store::Error::{Generic, NotFound, PermissionDenied, Unauthenticated};
    matches!(
        failure,
        Generic {
            store: folder::STORE_NAME,
            ..
        } | NotFound { .. }
            | PermissionDenied { .. }
            | Unauthenticated { .. }
    )
}

pub(crate) async fn read(store: &Communal, path: &Path) -> Result<Option<Bytes>> {
    match async { store.get(path).await?.bytes().await }.await {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// In no order. Objects that come or go meanwhile may be left out.
pub(crate) async fn list(store: &Communal, folder: &str) -> Result<Vec<ObjectMeta>> {
    Ok(store.list(Some(&folder.into())).try_collect().await?)
}

pub(crate) async fn delete(store: &Communal, paths: Vec<Path>) -> Result<()> {
    let delete_all = async || {
        let mut deleted = store.delete_stream(futures::stream::iter(paths.clone()).map(Ok).boxed());
        while let Some(outcome) = deleted.next().await {
            if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                outcome?;
            }
        }
        Ok(())
    };
    Ok(persistently(delete_all).await?)
}

/// For requests that may be made twice, but that the library does not repeat once their connection has broken.
async fn persistently<F: Future<Output = object_store::Result<()>>>(
    request: impl Fn() -> F,
) -> object_store::Result<()> {
    for attempt in 1..ATTEMPTS {
        match request().await {
            Err(failure @ object_store::Error::Generic { .. }) if !is_final(&failure) => {
                back_off(attempt).await
            }
            outcome => return outcome,
        }
    }
    request().await
}

/// Commits are ordered by create-if-absent, so a store that ignores it would lose them.
async fn check_conditional_put(store: &Communal) -> Result<()> {
    let path = Path::from(format!("probe/{}", uuid::Uuid::new_v4()));
    upload(store, &path, "probe".into()).await?;
    let again = persistently(|| create(store, &path, "probe")).await;
    delete(store, vec![path]).await?;
    match again {
        Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(other) => Err(other.into()),
        Ok(()) => Err(Error::NoConditionalPut),
    }
}
