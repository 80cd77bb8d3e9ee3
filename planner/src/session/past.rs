//! `AT EPOCH` and `AT TIME`: how far back a query reads, and whether it can.

use std::collections::BTreeSet;

use covey_storage::catalog::History;
use covey_storage::ids::{Epoch, ObjectId};

use super::Session;
use crate::error::{Error, Result, SqlState, bail};
use crate::sql::Moment;
use crate::types::datetime::{parse_timestamptz, write_timestamp};

impl Session {
    pub(super) fn epoch_of(&mut self, moment: &Moment) -> Result<Epoch> {
        let catalog = self.catalog()?;
        let history = catalog.history();
        let latest = history.last_closed();
        match moment {
            Moment::Now => Ok(Epoch::LAST),
            Moment::LatestEpoch => Ok(latest),
            &Moment::Epoch(number) => match u64::try_from(number).map(Epoch) {
                Ok(epoch) if epoch > latest => {
                    bail!(INVALID_PARAMETER_VALUE, "epoch {epoch} has not closed: the latest is {latest}")
                }
                Ok(epoch) if epoch >= history.ahm() => Ok(epoch),
                _ => Err(self.too_old(
                    format_args!("epoch {number} is before the Ancient History Mark"),
                    history,
                    history.ahm(),
                )),
            },
            Moment::Time(text) => (history.epoch_at(parse_timestamptz(text, &self.style())?)).ok_or_else(|| {
                self.too_old(format_args!("\"{text}\" is before the Ancient History Mark"), history, history.ahm())
            }),
        }
    }

    pub(super) fn check_history(&mut self, tables: &BTreeSet<ObjectId>) -> Result<()> {
        let catalog = self.catalog()?;
        match tables.iter().filter_map(|&id| catalog.table(id)).find(|table| table.truncated_in() > self.epoch) {
            Some(table) => Err(self.too_old(
                format_args!("table \"{}\" has been truncated or rewritten since", table.name),
                catalog.history(),
                table.truncated_in(),
            )),
            None => Ok(()),
        }
    }

    fn too_old(&self, cause: std::fmt::Arguments, history: &History, oldest: Epoch) -> Error {
        let (mut closed, style) = (String::new(), self.style());
        if let Some(time) = history.close_time(oldest) {
            closed += ", which closed at ";
            _ = write_timestamp(&mut closed, time, Some(style.zone), &style);
        }
        SqlState::SNAPSHOT_TOO_OLD.error(format!("{cause}: history goes back to epoch {oldest}{closed}"))
    }
}
