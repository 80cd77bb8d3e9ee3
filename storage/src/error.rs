//! The ways in which storage fails.

use std::io::ErrorKind;
use std::path::Path;

use arrow::array::ArrayRef;

use crate::catalog::Column;
use crate::ids::Version;
use crate::values::SqlType;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Io(String),
    #[error("{0}")]
    DiskFull(String),
    #[error("communal storage overwrote an object that it was told only to create")]
    NoConditionalPut,
    #[error("{what} has format version {found}, and this build reads up to {known}: upgrade covey")]
    NewerFormat {
        what: String,
        found: u32,
        known: u32,
    },
    #[error("{what} is damaged: {cause}")]
    Damaged { what: String, cause: String },
    /// An object was lost, or was cleaned away while the reader's lease had expired.
    #[error("{0} is missing from communal storage")]
    Missing(String),
    #[error("commit {version} may or may not have been written: {cause}")]
    CommitInDoubt { version: Version, cause: String },
    /// Nothing was committed, and the same work may succeed on a newer snapshot.
    #[error("could not serialize access due to {0}")]
    Conflict(&'static str),
    /// Nothing was committed. The transaction may succeed once its changes to projections have been
    /// worked out again.
    #[error("could not serialize access due to concurrent changes to a projection")]
    Underived,
    #[error("{kind} \"{name}\" already exists")]
    NameTaken { kind: &'static str, name: String },
    #[error("{kind} \"{name}\" does not exist")]
    Unknown { kind: &'static str, name: String },
    /// The cluster or the store is in no state for what was asked.
    #[error("{0}")]
    Refused(String),
    #[error("an object that the transaction uses was dropped by another session")]
    Dropped,
    /// A unique key is in its table twice. `key` has each of the key's columns, with one value.
    #[error("duplicate key value violates unique constraint \"{constraint}\"")]
    KeyTaken {
        constraint: String,
        key: Vec<(Column, ArrayRef)>,
    },
    #[error("nextval: reached {end} value of sequence \"{name}\" ({limit})")]
    SequenceExhausted {
        name: String,
        end: &'static str,
        limit: i64,
    },
    #[error("could not identify an equality operator for type {0}")]
    NoEquality(SqlType),
    #[error("this node has been removed, or another process has taken its place")]
    Fenced,
    #[error("cannot encode or decode a container: {0}")]
    Codec(String),
}

impl Error {
    /// Makes a function that turns a failure to use `path` into an error, for `map_err`.
    pub(crate) fn io(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| {
            let message = format!("cannot use \"{}\": {cause}", path.display());
            Self::failure(message, &cause)
        }
    }

    /// An I/O error, which is `DiskFull` if anything in the chain of causes says so.
    fn failure(message: String, cause: &(dyn std::error::Error + 'static)) -> Self {
        let is_full = std::iter::successors(Some(cause), |cause| cause.source())
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
            .map(std::io::Error::kind)
            .any(|kind| matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded));
        if is_full {
            Self::DiskFull(message)
        } else {
            Self::Io(message)
        }
    }

    pub(crate) fn damaged(what: impl ToString, cause: impl ToString) -> Self {
        Self::Damaged {
            what: what.to_string(),
            cause: cause.to_string(),
        }
    }
}

impl From<object_store::Error> for Error {
    fn from(cause: object_store::Error) -> Self {
        Self::failure(format!("communal storage failed: {cause}"), &cause)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(cause: arrow::error::ArrowError) -> Self {
        Self::Codec(cause.to_string())
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(cause: parquet::errors::ParquetError) -> Self {
        Self::Codec(cause.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::Codec(cause.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::Codec(cause.to_string())
    }
}

impl From<vortex::error::VortexError> for Error {
    fn from(cause: vortex::error::VortexError) -> Self {
        Self::Codec(cause.to_string())
    }
}
