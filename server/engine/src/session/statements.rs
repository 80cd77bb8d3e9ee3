//! Hands each kind of statement to the code that runs it.
//!
//! A new statement needs a variant of [`Kind`] from the parser, and an arm in
//! [`Session::dispatch`]. The two functions at the end of this file say what it needs before it
//! runs. If it has parameters or gives rows, it also needs an arm in `describe.rs`. A statement
//! that defines objects is instead a variant of [`Define`], with an arm in [`run_definition`].

use covey_sql::ast::{Define, Kind, Statement};
use covey_sql::error::{Error, Result};
use covey_sql::explain_options::ExplainOptions;
use covey_sql::types::Value;

use super::Session;
use super::configure::{Scope, names_object};
use crate::admin::elasticity::arrange_cluster;
use crate::admin::{call_management_function, set_parameters};
use crate::context::{Outcome, StatementContext, text_columns};
use crate::ddl::run_definition;
use crate::dml::copy::run_copy;
use crate::dml::query::{explain, lock_tables, run_query};
use crate::dml::write::run_modification;

impl Session {
    /// Runs a statement once. The large futures of rare statements are boxed, so that the others
    /// do not pay for their size.
    pub(super) async fn dispatch(
        &mut self,
        statement: &Statement,
        parameters: &[Value],
    ) -> Result<Outcome> {
        let cx = &mut self.context_for(statement);
        match &*statement.kind {
            // These statements work on the database, and see the session only through a context.
            Kind::Query(query, moment) => run_query(cx, query, moment, parameters).await,
            Kind::Modify(modify) => run_modification(cx, modify, parameters).await,
            Kind::Define(define) => {
                let tag = Box::pin(run_definition(cx, define, parameters)).await?;
                Ok(done(tag))
            }
            Kind::Copy(copy) => Box::pin(run_copy(cx, copy)).await,
            Kind::Manage(call) => {
                let report = Box::pin(call_management_function(cx, call, parameters)).await?;
                let columns = text_columns(&[&call.column]);
                Outcome::text(columns, vec![vec![report]], "SELECT 1")
            }
            Kind::Arrange(arrange) => {
                arrange_cluster(cx, arrange).await?;
                Ok(done(arrange.tag()))
            }
            Kind::SetParameters(values) => {
                set_parameters(cx, "ALTER DATABASE", values).await?;
                Ok(done("ALTER DATABASE"))
            }
            Kind::Lock { names, mode } => {
                lock_tables(cx, names, *mode)?;
                Ok(done("LOCK TABLE"))
            }
            Kind::Upkeep { tag, names } => {
                // The work is always being done, so only the names are checked.
                for name in names {
                    cx.with_context(|context| context.relation(name))?;
                }
                Ok(done(*tag))
            }

            // These statements read or change the session itself.
            Kind::Explain { options, statement } => {
                self.run_explain(statement, *options, parameters).await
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
                Ok(done("SET"))
            }
            Kind::Reset(Some(name)) => {
                self.change_setting(name, None, Scope::Session)?;
                Ok(done("RESET"))
            }
            Kind::Reset(None) => {
                self.reset_settings()?;
                Ok(done("RESET"))
            }
            Kind::Show(name) => {
                let shown = self.show(name.as_deref())?;
                Outcome::text(shown.columns, shown.values, "SHOW")
            }
            Kind::Control(control) => self.control(control).await.map(done),
            Kind::Prepare {
                name,
                types,
                statement: body,
            } => {
                Box::pin(self.run_prepare(statement, name, types, body)).await?;
                Ok(done("PREPARE"))
            }
            // The caller has replaced an `EXECUTE` by the statement that it names.
            Kind::Execute { .. } => Err(Error::bug("EXECUTE names an EXECUTE")),
            Kind::Deallocate(name) => self.deallocate_named(name.as_deref()).map(done),
            Kind::Declare(declare) => {
                self.declare(declare, &statement.source, parameters)?;
                Ok(done("DECLARE CURSOR"))
            }
            Kind::Fetch(fetch) => self.fetch(fetch).await,
            Kind::Close(name) => self.close_cursor(name.as_deref()).map(done),
            Kind::Discard(discarded) => self.discard(*discarded).map(done),
            // No session listens.
            Kind::Unlisten => Ok(done("UNLISTEN")),
            Kind::Refused(error) => Err(error.clone()),
        }
    }

    fn context_for(&mut self, statement: &Statement) -> StatementContext<'_> {
        StatementContext::new(self).with_literal_style(statement.literal_style)
    }

    /// Explains a statement or, if it is an `EXECUTE`, the prepared statement that it names.
    async fn run_explain(
        &mut self,
        statement: &Statement,
        options: ExplainOptions,
        parameters: &[Value],
    ) -> Result<Outcome> {
        let call = self.resolve_execute(statement, parameters)?;
        let (statement, parameters) = match &call {
            Some(call) => (&call.statement, call.arguments.as_slice()),
            None => (statement, parameters),
        };
        let cx = &mut self.context_for(statement);
        explain(cx, statement, options, parameters).await
    }
}

fn done(tag: impl Into<String>) -> Outcome {
    Outcome::Done(tag.into())
}

/// Whether a statement needs a snapshot of the database.
pub(super) fn needs_snapshot(statement: &Statement) -> bool {
    !matches!(
        *statement.kind,
        Kind::Set { .. }
            | Kind::Reset(_)
            | Kind::Show(_)
            | Kind::Control(_)
            | Kind::Deallocate(_)
            | Kind::Fetch(_)
            | Kind::Close(_)
            | Kind::Unlisten
            | Kind::Refused(_)
    )
}

/// Whether a statement needs a slot in the session's resource pool before it is dispatched. A query
/// takes its slot later, since its pool depends on what it reads.
pub(super) fn needs_pool_slot(statement: &Statement) -> bool {
    match &*statement.kind {
        Kind::Modify(_) | Kind::Copy(_) | Kind::Fetch(_) => true,
        Kind::Define(Define::CreateTable(create)) => create.query.is_some(),
        Kind::Explain { options, .. } => options.analyze,
        _ => false,
    }
}
