//! Counts what a load has left out, for the notices at its end.

use std::collections::BTreeSet;

use covey_sql::error::{Error, Result, SqlState};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::format::Format;

/// How many skipped rows are listed, and how many names that are not columns.
const MAX_REPORTED: usize = 100;

/// What a load has left out.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    rejected_count: u64,
    /// The notices for the first few rows that were skipped.
    reports: Vec<Error>,
    /// The keys or columns of the source that name no column of the table.
    unused_names: BTreeSet<String>,
}

impl Tally {
    /// Counts a skipped row. `report` is called only if the row will be listed.
    pub(super) fn note_rejected(&mut self, report: impl FnOnce() -> Error) {
        self.rejected_count += 1;
        if self.reports.len() < MAX_REPORTED {
            self.reports.push(report());
        }
    }

    pub(super) fn note_unused(&mut self, name: &str) {
        if self.unused_names.len() < MAX_REPORTED && !self.unused_names.contains(name) {
            self.unused_names.insert(name.into());
        }
    }

    /// Adds another tally to this one. Fails once there are more bad rows than the format allows.
    pub(super) fn add(&mut self, other: Self, format: &Format) -> Result<()> {
        self.rejected_count += other.rejected_count;
        self.reports.extend(other.reports);
        self.reports.truncate(MAX_REPORTED);
        for name in &other.unused_names {
            self.note_unused(name);
        }
        if let Some(limit) = format.reject_limit
            && self.rejected_count > limit
        {
            let reports = self.reports.iter().take(limit as usize + 1).join("\n");
            return Err(SqlState::INVALID_TEXT_REPRESENTATION
                .error(format!("skipped more than REJECT_LIMIT ({limit}) rows"))
                .with_detail(reports));
        }
        Ok(())
    }

    pub(crate) fn into_notices(self) -> Vec<Error> {
        let notice = |text: String| SqlState::SUCCESSFUL_COMPLETION.error(text);
        let mut notices = self.reports;
        match self.rejected_count {
            0 => {}
            1 => notices.push(notice("1 row was skipped".into())),
            count if count > MAX_REPORTED as u64 => notices.push(notice(format!(
                "{count} rows were skipped, of which {MAX_REPORTED} are listed"
            ))),
            count => notices.push(notice(format!("{count} rows were skipped"))),
        }
        if !self.unused_names.is_empty() {
            let names = self.unused_names.iter().join(", ");
            notices.push(notice(format!("these fields were not loaded: {names}")));
        }
        notices
    }
}
