//! `AT EPOCH` and `AT TIME`: how far back a query reads, and whether it can.
//!
//! The query is bound with today's definitions. It fails wherever those would give it other rows than its names stood
//! for at that moment.

use covey_planner::bind::Reads;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::syntax::Moment;
use covey_sql::types::datetime::{parse_timestamptz, write_timestamp};
use covey_storage::catalog::{Catalog, History, Object, ObjectKind, Stamp};
use covey_storage::ids::Epoch;

use super::StatementContext;

impl StatementContext<'_> {
    /// Makes the statement read tables as they were then.
    pub(crate) fn go_back_to(&mut self, moment: &Moment) -> Result<()> {
        let catalog = self.catalog()?;
        let history = catalog.history();
        (self.epoch, self.past_micros) = match moment {
            Moment::Now => (Epoch::LAST, None),
            // A change to a definition closes no epoch, and this means all that has been committed.
            Moment::LatestEpoch => (history.last_closed(), Some(i64::MAX)),
            &Moment::Epoch(number) => (self.numbered_epoch(number, history)?, None),
            Moment::Time(text) => {
                let time_micros = parse_timestamptz(text, &self.style())?;
                (
                    self.epoch_at(text, time_micros, history)?,
                    Some(time_micros),
                )
            }
        };
        Ok(())
    }

    fn numbered_epoch(&self, number: i64, history: &History) -> Result<Epoch> {
        let latest = history.last_closed();
        match u64::try_from(number).map(Epoch) {
            Ok(epoch) if epoch > latest => {
                bail!(
                    INVALID_PARAMETER_VALUE,
                    "epoch {epoch} has not closed: the latest is {latest}"
                )
            }
            Ok(epoch) if epoch >= history.ahm() => Ok(epoch),
            _ => Err(self.too_old(
                &format!("epoch {number} is before the Ancient History Mark"),
                history,
                history.ahm(),
            )),
        }
    }

    fn epoch_at(&self, text: &str, time_micros: i64, history: &History) -> Result<Epoch> {
        let Some(epoch) = history.epoch_at(time_micros) else {
            return Err(self.too_old(
                &format!("\"{text}\" is before the Ancient History Mark"),
                history,
                history.ahm(),
            ));
        };
        let newest = self.engine().storage.log.cached();
        let first_unseen = newest.history().close_time(history.current_epoch());
        if self.settings().keeps_snapshot()
            && self
                .state()
                .transaction
                .as_ref()
                .is_some_and(|transaction| transaction.statement_count > 1)
            && first_unseen.is_some_and(|closed| closed <= time_micros)
        {
            bail!(
                INVALID_PARAMETER_VALUE,
                "\"{text}\" is after a commit that the transaction's snapshot lacks"
            );
        }
        Ok(epoch)
    }

    pub(crate) fn check_history(&mut self, reads: &Reads) -> Result<()> {
        let catalog = self.catalog()?;
        let committed = self.work()?.snapshot().clone();
        let objects = catalog.objects();
        for relation in reads.relations.iter().filter_map(|&id| objects.get(id)) {
            self.check_existed(relation, &catalog, &committed)?;
        }
        for relation in reads.named.iter().filter_map(|&id| objects.get(id)) {
            for object in [relation].into_iter().chain(objects.get(relation.parent)) {
                let cause = format!(
                    "the name of {} \"{}\" was another's then",
                    object.noun(),
                    object.name
                );
                if committed
                    .objects()
                    .named(object.parent, &object.name)
                    .is_some_and(|then| then.id != object.id)
                {
                    return Err(SqlState::SNAPSHOT_TOO_OLD.error(cause));
                }
                let released = catalog.lineage().released_by_another(
                    object.parent,
                    &object.name,
                    Some(object.id.0),
                );
                self.check_since(released, &cause)?;
            }
        }
        for table in reads.all.iter().filter_map(|&id| catalog.table(id)) {
            if table.truncated_in() > self.epoch {
                let cause = format!(
                    "table \"{}\" has been truncated or rewritten since",
                    table.name
                );
                return Err(self.too_old(&cause, catalog.history(), table.truncated_in()));
            }
        }
        for used in &reads.past_names {
            let Some(parent) = objects.get(used.parent) else {
                continue;
            };
            let cause = format!(
                "the name \"{}\" in {} \"{}\" was another's then",
                used.name,
                parent.noun(),
                parent.name
            );
            self.check_since(
                catalog
                    .lineage()
                    .released_by_another(used.parent, &used.name, used.holder),
                &cause,
            )?;
        }
        Ok(())
    }

    /// `committed` is the catalog without the transaction's own changes.
    fn check_existed(
        &self,
        relation: &Object,
        catalog: &Catalog,
        committed: &Catalog,
    ) -> Result<()> {
        let name = &relation.name;
        match relation.kind {
            ObjectKind::Sequence(_) => {
                bail!(SNAPSHOT_TOO_OLD, "sequence \"{name}\" has no history")
            }
            // A newer view is only a way to ask about older tables.
            ObjectKind::View(_) => self.check_since(
                catalog.lineage().defined(relation.id),
                &format!("view \"{name}\" had another query then"),
            ),
            _ if committed.objects().get(relation.id).is_none() => {
                bail!(SNAPSHOT_TOO_OLD, "table \"{name}\" did not exist then")
            }
            _ => self.check_since(
                catalog.lineage().defined(relation.id),
                &format!("table \"{name}\" did not exist then"),
            ),
        }
    }

    /// Fails if a change came after the moment that the statement reads.
    fn check_since(&self, change: Option<Stamp>, cause: &str) -> Result<()> {
        let is_later = |change: &Stamp| match self.past_micros {
            Some(time_micros) => change.time_micros > time_micros,
            None => change.epoch > self.epoch,
        };
        match change.filter(is_later) {
            Some(Stamp { epoch, time_micros }) => {
                let time = self.time_text(time_micros);
                bail!(
                    SNAPSHOT_TOO_OLD,
                    "{cause}: history goes back to {time}, in epoch {epoch}"
                )
            }
            None => Ok(()),
        }
    }

    fn too_old(&self, cause: &str, history: &History, oldest: Epoch) -> Error {
        let closed = history
            .close_time(oldest)
            .map(|time| format!(", which closed at {}", self.time_text(time)));
        SqlState::SNAPSHOT_TOO_OLD.error(format!(
            "{cause}: history goes back to epoch {oldest}{}",
            closed.unwrap_or_default()
        ))
    }

    fn time_text(&self, time_micros: i64) -> String {
        let mut text = String::new();
        let style = self.style();
        _ = write_timestamp(&mut text, time_micros, Some(style.zone), &style);
        text
    }
}
