//! The SQLSTATE and the message that a client gets for each error of storage.

use covey_storage::Error as StorageError;
use itertools::Itertools;

use crate::error::{Error, SqlState};
use crate::types::shown;

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        let state = match &error {
            StorageError::DiskFull(_) => SqlState::DISK_FULL,
            StorageError::Io(_) | StorageError::NoConditionalPut => SqlState::IO_ERROR,
            StorageError::NewerFormat { .. } => SqlState::FEATURE_NOT_SUPPORTED,
            StorageError::Damaged { .. } | StorageError::Missing(_) => SqlState::DATA_CORRUPTED,
            // Clients retry a serialization failure, which here could load the rows twice.
            StorageError::CommitInDoubt { .. } => SqlState::STATEMENT_COMPLETION_UNKNOWN,
            StorageError::Conflict(_) | StorageError::Underived => {
                return SqlState::SERIALIZATION_FAILURE
                    .error(error.to_string())
                    .with_hint("The transaction might succeed if retried.");
            }
            StorageError::NameTaken {
                kind: "database", ..
            } => SqlState::DUPLICATE_DATABASE,
            StorageError::NameTaken { kind: "schema", .. } => SqlState::DUPLICATE_SCHEMA,
            StorageError::NameTaken {
                kind: "fault group" | "resource pool" | "role",
                ..
            } => SqlState::DUPLICATE_OBJECT,
            StorageError::Unknown { .. } => SqlState::UNDEFINED_OBJECT,
            StorageError::Refused(_) => SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
            StorageError::NameTaken { .. } => SqlState::DUPLICATE_TABLE,
            StorageError::Dropped => SqlState::UNDEFINED_TABLE,
            StorageError::KeyTaken { key, .. } if key.is_empty() => SqlState::UNIQUE_VIOLATION,
            StorageError::KeyTaken { key, .. } => {
                let names = key.iter().map(|(column, _)| &column.name).join(", ");
                let values = key
                    .iter()
                    .map(|(column, value)| shown(value, 0, column.sql_type))
                    .join(", ");
                return SqlState::UNIQUE_VIOLATION
                    .error(error.to_string())
                    .with_detail(format!("Key ({names})=({values}) already exists."));
            }
            StorageError::SequenceExhausted { .. } => SqlState::SEQUENCE_GENERATOR_LIMIT_EXCEEDED,
            StorageError::Fenced => SqlState::ADMIN_SHUTDOWN,
            StorageError::Codec(_) => SqlState::INTERNAL_ERROR,
        };
        state.error(error.to_string())
    }
}
