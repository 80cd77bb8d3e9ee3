//! Gathers the fields of any format into columns, and sets bad rows aside if that was asked for.

use std::borrow::Cow;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::filter;
use covey_planner::bind::null_violation;
use covey_sql::error::Result;
use covey_sql::types::array::Array;
use covey_sql::types::{ColumnBuilder, SqlType};
use covey_storage::catalog::Column;

use super::layout::Layout;
use super::tally::Tally;

/// The good rows of one piece of a source.
pub(super) struct Decoded {
    /// A column for each field of the records.
    pub(super) columns: Vec<ArrayRef>,
    /// The line on which each row starts.
    pub(super) lines: Vec<u64>,
    pub(super) tally: Tally,
}

/// A field of a format that has lists of its own.
pub(super) enum Field<'a> {
    Null,
    Text(Cow<'a, str>),
    /// A list for a column of arrays, with each element as text.
    Array(Array),
}

impl<'a> Field<'a> {
    /// Gives the text that has the same value, or `None` for NULL.
    pub(super) fn into_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text),
            Self::Array(array) => Some(array.to_string().into()),
        }
    }
}

pub(super) struct Collector<'a> {
    layout: &'a Layout,
    builders: Vec<ColumnBuilder>,
    /// How many builders have a value for the row that is being read.
    filled_count: usize,
    /// Whether each row in the builders is good. A builder cannot take a value back, so a bad row
    /// is filled out with NULLs, and filtered out at the end.
    are_kept: Vec<bool>,
    lines: Vec<u64>,
    pub(super) tally: Tally,
}

impl<'a> Collector<'a> {
    pub(super) fn new(layout: &'a Layout, row_count: usize) -> Self {
        let builders = layout
            .copied_columns()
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

    /// Adds a row, each of whose fields `push_fields` pushes in turn.
    pub(super) fn add_row(
        &mut self,
        line: u64,
        push_fields: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.filled_count = 0;
        let outcome = push_fields(self);
        self.are_kept.push(outcome.is_ok());
        match outcome {
            Ok(()) => self.lines.push(line),
            Err(error) => {
                self.layout.reject(error, line, &mut self.tally)?;
                for builder in &mut self.builders[self.filled_count..] {
                    builder.push(None)?;
                }
            }
        }
        Ok(())
    }

    /// Pushes the row's next field, as text or as NULL.
    pub(super) fn push(&mut self, column: &Column, text: Option<&str>) -> Result<()> {
        if text.is_none() && column.not_null {
            return Err(null_violation(&self.layout.table, &column.name));
        }
        self.builders[self.filled_count].push(text)?;
        self.filled_count += 1;
        Ok(())
    }

    /// Pushes the row's next field, which may be an array.
    pub(super) fn push_field(&mut self, column: &Column, field: &Field) -> Result<()> {
        match field {
            Field::Null => self.push(column, None),
            Field::Text(text) => self.push(column, Some(text.as_ref())),
            // `push_array` would take such elements for stored ones, and not check them.
            Field::Array(array) if matches!(column.sql_type.element(), Some(SqlType::Reg(_))) => {
                self.push(column, Some(&array.to_string()))
            }
            Field::Array(array) => {
                self.builders[self.filled_count].push_array(array)?;
                self.filled_count += 1;
                Ok(())
            }
        }
    }

    /// Pushes the row's next field, in its type's binary form.
    pub(super) fn push_binary(&mut self, bytes: &[u8]) -> Result<()> {
        self.builders[self.filled_count].push_binary(bytes)?;
        self.filled_count += 1;
        Ok(())
    }

    pub(super) fn finish(self) -> Result<Decoded> {
        let columns = self.builders.into_iter().map(ColumnBuilder::finish);
        Ok(Decoded {
            columns: filter_rows(columns.collect(), self.are_kept)?,
            lines: self.lines,
            tally: self.tally,
        })
    }
}

pub(super) fn filter_rows(columns: Vec<ArrayRef>, are_kept: Vec<bool>) -> Result<Vec<ArrayRef>> {
    if !are_kept.contains(&false) {
        return Ok(columns);
    }
    let are_kept = BooleanArray::from(are_kept);
    columns
        .iter()
        .map(|values| Ok(filter(values, &are_kept)?))
        .collect()
}
