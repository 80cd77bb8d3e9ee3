//! `AT EPOCH` and `AT TIME`: how far back a query reads, and whether it can.
//!
//! The query is bound with today's definitions. It fails wherever those would give it other rows
//! than its names stood for at that moment.

use covey_planner::bind::Reads;
use covey_sql::ast::Moment;
use covey_sql::error::{Error, Result, SqlState, bail};
use covey_sql::types::datetime::{parse_timestamptz, write_timestamp};
use covey_storage::catalog::{Catalog, History, Object, ObjectKind, Stamp, Table};
use covey_storage::ids::Epoch;

use super::StatementContext;

/// The moment at which a statement reads tables.
#[derive(Clone, Copy)]
pub(super) struct AsOf {
    /// The statement reads tables as they were when this epoch closed.
    pub(super) epoch: Epoch,
    /// The time by which the statement chose its epoch, unless it gave the epoch's number.
    time_micros: Option<i64>,
}

impl AsOf {
    pub(super) const NOW: Self = Self {
        epoch: Epoch::LAST,
        time_micros: None,
    };

    pub(super) fn is_past(self) -> bool {
        self.epoch != Epoch::LAST
    }

    fn is_before(self, change: Stamp) -> bool {
        match self.time_micros {
            Some(time_micros) => time_micros < change.time_micros,
            None => self.epoch < change.epoch,
        }
    }
}

impl StatementContext<'_> {
    /// Makes the statement read tables as they were at this moment.
    pub(crate) fn go_back_to(&mut self, moment: &Moment) -> Result<()> {
        let catalog = self.catalog()?;
        let history = catalog.history();
        self.as_of = match moment {
            Moment::Now => AsOf::NOW,
            // This means all that has been committed, and a change to a definition closes no epoch.
            Moment::LatestEpoch => AsOf {
                epoch: history.last_closed(),
                time_micros: Some(i64::MAX),
            },
            &Moment::Epoch(number) => self.as_of_epoch(number, history)?,
            Moment::Time(text) => self.as_of_time(text, history)?,
        };
        Ok(())
    }

    fn as_of_epoch(&self, number: i64, history: &History) -> Result<AsOf> {
        let latest = history.last_closed();
        match u64::try_from(number).map(Epoch) {
            Ok(epoch) if epoch > latest => bail!(
                INVALID_PARAMETER_VALUE,
                "epoch {epoch} has not closed: the latest is {latest}"
            ),
            Ok(epoch) if epoch >= history.ahm() => Ok(AsOf {
                epoch,
                time_micros: None,
            }),
            _ => Err(self.before_ahm(&format!("epoch {number}"), history)),
        }
    }

    fn as_of_time(&self, text: &str, history: &History) -> Result<AsOf> {
        let time_micros = parse_timestamptz(text, &self.style())?;
        let Some(epoch) = history.epoch_at(time_micros) else {
            return Err(self.before_ahm(&format!("\"{text}\""), history));
        };
        let newest = self.storage().log.cached();
        let first_unseen_micros = newest.history().close_time(history.current_epoch());
        let has_earlier_snapshot =
            self.settings().keeps_snapshot() && self.state().statement_count() > 1;
        if has_earlier_snapshot && first_unseen_micros.is_some_and(|closed| closed <= time_micros) {
            bail!(
                INVALID_PARAMETER_VALUE,
                "\"{text}\" is after a commit that the transaction's snapshot lacks"
            );
        }
        Ok(AsOf {
            epoch,
            time_micros: Some(time_micros),
        })
    }

    /// Checks that all that a query of the past uses meant the same at the moment that it reads.
    pub(super) fn check_history(&mut self, reads: &Reads) -> Result<()> {
        let catalog = self.catalog()?;
        // This is the catalog without the transaction's own changes.
        let committed = self.work()?.snapshot().clone();
        let objects = catalog.objects();
        for relation in reads.relations.iter().filter_map(|&id| objects.get(id)) {
            self.check_existed(relation, &catalog, &committed)?;
        }
        for relation in reads.named.iter().filter_map(|&id| objects.get(id)) {
            self.check_name(relation, &catalog, &committed)?;
            if let Some(schema) = objects.get(relation.parent) {
                self.check_name(schema, &catalog, &committed)?;
            }
        }
        for table in reads.all.iter().filter_map(|&id| catalog.table(id)) {
            self.check_not_truncated(table, catalog.history())?;
        }
        self.check_other_names(reads, &catalog)
    }

    fn check_existed(
        &self,
        relation: &Object,
        catalog: &Catalog,
        committed: &Catalog,
    ) -> Result<()> {
        let name = &relation.name;
        let defined = catalog.lineage().defined(relation.id);
        match relation.kind {
            ObjectKind::Sequence(_) => {
                bail!(SNAPSHOT_TOO_OLD, "sequence \"{name}\" has no history")
            }
            // A newer view is only a way to ask about older tables.
            ObjectKind::View(_) => {
                self.check_not_later(defined, &format!("view \"{name}\" had another query then"))
            }
            _ => {
                let cause = format!("table \"{name}\" did not exist then");
                if committed.objects().get(relation.id).is_none() {
                    return Err(SqlState::SNAPSHOT_TOO_OLD.error(cause));
                }
                self.check_not_later(defined, &cause)
            }
        }
    }

    /// Checks that no other object had this one's name at the moment that the statement reads.
    fn check_name(&self, object: &Object, catalog: &Catalog, committed: &Catalog) -> Result<()> {
        let name = &object.name;
        let noun = object.noun();
        let cause = format!("the name of {noun} \"{name}\" was another's then");
        let holder = committed.objects().named(object.parent, name);
        if holder.is_some_and(|holder| holder.id != object.id) {
            return Err(SqlState::SNAPSHOT_TOO_OLD.error(cause));
        }
        let lineage = catalog.lineage();
        let released = lineage.released_by_another(object.parent, name, Some(object.id.0));
        self.check_not_later(released, &cause)
    }

    /// Checks the names, other than those of relations, on which the query's meaning rests.
    fn check_other_names(&self, reads: &Reads, catalog: &Catalog) -> Result<()> {
        let lineage = catalog.lineage();
        for used in &reads.past_names {
            let Some(parent) = catalog.objects().get(used.parent) else {
                continue;
            };
            let cause = format!(
                "the name \"{}\" in {} \"{}\" was another's then",
                used.name,
                parent.noun(),
                parent.name
            );
            let released = lineage.released_by_another(used.parent, &used.name, used.holder);
            self.check_not_later(released, &cause)?;
        }
        Ok(())
    }

    fn check_not_truncated(&self, table: &Table, history: &History) -> Result<()> {
        if table.truncated_in() > self.as_of.epoch {
            let name = &table.name;
            let cause = format!("table \"{name}\" has been truncated or rewritten since");
            return Err(self.too_old(&cause, history, table.truncated_in()));
        }
        Ok(())
    }

    /// Fails if a change came after the moment that the statement reads.
    fn check_not_later(&self, change: Option<Stamp>, cause: &str) -> Result<()> {
        if let Some(change) = change
            && self.as_of.is_before(change)
        {
            bail!(
                SNAPSHOT_TOO_OLD,
                "{cause}: history goes back to {}, in epoch {}",
                self.time_text(change.time_micros),
                change.epoch
            );
        }
        Ok(())
    }

    fn before_ahm(&self, moment: &str, history: &History) -> Error {
        let cause = format!("{moment} is before the Ancient History Mark");
        self.too_old(&cause, history, history.ahm())
    }

    fn too_old(&self, cause: &str, history: &History, oldest: Epoch) -> Error {
        let mut message = format!("{cause}: history goes back to epoch {oldest}");
        if let Some(closed_micros) = history.close_time(oldest) {
            message += &format!(", which closed at {}", self.time_text(closed_micros));
        }
        SqlState::SNAPSHOT_TOO_OLD.error(message)
    }

    fn time_text(&self, time_micros: i64) -> String {
        let style = self.style();
        let mut text = String::new();
        // Writing to a string cannot fail.
        write_timestamp(&mut text, time_micros, Some(style.zone), &style).ok();
        text
    }
}
