//! What each kind of statement does.

use std::time::Duration;

use covey_storage::ids::Epoch;

use super::outcome::text_columns;
use super::{Description, Outcome, Session, TransactionStatus};
use crate::bind::{Binder, Parameters, ResultColumn};
use crate::cluster::check_safe;
use crate::error::{Error, Result, bail};
use crate::sql::{Control, Define, Kind, Statement};
use crate::types::{SqlType, Value};

const PLAN_COLUMN: &str = "QUERY PLAN";
/// A call may fail a moment before heartbeats show which node is lost, so each rerun waits a little longer.
const RERUN_PAUSES_MILLIS: [u64; 8] = [0, 10, 50, 100, 200, 400, 500, 500];

impl Session {
    /// Checks a statement, and works out the types of its parameters and result. `None` leaves a type to us.
    pub async fn describe(
        &mut self,
        statement: &Statement,
        parameter_types: Vec<Option<SqlType>>,
    ) -> Result<Description> {
        self.prepare_for(statement).await?;
        let (subject, is_explained) = match &*statement.0 {
            Kind::Explain { statement, .. } => (&*statement.0, true),
            other => (other, false),
        };
        if !reads_database(statement) {
            let columns = if let Kind::Show(name) = subject { Some(self.shown(name.as_deref())?.0) } else { None };
            return Ok(Description {
                parameters: parameter_types.into_iter().map(|known| known.unwrap_or(SqlType::Text)).collect(),
                columns,
            });
        }
        let described = self.with_context(|context| {
            let mut binder = Binder::new(context, Parameters::Described(parameter_types));
            let columns = match subject {
                Kind::Query(query, _) => Some(binder.select_statement(query)?.columns),
                Kind::Modify(modify) => binder.modification(modify)?.returning,
                Kind::Define(Define::CreateTable(create)) if let Some(query) = &create.query => {
                    binder.select_statement(query).map(|_| None)?
                }
                Kind::Manage(call) => {
                    call.args.iter().try_for_each(|arg| binder.constant_argument(&call.function, arg).map(drop))?;
                    Some(text_columns(&[&call.column]))
                }
                _ => None,
            };
            Ok(Description {
                parameters: binder.parameter_types(),
                columns: if is_explained { Some(text_columns(&[PLAN_COLUMN])) } else { columns },
            })
        });
        described.map_err(|error| error.within(&statement.1))
    }

    /// Runs a statement in the open transaction, or in an implicit one.
    /// If a node is lost meanwhile, it runs again on the others, at the same snapshot.
    pub async fn execute(&mut self, statement: &Statement, parameters: &[Value]) -> Result<Outcome> {
        self.prepare_for(statement).await?;
        self.transaction().statement_count += 1;
        if !reads_database(statement) {
            return self.execute_once(statement, parameters).await;
        }
        let (before, notice_count) = (self.work()?.savepoint(), self.notices.len());
        let mut pauses = RERUN_PAUSES_MILLIS.into_iter();
        loop {
            match self.execute_once(statement, parameters).await {
                Err(error)
                    if error.is_node_loss
                        && let Some(pause) = pauses.next() =>
                {
                    tracing::debug!("running a statement again: {:?}", error.detail);
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                }
                outcome => return outcome.map_err(|error| error.within(&statement.1)),
            }
            self.notices.truncate(notice_count);
            self.work()?.roll_back_to(before.clone())?;
            self.settle_draws()?;
            // A node that is being drained says so there.
            self.engine.storage.log.latest().await?;
        }
    }

    async fn execute_once(&mut self, statement: &Statement, parameters: &[Value]) -> Result<Outcome> {
        if statement.is_repeatable_write() || matches!(&*statement.0, Kind::Copy(copy) if copy.is_inward) {
            check_safe(&self.engine.cluster())?;
        }
        let done = |tag: &str| Ok(Outcome::Done(tag.into()));
        match &*statement.0 {
            Kind::Query(query, moment) => {
                self.epoch = self.epoch_of(moment)?;
                let select = self.bind(parameters, |binder| binder.select_statement(query))?;
                Ok(Outcome::Rows {
                    columns: select.columns,
                    rows: self.runner()?.rows_for_client(select.query).await?,
                    tag: None,
                })
            }
            Kind::Modify(modify) => self.modify(modify, parameters).await,
            Kind::Define(define) => Box::pin(self.define(define, parameters)).await.map(Outcome::Done),
            Kind::Copy(copy) => self.copy(copy).await,
            Kind::Explain { analyze, statement } => self.explain(statement, *analyze, parameters).await,
            Kind::Manage(call) => {
                Outcome::text(text_columns(&[&call.column]), vec![vec![self.manage(call, parameters).await?]], None)
            }
            Kind::Arrange(arrange) => self.arrange(arrange).await.and(done(arrange.tag())),
            Kind::SetParameters(values) => {
                self.set_parameters("ALTER DATABASE", values).await.and(done("ALTER DATABASE"))
            }
            Kind::Set { name, value, is_local } => {
                self.change_setting(name, value.as_deref(), *is_local).and(done("SET"))
            }
            Kind::Reset(Some(name)) => self.change_setting(name, None, false).and(done("RESET")),
            Kind::Reset(None) => {
                let before = std::mem::replace(&mut self.settings, self.initial_settings.clone());
                self.transaction().settings_after = self.settings.clone();
                self.settings.take_transaction_modes(&before).and(done("RESET"))
            }
            Kind::Show(name) => {
                self.shown(name.as_deref()).and_then(|(columns, values)| Outcome::text(columns, values, Some("SHOW")))
            }
            Kind::Control(control) => done(self.control(control).await?),
            Kind::Deallocate(name) => Ok(Outcome::Deallocate(name.clone())),
            Kind::Unsupported(error) => Err(error.clone()),
        }
    }

    async fn prepare_for(&mut self, statement: &Statement) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Failed
            && !matches!(*statement.0, Kind::Control(Control::End { .. } | Control::RollBackTo(_)))
        {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        self.epoch = Epoch::LAST;
        if reads_database(statement) { self.take_snapshot().await } else { Ok(()) }
    }

    async fn explain(&mut self, statement: &Statement, analyze: bool, parameters: &[Value]) -> Result<Outcome> {
        let query = match &*statement.0 {
            Kind::Query(query, moment) => {
                self.epoch = self.epoch_of(moment)?;
                self.bind(parameters, |binder| binder.select_statement(query))?.query
            }
            Kind::Modify(modify) if !analyze => self.bind(parameters, |binder| binder.modification(modify))?.query,
            _ => {
                return Err(Error::unsupported(format_args!(
                    "EXPLAIN{} of this statement",
                    if analyze { " ANALYZE" } else { "" }
                )));
            }
        };
        Outcome::text(
            text_columns(&[PLAN_COLUMN]),
            vec![self.runner()?.explain(query, analyze).await?],
            Some("EXPLAIN"),
        )
    }

    /// The columns of `SHOW`, and the values of each.
    fn shown(&self, name: Option<&str>) -> Result<(Vec<ResultColumn>, Vec<Vec<String>>)> {
        let Some(name) = name else {
            let (names, values) = self.settings.all(false).map(|(name, value)| (name.to_owned(), value)).unzip();
            return Ok((text_columns(&["name", "setting"]), vec![names, values]));
        };
        let (name, value) = self.settings.show(name)?;
        Ok((text_columns(&[&name]), vec![vec![value]]))
    }
}

fn reads_database(statement: &Statement) -> bool {
    matches!(
        *statement.0,
        Kind::Query(..) | Kind::Modify(_) | Kind::Define(_) | Kind::Copy(_) | Kind::Explain { .. } | Kind::Manage(_)
    )
}
