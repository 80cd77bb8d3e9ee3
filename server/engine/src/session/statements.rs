//! What each kind of statement does.

use covey_planner::bind::{Binder, Parameters, ResultColumn};
use covey_planner::place::check_safe;
use covey_sql::ast::{Control, Define, Kind, Statement};
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::{SqlType, Value, without_modifier};

use super::Session;
use super::configure::{Scope, names_object};
use crate::admin::elasticity::arrange_cluster;
use crate::admin::{call_management_function, set_parameters};
use crate::backend::{Description, TransactionStatus};
use crate::context::{Outcome, Queue, StatementContext, text_columns};
use crate::ddl::run_definition;
use crate::dml::copy::run_copy;
use crate::dml::query::{explain, lock_tables, plan_columns, run_query};
use crate::dml::write::run_modification;
use crate::retries;

impl Session {
    /// Checks a statement, and works out the types of its parameters and result. `None` leaves a type to us.
    pub(super) async fn describe(
        &mut self,
        statement: &Statement,
        parameter_types: Vec<Option<SqlType>>,
    ) -> Result<Description> {
        self.prepare_for(statement).await?;
        let (subject, plan_columns) = match &*statement.kind {
            Kind::Explain { options, statement } => (&*statement.kind, Some(plan_columns(options))),
            other => (other, None),
        };
        let known = match subject {
            Kind::Refused(error) => return Err(error.clone()),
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
        let described = StatementContext::new(self).with_context(|context| {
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
                columns: plan_columns.or(columns),
            })
        });
        described.map_err(|error| error.within(&statement.source))
    }

    /// Runs a statement in the open transaction, or in an implicit one.
    /// If a node is lost meanwhile, it runs again on the others, at the same snapshot.
    pub(super) async fn execute(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        self.prepare_for(statement).await?;
        self.state.transaction().count_statement();
        let prepared = self.resolve_execute(statement, parameters)?;
        let (statement, parameters) = match &prepared {
            Some((statement, values)) => (statement, values.as_slice()),
            None => (statement, parameters),
        };
        self.note_query(statement, parameters);
        if !reads_database(statement) {
            return self.execute_once(statement, parameters).await;
        }
        let before = self.state.work()?.savepoint();
        let notice_count = self.state.notice_count();
        let mut retry = retries::NODE_LOSS.start();
        loop {
            match self.execute_once(statement, parameters).await {
                Err(error) if error.is_node_loss && retry.has_attempts_left() => {
                    tracing::debug!("running a statement again: {:?}", error.detail);
                    retry.pause().await;
                }
                outcome => return outcome.map_err(|error| error.within(&statement.source)),
            }
            self.state.truncate_notices(notice_count);
            self.state.work()?.roll_back_to(before.clone())?;
            self.state.settle_draws()?;
            // A node that is being drained says so in the log.
            self.state.engine.storage.log.latest().await?;
        }
    }

    /// For an `EXECUTE`, gives the statement that it names and the values of its parameters.
    fn resolve_execute(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Option<(Statement, Vec<Value>)>> {
        match &*statement.kind {
            Kind::Execute { name, args } => self.executed(name, args, parameters).map(Some),
            _ => Ok(None),
        }
    }

    fn context_for(&mut self, statement: &Statement) -> StatementContext<'_> {
        StatementContext::new(self).with_literal_style(statement.literal_style)
    }

    /// Hands each kind of statement to the code that runs it.
    async fn execute_once(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        let loads = matches!(&*statement.kind, Kind::Copy(copy) if copy.is_inward);
        if statement.is_repeatable_write() || loads {
            check_safe(&self.state.engine.cluster())?;
        }
        if does_work(statement) {
            self.state.enter_pool(Queue::Session).await?;
        }
        let cx = &mut self.context_for(statement);
        let tag = match &*statement.kind {
            Kind::Query(query, moment) => return run_query(cx, query, moment, parameters).await,
            Kind::Modify(modify) => return run_modification(cx, modify, parameters).await,
            Kind::Define(define) => &Box::pin(run_definition(cx, define, parameters)).await?,
            Kind::Copy(copy) => return Box::pin(run_copy(cx, copy)).await,
            Kind::Explain { options, statement } => {
                return match self.resolve_execute(statement, parameters)? {
                    Some((prepared, values)) => {
                        explain(
                            &mut self.context_for(&prepared),
                            &prepared,
                            *options,
                            &values,
                        )
                        .await
                    }
                    None => {
                        explain(
                            &mut self.context_for(statement),
                            statement,
                            *options,
                            parameters,
                        )
                        .await
                    }
                };
            }
            Kind::Manage(call) => {
                let report = Box::pin(call_management_function(cx, call, parameters)).await?;
                return Outcome::text(
                    text_columns(&[&call.column]),
                    vec![vec![report]],
                    "SELECT 1",
                );
            }
            Kind::Arrange(arrange) => {
                arrange_cluster(cx, arrange).await?;
                arrange.tag()
            }
            Kind::SetParameters(values) => {
                set_parameters(cx, "ALTER DATABASE", values).await?;
                "ALTER DATABASE"
            }
            Kind::Lock {
                names,
                only_reads,
                excludes_writers,
            } => {
                lock_tables(cx, names, *only_reads, *excludes_writers)?;
                "LOCK TABLE"
            }
            Kind::Upkeep { tag, names } => {
                for name in names {
                    cx.with_context(|context| context.relation(name))?;
                }
                tag
            }
            Kind::Set {
                name,
                value,
                is_local,
            } => {
                if names_object(name) {
                    self.state.engine.storage.log.latest().await?;
                }
                self.change_setting(name, value.as_deref(), Scope::of(*is_local))?;
                "SET"
            }
            Kind::Reset(Some(name)) => {
                self.change_setting(name, None, Scope::Session)?;
                "RESET"
            }
            Kind::Reset(None) => {
                self.reset_settings()?;
                "RESET"
            }
            Kind::Show(name) => {
                let (columns, values) = self.shown(name.as_deref())?;
                return Outcome::text(columns, values, "SHOW");
            }
            Kind::Control(control) => self.control(control).await?,
            Kind::Prepare {
                name,
                types,
                statement: inner,
            } => {
                let mut parameter_types = Vec::new();
                for written in types {
                    parameter_types.push(Some(without_modifier(written.sql_type()?)));
                }
                let inner = Statement {
                    kind: inner.kind.clone(),
                    ..statement.clone()
                };
                Box::pin(self.add_prepared(name.clone(), Some(inner), parameter_types, true))
                    .await?;
                "PREPARE"
            }
            Kind::Execute { .. } => return Err(Error::bug("EXECUTE names an EXECUTE")),
            Kind::Deallocate(name) => self.deallocate_named(name.as_deref())?,
            Kind::Declare(declare) => {
                self.declare(declare, &statement.source, parameters)?;
                "DECLARE CURSOR"
            }
            Kind::Fetch(fetch) => return self.fetch(fetch).await,
            Kind::Close(name) => self.close_cursor(name.as_deref())?,
            Kind::Discard(discarded) => &self.discard(*discarded)?,
            // No session listens.
            Kind::Unlisten => "UNLISTEN",
            Kind::Refused(error) => return Err(error.clone()),
        };
        Ok(Outcome::Done(tag.into()))
    }

    async fn prepare_for(&mut self, statement: &Statement) -> Result<()> {
        self.check_runnable(statement)?;
        if reads_database(statement) {
            self.state.take_snapshot().await?;
        }
        Ok(())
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

    /// The columns of `SHOW`, and the values of each.
    fn shown(&self, name: Option<&str>) -> Result<(Vec<ResultColumn>, Vec<Vec<String>>)> {
        let Some(name) = name else {
            let (names, values): (Vec<_>, _) = self
                .state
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
        let (name, value) = self.state.settings.show(name)?;
        Ok((text_columns(&[&name]), vec![vec![value]]))
    }
}

/// Whether it needs a place in the session's resource pool. For a query, that depends on what it reads.
fn does_work(statement: &Statement) -> bool {
    match &*statement.kind {
        Kind::Define(Define::CreateTable(create)) => create.query.is_some(),
        Kind::Explain { options, .. } => options.analyze,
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
            | Refused(_)
    )
}
