//! Gathers the fields of any format into columns, and sets bad rows aside if that was asked for.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::filter;
use covey_planner::bind::null_violation;
use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::{ColumnBuilder, Style};
use covey_storage::catalog::{Column, Table};
use serde::{Deserialize, Serialize};

use super::format::{Format, Kind};

/// How much of a bad line or value an error shows.
const SHOWN_BYTES: usize = 100;
/// Of skipped rows, and of names that are not columns.
const MAX_REPORTED: usize = 100;

/// How the records of one source become rows.
#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) table: Arc<Table>,
    /// Where in the table each field of a record goes.
    pub(crate) places: Vec<usize>,
    pub(crate) format: Format,
    pub(crate) style: Style,
    pub(crate) file: Option<String>,
}

/// What a load has left out.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    rejected_count: u64,
    /// Of the first few rows.
    reports: Vec<Error>,
    /// Keys or columns of the source.
    unused: BTreeSet<String>,
}

pub(super) struct Decoded {
    /// A column for each field of the records.
    pub(super) columns: Vec<ArrayRef>,
    /// The line on which each row starts.
    pub(super) lines: Vec<u64>,
    pub(super) tally: Tally,
}

impl Layout {
    pub(super) fn copied(&self) -> impl Iterator<Item = &Column> {
        self.places
            .iter()
            .map(|&place| &self.table.definition.columns[place])
    }

    fn place(&self, line: u64) -> String {
        format!(
            "{} {line}",
            if self.format.kind == Kind::Parquet {
                "row"
            } else {
                "line"
            }
        )
    }

    pub(super) fn locate(
        &self,
        error: Error,
        line: u64,
        column: Option<&Column>,
        bytes: Option<&[u8]>,
    ) -> Error {
        let column = column
            .map(|column| format!(", column {}", column.name))
            .unwrap_or_default();
        let excerpt = |bytes: &[u8]| {
            let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)])
                .replace('\0', "\\0");
            format!(
                ": \"{shown}{}\"",
                if bytes.len() > SHOWN_BYTES { "..." } else { "" }
            )
        };
        let (shown, file) = (
            bytes.map(excerpt).unwrap_or_default(),
            self.file.as_ref().map(|file| format!("\nfile \"{file}\"")),
        );
        error.with_context(format!(
            "COPY {}, {}{column}{shown}{}",
            self.table.name,
            self.place(line),
            file.unwrap_or_default()
        ))
    }

    /// Fails with the error, unless bad rows are to be skipped.
    pub(super) fn reject(&self, error: Error, line: u64, tally: &mut Tally) -> Result<()> {
        if self.format.reject_limit.is_none() {
            return Err(error);
        }
        tally.rejected_count += 1;
        if tally.reports.len() < MAX_REPORTED {
            let file = self
                .file
                .as_ref()
                .map(|file| format!(" of \"{file}\""))
                .unwrap_or_default();
            tally
                .reports
                .push(error.into_notice(&format!("skipping {}{file}: ", self.place(line))));
        }
        Ok(())
    }
}

impl Tally {
    pub(super) fn note_unused(&mut self, name: &str) {
        if self.unused.len() < MAX_REPORTED && !self.unused.contains(name) {
            self.unused.insert(name.into());
        }
    }

    /// Fails once there are more bad rows than the format allows.
    pub(super) fn add(&mut self, other: Self, format: &Format) -> Result<()> {
        self.rejected_count += other.rejected_count;
        self.reports.extend(
            other
                .reports
                .into_iter()
                .take(MAX_REPORTED - self.reports.len()),
        );
        other.unused.iter().for_each(|name| self.note_unused(name));
        match format
            .reject_limit
            .filter(|&limit| self.rejected_count > limit)
        {
            None => Ok(()),
            Some(limit) => {
                let shown = self
                    .reports
                    .iter()
                    .take(limit as usize + 1)
                    .map(Error::to_string)
                    .collect::<Vec<_>>();
                let error = SqlState::INVALID_TEXT_REPRESENTATION
                    .error(format!("skipped more than REJECT_LIMIT ({limit}) rows"));
                Err(error.with_detail(shown.join("\n")))
            }
        }
    }

    pub(crate) fn into_notices(self) -> Vec<Error> {
        let skipped = match self.rejected_count {
            0 => None,
            1 => Some("1 row was skipped".into()),
            count if count > MAX_REPORTED as u64 => Some(format!(
                "{count} rows were skipped, of which {MAX_REPORTED} are listed"
            )),
            count => Some(format!("{count} rows were skipped")),
        };
        let unused = (!self.unused.is_empty()).then(|| {
            format!(
                "these fields were not loaded: {}",
                Vec::from_iter(self.unused).join(", ")
            )
        });
        self.reports
            .into_iter()
            .chain(
                skipped
                    .into_iter()
                    .chain(unused)
                    .map(|text| SqlState::SUCCESSFUL_COMPLETION.error(text)),
            )
            .collect()
    }
}

pub(super) struct Collector<'a> {
    layout: &'a Layout,
    builders: Vec<ColumnBuilder>,
    /// How many of them have a value for the row that is being read.
    filled_count: usize,
    are_kept: Vec<bool>,
    lines: Vec<u64>,
    pub(super) tally: Tally,
}

impl<'a> Collector<'a> {
    pub(super) fn new(layout: &'a Layout, row_count: usize) -> Self {
        let builders = layout
            .copied()
            .map(|column| ColumnBuilder::new(column.sql_type, row_count, &layout.style))
            .collect();
        Self {
            layout,
            builders,
            filled_count: 0,
            are_kept: Vec::new(),
            lines: Vec::new(),
            tally: Tally::default(),
        }
    }

    /// `fill` pushes each of the row's fields in turn.
    pub(super) fn row(
        &mut self,
        line: u64,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.filled_count = 0;
        let outcome = fill(self);
        self.are_kept.push(outcome.is_ok());
        match outcome {
            Ok(()) => self.lines.push(line),
            Err(error) => {
                self.layout.reject(error, line, &mut self.tally)?;
                self.builders[self.filled_count..]
                    .iter_mut()
                    .try_for_each(|builder| builder.push(None))?;
            }
        }
        Ok(())
    }

    pub(super) fn push(&mut self, column: &Column, text: Option<&str>) -> Result<()> {
        if text.is_none() && column.not_null {
            return Err(null_violation(&self.layout.table, &column.name));
        }
        self.builders[self.filled_count]
            .push(text)
            .map(|()| self.filled_count += 1)
    }

    pub(super) fn push_binary(&mut self, bytes: &[u8]) -> Result<()> {
        self.builders[self.filled_count]
            .push_binary(bytes)
            .map(|()| self.filled_count += 1)
    }

    pub(super) fn finish(self) -> Result<Decoded> {
        let columns = self
            .builders
            .into_iter()
            .map(ColumnBuilder::finish)
            .collect();
        Ok(Decoded {
            columns: only(columns, self.are_kept)?,
            lines: self.lines,
            tally: self.tally,
        })
    }
}

pub(super) fn only(columns: Vec<ArrayRef>, are_kept: Vec<bool>) -> Result<Vec<ArrayRef>> {
    if !are_kept.contains(&false) {
        return Ok(columns);
    }
    let are_kept = BooleanArray::from(are_kept);
    columns
        .iter()
        .map(|values| Ok(filter(values, &are_kept)?))
        .collect()
}
