use std::path::{Path, PathBuf};

use crate::ids::Version;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("communal storage failed: {0}")]
    Store(#[from] object_store::Error),
    #[error("cannot use \"{}\": {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    #[error("communal storage overwrote an object that it was told only to create")]
    NoConditionalPut,
    #[error("{what} has format version {found}, and this build reads up to {known}: upgrade covey")]
    NewerFormat { what: String, found: u32, known: u32 },
    #[error("{what} is damaged: {cause}")]
    Damaged { what: String, cause: String },
    #[error("commit {version} may or may not have been written: {cause}")]
    CommitInDoubt { version: Version, cause: object_store::Error },
    #[error("relation \"{0}\" already exists")]
    TableExists(String),
    #[error("the table was dropped by another session")]
    TableDropped,
    #[error("the members of the cluster changed meanwhile")]
    MembersChanged,
    #[error("another process has taken this node's place")]
    Fenced,
    #[error("cannot encode or decode a container: {0}")]
    Codec(String),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn damaged(what: impl ToString, cause: impl ToString) -> Self {
        Self::Damaged { what: what.to_string(), cause: cause.to_string() }
    }
}

macro_rules! codec_errors {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::Codec(error.to_string())
            }
        }
    )*};
}

codec_errors!(
    arrow::error::ArrowError,
    parquet::errors::ParquetError,
    serde_json::Error,
    tokio::task::JoinError,
    vortex::error::VortexError
);
