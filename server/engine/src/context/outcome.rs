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
    /// Holds the command tag.
    Done(String),
    /// The client must now send its data, to `Session::copy_in`.
    CopyIn(Box<CopyIn>),
    CopyOut(Box<CopyOut>),
}

/// What a client is told after some rows.
#[derive(Clone)]
pub enum Tag {
    /// These two are followed by the count.
    Select,
    /// A binary cursor's rows are sent so, unless the client asks for a format.
    Fetch { is_binary: bool },
    /// The rows are all in memory, and may be those of a write that has committed.
    Whole(String),
}

pub struct Notice {
    pub is_warning: bool,
    pub report: Error,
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

impl Outcome {
    /// `values` holds each column's text.
    pub(crate) fn text(
        columns: Vec<ResultColumn>,
        values: Vec<Vec<String>>,
        tag: &str,
    ) -> Result<Self> {
        let arrays = values
            .into_iter()
            .map(|values| Arc::new(StringViewArray::from(values)) as ArrayRef);
        let rows =
            RecordBatch::try_from_iter(columns.iter().map(|column| &column.name).zip(arrays))?;
        Ok(Self::Rows {
            columns,
            rows: futures::stream::iter([Ok(rows)]).boxed(),
            tag: Tag::Whole(tag.into()),
        })
    }
}

/// A `COPY` that waits for its data.
pub struct CopyIn {
    pub(crate) loader: Loader,
}

impl CopyIn {
    pub fn column_count(&self) -> usize {
        self.loader.layout.places.len()
    }

    pub fn is_binary(&self) -> bool {
        self.loader.layout.format.is_binary()
    }
}
