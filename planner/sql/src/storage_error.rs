//! The SQLSTATE and the message that a client gets for each error of storage.

use covey_storage::Error as StorageError;
use itertools::Itertools;

use crate::error::{Error, SqlState};
use crate::types::shown;

impl From<StorageError> for Error {
    fn from(cause: StorageError) -> Self {
        let error = sqlstate(&cause).error(cause.to_string());
        match &cause {
            StorageError::Conflict(_) | StorageError::Underived => {
                error.with_hint("The transaction might succeed if retried.")
            }
            StorageError::KeyTaken { key, .. } if !key.is_empty() => {
                let names = key.iter().map(|(column, _)| &column.name).join(", ");
                let values = key
                    .iter()
                    .map(|(column, value)| shown(value, 0, column.sql_type))
                    .join(", ");
                error.with_detail(format!("Key ({names})=({values}) already exists."))
            }
            _ => error,
        }
    }
}

/// The match has no wildcard arm, so that a new error does not build until it has a code.
fn sqlstate(error: &StorageError) -> SqlState {
    match error {
        StorageError::DiskFull(_) => SqlState::DISK_FULL,
        StorageError::Io(_) | StorageError::NoConditionalPut => SqlState::IO_ERROR,
        StorageError::NewerFormat { .. } => SqlState::FEATURE_NOT_SUPPORTED,
        StorageError::Damaged { .. } | StorageError::Missing(_) => SqlState::DATA_CORRUPTED,
        // Clients retry a serialization failure, which here could load the rows twice.
        StorageError::CommitInDoubt { .. } => SqlState::STATEMENT_COMPLETION_UNKNOWN,
        StorageError::Conflict(_) | StorageError::Underived => SqlState::SERIALIZATION_FAILURE,
        StorageError::NameTaken { kind, .. } => match *kind {
            "database" => SqlState::DUPLICATE_DATABASE,
            "schema" => SqlState::DUPLICATE_SCHEMA,
            "fault group" | "resource pool" | "role" => SqlState::DUPLICATE_OBJECT,
            _ => SqlState::DUPLICATE_TABLE,
        },
        StorageError::Unknown { .. } => SqlState::UNDEFINED_OBJECT,
        StorageError::Refused(_) => SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
        StorageError::Dropped => SqlState::UNDEFINED_TABLE,
        StorageError::KeyTaken { .. } => SqlState::UNIQUE_VIOLATION,
        StorageError::SequenceExhausted { .. } => SqlState::SEQUENCE_GENERATOR_LIMIT_EXCEEDED,
        StorageError::NoEquality(_) => SqlState::UNDEFINED_FUNCTION,
        StorageError::Fenced => SqlState::ADMIN_SHUTDOWN,
        StorageError::Codec(_) => SqlState::INTERNAL_ERROR,
    }
}
