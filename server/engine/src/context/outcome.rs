//! What statements give back.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use covey_planner::bind::ResultColumn;
use covey_sql::error::{Error, Result};
use covey_sql::types::SqlType;
use futures::StreamExt;

use crate::copy::{CopyOut, Loader};
use crate::rows::RowStream;

pub enum Outcome {
    Rows {
        columns: Vec<ResultColumn>,
        rows: RowStream,
        tag: Tag,
    },
    /// The statement has ended, with this command tag.
    Done(String),
    /// The client must send its data, which goes to `Session::copy_in`.
    CopyIn(Box<CopyIn>),
    CopyOut(Box<CopyOut>),
}

impl Outcome {
    /// Makes a result of text. `values` holds the values of each column.
    pub(crate) fn text(
        columns: Vec<ResultColumn>,
        values: Vec<Vec<String>>,
        tag: &str,
    ) -> Result<Self> {
        let names = columns.iter().map(|column| &column.name);
        let arrays = values
            .into_iter()
            .map(|values| Arc::new(StringViewArray::from(values)) as ArrayRef);
        let batch = RecordBatch::try_from_iter(names.zip(arrays))?;
        Ok(Self::Rows {
            columns,
            rows: futures::stream::iter([Ok(batch)]).boxed(),
            tag: Tag::Whole(tag.into()),
        })
    }
}

pub(crate) fn text_columns(names: &[&str]) -> Vec<ResultColumn> {
    names
        .iter()
        .map(|&name| ResultColumn {
            name: name.into(),
            sql_type: SqlType::Text,
            origin: None,
        })
        .collect()
}

/// The command tag that follows a statement's rows.
#[derive(Clone)]
pub enum Tag {
    /// The tag is `SELECT` and the count of rows.
    Select,
    /// The tag is `FETCH` and the count of rows. A binary cursor's rows are sent in binary, unless
    /// the client asks for a format.
    Fetch { is_binary: bool },
    /// The whole tag is known. The rows are all in memory, and may be those of a write that has
    /// committed.
    Whole(String),
}

/// A notice or a warning for the client.
pub struct Notice {
    pub is_warning: bool,
    pub report: Error,
}

/// A `COPY` that waits for its data.
pub struct CopyIn {
    pub(crate) loader: Loader,
}

impl CopyIn {
    pub fn column_count(&self) -> usize {
        self.loader.layout.column_positions.len()
    }

    pub fn is_binary(&self) -> bool {
        self.loader.layout.format.is_binary()
    }
}
