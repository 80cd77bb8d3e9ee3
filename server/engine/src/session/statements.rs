//! What each kind of statement does.

use std::time::Duration;

use covey_planner::bind::{Binder, Parameters, ResultColumn, Secrets};
use covey_planner::place::check_safe;
use covey_sql::error::{Error, Result, bail};
use covey_sql::syntax::type_name::sql_type;
use covey_sql::syntax::{Control, Define, Kind, Statement};
use covey_sql::types::{SqlType, Value, without_modifier};
use covey_storage::ids::Epoch;

use super::configure::names_object;
use super::outcome::text_columns;
use super::{Description, Outcome, Session, Tag, TransactionStatus};

const PLAN_COLUMN: &str = "QUERY PLAN";
/// A call may fail a moment before heartbeats show which node is lost, so each rerun waits a little longer.
const RERUN_PAUSES_MILLIS: [u64; 8] = [0, 10, 50, 100, 200, 400, 500, 500];

pub(super) fn rerun_pauses() -> impl Iterator<Item = Duration> {
    RERUN_PAUSES_MILLIS.into_iter().map(Duration::from_millis)
}

impl Session {
    /// Checks a statement, and works out the types of its parameters and result. `None` leaves a type to us.
    pub(super) async fn describe(
        &mut self,
        statement: &Statement,
        parameter_types: Vec<Option<SqlType>>,
    ) -> Result<Description> {
        self.prepare_for(statement).await?;
        let (subject, is_explained) = match &*statement.kind {
            Kind::Explain { statement, .. } => (&*statement.kind, true),
            other => (other, false),
        };
        let known = match subject {
            Kind::Show(name) => Some(self.shown(name.as_deref())?.0),
            Kind::Execute { name, .. } => self
                .prepared(name)
                .ok()
                .and_then(|named| named.description.columns.clone()),
            _ => None,
        };
        if !reads_database(statement) {
            let parameters = parameter_types
                .into_iter()
                .map(|known| known.unwrap_or(SqlType::Text))
                .collect();
            return Ok(Description {
                parameters,
                columns: known,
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
                Kind::Declare(declare) => binder.select_statement(&declare.query).map(|_| None)?,
                Kind::Manage(call) => {
                    call.args.iter().try_for_each(|arg| {
                        binder.constant_argument(&call.function, arg).map(drop)
                    })?;
                    Some(text_columns(&[&call.column]))
                }
                _ => known,
            };
            Ok(Description {
                parameters: binder.parameter_types(),
                columns: if is_explained {
                    Some(text_columns(&[PLAN_COLUMN]))
                } else {
                    columns
                },
            })
        });
        described.map_err(|error| error.within(&statement.source))
    }

    /// Runs a statement in the open transaction, or in an implicit one.
    /// If a node is lost meanwhile, it runs again on the others, at the same snapshot.
    pub async fn execute(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        self.prepare_for(statement).await?;
        self.transaction().statement_count += 1;
        let named = if let Kind::Execute { name, args } = &*statement.kind {
            Some(self.executed(name, args, parameters)?)
        } else {
            None
        };
        let (statement, parameters) = named
            .as_ref()
            .map_or((statement, parameters), |(named, values)| (named, values));
        self.literal_style = statement.literal_style;
        self.note_query(statement, parameters);
        if !reads_database(statement) {
            return self.execute_once(statement, parameters).await;
        }
        let (before, notice_count) = (self.work()?.savepoint(), self.notices.len());
        let mut pauses = rerun_pauses();
        loop {
            match self.execute_once(statement, parameters).await {
                Err(error)
                    if error.is_node_loss
                        && let Some(pause) = pauses.next() =>
                {
                    tracing::debug!("running a statement again: {:?}", error.detail);
                    tokio::time::sleep(pause).await;
                }
                outcome => return outcome.map_err(|error| error.within(&statement.source)),
            }
            self.notices.truncate(notice_count);
            self.work()?.roll_back_to(before.clone())?;
            self.settle_draws()?;
            // A node that is being drained says so there.
            self.engine.storage.log.latest().await?;
        }
    }

    async fn execute_once(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        if statement.is_repeatable_write()
            || matches!(&*statement.kind, Kind::Copy(copy) if copy.is_inward)
        {
            check_safe(&self.engine.cluster())?;
        }
        if does_work(statement) {
            self.enter_pool(false).await?;
        }
        let done = |tag: &str| Ok(Outcome::Done(tag.into()));
        match &*statement.kind {
            Kind::Query(query, moment) => {
                self.go_back_to(moment)?;
                let (select, only_looks) = self.bind(parameters, |binder| {
                    Ok((
                        binder.select_statement(query)?,
                        binder.reads.is_only_system(),
                    ))
                })?;
                self.enter_pool(only_looks).await?;
                Ok(Outcome::Rows {
                    columns: select.columns,
                    rows: self.runner()?.rows_for_client(select.query).await?,
                    tag: Tag::Select,
                })
            }
            Kind::Modify(modify) => self.modify(modify, parameters).await,
            Kind::Define(define) => Box::pin(self.define(define, parameters))
                .await
                .map(Outcome::Done),
            Kind::Copy(copy) => Box::pin(self.copy(copy)).await,
            Kind::Explain { analyze, statement } => {
                self.explain(statement, *analyze, parameters).await
            }
            Kind::Manage(call) => Outcome::text(
                text_columns(&[&call.column]),
                vec![vec![Box::pin(self.manage(call, parameters)).await?]],
                "SELECT 1",
            ),
            Kind::Arrange(arrange) => self.arrange(arrange).await.and(done(arrange.tag())),
            Kind::SetParameters(values) => self
                .set_parameters("ALTER DATABASE", values)
                .await
                .and(done("ALTER DATABASE")),
            Kind::Set {
                name,
                value,
                is_local,
            } => {
                if names_object(name) {
                    self.engine.storage.log.latest().await?;
                }
                self.change_setting(name, value.as_deref(), *is_local)
                    .and(done("SET"))
            }
            Kind::Reset(Some(name)) => self.change_setting(name, None, false).and(done("RESET")),
            Kind::Reset(None) => self.reset_settings().and(done("RESET")),
            Kind::Show(name) => self
                .shown(name.as_deref())
                .and_then(|(columns, values)| Outcome::text(columns, values, "SHOW")),
            Kind::Control(control) => done(self.control(control).await?),
            Kind::Prepare {
                name,
                types,
                statement: inner,
            } => {
                let types = types
                    .iter()
                    .map(|written| sql_type(written).map(without_modifier).map(Some))
                    .collect::<Result<_>>()?;
                let inner = Statement {
                    kind: inner.kind.clone(),
                    ..statement.clone()
                };
                Box::pin(self.add_prepared(name.clone(), Some(inner), types, true))
                    .await
                    .and(done("PREPARE"))
            }
            Kind::Execute { .. } => Err(Error::bug("EXECUTE names an EXECUTE")),
            Kind::Deallocate(name) => done(self.deallocate_named(name.as_deref())?),
            Kind::Declare(declare) => self
                .declare(declare, &statement.source, parameters)
                .and(done("DECLARE CURSOR")),
            Kind::Fetch(fetch) => self.fetch(fetch).await,
            Kind::Close(name) => done(self.close_cursor(name.as_deref())?),
            Kind::Discard(discarded) => self.discard(*discarded).map(Outcome::Done),
            // No session listens.
            Kind::Unlisten => done("UNLISTEN"),
            Kind::Lock {
                names,
                only_reads,
                excludes_writers,
            } => names
                .iter()
                .try_for_each(|name| self.lock(name, *only_reads, *excludes_writers))
                .and(done("LOCK TABLE")),
            Kind::Upkeep { tag, names } => self
                .with_context(|context| {
                    names
                        .iter()
                        .try_for_each(|name| context.relation(name).map(drop))
                })
                .and(done(tag)),
            Kind::Unsupported(error) => Err(error.clone()),
        }
    }

    /// After an error in a transaction, only a statement that ends it may run.
    pub fn check_runnable(&self, statement: &Statement) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Failed
            && !matches!(
                *statement.kind,
                Kind::Control(Control::End { .. } | Control::RollBackTo(_))
            )
        {
            bail!(
                IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block"
            );
        }
        Ok(())
    }

    async fn prepare_for(&mut self, statement: &Statement) -> Result<()> {
        self.check_runnable(statement)?;
        self.epoch = Epoch::LAST;
        self.literal_style = None;
        self.secrets = Secrets::default();
        if reads_database(statement) {
            self.take_snapshot().await
        } else {
            Ok(())
        }
    }

    async fn explain(
        &mut self,
        statement: &Statement,
        analyze: bool,
        parameters: &[Value],
    ) -> Result<Outcome> {
        let query = match &*statement.kind {
            Kind::Execute { name, args } => {
                let (named, values) = self.executed(name, args, parameters)?;
                self.literal_style = named.literal_style;
                return Box::pin(self.explain(&named, analyze, &values)).await;
            }
            Kind::Query(query, moment) => {
                self.go_back_to(moment)?;
                self.bind(parameters, |binder| binder.select_statement(query))?
                    .query
            }
            Kind::Modify(modify) if !analyze => {
                self.bind(parameters, |binder| binder.modification(modify))?
                    .query
            }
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
            "EXPLAIN",
        )
    }

    /// The columns of `SHOW`, and the values of each.
    fn shown(&self, name: Option<&str>) -> Result<(Vec<ResultColumn>, Vec<Vec<String>>)> {
        let Some(name) = name else {
            let (names, values): (Vec<_>, _) = self
                .settings
                .all(false)
                .map(|(name, value)| (name.to_owned(), value))
                .unzip();
            let descriptions = vec![String::new(); names.len()];
            return Ok((
                text_columns(&["name", "setting", "description"]),
                vec![names, values, descriptions],
            ));
        };
        let (name, value) = self.settings.show(name)?;
        Ok((text_columns(&[&name]), vec![vec![value]]))
    }
}

/// Whether it needs a place in the session's resource pool. For a query, that depends on what it reads.
fn does_work(statement: &Statement) -> bool {
    match &*statement.kind {
        Kind::Define(Define::CreateTable(create)) => create.query.is_some(),
        Kind::Explain { analyze, .. } => *analyze,
        other => matches!(other, Kind::Modify(_) | Kind::Copy(_) | Kind::Fetch(_)),
    }
}

fn reads_database(statement: &Statement) -> bool {
    use Kind::*;
    !matches!(
        *statement.kind,
        Set { .. }
            | Reset(_)
            | Show(_)
            | Control(_)
            | Deallocate(_)
            | Fetch(_)
            | Close(_)
            | Unlisten
            | Unsupported(_)
    )
}
