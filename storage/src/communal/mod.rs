//! Communal storage: objects that are created once, durably, and never changed.

mod folder;

use std::sync::Arc;

use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::{Error, Result};

pub type Communal = Arc<dyn ObjectStore>;

/// Opens a folder as communal storage, creating it if need be.
pub async fn open_folder(root: &std::path::Path) -> Result<Communal> {
    let store: Communal = Arc::new(folder::DurableFolder::open(root)?);
    check_conditional_put(&store).await?;
    Ok(store)
}

/// Commits are ordered by create-if-absent, so a store that ignores it would lose them.
async fn check_conditional_put(store: &Communal) -> Result<()> {
    let path = Path::from(format!("probe/{}", uuid::Uuid::new_v4()));
    let create = || store.put_opts(&path, "probe".into(), PutMode::Create.into());
    create().await?;
    let again = create().await;
    store.delete(&path).await?;
    match again {
        Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
        Err(other) => Err(other.into()),
        Ok(_) => Err(Error::NoConditionalPut),
    }
}
