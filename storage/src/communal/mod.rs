//! Communal storage: objects that are created once, durably, and never changed.

mod folder;

use std::sync::Arc;

use bytes::Bytes;
pub(crate) use folder::STAGING;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use crate::{Error, Result};

pub type Communal = Arc<dyn ObjectStore>;

/// Opens a folder as communal storage, creating it if need be.
pub async fn open_folder(root: &std::path::Path) -> Result<Communal> {
    let store: Communal = Arc::new(folder::DurableFolder::open(root)?);
    check_conditional_put(&store).await?;
    Ok(store)
}

pub(crate) async fn create(store: &Communal, path: &Path, bytes: impl Into<Bytes>) -> object_store::Result<()> {
    store.put_opts(path, bytes.into().into(), PutMode::Create.into()).await.map(drop)
}

/// Whether a write that failed like this can never land. One sent over a network still may.
pub(crate) fn is_final(failure: &object_store::Error) -> bool {
    matches!(failure, object_store::Error::Generic { store: folder::STORE_NAME, .. })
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
    let mut deleted = store.delete_stream(futures::stream::iter(paths).map(Ok).boxed());
    while let Some(outcome) = deleted.next().await {
        if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
            outcome?;
        }
    }
    Ok(())
}

/// Commits are ordered by create-if-absent, so a store that ignores it would lose them.
async fn check_conditional_put(store: &Communal) -> Result<()> {
    let path = Path::from(format!("probe/{}", uuid::Uuid::new_v4()));
    create(store, &path, "probe").await?;
    let again = create(store, &path, "probe").await;
    store.delete(&path).await?;
    match again {
        Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(other) => Err(other.into()),
        Ok(()) => Err(Error::NoConditionalPut),
    }
}
