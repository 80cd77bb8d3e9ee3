//! Reads and writes arrays and `jsonb` as text, for storage.

use arrow::array::{Array, ArrayRef, StringViewArray, StringViewBuilder};
use covey_storage::Error as StorageError;
use covey_storage::values::{SqlType, TextForm};

use super::{ColumnBuilder, Style, stored_text};
use crate::error::Error;

pub static STORED_TEXT: &dyn TextForm = &StoredText;

#[derive(Debug)]
struct StoredText;

impl TextForm for StoredText {
    fn read(&self, texts: &StringViewArray, sql_type: SqlType) -> covey_storage::Result<ArrayRef> {
        let mut builder = ColumnBuilder::new(sql_type, texts.len(), &Style::STORED);
        for text in texts {
            builder.push_stored(text).map_err(codec_error)?;
        }
        Ok(builder.finish())
    }

    fn write(
        &self,
        column: &dyn Array,
        sql_type: SqlType,
    ) -> covey_storage::Result<StringViewArray> {
        let mut texts = StringViewBuilder::with_capacity(column.len());
        for row in 0..column.len() {
            if column.is_null(row) {
                texts.append_null();
            } else {
                texts.append_value(stored_text(column, row, sql_type).map_err(codec_error)?);
            }
        }
        Ok(texts.finish())
    }
}

fn codec_error(error: Error) -> StorageError {
    StorageError::Codec(error.to_string())
}
