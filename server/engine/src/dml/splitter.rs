//! Splits the rows of a modification's query into rows to delete, rows to add and rows to return.
//!
//! The query's columns are, as far as each applies: the locator of a row to delete; whether to add
//! a row, if the statement may do both; the row to add; and the `RETURNING` list.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, BooleanBuilder, RecordBatch};
use arrow::compute::{filter, filter_record_batch};
use covey_planner::bind::{Repeats, RowRules};
use covey_sql::error::{Error, Result, SqlState};
use covey_storage::catalog::Table;
use covey_storage::values::key_fingerprints;

use crate::locators::{Deletes, Locators};

/// The position of the column that says whether to add a row, in a query that also deletes.
const ADDS_ROW_POSITION: usize = Locators::COLUMN_COUNT;

/// One key's fingerprint for each row of a batch. A row that a NULL sets apart has none.
type Fingerprints = Vec<Option<u128>>;

pub(super) struct Splitter<'a> {
    table: &'a Table,
    /// Whether the query's rows begin with locators.
    removes: bool,
    /// The rules for added rows, or `None` if the statement adds no rows.
    rules: Option<RowRules>,
    repeats: Repeats,
    /// The fingerprints of the new rows so far, for each key of `repeats`.
    seen_keys: Vec<HashSet<u128>>,
    collected: Collected,
}

/// What a [`Splitter`] keeps of the rows. The rows to add are passed on as they come.
#[derive(Default)]
pub(super) struct Collected {
    pub(super) deletes: Deletes,
    pub(super) returned: Vec<RecordBatch>,
    /// How many rows the statement has affected.
    pub(super) row_count: usize,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(
        table: &'a Table,
        removes: bool,
        rules: Option<RowRules>,
        repeats: Repeats,
    ) -> Self {
        Self {
            table,
            removes,
            rules,
            seen_keys: vec![HashSet::new(); repeats.keys.len()],
            repeats,
            collected: Collected::default(),
        }
    }

    /// Takes one batch apart. Gives the columns of the rows to add, if the statement adds any.
    pub(super) fn split(&mut self, rows: RecordBatch) -> Result<Option<Vec<ArrayRef>>> {
        let rows = self.without_repeats(rows)?;
        self.collected.row_count += rows.num_rows();

        let added_positions = self.added_positions();
        let returned_positions: Vec<_> = (added_positions.end..rows.num_columns()).collect();
        if !returned_positions.is_empty() {
            let returned = rows.project(&returned_positions)?;
            self.collected.returned.push(returned);
        }

        let Some(rules) = &self.rules else {
            return Ok(None);
        };
        let mut added = rows.columns()[added_positions].to_vec();
        if self.removes {
            let adds_row = rows.column(ADDS_ROW_POSITION).as_boolean();
            for column in &mut added {
                *column = filter(column, adds_row)?;
            }
        }
        Ok(Some(rules.admit(added)?))
    }

    pub(super) fn finish(self) -> Collected {
        self.collected
    }

    /// Gives the positions of the columns that hold the row to add.
    fn added_positions(&self) -> Range<usize> {
        let column_count = self.table.definition.columns.len();
        if !self.removes {
            0..column_count
        } else if self.rules.is_some() {
            let start = ADDS_ROW_POSITION + 1;
            start..start + column_count
        } else {
            Locators::COLUMN_COUNT..Locators::COLUMN_COUNT
        }
    }

    /// Records the rows to delete. A second change to a stored row, or a second new row with the
    /// same key, is left out or refused.
    fn without_repeats(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        if !self.removes && self.repeats.keys.is_empty() {
            return Ok(rows);
        }
        let keys = self.key_fingerprints(&rows)?;
        let locators = if self.removes {
            Some(Locators::of(&rows))
        } else {
            None
        };
        let mut kept = BooleanBuilder::with_capacity(rows.num_rows());
        for row in 0..rows.num_rows() {
            let is_first = match &locators {
                Some(locators) if locators.is_valid(row) => {
                    self.collected.deletes.insert(locators, row)
                }
                _ => self.claim_keys(&keys, row),
            };
            kept.append_value(is_first);
        }
        let kept = kept.finish();
        if let Some(command) = self.repeats.refused_by
            && kept.has_false()
        {
            return Err(affected_twice(command));
        }
        Ok(filter_record_batch(&rows, &kept)?)
    }

    /// Gives the fingerprints of the rows to add, for each key of `repeats`.
    fn key_fingerprints(&self, rows: &RecordBatch) -> Result<Vec<Fingerprints>> {
        let added = &rows.columns()[self.added_positions()];
        let definition = &self.table.definition;
        let mut keys = Vec::new();
        for key in &self.repeats.keys {
            let positions = definition.positions(&key.columns).into_iter();
            let columns =
                positions.map(|position| (definition.columns[position].sql_type, &added[position]));
            keys.push(key_fingerprints(columns, key.nulls_are_equal)?);
        }
        Ok(keys)
    }

    /// Records a new row's keys. If an earlier row has one of them, it records none and gives
    /// `false`.
    fn claim_keys(&mut self, keys: &[Fingerprints], row: usize) -> bool {
        for (key, seen) in keys.iter().zip(&self.seen_keys) {
            if key[row].is_some_and(|fingerprint| seen.contains(&fingerprint)) {
                return false;
            }
        }
        for (key, seen) in keys.iter().zip(&mut self.seen_keys) {
            if let Some(fingerprint) = key[row] {
                seen.insert(fingerprint);
            }
        }
        true
    }
}

fn affected_twice(command: &str) -> Error {
    SqlState::CARDINALITY_VIOLATION
        .error(format!("{command} command cannot affect row a second time"))
        .with_hint("Make sure that no two of the source's rows have the same key.")
}
