//! How the records of one source map to a table's rows, and how an error names a spot in them.

use std::sync::Arc;

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::Style;
use covey_storage::catalog::{Column, Table};

use super::format::{Format, Kind};
use super::tally::Tally;

/// How much of a bad line or value an error shows.
const MAX_EXCERPT_BYTES: usize = 100;

/// How the records of one source become rows.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) table: Arc<Table>,
    /// The position in the table of the column that each field of a record goes to.
    pub(crate) column_positions: Vec<usize>,
    pub(crate) format: Format,
    pub(crate) style: Style,
    /// The location of the file, unless the records come from the client.
    pub(crate) file: Option<String>,
}

pub(super) fn bad_format(message: impl Into<String>) -> Error {
    SqlState::BAD_COPY_FILE_FORMAT.error(message)
}

impl Layout {
    /// How many fields a record must have.
    pub(super) fn field_count(&self) -> usize {
        self.column_positions.len()
    }

    /// The column that each field of a record goes to.
    pub(super) fn copied_columns(&self) -> impl Iterator<Item = &Column> {
        let columns = &self.table.definition.columns;
        self.column_positions
            .iter()
            .map(|&position| &columns[position])
    }

    /// Adds to an error the line that it is about.
    pub(super) fn at_line(&self, error: Error, line: u64) -> Error {
        self.with_context(error, line, "")
    }

    /// Adds to an error the line that it is about, and the start of that line's record.
    pub(super) fn at_record(&self, error: Error, line: u64, record: &[u8]) -> Error {
        self.with_context(error, line, &excerpt(record))
    }

    /// Adds to an error the line and the column that it is about, and the value if that is known.
    pub(super) fn at_field(
        &self,
        error: Error,
        line: u64,
        column: &Column,
        value: Option<&[u8]>,
    ) -> Error {
        let excerpt = value.map(excerpt).unwrap_or_default();
        self.with_context(error, line, &format!(", column {}{excerpt}", column.name))
    }

    fn with_context(&self, error: Error, line: u64, after_line: &str) -> Error {
        let table = &self.table.name;
        let mut context = format!("COPY {table}, {}{after_line}", self.describe_line(line));
        if let Some(file) = &self.file {
            context += &format!("\nfile \"{file}\"");
        }
        error.with_context(context)
    }

    fn describe_line(&self, line: u64) -> String {
        match self.format.kind {
            Kind::Parquet => format!("row {line}"),
            _ => format!("line {line}"),
        }
    }

    /// Counts a bad row as skipped, or fails with its error if no row may be skipped.
    pub(super) fn reject(&self, error: Error, line: u64, tally: &mut Tally) -> Result<()> {
        if self.format.reject_limit.is_none() {
            return Err(error);
        }
        tally.note_rejected(|| {
            let line = self.describe_line(line);
            let prefix = match &self.file {
                Some(file) => format!("skipping {line} of \"{file}\": "),
                None => format!("skipping {line}: "),
            };
            error.into_notice(&prefix)
        });
        Ok(())
    }
}

fn excerpt(bytes: &[u8]) -> String {
    let shown_bytes = &bytes[..bytes.len().min(MAX_EXCERPT_BYTES)];
    let shown = String::from_utf8_lossy(shown_bytes).replace('\0', "\\0");
    if bytes.len() > MAX_EXCERPT_BYTES {
        format!(": \"{shown}...\"")
    } else {
        format!(": \"{shown}\"")
    }
}
